apiVersion: v1
kind: ServiceAccount
metadata:
  name: ipkeeper-controller
  namespace: {{ .Release.Namespace }}
  labels: {{ include "ipkeeper.labels" "controller" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ipkeeper-controller
  labels: {{ include "ipkeeper.labels" "controller" }}
rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  - apiGroups: [ipkeeper.generals.space]
    resources: [staticips, ipclaims]
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [ipkeeper.generals.space], resources: [ipsubnets], verbs: [get, list, watch]}
  - {apiGroups: [ipkeeper.generals.space], resources: [ipindexes, ipnodes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [ipkeeper.generals.space], resources: [iphistories], verbs: [get, list, watch, create, update, delete]}
  - apiGroups: [ipkeeper.generals.space]
    resources: [staticips/status, ipsubnets/status, ipclaims/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  {{- if .Values.cloud.provider }}
  - {apiGroups: [""], resources: [nodes], verbs: [delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
  {{- end }}
  {{- if eq .Values.cloud.provider "tencentcloud" }}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [services/status], verbs: [patch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  {{- end }}
  {{- if eq .Values.cloud.provider "openstack" }}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines, machinedeployments], verbs: [list]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [openstackmachines, openstackclusters], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ipkeeper-controller
  labels: {{ include "ipkeeper.labels" "controller" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ipkeeper-controller}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-controller, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ipkeeper-controller
  namespace: {{ .Release.Namespace }}
  labels: {{ include "ipkeeper.labels" "controller" }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ipkeeper-controller], verbs: [get, update]}
  {{- if .Values.cloud.provider }}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [ipkeeper-cloud-routes], verbs: [get, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ipkeeper-controller
  namespace: {{ .Release.Namespace }}
  labels: {{ include "ipkeeper.labels" "controller" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ipkeeper-controller}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-controller, namespace: {{ .Release.Namespace }}}
