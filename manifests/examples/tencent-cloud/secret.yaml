# The same Secret as tencent-cloud-controller-manager's. If you have that one, keep it.
apiVersion: v1
kind: Secret
metadata:
  name: tencent-cloud-controller-manager-config
  namespace: kube-system
stringData:
  TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_REGION: ap-guangzhou
  TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_VPC_ID: vpc-0a1b2c3d
  TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_SECRET_ID: your-secret-id
  TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_SECRET_KEY: your-secret-key
  # Made with `ipkeeperctl route-table create`.
  TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_CLUSTER_ROUTE_TABLE: my-cluster
  # A CLB is named PREFIX_NAMESPACE_SERVICE and tagged KEY=PREFIX.
  TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_CLB_NAME_PREFIX: my-cluster
  TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_CLB_TAG_KEY: cluster
