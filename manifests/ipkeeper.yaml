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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: staticips.ipkeeper.generals.space
spec:
  group: ipkeeper.generals.space
  names:
    categories:
    - ipkeeper
    kind: StaticIP
    plural: staticips
    shortNames:
    - sip
    singular: staticip
  preserveUnknownFields: false
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ownerKind
      name: OwnerKind
      type: string
    - jsonPath: .metadata.namespace
      name: Namespace
      type: string
    - jsonPath: .status.used
      name: Used
      type: string
    - jsonPath: .spec.ipPool
      name: IPPool
      type: string
    - jsonPath: .status.reserved
      name: Reserved
      priority: 1
      type: integer
    name: v1
    schema:
      openAPIV3Schema:
        description: A pool of addresses, written by hand or generated from a workload's
          annotations.
        properties:
          spec:
            properties:
              avaliable:
                description: Left by crd-ipkeeper, and removed once its pods have
                  claims.
                items:
                  type: string
                nullable: true
                type: array
              exclude:
                description: Addresses to leave out, written as in ipPool.
                maxLength: 65536
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              failover:
                description: 'How long a silent node keeps an address before it moves
                  by itself: 10s or more, or off.'
                maxLength: 32
                pattern: ^(off|([0-9]+[smh])+)?$
                type: string
              gateway:
                description: At most one gateway per address family.
                maxLength: 128
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              ipPool:
                description: Addresses (10.0.0.5/24), ranges (10.0.0.10-10.0.0.20/24)
                  and blocks (10.0.1.0/28), with commas between.
                maxLength: 65536
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              ipmap:
                description: Left by crd-ipkeeper, and removed once its pods have
                  claims.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              namespace:
                description: In a generated pool, its namespace.
                type: string
              ownerKind:
                description: In a generated pool, the kind of its workload.
                type: string
              ratio:
                description: In a generated pool, a copy of status.used.
                type: string
              release:
                description: 'When an idle reservation ends: pod, workload, never,
                  or a duration such as 30m.'
                maxLength: 32
                pattern: ^(pod|workload|never|([0-9]+[smhdw])+)?$
                type: string
              used:
                description: Left by crd-ipkeeper, and removed once its pods have
                  claims.
                items:
                  type: string
                nullable: true
                type: array
            type: object
          status:
            nullable: true
            properties:
              conditions:
                description: Invalid, Overlapping and Exhausted.
                items:
                  properties:
                    lastTransitionTime:
                      description: In RFC 3339.
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      description: '"True" or "False".'
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              free:
                description: Some ranges that were free a moment ago. Nodes try these
                  first.
                nullable: true
                type: string
              held:
                description: Addresses that pods hold.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                nullable: true
                type: integer
              reserved:
                description: Addresses that are reserved and idle.
                format: int64
                nullable: true
                type: integer
              size:
                description: How many addresses there are, in decimal, since an IPv6
                  pool outgrows 64 bits.
                type: string
              unlisted:
                description: In an IPSubnet, the widest ranges that no StaticIP lists,
                  whether they are free or not.
                nullable: true
                type: string
              used:
                description: 'Addresses that pods hold, out of all: "2/3".'
                type: string
            type: object
        required:
        - spec
        title: StaticIp
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: ipclaims.ipkeeper.generals.space
spec:
  group: ipkeeper.generals.space
  names:
    categories:
    - ipkeeper
    kind: IPClaim
    plural: ipclaims
    singular: ipclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.owner.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.owner.kind
      name: OwnerKind
      type: string
    - jsonPath: .spec.owner.name
      name: Owner
      type: string
    - jsonPath: .spec.holder.podName
      name: Pod
      type: string
    - jsonPath: .spec.holder.node
      name: Node
      type: string
    - jsonPath: .spec.release
      name: Release
      type: string
    - jsonPath: .spec.pool
      name: Pool
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The claim on the address that it is named after. Only ipkeeper
          writes these.
        properties:
          spec:
            properties:
              address:
                description: The address in its usual form. The name is what counts.
                type: string
              epoch:
                default: 0
                description: Rises each time that a pod takes the address.
                format: int64
                type: integer
              holder:
                description: The pod that has the address.
                nullable: true
                properties:
                  bootId:
                    description: Absent for a pod that crd-ipkeeper wired.
                    type: string
                  byDefault:
                    description: The pod has the address by the default of its namespace.
                    type: boolean
                  failover:
                    description: The node's kernel silences the address unless the
                      node renews its Lease.
                    nullable: true
                    properties:
                      epoch:
                        description: The spec.epoch that this is about. A daemon of
                          release 0.1.0 leaves it behind when it takes the claim.
                        format: int64
                        type: integer
                      seconds:
                        description: How long the address answers after a renewal.
                        format: uint32
                        minimum: 0
                        type: integer
                      term:
                        description: The term of the Lease in which the node last
                          confirmed the claim.
                        type: string
                    required:
                    - epoch
                    - seconds
                    - term
                    type: object
                  mac:
                    description: The MAC that the pod asked for, if it is on a bridge.
                    type: string
                  machine:
                    description: The hardware UUID or the machine ID of the machine
                      that runs as that node.
                    type: string
                  node:
                    type: string
                  podName:
                    type: string
                  podUid:
                    type: string
                  publicAddress:
                    description: 'What the pod asks for: allocate, or an address.'
                    type: string
                  routed:
                    description: The address is off the node's LAN, so other nodes
                      hold a route to it.
                    type: boolean
                  since:
                    type: string
                required:
                - node
                - podUid
                type: object
              idleSince:
                description: When the last pod gave it up.
                nullable: true
                type: string
              keepUntil:
                description: An imported reservation waits until then for its workload
                  to appear.
                nullable: true
                type: string
              owner:
                description: Whom the address is reserved for.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  network:
                    description: '"NETWORK/INTERFACE" where a network''s configuration
                      asked, and not an annotation.'
                    type: string
                  replica:
                    description: Which of the owner's replicas, such as a pod's name
                      or a Job's index.
                    type: string
                  slot:
                    description: The ordinal in a StatefulSet, or the node of a DaemonSet.
                    type: string
                  uid:
                    type: string
                required:
                - kind
                - name
                - namespace
                type: object
              pool:
                description: '"staticip/NAMESPACE/NAME", "ipsubnet/NAME" or "requested".'
                type: string
              release:
                description: 'When the reservation ends once it is idle: pod, workload,
                  never, or a duration.'
                type: string
              reservedAt:
                description: When the owner first got the address. All times are in
                  RFC 3339.
                type: string
              rivals:
                description: Other pods that crd-ipkeeper left live on this address.
                items:
                  description: The pod that has the address.
                  properties:
                    bootId:
                      description: Absent for a pod that crd-ipkeeper wired.
                      type: string
                    byDefault:
                      description: The pod has the address by the default of its namespace.
                      type: boolean
                    failover:
                      description: The node's kernel silences the address unless the
                        node renews its Lease.
                      nullable: true
                      properties:
                        epoch:
                          description: The spec.epoch that this is about. A daemon
                            of release 0.1.0 leaves it behind when it takes the claim.
                          format: int64
                          type: integer
                        seconds:
                          description: How long the address answers after a renewal.
                          format: uint32
                          minimum: 0
                          type: integer
                        term:
                          description: The term of the Lease in which the node last
                            confirmed the claim.
                          type: string
                      required:
                      - epoch
                      - seconds
                      - term
                      type: object
                    mac:
                      description: The MAC that the pod asked for, if it is on a bridge.
                      type: string
                    machine:
                      description: The hardware UUID or the machine ID of the machine
                        that runs as that node.
                      type: string
                    node:
                      type: string
                    podName:
                      type: string
                    podUid:
                      type: string
                    publicAddress:
                      description: 'What the pod asks for: allocate, or an address.'
                      type: string
                    routed:
                      description: The address is off the node's LAN, so other nodes
                        hold a route to it.
                      type: boolean
                    since:
                      type: string
                  required:
                  - node
                  - podUid
                  type: object
                type: array
              successor:
                description: The only pod that may take the address next.
                nullable: true
                properties:
                  podName:
                    type: string
                  podUid:
                    type: string
                required:
                - podUid
                type: object
            required:
            - address
            - owner
            - pool
            - release
            type: object
          status:
            nullable: true
            properties:
              brokenRevision:
                description: A revision of the owner that could not start. The controller
                  hands it no addresses.
                nullable: true
                properties:
                  cause:
                    type: string
                  deploymentUid:
                    type: string
                  retry:
                    description: The Deployment's retry annotation at that time.
                    type: string
                  revision:
                    format: uint64
                    minimum: 0
                    type: integer
                required:
                - cause
                - deploymentUid
                - retry
                - revision
                type: object
              delivery:
                description: The controller's word that the cloud delivers the address
                  to a node, or why it does not.
                nullable: true
                properties:
                  epoch:
                    description: The spec.epoch that this is about.
                    format: uint64
                    minimum: 0
                    type: integer
                  error:
                    nullable: true
                    type: string
                  node:
                    type: string
                  publicAddress:
                    description: The floating IP or the EIP that leads to the address.
                    nullable: true
                    type: string
                required:
                - epoch
                - node
                type: object
            type: object
        required:
        - spec
        title: IpClaim
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: ipsubnets.ipkeeper.generals.space
spec:
  group: ipkeeper.generals.space
  names:
    categories:
    - ipkeeper
    kind: IPSubnet
    plural: ipsubnets
    singular: ipsubnet
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cidr
      name: CIDR
      type: string
    - jsonPath: .spec.gateway
      name: Gateway
      type: string
    - jsonPath: .status.used
      name: Used
      type: string
    - jsonPath: .status.reserved
      name: Reserved
      type: integer
    - jsonPath: .spec.link
      name: Link
      priority: 1
      type: string
    - jsonPath: .spec.vlan
      name: VLAN
      priority: 1
      type: integer
    name: v1
    schema:
      openAPIV3Schema:
        description: A network that pods may use. Once one exists, every fixed address
          must lie in one.
        properties:
          spec:
            properties:
              attach:
                description: '`routed` or `bridge`. The default is that of the network''s
                  configuration, and `routed` with `vlan`.'
                pattern: ^(routed|bridge)?$
                type: string
              cidr:
                description: The network, or one of each address family with a comma
                  between.
                maxLength: 128
                minLength: 1
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              exclude:
                description: Addresses, ranges and blocks that no pod may have.
                maxLength: 65536
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              failover:
                description: 'How long a silent node keeps an address before it moves
                  by itself: 10s or more, or off.'
                maxLength: 32
                pattern: ^(off|([0-9]+[smh])+)?$
                type: string
              gateway:
                description: At most one gateway per address family.
                maxLength: 128
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              link:
                description: 'The nodes'' link that carries it, or with `attach: bridge`
                  their bridge. They need no address there.'
                maxLength: 15
                pattern: ^[^/:\s]*$
                type: string
              namespaceLimit:
                description: The most addresses of each family that one namespace
                  may hold or reserve in it.
                format: uint32
                maximum: 2147483647
                minimum: 0
                nullable: true
                type: integer
              namespaceSelector:
                description: The namespaces that may use it. The default is all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              nodeSelector:
                description: The nodes on which it may be used. The default is all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              vlan:
                description: Its 802.1Q tag on that link, from 1 to 4094.
                format: uint16
                maximum: 4094
                minimum: 1
                nullable: true
                type: integer
            required:
            - cidr
            type: object
          status:
            nullable: true
            properties:
              conditions:
                description: Invalid, Overlapping and Exhausted.
                items:
                  properties:
                    lastTransitionTime:
                      description: In RFC 3339.
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      description: '"True" or "False".'
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              free:
                description: Some ranges that were free a moment ago. Nodes try these
                  first.
                nullable: true
                type: string
              held:
                description: Addresses that pods hold.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                nullable: true
                type: integer
              reserved:
                description: Addresses that are reserved and idle.
                format: int64
                nullable: true
                type: integer
              size:
                description: How many addresses there are, in decimal, since an IPv6
                  pool outgrows 64 bits.
                type: string
              unlisted:
                description: In an IPSubnet, the widest ranges that no StaticIP lists,
                  whether they are free or not.
                nullable: true
                type: string
              used:
                description: 'Addresses that pods hold, out of all: "2/3".'
                type: string
            type: object
        required:
        - spec
        title: IpSubnet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: ipnodes.ipkeeper.generals.space
