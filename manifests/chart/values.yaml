image:
  # Empty: localhost/ipkeeper at the chart's version, as hack/image names it.
  ref: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The cluster's pod and Service ranges, one for each family, separated by commas.
# Before Kubernetes 1.33, serviceCIDR is the only way for ipkeeper to learn the Service range.
clusterCIDR: ""
serviceCIDR: ""

# Set these where the `kubernetes` Service does not work before the pod network does.
apiServer:
  host: ""
  port: 6443

log:
  level: info
  format: text

# Where /metrics and the probes listen, on the nodes' own network. "[::]" serves both families.
httpBindAddress: 0.0.0.0

# Schedule pods on the nodes that can serve their subnet, if the cluster serves
# MutatingAdmissionPolicy. See docs/teams.md.
steering: true

node:
  # False: only the controller, for cloud loops that need no daemon, such as floating-ip.
  enabled: true
  httpPort: 9741
  cniBinDir: /opt/cni/bin
  cniConfDir: /etc/cni/net.d
  # False: install the plugin only, for use as IPAM or in Multus's other networks.
  conflist: true
  # Empty: 01-ipkeeper.conflist, which sorts after Multus and before other networks.
  conflistName: ""
  # Whether pods that ask for no fixed address go to another pod network. auto: if the node or other
  # nodes have one. required: always, and a node waits for it. off: never.
  delegate: auto
  # An existing bridge that holds the uplink, to attach pods to. Empty: routed veths.
  bridge: ""
  # 0: the uplink's.
  mtu: 0
  # Routes between nodes and masquerade for pod CIDRs. Null: on, unless another plugin serves plain
  # pods; and no routes in a cloud.
  routes: null
  masquerade: null
  # Enforce NetworkPolicy for the pods that ipkeeper wires. It is off so that an upgrade cuts nobody
  # off; turn it on in a new cluster.
  networkPolicy: false
  # The Secrets in this namespace that an IPRouter may name for its TCP-MD5 key. The daemons can read
  # no others.
  bgpSecrets: [ipkeeper-bgp]
  extraArgs: []
  nodeSelector:
    kubernetes.io/os: linux
  # Empty: every taint is tolerated.
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # Memory is above the usual peak. The controller's covers 10,000 claims; see docs/large-clusters.md.
  resources:
    requests: {cpu: 10m, memory: 32Mi}

controller:
  replicas: 2
  httpPort: 9742
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # Cluster DNS may need our routes first. For an auth-url inside the cluster, use hostAliases or
  # ClusterFirstWithHostNet.
  dnsPolicy: Default
  hostAliases: []
  nodeSelector:
    kubernetes.io/os: linux
  # Beside those that let it run on a node that has no network yet.
  tolerations: []
  # nodeAffinity and podAffinity. The replicas always keep apart, since they use the host's port.
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 20m, memory: 100Mi}

# Objects for the Prometheus Operator and Grafana, with the labels that your Prometheus selects.
monitoring:
  podMonitor: false
  rules: false
  # A ConfigMap labelled grafana_dashboard=1, which Grafana's sidecar loads.
  dashboard: false
  labels: {}

cloud:
  # "" for a LAN, tencentcloud or openstack.
  provider: ""
  # Marks what we make in the cloud as this cluster's.
  clusterName: ""
  # Of cloud-node, cloud-node-lifecycle, route, fixed-address, service and floating-ip, the loops to
  # run; "-name" leaves one out. Empty: all that the provider has.
  controllers: []
  # A Secret whose keys become the controller's environment.
  envSecret: ""
  # The provider's configuration file: a key of a Secret, or a file on every node.
  configSecret: ""
  configKey: cloud-config
  configHostPath: ""
  tencent:
    # Where fixed addresses outside the VPC's range get their /32 routes.
    vpcRouteTables: []
  openstack:
    # The entry of a clouds.yaml.
    cloud: ""
    # A Secret whose key `value` is a kubeconfig for the Cluster API management cluster.
    managementKubeconfigSecret: ""

# Replace the daemons with pods that remove all that ipkeeper put on their nodes. This cuts off the
# pods that ipkeeper has wired.
uninstall: false
