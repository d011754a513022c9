# Rendered from manifests/chart by hack/generate.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ipkeeper-controller
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ipkeeper-node
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ipkeeper-controller
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  - apiGroups: [ipkeeper.generals.space]
    resources: [staticips, ipclaims]
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [ipkeeper.generals.space], resources: [ipsubnets], verbs: [get, list, watch]}
  - apiGroups: [ipkeeper.generals.space]
    resources: [staticips/status, ipsubnets/status, ipclaims/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ipkeeper-node
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
rules:
  - {apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  - {apiGroups: [ipkeeper.generals.space], resources: [staticips], verbs: [get, list]}
  - {apiGroups: [ipkeeper.generals.space], resources: [ipsubnets], verbs: [list, watch]}
  - {apiGroups: [ipkeeper.generals.space], resources: [ipclaims], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ipkeeper-controller
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ipkeeper-controller}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ipkeeper-node
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ipkeeper-node}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-node, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ipkeeper-controller
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ipkeeper-controller], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ipkeeper-controller
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ipkeeper-controller}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-controller, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ipkeeper-node
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
    spec:
      hostNetwork: true
      enableServiceLinks: false
      # Some runtimes name a pod's network namespace by a process in it.
      hostPID: true
      serviceAccountName: ipkeeper-node
      priorityClassName: system-node-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations:
        - operator: Exists
      containers:
        - name: node
          image: "localhost/ipkeeper:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - node
            - --log-level=info
            - --log-format=text
            - --http-address=0.0.0.0:9741
            - --boot-id-file=/host/boot_id
            - --cni-bin-dir=/opt/cni/bin
            - --cni-conf-dir=/etc/cni/net.d
            - --conflist=true
            - --delegate=auto
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: metrics, containerPort: 9741}
          startupProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {"requests":{"cpu":"10m","memory":"32Mi"}}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: socket, mountPath: /var/run/ipkeeper}
            - {name: state, mountPath: /var/lib/ipkeeper}
            - {name: netns, mountPath: /var/run/netns, mountPropagation: HostToContainer}
            - {name: netns, mountPath: /run/netns, mountPropagation: HostToContainer}
            - {name: cni-bin, mountPath: /opt/cni/bin}
            - {name: cni-conf, mountPath: /etc/cni/net.d}
            - {name: boot-id, mountPath: /host/boot_id, readOnly: true}
      volumes:
        - {name: socket, hostPath: {path: /var/run/ipkeeper, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/ipkeeper, type: DirectoryOrCreate}}
        - {name: netns, hostPath: {path: /var/run/netns, type: DirectoryOrCreate}}
        - {name: boot-id, hostPath: {path: /proc/sys/kernel/random/boot_id}}
        - {name: cni-bin, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
        - {name: cni-conf, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ipkeeper-controller
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
  strategy:
    # On a single node only one replica runs, and a smaller allowance would never replace it.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
    spec:
      hostNetwork: true
      enableServiceLinks: false
      dnsPolicy: Default
      serviceAccountName: ipkeeper-controller
      priorityClassName: system-cluster-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
      containers:
        - name: controller
          image: "localhost/ipkeeper:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --log-level=info
            - --log-format=text
            - --http-address=0.0.0.0:9742
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: metrics, containerPort: 9742}
          startupProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {"requests":{"cpu":"20m","memory":"100Mi"}}
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
# RBAC gives every node the same rights. This narrows them to the node that the token names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ipkeeper-node
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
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
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:ipkeeper-node'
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
  validations:
    - expression: variables.node != ''
      message: this token names no node; a node daemon must use the token of its own pod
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
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
spec:
  policyName: ipkeeper-node
  validationActions: [Deny]