spec:
  group: ipkeeper.generals.space
  names:
    categories:
    - ipkeeper
    kind: IPNode
    plural: ipnodes
    singular: ipnode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.lans
      name: LANs
      type: string
    - jsonPath: .spec.subnets
      name: Subnets
      type: string
    - jsonPath: .spec.delegates
      name: Delegates
      type: boolean
    - jsonPath: .spec.standIn
      name: StandIn
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: What other nodes need to know of the Node of this name. Its daemon
          writes it, or else the controller.
        properties:
          spec:
            properties:
              addresses:
                default: []
                description: The addresses on all of the node's links, up to 1,024.
                  No pod may have one, on any node.
                items:
                  maxLength: 64
                  type: string
                maxItems: 1024
                type: array
              delegates:
                default: false
                description: Whether another plugin serves its pods that ask for no
                  fixed address.
                type: boolean
              gateways:
                default: []
                description: The routers on those networks that its default routes
                  lead to.
                items:
                  maxLength: 64
                  type: string
                maxItems: 1024
                type: array
              lans:
                default: []
                description: The networks that the node has an address in and reaches
                  with no router.
                items:
                  maxLength: 64
                  type: string
                maxItems: 1024
                type: array
              nodeAddresses:
                default: []
                description: The addresses of its Node, with the internal ones first.
                items:
                  maxLength: 64
                  type: string
                maxItems: 1024
                type: array
              podCIDRs:
                default: []
                description: The pod CIDRs of its Node.
                items:
                  maxLength: 64
                  type: string
                maxItems: 2
                type: array
              problems:
                default: []
                description: Why some of its running pods cannot be reached, for up
                  to 256 addresses.
                items:
                  description: One cause, with the addresses that suffer from it.
                  properties:
                    addresses:
                      default: []
                      items:
                        maxLength: 64
                        type: string
                      maxItems: 1024
                      type: array
                    cause:
                      default: ""
                      type: string
                    fix:
                      default: ""
                      type: string
                    reason:
                      default: ""
                      type: string
                  type: object
                maxItems: 256
                type: array
              serving:
                default: false
                description: Whether its plugin is installed and its daemon has been
                  ready. The controller then removes the not-ready taint.
                type: boolean
              sessions:
                description: Its BGP sessions, and the IPRouters that it cannot use.
                items:
                  description: One BGP session, or an IPRouter that cannot be used.
                  properties:
                    address:
                      default: ""
                      type: string
                    cause:
                      default: ""
                      type: string
                    established:
                      default: false
                      type: boolean
                    families:
                      default: []
                      description: '`IPv4`, `IPv6` or both.'
                      items:
                        type: string
                      type: array
                    fix:
                      default: ""
                      type: string
                    reason:
                      default: ""
                      type: string
                    router:
                      default: ""
                      description: The name of the IPRouter.
                      type: string
                  type: object
                type: array
              standIn:
                default: ""
                description: Empty if its daemon wrote it. Otherwise the controller
                  did, and this is Ready or NotReady, as its Node is.
                type: string
              subnets:
                default: []
                description: The names of the IPSubnets that it can serve.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: IpNode
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: iprouters.ipkeeper.generals.space
spec:
  group: ipkeeper.generals.space
  names:
    categories:
    - ipkeeper
    kind: IPRouter
    plural: iprouters
    singular: iprouter
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .spec.asn
      name: ASN
      type: integer
    - jsonPath: .spec.localAsn
      name: Local ASN
      type: integer
    name: v1
    schema:
      openAPIV3Schema:
        description: A router to which nodes announce their pods' addresses by BGP.
        properties:
          spec:
            properties:
              address:
                description: The router's address, or one of each family with a comma
                  between. The default is the node's default gateways.
                maxLength: 128
                pattern: ^[0-9A-Fa-f:., ]*$
                type: string
              asn:
                description: The router's AS number.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              communities:
                description: 'Put on every route: `65000:1`, a large community such
                  as `4200000000:1:2`, `no-export` or `no-advertise`.'
                items:
                  pattern: ^([0-9]{1,10}(:[0-9]{1,10}){1,2}|no-export|no-advertise)$
                  type: string
                maxItems: 32
                type: array
              holdTime:
                description: How long the router keeps the routes of a silent node,
                  at least 3s. The default is 30s.
                maxLength: 32
                pattern: ^([0-9]+[smh])*$
                type: string
              localAsn:
                description: The nodes' AS number. With the router's own, the session
                  is iBGP.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              nodeSelector:
                description: The nodes that peer with it. The default is all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              passwordSecret:
                description: Where the TCP-MD5 key is.
                nullable: true
                properties:
                  key:
                    description: Its entry. The default is `password`.
                    maxLength: 253
                    type: string
                  name:
                    description: A Secret in the daemons' namespace, which they must
                      be allowed to read.
                    maxLength: 253
                    pattern: ^[a-z0-9][a-z0-9.-]*$
                    type: string
                required:
                - name
                type: object
              restartTime:
                description: How long it keeps the routes of a daemon that has stopped,
                  at most 4095s. The default is 5m, and 0s turns graceful restart
                  off.
                maxLength: 32
                pattern: ^([0-9]+[smh])*$
                type: string
            required:
            - asn
            - localAsn
            type: object
        required:
        - spec
        title: IpRouter
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: iphistories.ipkeeper.generals.space
spec:
  group: ipkeeper.generals.space
  names:
    kind: IPHistory
    plural: iphistories
    singular: iphistory
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The pods of one namespace that have had one address. Only the
          controller writes these.
        properties:
          spec:
            properties:
              address:
                description: The address. The object is named ADDRESS.NAMESPACE.
                type: string
              holders:
                description: The pods that have had it, oldest first.
                items:
                  description: The pod and the node are absent if no controller saw
                    the pod.
                  properties:
                    claimCreated:
                      description: When the IPClaim was made. With its epoch, this
                        shows whether holders are missing.
                      type: string
                    endUnseen:
                      description: The end was not seen, so `until` is only the latest
                        time at which it can have come.
                      type: boolean
                    epoch:
                      format: int64
                      type: integer
                    from:
                      type: string
                    node:
                      type: string
                    owner:
                      type: string
                    podName:
                      type: string
                    podUid:
                      type: string
                    until:
                      description: Absent while the pod has the address.
                      nullable: true
                      type: string
                  required:
                  - claimCreated
                  - epoch
                  - from
                  - owner
                  type: object
                type: array
              namespace:
                description: The namespace of the pods.
                type: string
              retention:
                description: How long the controller kept holders when it last wrote
                  this.
                type: string
            required:
            - address
            - holders
            - namespace
            - retention
            type: object
        required:
        - spec
        title: IpHistory
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: ipindexes.ipkeeper.generals.space
spec:
  group: ipkeeper.generals.space
  names:
    kind: IPIndex
    plural: ipindexes
    singular: ipindex
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: The claims of one owner, MAC, namespace, node or block of addresses.
          Only ipkeeper writes these, and it rebuilds them from the claims.
        properties:
          spec:
            properties:
              cluster:
                description: What the controller vouches for, in the IPIndex "cluster".
                  Without it, nodes list and watch for themselves.
                nullable: true
                properties:
                  claimsListed:
                    default: false
                    description: Every claim is in its IPIndex, and every daemon keeps
                      it so.
                    type: boolean
                  hasRoutedClaims:
                    default: false
                    description: A pod has had an address that other nodes need a
                      route to.
                    type: boolean
                  limitsListed:
                    default: 0
                    description: Stands for the IPSubnets whose namespaceLimit can
                      be counted from IPIndexes, or is 0.
                    format: int32
                    type: integer
                  migrated:
                    default: false
                    description: No StaticIP has crd-ipkeeper's records.
                    type: boolean
                  nodesListed:
                    default: false
                    description: Every Node has an IPNode.
                    type: boolean
                  relaysClaims:
                    default: false
                    description: Each node's claims are in an IPIndex of its own.
                    type: boolean
                type: object
              entries:
                additionalProperties:
                  type: string
                description: 'By a claim''s name, with "/REPLICA" if it has one: listed,
                  held, idle or leaving. For a node, the claim''s version. For a block,
                  a bit for each of 128 addresses from that one on, in hexadecimal.'
                type: object
            type: object
        required:
        - spec
        title: IpIndex
        type: object
    served: true
    storage: true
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ipkeeper-node
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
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
kind: ClusterRole
metadata:
  name: ipkeeper-admin
  labels:
    app.kubernetes.io/name: ipkeeper
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [ipkeeper.generals.space], resources: [staticips], verbs: [create, update, patch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ipkeeper-view
  labels:
    app.kubernetes.io/name: ipkeeper
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [ipkeeper.generals.space], resources: [staticips], verbs: [get, list, watch]}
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
# The Leases of automatic failover. RBAC cannot limit names by a prefix, so the policy below does.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ipkeeper-controller-failover
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ipkeeper-node-failover
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ipkeeper-node
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: ["ipkeeper-bgp"], verbs: [list, watch]}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ipkeeper-controller-failover
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ipkeeper-controller-failover}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ipkeeper-node-failover
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ipkeeper-node-failover}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-node, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ipkeeper-node
  namespace: kube-system
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ipkeeper-node}
subjects:
  - {kind: ServiceAccount, name: ipkeeper-node, namespace: kube-system}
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
      labels: {"app.kubernetes.io/component":"node","app.kubernetes.io/name":"ipkeeper"}
    spec:
      hostNetwork: true
      enableServiceLinks: false
      # Some runtimes name a pod's network namespace by a process in it.
      hostPID: true
      serviceAccountName: ipkeeper-node
      priorityClassName: system-node-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      containers:
        - name: node
          image: "localhost/ipkeeper:0.2.0"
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
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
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
      labels: {"app.kubernetes.io/component":"controller","app.kubernetes.io/name":"ipkeeper"}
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
          image: "localhost/ipkeeper:0.2.0"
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
# Warns at `kubectl apply` of what cannot work. It refuses nothing, and the daemons check in full.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ipkeeper-annotations
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets, replicasets], operations: [CREATE, UPDATE]}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: written-by-a-person
      expression: "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"
  variables:
    - name: places
      expression: >-
        [dyn(object).metadata.?annotations.orValue({}),
         dyn(object).?spec.?template.?metadata.?annotations.orValue({}),
         dyn(object).?spec.?jobTemplate.?spec.?template.?metadata.?annotations.orValue({})]
    - name: patterns
      expression: >-
        {
          'ipkeeper.generals.space/ip_address': r'^[^g-zG-Z]*[.:][^g-zG-Z]*$',
          'ipkeeper.generals.space/ip_pool': r'^[^g-zG-Z]*[.:][^g-zG-Z]*$',
          'ipkeeper.generals.space/gateway': r'^[^g-zG-Z]*$',
          'ipkeeper.generals.space/pool': r'^\s*[a-z0-9]([-a-z0-9.]*[a-z0-9])?\s*$',
          'ipkeeper.generals.space/subnet': r'^(\s*[a-z0-9]([-a-z0-9.]*[a-z0-9])?\s*,)*\s*[a-z0-9]([-a-z0-9.]*[a-z0-9])?\s*$',
          'ipkeeper.generals.space/fixed': r'(?i)^\s*(true|false)\s*$',
          'ipkeeper.generals.space/release': r'(?i)^\s*(pod|workload|never|([0-9.]+\s*[a-zµ]+\s*)+)\s*$',
          'ipkeeper.generals.space/rollout': r'(?i)^\s*(handover|surge|wait)\s*$',
          'ipkeeper.generals.space/failover': r'(?i)^\s*(off|([0-9.]+\s*[a-z]+\s*){2,}|[0-9.]+\s*[mhd][a-z]*|[0-9]{2,}[0-9.]*\s*s[a-z]*)\s*$',
          'ipkeeper.generals.space/retry': '',
          'ipkeeper.generals.space/public_address': r'(?i)^\s*(allocate|[0-9]+(\.[0-9]+){3})\s*$',
          'ipkeeper.generals.space/allow_public_address': r'(?i)^(allocate|[^g-z])*$',
          'ipkeeper.generals.space/identity': r'(?i)^\s*(pod-name|(label|annotation):.+)\s*$',
          'ipkeeper.generals.space/mac_address': r'(?i)^\s*[0-9a-f][02468ace]([:-][0-9a-f]{2}){5}\s*$'
        }
    - name: unknown
      expression: >-
        variables.places.map(place, place.filter(key,
          key.startsWith('ipkeeper.generals.space/') && !(key in variables.patterns))).filter(keys, size(keys) > 0)
    - name: impossible
      expression: >-
        variables.places.map(place, place.filter(key,
          key in variables.patterns && !place[key].matches(variables.patterns[key]))).filter(keys, size(keys) > 0)
  validations:
    - expression: size(variables.unknown) == 0
      messageExpression: "string(variables.unknown[0][0]) + ' is not an annotation of ipkeeper; check its spelling'"
    - expression: >-
        request.kind.kind != 'Namespace' || variables.places[0].all(key, !(key in variables.patterns) ||
          key in ['ipkeeper.generals.space/pool', 'ipkeeper.generals.space/subnet', 'ipkeeper.generals.space/allow_public_address'])
      message: of ipkeeper's annotations, only pool, subnet and allow_public_address have an effect on a Namespace
    - expression: size(variables.impossible) == 0
      messageExpression: "string(variables.impossible[0][0]) + ' has a value that ipkeeper cannot use, so the pods will not start'"
