//! The custom resources of `ipkeeper.generals.space/v1`.

#![expect(clippy::duplicated_attributes, reason = "it takes the types of two columns for a repeat")]

mod ip_claim;
mod ip_history;
mod ip_index;
mod ip_node;
mod ip_router;
mod ip_subnet;
mod pool_status;
mod selector;
mod static_ip;

pub use ip_claim::{
    ClaimBrokenRevision, ClaimFailover, ClaimHolder, ClaimOwner, ClaimSuccessor, Delivery,
    HELD_FINALIZER, IpClaim, IpClaimSpec, IpClaimStatus, NAMESPACE_LABEL,
};
pub use ip_history::{IpHistory, IpHistorySpec, PastHolder};
pub use ip_index::{CLUSTER_INDEX, ClusterFacts, IpIndex, IpIndexSpec};
pub use ip_node::{
    AddressProblem, IpNode, IpNodeSpec, MAX_NODE_ADDRESSES, MAX_NODE_PROBLEMS, SessionRecord,
};
pub use ip_router::{IpRouter, IpRouterSpec, SecretKey};
pub use ip_subnet::{IpSubnet, IpSubnetSpec};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use pool_status::{Condition, PoolStatus};
pub use selector::{LabelSelector, Operator, Requirement};
pub use static_ip::{LegacyHolder, StaticIp, StaticIpSpec};

/// What the schema can check of an address list. A rule that parsed it would be too costly.
const LIST_PATTERN: &str = r"^[0-9A-Fa-f:./,;，；、\s\p{Z}-]*$";

const FAILOVER_PATTERN: &str = r"^(off|([0-9]+[smh])+)?$";

/// The definitions to install.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut static_ip = StaticIp::crd();
    // crd-ipkeeper's definition had this on, and an apply that omits it would leave it so.
    static_ip.spec.preserve_unknown_fields = Some(false);
    vec![
        static_ip,
        IpClaim::crd(),
        IpSubnet::crd(),
        IpNode::crd(),
        IpRouter::crd(),
        IpHistory::crd(),
        IpIndex::crd(),
    ]
}
