# helm install ipkeeper manifests/chart -n kube-system -f manifests/examples/tencent-cloud/values.yaml

# kube-controller-manager's --cluster-cidr.
clusterCIDR: 10.244.0.0/16

cloud:
  provider: tencentcloud
  clusterName: my-cluster
  envSecret: tencent-cloud-controller-manager-config
  tencent:
    # Only for fixed addresses outside the VPC's range.
    vpcRouteTables: []
