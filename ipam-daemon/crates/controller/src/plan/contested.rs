//! Settles the addresses that crd-ipkeeper left live in several pods.

use std::{collections::HashMap, sync::Arc};

use ipkeeper_kube::PodView;
use ipkeeper_model::{Claim, Diagnosis, Holder, Reason, pod_in_sentence};
use ipkeeper_store::Stored;

use super::{output::Plan, upgrade::claimant};
use crate::{action::Action, index::ClusterIndex, precondition::Precondition, snapshot::Snapshot};

/// Reports addresses that several pods have, and gives each to the last pod that is left on it.
pub fn plan(index: &ClusterIndex<'_>, claims: &[Arc<Stored>], plan: &mut Plan) {
    for claim in claims.iter().filter(|claim| !claim.rivals.is_empty()) {
        let (snapshot, pods) = (index.snapshot, index.running_pods());
        match next_state(snapshot, claim, pods) {
            Some((next, preconditions)) => {
                let (claim, next) = (Arc::clone(claim), Box::new(next));
                plan.actions.push(Action::Amend { claim, next, preconditions });
            }
            None => report(claim, pods, plan),
        }
    }
}

/// Drops a rival that has left the address, or makes a rival the holder once the holder has gone.
fn next_state(
    snapshot: &Snapshot,
    claim: &Stored,
    pods: &HashMap<String, Arc<PodView>>,
) -> Option<(Claim, Vec<Precondition>)> {
    for rival in &claim.rivals {
        let precondition = match pods.get(rival.pod_uid.as_str()) {
            None if stops_deleted_pods(snapshot, &rival.node) => {
                Precondition::PodLeft { node: rival.node.clone(), uid: rival.pod_uid.clone() }
            }
            // The pod got a new sandbox, with another address.
            Some(pod) if !pod.addresses.is_empty() && !pod.addresses.contains(&claim.address) => {
                Precondition::pod(pod)
            }
            _ => continue,
        };
        return Some((claim.without_rival(rival, snapshot.now)?, vec![precondition]));
    }
    // A daemon does not give a claim up while any sandbox on its node has the address, so a rival
    // on the holder's node would wait for ever. Passing the claim to that rival is safe, because
    // the same daemon still decides when the address may leave the node.
    let may_follow = |rival: &&Holder| {
        claim.holder.as_ref().is_none_or(|holder| {
            holder.is_legacy()
                && holder.node == rival.node
                && !pods.contains_key(holder.pod_uid.as_str())
        })
    };
    let mut eligible = claim.rivals.iter().filter(may_follow);
    let pod = eligible.find_map(|rival| pods.get(rival.pod_uid.as_str()))?;
    let claimant = claimant(pod, pod.owner(&snapshot.owner_chain(pod).workloads));
    let left =
        claim.holder.clone().map(|it| Precondition::PodLeft { node: it.node, uid: it.pod_uid });
    let preconditions = left.into_iter().chain([Precondition::pod(pod)]).collect();
    Some((claim.passed_to_rival(&claimant)?, preconditions))
}

/// Whether a deleted pod has certainly stopped. On a node that is not ready, a pod that was
/// deleted by force may still be running.
fn stops_deleted_pods(snapshot: &Snapshot, node: &str) -> bool {
    snapshot.lost_nodes.contains(node)
        || snapshot.node(node).is_some_and(|node| node.ready || node.is_out_of_service())
}

fn report(claim: &Stored, pods: &HashMap<String, Arc<PodView>>, plan: &mut Plan) {
    let holders = claim.holder.iter().chain(&claim.rivals);
    let sharing: Vec<_> = holders.filter_map(|holder| pods.get(holder.pod_uid.as_str())).collect();
    for pod in sharing.iter().filter(|_| sharing.len() > 1) {
        let name = |other: &&Arc<PodView>| {
            let name = format!("{}/{}", other.namespace, other.name);
            pod_in_sentence((other.namespace == pod.namespace).then_some(&name))
        };
        let names = sharing.iter().map(name).collect::<Vec<_>>().join(" and ");
        let address = claim.address;
        let cause =
            format!("{address} is live in {names}, and no new pod gets it until one is left");
        let fix = "give the others another address";
        plan.warn(&pod.facts, Diagnosis::new(Reason::AddressContested, cause, fix));
    }
}
