"""Calls the simulator through Tencent Cloud's Python SDK, which is loaded from hack/tencent-sdk's folder."""

import importlib
import os
import time
from typing import Any

VERSIONS = {"cvm": "2017-03-12", "vpc": "2017-03-12", "tke": "2018-05-25", "clb": "2018-03-17"}


def sdk(module: str) -> Any:
    return importlib.import_module(f"tencentcloud.common.{module}")


def setting(name: str) -> str:
    return os.environ[f"TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_{name}"].strip()


def call(service: str, action: str, key: str = "", **request: Any) -> Any:
    """Returns the reply, or the code of the error."""
    endpoint = setting("ENDPOINT").removeprefix("http://")
    http = sdk("profile.http_profile").HttpProfile(protocol="http", endpoint=endpoint)
    profile = sdk("profile.client_profile").ClientProfile(httpProfile=http)
    keys = sdk("credential").Credential(setting("SECRET_ID"), key or setting("SECRET_KEY"))
    make_client = sdk("common_client").CommonClient
    client = make_client(service, VERSIONS[service], keys, setting("REGION"), profile)
    try:
        return client.call_json(action, request)["Response"]
    except sdk("exception.tencent_cloud_sdk_exception").TencentCloudSDKException as error:
        return error.code


def finish(service: str, action: str, reply: Any, running: object) -> Any:
    for _ in range(600):
        task = call(service, action, TaskId=reply["RequestId"])
        if task["Status"] != running:
            return task
        time.sleep(0.1)
    raise TimeoutError(action)


page = call("cvm", "DescribeInstances")
assert (page["TotalCount"], len(page["InstanceSet"])) == (25, 20)
assert call("cvm", "DescribeInstances", key="wrong") == "AuthFailure.SignatureFailure"

assert call("cvm", "DescribeInstances", Limit="100") == "InvalidParameter"
assert call("cvm", "DescribeInstances", PageSize=100) == "InvalidParameter"
assert call("tke", "DescribeClusterRoutes") == "InvalidParameter"

route = {"DestinationCidrBlock": "10.244.1.0/24", "GatewayIp": "10.200.0.11"}
assert "RequestId" in call("tke", "CreateClusterRoute", RouteTableName="pods", **route)

nic = call("vpc", "DescribeNetworkInterfaces")["NetworkInterfaceSet"][0]["NetworkInterfaceId"]
wanted = [{"PrivateIpAddress": "10.200.5.5"}]
reply = call("vpc", "AssignPrivateIpAddresses", NetworkInterfaceId=nic, PrivateIpAddresses=wanted)
assert finish("vpc", "DescribeVpcTaskResult", reply, "RUNNING")["Status"] == "SUCCESS"

order = {"LoadBalancerType": "OPEN", "LoadBalancerName": "生产集群", "VpcId": setting("VPC_ID")}
reply = call("clb", "CreateLoadBalancer", **order)
assert len(finish("clb", "DescribeTaskStatus", reply, 2)["LoadBalancerIds"]) == 1
