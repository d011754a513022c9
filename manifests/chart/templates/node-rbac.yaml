{{- if .Values.node.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ipkeeper-node
  namespace: {{ .Release.Namespace }}
  labels: {{ include "ipkeeper.labels" "node" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ipkeeper-node
  labels: {{ include "ipkeeper.labels" "node" }}
rules:
  - {apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies, servicecidrs], verbs: [list, watch]}
  - {apiGroups: [ipkeeper.generals.space], resources: [staticips], verbs: [get, list]}
  - {apiGroups: [ipkeeper.generals.space], resources: [ipsubnets, iprouters], verbs: [list, watch]}
  - {apiGroups: [ipkeeper.generals.space], resources: [ipclaims], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [ipkeeper.generals.space], resources: [ipnodes], verbs: [list, watch, create, patch]}
  - {apiGroups: [ipkeeper.generals.space], resources: [ipindexes], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ipkeeper-node
  labels: {{ include "ipkeeper.labels" "node" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ipkeeper-node}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-node, namespace: {{ .Release.Namespace }}}
{{- with .Values.node.bgpSecrets }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ipkeeper-node
  namespace: {{ $.Release.Namespace }}
  labels: {{ include "ipkeeper.labels" "node" }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ipkeeper-node
  namespace: {{ $.Release.Namespace }}
  labels: {{ include "ipkeeper.labels" "node" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ipkeeper-node}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-node, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
