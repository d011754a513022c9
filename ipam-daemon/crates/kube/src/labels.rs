//! The labels by which claims are found.

use std::collections::BTreeMap;

use ipkeeper_api::NAMESPACE_LABEL;
use ipkeeper_model::{Claim, IndexName, Owner};

use ipkeeper_store::Filter;

const OWNER: &str = "ipkeeper.generals.space/owner";
const POOL: &str = "ipkeeper.generals.space/pool";
const NODE: &str = "ipkeeper.generals.space/node";
const ROUTED: &str = "ipkeeper.generals.space/routed";
const MAC: &str = "ipkeeper.generals.space/mac";

const MAX_LABEL_VALUE: usize = 63;

pub(super) fn labels(claim: &Claim) -> BTreeMap<String, String> {
    let mut labels = vec![(OWNER, claim.owner.label()), (POOL, claim.pool.label())];
    labels.push((NAMESPACE_LABEL, Owner::label_of_namespace(&claim.owner.namespace)));
    if let Some(holder) = &claim.holder {
        labels.push((NODE, node_label(&holder.node)));
        labels.extend(holder.routed.then(|| (ROUTED, "true".to_owned())));
        labels.extend(holder.mac.map(|mac| (MAC, mac.label())));
    }
    labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// The label selector for a list or a watch of claims.
pub fn selector(filter: Filter<'_>) -> String {
    match filter {
        Filter::All => String::new(),
        Filter::Owner(owner) => format!("{OWNER}={}", owner.label()),
        Filter::Vacant(owner) => format!("{OWNER}={},!{NODE}", owner.label()),
        Filter::Pool(pool) => format!("{POOL}={}", pool.label()),
        Filter::Namespace(name) => format!("{NAMESPACE_LABEL}={}", Owner::label_of_namespace(name)),
        Filter::Node(node) => format!("{NODE}={}", node_label(node)),
        Filter::Routed => ROUTED.to_owned(),
        Filter::Mac(mac) => format!("{MAC}={}", mac.label()),
    }
}

/// Selects the claims of release 0.1.0 that the controller has not labelled yet.
pub(super) fn without_namespace() -> String {
    format!("!{NAMESPACE_LABEL}")
}

/// Selects the claims that an index must list.
pub(super) fn selector_of(name: &IndexName) -> String {
    match name {
        IndexName::Owner(label) => format!("{OWNER}={label}"),
        IndexName::Mac(label) => format!("{MAC}={label}"),
        IndexName::Namespace(label, _) => format!("{NAMESPACE_LABEL}={label}"),
    }
}

/// A node's name may be longer than a label value.
pub(super) fn node_label(node: &str) -> String {
    if node.len() <= MAX_LABEL_VALUE {
        return node.to_owned();
    }
    Owner { kind: "Node".to_owned(), name: node.to_owned(), ..Owner::default() }.label()
}
