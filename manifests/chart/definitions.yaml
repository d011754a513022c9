apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: A pool of addresses, written by hand or generated from a workload's annotations.
        properties:
          spec:
            properties:
              avaliable:
                description: Left by crd-ipkeeper, and removed once its pods have claims.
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
                description: "How long a silent node keeps an address before it moves by itself: 10s or more, or off."
                maxLength: 32
                pattern: ^(off|([0-9]+[smh])+)?$
                type: string
              gateway:
                description: At most one gateway per address family.
                maxLength: 128
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              ipPool:
                description: >-
                  Addresses (10.0.0.5/24), ranges (10.0.0.10-10.0.0.20/24) and blocks
                  (10.0.1.0/28), with commas between.
                maxLength: 65536
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              ipmap:
                description: Left by crd-ipkeeper, and removed once its pods have claims.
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
                description: "When an idle reservation ends: pod, workload, never, or a duration such as 30m."
                maxLength: 32
                pattern: ^(pod|workload|never|([0-9]+[smhdw])+)?$
                type: string
              used:
                description: Left by crd-ipkeeper, and removed once its pods have claims.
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
                      description: "\"True\" or \"False\"."
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              free:
                description: Some ranges that were free a moment ago. Nodes try these first.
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
                description: How many addresses there are, in decimal, since an IPv6 pool outgrows 64 bits.
                type: string
              unlisted:
                description: >-
                  In an IPSubnet, the widest ranges that no StaticIP lists, whether they are free
                  or not.
                nullable: true
                type: string
              used:
                description: "Addresses that pods hold, out of all: \"2/3\"."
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
        description: The claim on the address that it is named after. Only ipkeeper writes these.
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
                    description: The node's kernel silences the address unless the node renews its Lease.
                    nullable: true
                    properties:
                      epoch:
                        description: >-
                          The spec.epoch that this is about. A daemon of release 0.1.0 leaves it behind
                          when it takes the claim.
                        format: int64
                        type: integer
                      seconds:
                        description: How long the address answers after a renewal.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      term:
                        description: The term of the Lease in which the node last confirmed the claim.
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
                    description: The hardware UUID or the machine ID of the machine that runs as that node.
                    type: string
                  node:
                    type: string
                  podName:
                    type: string
                  podUid:
                    type: string
                  publicAddress:
                    description: "What the pod asks for: allocate, or an address."
                    type: string
                  routed:
                    description: The address is off the node's LAN, so other nodes hold a route to it.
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
                description: An imported reservation waits until then for its workload to appear.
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
                    description: "\"NETWORK/INTERFACE\" where a network's configuration asked, and not an annotation."
                    type: string
                  replica:
                    description: Which of the owner's replicas, such as a pod's name or a Job's index.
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
                description: "\"staticip/NAMESPACE/NAME\", \"ipsubnet/NAME\" or \"requested\"."
                type: string
              release:
                description: "When the reservation ends once it is idle: pod, workload, never, or a duration."
                type: string
              reservedAt:
                description: When the owner first got the address. All times are in RFC 3339.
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
                      description: The node's kernel silences the address unless the node renews its Lease.
                      nullable: true
                      properties:
                        epoch:
                          description: >-
                            The spec.epoch that this is about. A daemon of release 0.1.0 leaves it behind
                            when it takes the claim.
                          format: int64
                          type: integer
                        seconds:
                          description: How long the address answers after a renewal.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        term:
                          description: The term of the Lease in which the node last confirmed the claim.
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
                      description: The hardware UUID or the machine ID of the machine that runs as that node.
                      type: string
                    node:
                      type: string
                    podName:
                      type: string
                    podUid:
                      type: string
                    publicAddress:
                      description: "What the pod asks for: allocate, or an address."
                      type: string
                    routed:
                      description: The address is off the node's LAN, so other nodes hold a route to it.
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
                description: >-
                  A revision of the owner that could not start. The controller hands it no
                  addresses.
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
                    minimum: 0.0
                    type: integer
                required:
                - cause
                - deploymentUid
                - retry
                - revision
                type: object
              delivery:
                description: >-
                  The controller's word that the cloud delivers the address to a node, or why it
                  does not.
                nullable: true
                properties:
                  epoch:
                    description: The spec.epoch that this is about.
                    format: uint64
                    minimum: 0.0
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
        description: >-
          A network that pods may use. Once one exists, every fixed address must lie in
          one.
        properties:
          spec:
            properties:
              attach:
                description: "`routed` or `bridge`. The default is that of the network's configuration, and `routed` with `vlan`."
                pattern: ^(routed|bridge)?$
                type: string
              cidr:
                description: The network, or one of each address family with a comma between.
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
                description: "How long a silent node keeps an address before it moves by itself: 10s or more, or off."
                maxLength: 32
                pattern: ^(off|([0-9]+[smh])+)?$
                type: string
              gateway:
                description: At most one gateway per address family.
                maxLength: 128
                pattern: ^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$
                type: string
              link:
                description: "The nodes' link that carries it, or with `attach: bridge` their bridge. They need no address there."
                maxLength: 15
                pattern: ^[^/:\s]*$
                type: string
              namespaceLimit:
                description: The most addresses of each family that one namespace may hold or reserve in it.
                format: uint32
                maximum: 2147483647.0
                minimum: 0.0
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
                maximum: 4094.0
                minimum: 1.0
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
                      description: "\"True\" or \"False\"."
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              free:
                description: Some ranges that were free a moment ago. Nodes try these first.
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
                description: How many addresses there are, in decimal, since an IPv6 pool outgrows 64 bits.
                type: string
              unlisted:
                description: >-
                  In an IPSubnet, the widest ranges that no StaticIP lists, whether they are free
                  or not.
                nullable: true
                type: string
              used:
                description: "Addresses that pods hold, out of all: \"2/3\"."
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
        description: >-
          What other nodes need to know of the Node of this name. Its daemon writes it,
          or else the controller.
        properties:
          spec:
            properties:
              addresses:
                default: []
                description: >-
                  The addresses on all of the node's links, up to 1,024. No pod may have one, on
                  any node.
                items:
                  maxLength: 64
                  type: string
                maxItems: 1024
                type: array
              delegates:
                default: false
                description: Whether another plugin serves its pods that ask for no fixed address.
                type: boolean
              gateways:
                default: []
                description: The routers on those networks that its default routes lead to.
                items:
                  maxLength: 64
                  type: string
                maxItems: 1024
                type: array
              lans:
                default: []
                description: The networks that the node has an address in and reaches with no router.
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
                description: Why some of its running pods cannot be reached, for up to 256 addresses.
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
                description: >-
                  Whether its plugin is installed and its daemon has been ready. The controller
                  then removes the not-ready taint.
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
                      description: "`IPv4`, `IPv6` or both."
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
                description: >-
                  Empty if its daemon wrote it. Otherwise the controller did, and this is Ready
                  or NotReady, as its Node is.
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
                description: >-
                  The router's address, or one of each family with a comma between. The default
                  is the node's default gateways.
                maxLength: 128
                pattern: ^[0-9A-Fa-f:., ]*$
                type: string
              asn:
                description: The router's AS number.
                format: int64
                maximum: 4294967295.0
                minimum: 1.0
                type: integer
              communities:
                description: "Put on every route: `65000:1`, a large community such as `4200000000:1:2`, `no-export` or `no-advertise`."
                items:
                  pattern: ^([0-9]{1,10}(:[0-9]{1,10}){1,2}|no-export|no-advertise)$
                  type: string
                maxItems: 32
                type: array
              holdTime:
                description: >-
                  How long the router keeps the routes of a silent node, at least 3s. The default
                  is 30s.
                maxLength: 32
                pattern: ^([0-9]+[smh])*$
                type: string
              localAsn:
                description: The nodes' AS number. With the router's own, the session is iBGP.
                format: int64
                maximum: 4294967295.0
                minimum: 1.0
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
                    description: A Secret in the daemons' namespace, which they must be allowed to read.
                    maxLength: 253
                    pattern: ^[a-z0-9][a-z0-9.-]*$
                    type: string
                required:
                - name
                type: object
              restartTime:
                description: >-
                  How long it keeps the routes of a daemon that has stopped, at most 4095s. The
                  default is 5m, and 0s turns graceful restart off.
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
        description: >-
          The pods of one namespace that have had one address. Only the controller writes
          these.
        properties:
          spec:
            properties:
              address:
                description: The address. The object is named ADDRESS.NAMESPACE.
                type: string
              holders:
                description: The pods that have had it, oldest first.
                items:
                  description: The pod and the node are absent if no controller saw the pod.
                  properties:
                    claimCreated:
                      description: >-
                        When the IPClaim was made. With its epoch, this shows whether holders are
                        missing.
                      type: string
                    endUnseen:
                      description: >-
                        The end was not seen, so `until` is only the latest time at which it can have
                        come.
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
                description: How long the controller kept holders when it last wrote this.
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
        description: >-
          The claims of one owner, MAC, namespace, node or block of addresses. Only
          ipkeeper writes these, and it rebuilds them from the claims.
        properties:
          spec:
            properties:
              cluster:
                description: >-
                  What the controller vouches for, in the IPIndex "cluster". Without it, nodes
                  list and watch for themselves.
                nullable: true
                properties:
                  claimsListed:
                    default: false
                    description: Every claim is in its IPIndex, and every daemon keeps it so.
                    type: boolean
                  hasRoutedClaims:
                    default: false
                    description: A pod has had an address that other nodes need a route to.
                    type: boolean
                  limitsListed:
                    default: 0
                    description: >-
                      Stands for the IPSubnets whose namespaceLimit can be counted from IPIndexes, or
                      is 0.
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
                description: "By a claim's name, with \"/REPLICA\" if it has one: listed, held, idle or leaving. For a node, the claim's version. For a block, a bit for each of 128 addresses from that one on, in hexadecimal."
                type: object
            type: object
        required:
        - spec
        title: IpIndex
        type: object
    served: true
    storage: true
