{{- if .Values.node.enabled }}
# `kubectl delete -f` reaches the CRDs before this policy, so it leaves them and every reservation.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ipkeeper-crds
  labels: {{ include "ipkeeper.labels" "node" }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        resourceNames:
          - ipclaims.ipkeeper.generals.space
          - iphistories.ipkeeper.generals.space
          - ipindexes.ipkeeper.generals.space
          - ipnodes.ipkeeper.generals.space
          - iprouters.ipkeeper.generals.space
          - ipsubnets.ipkeeper.generals.space
          - staticips.ipkeeper.generals.space
        operations: [DELETE]
  validations:
    - expression: "false"
      message: this would delete pools and reservations; to do that, remove the rest of ipkeeper first
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ipkeeper-crds
  labels: {{ include "ipkeeper.labels" "node" }}
spec:
  policyName: ipkeeper-crds
  validationActions: [Deny]
{{- end }}
