//! IPClaim: whom one address is reserved for, and who has it now.

use std::net::IpAddr;

use ipkeeper_model::{
    BrokenRevision, Claim, ClaimRecord, Failover, Holder, Leased, Owner, PoolRef, ReleasePolicy,
    Successor,
};
use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Keeps a claim that somebody deletes until no pod has its address.
pub const HELD_FINALIZER: &str = "ipkeeper.generals.space/held";
pub const NAMESPACE_LABEL: &str = "ipkeeper.generals.space/namespace";

#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ipkeeper.generals.space",
    version = "v1",
    kind = "IPClaim",
    root = "IpClaim",
    category = "ipkeeper",
    status = "IpClaimStatus",
    doc = "The claim on the address that it is named after. Only ipkeeper writes these.",
    printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.owner.namespace"),
    printcolumn(name = "OwnerKind", type_ = "string", json_path = ".spec.owner.kind"),
    printcolumn(name = "Owner", type_ = "string", json_path = ".spec.owner.name"),
    printcolumn(name = "Pod", type_ = "string", json_path = ".spec.holder.podName"),
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.holder.node"),
    printcolumn(name = "Release", type_ = "string", json_path = ".spec.release"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct IpClaimSpec {
    /// The address in its usual form. The name is what counts.
    pub address: String,
    pub owner: ClaimOwner,
    /// "staticip/NAMESPACE/NAME", "ipsubnet/NAME" or "requested".
    pub pool: String,
    /// When the reservation ends once it is idle: pod, workload, never, or a duration.
    pub release: String,
    /// When the owner first got the address. All times are in RFC 3339.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reserved_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<ClaimHolder>,
    /// Rises each time that a pod takes the address.
    #[serde(default)]
    pub epoch: i64,
    /// When the last pod gave it up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_since: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor: Option<ClaimSuccessor>,
    /// Other pods that crd-ipkeeper left live on this address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rivals: Vec<ClaimHolder>,
    /// An imported reservation waits until then for its workload to appear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_until: Option<String>,
}

/// Whom the address is reserved for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimOwner {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    /// The ordinal in a StatefulSet, or the node of a DaemonSet.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub slot: String,
    /// "NETWORK/INTERFACE" where a network's configuration asked, and not an annotation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub network: String,
    /// Which of the owner's replicas, such as a pod's name or a Job's index.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub replica: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
}

/// The pod that has the address.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimHolder {
    pub node: String,
    /// The hardware UUID or the machine ID of the machine that runs as that node.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub machine: String,
    /// Absent for a pod that crd-ipkeeper wired.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub boot_id: String,
    pub pod_uid: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pod_name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub since: String,
    /// The address is off the node's LAN, so other nodes hold a route to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub routed: bool,
    /// The MAC that the pod asked for, if it is on a bridge.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub mac: String,
    /// The pod has the address by the default of its namespace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_default: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<ClaimFailover>,
    /// What the pod asks for: allocate, or an address.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub public_address: String,
}

/// The node's kernel silences the address unless the node renews its Lease.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimFailover {
    /// How long the address answers after a renewal.
    pub seconds: u32,
    /// The term of the Lease in which the node last confirmed the claim.
    pub term: String,
    /// The spec.epoch that this is about. A daemon of release 0.1.0 leaves it behind when it takes the claim.
    pub epoch: i64,
}

/// The only pod that may take the address next.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSuccessor {
    pub pod_uid: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pod_name: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IpClaimStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broken_revision: Option<ClaimBrokenRevision>,
}

/// A revision of the owner that could not start. The controller hands it no addresses.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimBrokenRevision {
    pub deployment_uid: String,
    pub revision: u64,
    /// The Deployment's retry annotation at that time.
    pub retry: String,
    pub cause: String,
}

/// The controller's word that the cloud delivers the address to a node, or why it does not.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub node: String,
    /// The spec.epoch that this is about.
    pub epoch: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The floating IP or the EIP that leads to the address.
    #[serde(rename = "publicAddress", skip_serializing_if = "Option::is_none")]
    pub public_address: Option<String>,
}

