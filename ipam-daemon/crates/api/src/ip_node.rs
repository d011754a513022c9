//! IPNode: what a node's daemon tells the rest of the cluster.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Every daemon keeps every IPNode, so the lists of addresses are bounded.
pub const MAX_NODE_ADDRESSES: usize = 1024;
pub const MAX_NODE_PROBLEMS: usize = 256;

// Empty fields are written too, so that an apply takes back whatever somebody else has put there.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ipkeeper.generals.space",
    version = "v1",
    kind = "IPNode",
    root = "IpNode",
    category = "ipkeeper",
    derive = "PartialEq",
    doc = "What other nodes need to know of the Node of this name. Its daemon writes it, or else the controller.",
    printcolumn(name = "LANs", type_ = "string", json_path = ".spec.lans"),
    printcolumn(name = "Subnets", type_ = "string", json_path = ".spec.subnets"),
    printcolumn(name = "Delegates", type_ = "boolean", json_path = ".spec.delegates"),
    printcolumn(name = "StandIn", type_ = "string", json_path = ".spec.standIn", priority = 1)
)]
#[serde(rename_all = "camelCase")]
pub struct IpNodeSpec {
    /// The addresses on all of the node's links, up to 1,024. No pod may have one, on any node.
    #[serde(default)]
    #[schemars(length(max = MAX_NODE_ADDRESSES), inner(length(max = 64)))]
    pub addresses: Vec<String>,
    /// The networks that the node has an address in and reaches with no router.
    #[serde(default)]
    #[schemars(length(max = MAX_NODE_ADDRESSES), inner(length(max = 64)))]
    pub lans: Vec<String>,
    /// The routers on those networks that its default routes lead to.
    #[serde(default)]
    #[schemars(length(max = MAX_NODE_ADDRESSES), inner(length(max = 64)))]
    pub gateways: Vec<String>,
    /// The pod CIDRs of its Node.
    #[serde(default, rename = "podCIDRs")]
    #[schemars(length(max = 2), inner(length(max = 64)))]
    pub pod_cidrs: Vec<String>,
    /// The addresses of its Node, with the internal ones first.
    #[serde(default)]
    #[schemars(length(max = MAX_NODE_ADDRESSES), inner(length(max = 64)))]
    pub node_addresses: Vec<String>,
    /// Empty if its daemon wrote it. Otherwise the controller did, and this is Ready or NotReady, as its Node is.
    #[serde(default)]
    pub stand_in: String,
    /// The names of the IPSubnets that it can serve.
    #[serde(default)]
    pub subnets: Vec<String>,
    /// Whether another plugin serves its pods that ask for no fixed address.
    #[serde(default)]
    pub delegates: bool,
    /// Whether its plugin is installed and its daemon has been ready. The controller then removes the not-ready taint.
    #[serde(default)]
    pub serving: bool,
    /// Why some of its running pods cannot be reached, for up to 256 addresses.
    #[serde(default)]
    #[schemars(length(max = MAX_NODE_PROBLEMS))]
    pub problems: Vec<AddressProblem>,
    /// Its BGP sessions, and the IPRouters that it cannot use.
    // It is left out when empty, so that a definition that lacks it takes the object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sessions: Vec<SessionRecord>,
}

/// One BGP session, or an IPRouter that cannot be used.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SessionRecord {
    /// The name of the IPRouter.
    pub router: String,
    pub address: String,
    pub established: bool,
    /// `IPv4`, `IPv6` or both.
    pub families: Vec<String>,
    pub reason: String,
    pub cause: String,
    pub fix: String,
}

/// One cause, with the addresses that suffer from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AddressProblem {
    #[schemars(length(max = MAX_NODE_ADDRESSES), inner(length(max = 64)))]
    pub addresses: Vec<String>,
    pub reason: String,
    pub cause: String,
    pub fix: String,
}
