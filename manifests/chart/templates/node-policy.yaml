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
        resources: [ipclaims]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: node-daemon
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:ipkeeper-node'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: oldHolder
      expression: "oldObject == null ? '' : string(oldObject.spec.?holder.?node.orValue(''))"
    - name: newHolder
      expression: "object == null ? '' : string(object.spec.?holder.?node.orValue(''))"
    - name: oldRivals
      expression: "oldObject == null ? [] : oldObject.spec.?rivals.orValue([])"
    - name: newRivals
      expression: "object == null ? [] : object.spec.?rivals.orValue([])"
    # A node whose pod shared an address before the upgrade from crd-ipkeeper reports that it is gone.
    - name: withdraws
      expression: >-
        request.operation == 'UPDATE' && size(variables.newRivals) < size(variables.oldRivals) &&
        object.spec.?holder == oldObject.spec.?holder && object.spec.owner == oldObject.spec.owner &&
        object.spec.?epoch == oldObject.spec.?epoch
  validations:
    - expression: variables.node != ''
      message: this token names no node; a node daemon must use the token of its own pod
      reason: Forbidden
    - expression: variables.oldHolder in ['', variables.node] || variables.withdraws
      messageExpression: "'node ' + variables.node + ' may not change a claim that node ' + variables.oldHolder + ' holds'"
      reason: Forbidden
    - expression: variables.newHolder in ['', variables.node, variables.oldHolder]
      messageExpression: "'node ' + variables.node + ' may not make node ' + variables.newHolder + ' the holder'"
      reason: Forbidden
    - expression: >-
        variables.oldRivals.filter(rival, rival.node != variables.node) ==
        variables.newRivals.filter(rival, rival.node != variables.node) &&
        (size(variables.newRivals) == 0 || variables.newHolder in ['', variables.oldHolder])
      message: a node may not take or free an address that a pod on another node still has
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