impl IpClaimSpec {
    /// What cannot be read is taken in the way that keeps the address reserved.
    pub fn into_claim(self, address: IpAddr, deleting: bool) -> Claim {
        let time = |text: Option<String>| text?.parse::<Timestamp>().ok();
        let holder = self.holder.map(|mut holder| {
            holder.failover.take_if(|failover| failover.epoch != self.epoch);
            Holder::from(holder)
        });
        Claim::from_record(ClaimRecord {
            address,
            owner: self.owner.into(),
            pool: PoolRef::parse(&self.pool).unwrap_or(PoolRef::Requested),
            release: self.release.parse().unwrap_or(ReleasePolicy::Never),
            reserved_at: self.reserved_at.parse().unwrap_or_default(),
            holder,
            epoch: self.epoch.try_into().unwrap_or_default(),
            idle_since: time(self.idle_since),
            successor: self
                .successor
                .map(|ClaimSuccessor { pod_uid, pod_name }| Successor { pod_uid, pod_name }),
            rivals: self.rivals.into_iter().map(Holder::from).collect(),
            keep_until: time(self.keep_until),
            deleting,
        })
    }
}

impl From<&Claim> for IpClaimSpec {
    fn from(claim: &Claim) -> Self {
        let claim = claim.clone().into_record();
        let epoch = claim.epoch.try_into().unwrap_or(i64::MAX);
        Self {
            address: claim.address.to_string(),
            owner: claim.owner.into(),
            pool: claim.pool.to_string(),
            release: claim.release.to_string(),
            reserved_at: claim.reserved_at.to_string(),
            holder: claim.holder.map(|holder| ClaimHolder::at(epoch, holder)),
            epoch,
            idle_since: claim.idle_since.map(|time| time.to_string()),
            successor: claim
                .successor
                .map(|Successor { pod_uid, pod_name }| ClaimSuccessor { pod_uid, pod_name }),
            rivals: claim.rivals.into_iter().map(|rival| ClaimHolder::at(epoch, rival)).collect(),
            keep_until: claim.keep_until.map(|time| time.to_string()),
        }
    }
}

impl From<Owner> for ClaimOwner {
    fn from(
        Owner { namespace, kind, name, slot, network, replica, uid, api_version }: Owner,
    ) -> Self {
        Self { namespace, kind, name, slot, network, replica, uid, api_version }
    }
}

impl From<ClaimOwner> for Owner {
    fn from(
        ClaimOwner { namespace, kind, name, slot, network, replica, uid, api_version }: ClaimOwner,
    ) -> Self {
        Self { namespace, kind, name, slot, network, replica, uid, api_version }
    }
}

impl ClaimHolder {
    fn at(epoch: i64, holder: Holder) -> Self {
        let Holder {
            node,
            machine,
            boot_id,
            pod_uid,
            pod_name,
            since,
            routed,
            mac,
            by_default,
            leased,
            public_address,
        } = holder;
        let failover = leased.map(|Leased { failover, term }| ClaimFailover {
            seconds: failover.seconds(),
            term,
            epoch,
        });
        let mac = mac.map(|mac| mac.to_string()).unwrap_or_default();
        Self {
            node,
            machine,
            boot_id,
            pod_uid,
            pod_name,
            since: since.to_string(),
            routed,
            mac,
            by_default,
            failover,
            public_address: public_address.map(|it| it.to_string()).unwrap_or_default(),
        }
    }
}

impl From<ClaimHolder> for Holder {
    fn from(holder: ClaimHolder) -> Self {
        let ClaimHolder {
            node,
            machine,
            boot_id,
            pod_uid,
            pod_name,
            since,
            routed,
            mac,
            by_default,
            failover,
            public_address,
        } = holder;
        let leased =
            failover.map(|it| Leased { failover: Failover::of_seconds(it.seconds), term: it.term });
        let (since, mac) = (since.parse().unwrap_or_default(), mac.parse().ok());
        let public_address = public_address.parse().ok();
        Self {
            node,
            machine,
            boot_id,
            pod_uid,
            pod_name,
            since,
            routed,
            mac,
            by_default,
            leased,
            public_address,
        }
    }
}

impl From<BrokenRevision> for ClaimBrokenRevision {
    fn from(BrokenRevision { deployment_uid, revision, retry, cause }: BrokenRevision) -> Self {
        Self { deployment_uid, revision, retry, cause }
    }
}

impl From<ClaimBrokenRevision> for BrokenRevision {
    fn from(
        ClaimBrokenRevision { deployment_uid, revision, retry, cause }: ClaimBrokenRevision,
    ) -> Self {
        Self { deployment_uid, revision, retry, cause }
    }
}
