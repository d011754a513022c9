# Apply this in the Cluster API management cluster, in the namespace of the workload cluster's objects.
# A kubeconfig with this account's token goes into the workload cluster, under the key `value` of the
# Secret that cloud.openstack.managementKubeconfigSecret names.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ipkeeper
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: ipkeeper-token
  annotations:
    kubernetes.io/service-account.name: ipkeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ipkeeper
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [machines, machinedeployments], verbs: [list]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [openstackmachines, openstackclusters], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ipkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ipkeeper}
subjects:
  - {kind: ServiceAccount, name: ipkeeper}
