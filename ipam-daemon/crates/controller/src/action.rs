//! The changes that a pass can call for.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ipkeeper_api::{PoolStatus, StaticIp};
use ipkeeper_kube::{NodeView, PodView, key_of};
use ipkeeper_model::{BrokenRevision, Claim, Owner, Reason, Successor};
use ipkeeper_store::Stored;
use serde_json::Value;

use crate::{precondition::Precondition, silences::Silence};

#[derive(Debug, Clone)]
pub enum Action {
    /// Clears the holders on a node that is off.
    Fence(String),
    /// Revokes a silent node's Lease, taints the node, and evicts and clears these holders.
    FailOver(LapsedNode),
    /// Removes that taint from a node that renews its Lease again.
    ReadmitNode(Arc<NodeView>),
    /// Gives crd-ipkeeper's pods in one namespace their claims.
    Upgrade(String),
    Evict(Box<Eviction>),
    /// Deletes an idle claim, so that anybody may have its address.
    Free {
        claim: Arc<Stored>,
        cause: ReleaseCause,
        preconditions: Vec<Precondition>,
    },
    /// Replaces a claim with `next`.
    Amend {
        claim: Arc<Stored>,
        next: Box<Claim>,
        preconditions: Vec<Precondition>,
    },
    /// Writes a claim's record of its owner's broken revision. `None` clears it.
    RecordBrokenRevision {
        claim: Arc<Stored>,
        broken: Option<BrokenRevision>,
        preconditions: Vec<Precondition>,
    },
    CreatePool(Box<StaticIp>),
    /// A merge patch that applies only to the cached version, then a new status.
    UpdatePool {
        pool: Arc<StaticIp>,
        patch: Option<Value>,
        status: Option<Box<PoolStatus>>,
    },
    DeletePool(Arc<StaticIp>),
    SubnetStatus {
        name: String,
        status: Box<PoolStatus>,
        /// Set if only the usage has changed. Such writes come no more often than this.
        routine: Option<Duration>,
    },
    /// Writes a stand-in for a Node's IPNode, or corrects what that repeats of the Node.
    MirrorNode(Arc<NodeView>),
    /// Deletes the IPNode of a Node that has gone.
    DeleteIpNode(String),
    /// Removes the taint that keeps pods off a node until its daemon serves.
    AdmitNode(Arc<NodeView>),
    /// `None` removes a label.
    LabelNode {
        name: String,
        labels: BTreeMap<String, Option<&'static str>>,
    },
}

/// A node, and the claims whose addresses its kernel has silenced by now.
#[derive(Debug, Clone)]
pub struct LapsedNode {
    pub node: String,
    pub silence: Silence,
    pub claims: Vec<Arc<Stored>>,
}

/// Why a reservation is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReleaseCause {
    Policy,
    WorkloadDeleted,
    NamespaceDeleted,
    PoolDeleted,
    NodeDeleted,
    AddressRemoved,
    /// An owner that needs one address has two of the same family.
    SecondClaim,
}

#[derive(Debug, Clone)]
pub struct Eviction {
    pub pod: Arc<PodView>,
    /// The pod's workload, with no slot.
    pub owner: Owner,
    /// The reason and the text of the event.
    pub reason: Reason,
    pub message: String,
    pub handover: Option<Handover>,
    pub preconditions: Vec<Precondition>,
}

/// The claims of an evicted pod, and the only pod that may take them next.
#[derive(Debug, Clone)]
pub struct Handover {
    pub successor: Successor,
    pub claims: Vec<Arc<Stored>>,
}

impl Action {
    /// The `action` label in logs and metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fence(_) => "fence",
            Self::FailOver(_) => "failover",
            Self::Upgrade(_) => "upgrade",
            Self::Evict(eviction) if eviction.handover.is_some() => "handover",
            Self::Evict(_) => "evict",
            Self::Free { .. } => "free",
            Self::Amend { .. } | Self::RecordBrokenRevision { .. } => "amend",
            Self::CreatePool(_) | Self::UpdatePool { .. } | Self::DeletePool(_) => "pool",
            Self::SubnetStatus { .. } => "subnet",
            Self::LabelNode { .. } => "label",
            Self::MirrorNode(_) | Self::DeleteIpNode(_) => "ipnode",
            Self::AdmitNode(_) | Self::ReadmitNode(_) => "admit",
        }
    }

    /// The actions of a pass start in this order.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Fence(_) | Self::FailOver(_) | Self::Upgrade(_) | Self::Evict(_) => 0,
            Self::RecordBrokenRevision { .. } => 0,
            Self::Free { .. } | Self::Amend { .. } => 1,
            Self::SubnetStatus { .. } | Self::AdmitNode(_) | Self::ReadmitNode(_) => 2,
            Self::LabelNode { .. } | Self::MirrorNode(_) | Self::DeleteIpNode(_) => 3,
            Self::CreatePool(_) | Self::UpdatePool { .. } | Self::DeletePool(_) => 4,
        }
    }

    /// What the action changes. A pass runs at most one action for each target.
    pub fn target(&self) -> String {
        let of_pool = |pool: &StaticIp| {
            let (namespace, name) = key_of(pool);
            format!("StaticIP {namespace}/{name}")
        };
        match self {
            Self::Fence(node) | Self::FailOver(LapsedNode { node, .. }) => {
                format!("the claims on {node}")
            }
            Self::Upgrade(namespace) => format!("crd-ipkeeper's pools in {namespace}"),
            // Such a pod serves nobody, so it neither waits for its siblings nor holds them up.
            Self::Evict(eviction) if eviction.reason == Reason::AddressLost => {
                format!("Pod {}/{}", eviction.pod.namespace, eviction.pod.name)
            }
            Self::Evict(eviction) => eviction.owner.to_string(),
            Self::Free { claim, .. }
            | Self::Amend { claim, .. }
            | Self::RecordBrokenRevision { claim, .. } => claim.address.to_string(),
            Self::CreatePool(pool) => of_pool(pool),
            Self::UpdatePool { pool, .. } | Self::DeletePool(pool) => of_pool(pool),
            Self::SubnetStatus { name, routine: None, .. } => format!("IPSubnet {name}"),
            Self::SubnetStatus { name, .. } => format!("the usage of IPSubnet {name}"),
            Self::MirrorNode(node) => format!("IPNode {}", node.name),
            Self::DeleteIpNode(name) => format!("IPNode {name}"),
            Self::AdmitNode(node) | Self::ReadmitNode(node) => {
                format!("the taints of Node {}", node.name)
            }
            Self::LabelNode { name, .. } => format!("Node {name}"),
        }
    }

    /// How long to leave the target alone after a success. This lets the caches catch up, and
    /// batches the status updates of a busy pool.
    pub fn cooldown(&self) -> Duration {
        match self {
            Self::Free { .. }
            | Self::Amend { .. }
            | Self::RecordBrokenRevision { .. }
            | Self::MirrorNode(_)
            | Self::CreatePool(_) => Duration::from_millis(250),
            Self::SubnetStatus { routine: Some(pause), .. } => *pause,
            Self::Evict(_) => Duration::from_secs(2),
            _ => Duration::from_secs(1),
        }
    }
}
