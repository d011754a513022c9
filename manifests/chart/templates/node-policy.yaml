{{- if .Values.node.enabled }}
# RBAC gives every node the same rights. This narrows them to the node that the token names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ipkeeper-node
  labels: {{ include "ipkeeper.labels" "node" }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [ipkeeper.generals.space]
        apiVersions: ["*"]
        resources: [ipclaims, ipindexes, ipnodes]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: node-daemon
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:ipkeeper-node'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: oldHolder
      expression: "oldObject == null ? '' : string(oldObject.?spec.?holder.?node.orValue(''))"
    - name: newHolder
      expression: "object == null ? '' : string(object.?spec.?holder.?node.orValue(''))"
    - name: oldRivals
      expression: "oldObject == null ? [] : oldObject.?spec.?rivals.orValue([])"
    - name: newRivals
      expression: "object == null ? [] : object.?spec.?rivals.orValue([])"
    - name: oldEntries
      expression: "oldObject == null ? {} : oldObject.?spec.?entries.orValue({})"
    - name: newEntries
      expression: "object == null ? {} : object.?spec.?entries.orValue({})"
  validations:
    - expression: variables.node != ''
      message: this token names no node; a node daemon must use the token of its own pod
      reason: Forbidden
    - expression: request.resource.resource != 'ipnodes' || request.name == variables.node
      messageExpression: "'node ' + variables.node + ' may not write the IPNode of ' + request.name"
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'ipindexes' ||
        (request.name.matches('^(owner|mac|namespace)-') && variables.oldEntries.all(entry, entry in variables.newEntries))
      message: a node may only add entries, and only to the IPIndex of an owner, a MAC or a namespace
      reason: Forbidden
    - expression: variables.oldHolder in ['', variables.node]
      messageExpression: "'node ' + variables.node + ' may not change a claim that node ' + variables.oldHolder + ' holds'"
      reason: Forbidden
    - expression: variables.newHolder in ['', variables.node]
      messageExpression: "'node ' + variables.node + ' may not make node ' + variables.newHolder + ' the holder'"
      reason: Forbidden
    - expression: >-
        variables.newRivals == variables.oldRivals &&
        (size(variables.oldRivals) == 0 || variables.newHolder in ['', variables.oldHolder])
      message: a node may not take or free an address that crd-ipkeeper left live in other pods
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ipkeeper-node
  labels: {{ include "ipkeeper.labels" "node" }}
spec:
  policyName: ipkeeper-node
  validationActions: [Deny]
{{- end }}
