//! Whom an address is reserved for.

use std::fmt;

use crate::PoolRef;
use crate::digest::digest;

/// Kubernetes' limit on the length of a name.
const MAX_NAME: usize = 253;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    /// The ordinal in a StatefulSet, or the node of a DaemonSet.
    pub slot: String,
    /// `<network>/<interface>` where a network's configuration asked, and not an annotation.
    pub network: String,
    /// Which replica, where `identity` tells them apart. It is left out of the label, so a daemon
    /// that does not know of it still finds every claim of the workload.
    pub replica: String,
    /// Not part of the identity: a workload made again under its name gets its addresses back.
    pub uid: String,
    /// Not part of the identity either, since it changes as an API matures.
    pub api_version: String,
}

impl Owner {
    /// The kind of a container that runs with no cluster.
    pub const CONTAINER: &str = "Container";

    /// The kind of a pod as the owner of other pods, whose addresses are not its own.
    pub const PARENT_POD: &str = "ParentPod";

    fn identity(&self) -> [&str; 5] {
        [&self.namespace, &self.kind, &self.name, &self.slot, &self.network]
    }

    pub fn is(&self, other: &Self) -> bool {
        self.is_sibling_of(other) && self.replica == other.replica
    }

    /// Whether the two are the same but for their replicas.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// Whether `other` may take an idle reservation of this owner. One replica's never goes to
    /// another, except in a Job: an index that has finished does not come back for its address.
    pub fn may_pass_to(&self, other: &Self) -> bool {
        let is_shared = self.replica.is_empty() || other.replica.is_empty();
        self.is(other) || (self.is_sibling_of(other) && (is_shared || other.runs_to_completion()))
    }

    /// Whether a message to this owner may name the objects of a namespace. A tenant reads its
    /// pods' events, while only its host's administrator reads what a container is told.
    pub fn may_learn_of(&self, namespace: &str) -> bool {
        self.namespace == namespace || self.kind == Self::CONTAINER
    }

    pub(crate) fn runs_to_completion(&self) -> bool {
        self.api_version == "batch/v1"
    }

    /// KubeVirt makes an instance anew at each start, under the name of its VirtualMachine.
    pub fn is_virtual_machine(&self) -> bool {
        self.kind == "VirtualMachineInstance" && self.api_version.starts_with("kubevirt.io/")
    }

    /// The kind of the owner's object on the API server.
    pub fn object_kind(&self) -> &str {
        if self.kind == Self::PARENT_POD { "Pod" } else { &self.kind }
    }

    /// Whether the owner stands for one pod at a time, and so has one address per family.
    pub fn is_single(&self) -> bool {
        !self.slot.is_empty()
            || !self.replica.is_empty()
            || matches!(self.kind.as_str(), "Pod" | Self::CONTAINER)
            || self.is_virtual_machine()
    }

    /// The identity as a label value. Owners that collide are told apart by [`Owner::is`].
    pub fn label(&self) -> String {
        format!("{:016x}", digest(&self.identity()))
    }

    /// The runtime may name any namespace for a container, so the name itself need not fit a label.
    pub fn label_of_namespace(name: &str) -> String {
        Self { namespace: name.to_owned(), ..Self::default() }.label()
    }

    /// The StaticIP that is generated for the owner's workload.
    pub fn generated_pool(&self) -> PoolRef {
        PoolRef::StaticIp { namespace: self.namespace.clone(), name: self.generated_pool_name() }
    }

    pub fn generated_pool_name(&self) -> String {
        let prefix = match self.kind.as_str() {
            "Deployment" => "deploy".to_owned(),
            "StatefulSet" => "sts".to_owned(),
            "DaemonSet" => "ds".to_owned(),
            "ReplicaSet" => "rs".to_owned(),
            other => other.to_ascii_lowercase(),
        };
        let name = format!("{prefix}-{}", self.name);
        if name.len() <= MAX_NAME {
            return name;
        }
        let head: String = name.chars().take(MAX_NAME - 17).collect();
        format!("{}-{:016x}", head.trim_end_matches('.'), digest(&[&name]))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)?;
        let details = [&self.slot, &self.replica, &self.network];
        for detail in details.into_iter().filter(|detail| !detail.is_empty()) {
            write!(f, " [{detail}]")?;
        }
        Ok(())
    }
}
