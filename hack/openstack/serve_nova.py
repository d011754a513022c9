# mypy: disable-error-code="import-not-found, import-untyped"
"""All of Nova in one process, because the fake message transport does not cross processes."""

import nova.monkey_patch

nova.monkey_patch.patch()

import gc
import sys
import uuid
from typing import Any

import eventlet.wsgi
from layout import HOST, PORTS, STATE
from nova import config, context, objects, service
from nova.db import migration
from nova.image import glance
from oslo_config import cfg
from oslo_log import log
from paste import deploy


def any_image(_api: Any, _context: Any, image: str, **_options: Any) -> dict[str, Any]:
    """Stands in for Glance: every ID names a usable image."""
    sizes = {"size": 1, "min_ram": 0, "min_disk": 0}
    formats = {"disk_format": "raw", "container_format": "bare"}
    return {"id": image, "name": "lab", "status": "active", "properties": {}, **sizes, **formats}


def create_cells() -> None:
    admin = context.get_admin_context()
    migration.db_sync(database="api")
    migration.db_sync(database="main")
    cell0 = objects.CellMapping(
        admin,
        uuid=objects.CellMapping.CELL0_UUID,
        name="cell0",
        transport_url="none:///",
        database_connection=f"sqlite:///{STATE}/nova_cell0.db",
    )
    cell1 = objects.CellMapping(
        admin,
        uuid=str(uuid.uuid4()),
        name="cell1",
        transport_url="fake:/",
        database_connection=cfg.CONF.database.connection,
    )
    cell0.create()
    cell1.create()
    with context.target_cell(admin, cell0) as target:
        migration.db_sync(database="main", context=target)
    objects.Flavor(admin, flavorid="1", name="lab.small", vcpus=1, memory_mb=512, root_gb=1).create()
    objects.HostMapping(admin, host="lab", cell_mapping=cell1).create()


def main() -> None:
    gc.set_threshold(100_000)  # or collecting takes much of the time
    objects.register_all()
    config.parse_args(["nova"], default_config_files=[f"{STATE}/nova.conf"])
    log.setup(cfg.CONF, "nova")
    glance.API.get = any_image
    glance.API.generate_image_url = lambda _api, image, _context: image
    create_cells()
    for name in ("conductor", "scheduler", "compute"):
        service.Service.create(binary=f"nova-{name}", topic=name).start()
    application = deploy.loadapp(f"config:{sys.prefix}/etc/nova/api-paste.ini", name="osapi_compute")
    eventlet.wsgi.server(eventlet.listen((HOST, PORTS["nova"])), application)


if __name__ == "__main__":
    main()
