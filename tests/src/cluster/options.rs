//! What a cluster is made of.

use std::collections::BTreeMap;

use crate::Cluster;

/// How much of ipkeeper a new cluster has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Install {
    Nothing,
    /// CRDs, RBAC and the admission policy, for daemons and controllers run as plain processes.
    Resources,
    /// The image and `manifests/ipkeeper.yaml`, with every node Ready.
    Manifest,
}

/// By default: two IPv4 nodes, with ipkeeper installed from the manifest.
#[derive(Clone, Debug)]
pub struct ClusterOptions {
    pub(super) name: String,
    pub(super) nodes: usize,
    pub(super) install: Install,
    pub(super) settings: BTreeMap<String, String>,
}

impl ClusterOptions {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            nodes: 2,
            install: Install::Manifest,
            settings: BTreeMap::new(),
        }
    }

    /// How many nodes have a kubelet.
    pub fn nodes(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    pub fn install(self, install: Install) -> Self {
        Self { install, ..self }
    }

    /// A control plane with [`Install::Resources`], and `count` nodes with no kubelet and no Node object.
    pub fn bare(self, count: usize) -> Self {
        self.nodes(0).install(Install::Resources).set("LAB_BARE", &count.to_string())
    }

    pub fn dual_stack(self) -> Self {
        self.set("LAB_FAMILIES", "4 6")
    }

    pub fn ipv6_only(self) -> Self {
        self.set("LAB_FAMILIES", "6")
    }

    pub fn external_cloud_provider(self) -> Self {
        self.set("LAB_KUBELET_ARGS", "--cloud-provider=external")
    }

    /// Any variable that `hack/lab help` lists.
    pub fn set(mut self, variable: &str, value: &str) -> Self {
        self.settings.insert(variable.to_owned(), value.to_owned());
        self
    }

    /// The lab goes down when the last clone of the cluster is dropped, or the test process ends.
    pub fn start(self) -> Cluster {
        Cluster::start(self)
    }
}
