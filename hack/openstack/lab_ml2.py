# mypy: disable-error-code="import-not-found, misc"
"""An ML2 driver that binds every port without an agent. Nova refuses a port that fails to bind."""

from typing import Any

from neutron_lib.plugins.ml2 import api


class Driver(api.MechanismDriver):
    connectivity = "l2"

    def initialize(self) -> None:
        pass

    def bind_port(self, context: Any) -> None:
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "ovs", {"port_filter": True}, status="ACTIVE")
