//! Fences, IPNodes, the taint of new nodes, and the labels that say which IPSubnets a node can serve.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ipkeeper_kube::{IpNodeView, NOT_READY_TAINT, StandIn, key};
use ipkeeper_model::SUBNET_LABEL_PREFIX;

use super::output::Plan;
use crate::{action::Action, index::ClusterIndex, snapshot::Snapshot};

const MAX_LABEL_NAME: usize = 63;

pub fn fences(snapshot: &Snapshot, holds_claims: impl Fn(&str) -> bool) -> Vec<Action> {
    let tainted = snapshot.nodes.values().filter(|node| node.is_out_of_service());
    let mut off = BTreeSet::from_iter(snapshot.lost_nodes.iter().map(String::as_str));
    off.retain(|node| holds_claims(node));
    if !off.is_empty() {
        snapshot.pods.values().for_each(|pod| _ = off.remove(pod.node.as_str()));
    }
    // Release 0.1.0 could write a holder for a pod that was on no node.
    off.extend(
        tainted.map(|node| node.name.as_str()).chain([""]).filter(|node| holds_claims(node)),
    );
    off.into_iter().map(|node| Action::Fence(node.to_owned())).collect()
}

pub fn mirror(snapshot: &Snapshot, plan: &mut Plan) {
    for (name, node) in &snapshot.nodes {
        let is_true = |found: &Arc<IpNodeView>| {
            let wanted = IpNodeView::of_node(node);
            (&found.node_addresses, &found.pod_cidrs) == (&wanted.node_addresses, &wanted.pod_cidrs)
                && found.stand_in.is_none_or(|state| state == StandIn::for_node(node))
        };
        let is_in_doubt = snapshot.unreadable.get("IPNode", "", &node.name).is_some();
        if !snapshot.ip_nodes.get(name).is_some_and(is_true) && !is_in_doubt {
            plan.actions.push(Action::MirrorNode(Arc::clone(node)));
        }
    }
    for (_, name) in snapshot.ip_nodes.keys().filter(|name| !snapshot.nodes.contains_key(*name)) {
        if snapshot.unreadable.get("Node", "", name).is_none() {
            plan.actions.push(Action::DeleteIpNode(name.clone()));
        }
    }
}

pub fn admit(snapshot: &Snapshot, plan: &mut Plan) {
    for (name, node) in snapshot.nodes.iter().filter(|(_, it)| it.has_taint(NOT_READY_TAINT)) {
        // The IPNode may be that of an earlier Node of this name.
        if snapshot.ip_nodes.get(name).is_some_and(|it| it.serving && it.node_uid == node.uid) {
            plan.actions.push(Action::AdmitNode(Arc::clone(node)));
        }
    }
}

pub fn label(index: &ClusterIndex<'_>, plan: &mut Plan) {
    let sites = &index.sites;
    // An IPSubnet with a typo keeps its labels, because pods may be selecting on them.
    let is_unreadable = |name: &str| {
        index.snapshot.unreadable.get("IPSubnet", "", name).is_some()
            || (index.snapshot.subnets.contains_key(&key("", name))
                && sites.subnets.iter().all(|(_, subnet)| subnet.name != name))
    };
    for node in index.snapshot.nodes.values() {
        let served: BTreeSet<_> = (sites.subnets.iter())
            .filter(|(object, it)| fits_label(&it.name) && sites.serves(node, object, it))
            .map(|(_, subnet)| format!("{SUBNET_LABEL_PREFIX}{}", subnet.name))
            .collect();
        let stale = node.labels.keys().filter(|label| {
            let subnet = label.strip_prefix(SUBNET_LABEL_PREFIX);
            subnet.is_some_and(|name| !is_unreadable(name)) && !served.contains(*label)
        });
        let missing = served.iter().filter(|it| node.labels.get(*it).is_none_or(|v| v != "true"));
        let labels: BTreeMap<_, _> = (stale.map(|label| (label.clone(), None)))
            .chain(missing.map(|label| (label.clone(), Some("true"))))
            .collect();
        if !labels.is_empty() {
            plan.actions.push(Action::LabelNode { name: node.name.clone(), labels });
        }
    }
}

pub fn fits_label(subnet: &str) -> bool {
    subnet.len() <= MAX_LABEL_NAME
}
