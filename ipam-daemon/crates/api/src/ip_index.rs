//! IPIndex: what lets a node read by name where it would otherwise search the whole cluster.

use std::collections::BTreeMap;

use ipkeeper_model::{EntryState, Index, IndexEntry};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of the IPIndex that has the [`ClusterFacts`].
pub const CLUSTER_INDEX: &str = "cluster";

// It is in no category, since there is one for each owner and nobody needs to read them.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ipkeeper.generals.space",
    version = "v1",
    kind = "IPIndex",
    plural = "ipindexes",
    root = "IpIndex",
    doc = "The claims of one owner, MAC, namespace, node or block of addresses. Only ipkeeper writes these, and it rebuilds them from the claims."
)]
pub struct IpIndexSpec {
    /// By a claim's name, with "/REPLICA" if it has one: listed, held, idle or leaving. For a node, the claim's version. For a block, a bit for each of 128 addresses from that one on, in hexadecimal.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub entries: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterFacts>,
}

/// What the controller vouches for, in the IPIndex "cluster". Without it, nodes list and watch for themselves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterFacts {
    /// Every Node has an IPNode.
    pub nodes_listed: bool,
    /// Every claim is in its IPIndex, and every daemon keeps it so.
    pub claims_listed: bool,
    /// Stands for the IPSubnets whose namespaceLimit can be counted from IPIndexes, or is 0.
    pub limits_listed: i32,
    /// No StaticIP has crd-ipkeeper's records.
    pub migrated: bool,
    /// Each node's claims are in an IPIndex of its own.
    pub relays_claims: bool,
    /// A pod has had an address that other nodes need a route to.
    pub has_routed_claims: bool,
}

impl IpIndexSpec {
    /// An entry that does not parse is left out.
    pub fn index(&self) -> Index {
        let parse = |(entry, state): (&String, &String)| {
            Some((IndexEntry::parse(entry)?, EntryState::named(state)))
        };
        Index(self.entries.iter().filter_map(parse).collect())
    }
}