---
# `kubectl delete -f` reaches the CRDs before this policy, so it leaves them and every reservation.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ipkeeper-crds
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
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
kind: ValidatingAdmissionPolicy
metadata:
  name: ipkeeper-leases
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "kube-system"}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: ipkeeper
      expression: >-
        request.userInfo.username in ['system:serviceaccount:kube-system:ipkeeper-node',
                                      'system:serviceaccount:kube-system:ipkeeper-controller']
  variables:
    - name: isNode
      expression: request.userInfo.username.endsWith(':ipkeeper-node')
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  validations:
    - expression: "!variables.isNode || request.name == 'ipkeeper-node-' + variables.node"
      message: a node may write only the Lease ipkeeper-node-NODE of the node that its token names
      reason: Forbidden
    - expression: request.name == 'ipkeeper-controller' || request.name.startsWith('ipkeeper-node-')
      message: ipkeeper may write only its own Leases
      reason: Forbidden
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
        resources: [ipclaims, ipindexes, ipnodes]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: node-daemon
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:ipkeeper-node'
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
  name: ipkeeper-annotations
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
spec:
  policyName: ipkeeper-annotations
  validationActions: [Warn]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ipkeeper-crds
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
spec:
  policyName: ipkeeper-crds
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ipkeeper-leases
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
spec:
  policyName: ipkeeper-leases
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ipkeeper-node
  labels: {app.kubernetes.io/name: ipkeeper, app.kubernetes.io/component: node}
spec:
  policyName: ipkeeper-node
  validationActions: [Deny]
