# Each machine of this deployment gets a floating IP. The annotation may also be in spec.template.metadata.
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: demo-edge
  annotations:
    machinedeployment.clusters.x-k8s.io/fip: enable
spec:
  clusterName: demo
  replicas: 2
  selector:
    matchLabels: {}
  template:
    spec:
      clusterName: demo
      version: v1.34.3
      bootstrap:
        configRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta1, kind: KubeadmConfigTemplate, name: demo-edge}
      infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackMachineTemplate, name: demo-edge}
