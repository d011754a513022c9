//! What the controller keeps of an IPIndex.

use std::collections::BTreeMap;

use ipkeeper_api::{CLUSTER_INDEX, ClusterFacts, IpIndex};
use ipkeeper_kube::NODE_INDEX_PREFIX;
use ipkeeper_model::{Block, EntryState, IndexEntry};
use kube::ResourceExt;

#[derive(Debug, PartialEq)]
pub enum IndexView {
    /// Most have one entry, for which a map would take ten times the memory.
    Claims(Box<[(IndexEntry, EntryState)]>),
    /// The versions of a node's claims, or the rows of a block.
    Texts(BTreeMap<String, String>),
    Cluster(ClusterFacts),
}

impl IndexView {
    pub fn new(object: IpIndex) -> Self {
        match object.name_any() {
            name if name == CLUSTER_INDEX => Self::Cluster(object.spec.cluster.unwrap_or_default()),
            name if name.starts_with(NODE_INDEX_PREFIX) || Block::parse(&name).is_some() => {
                Self::Texts(object.spec.entries)
            }
            _ => Self::Claims(object.spec.index().0.into_iter().collect()),
        }
    }
}
