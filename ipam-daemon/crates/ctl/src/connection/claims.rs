//! A cluster's claims and pods, in the form in which a daemon lists its own.

use std::collections::HashMap;

use anyhow::Result;
use ipkeeper_kube::PodView;
use ipkeeper_model::Pod;
use ipkeeper_store::Stored;

use super::cluster::ClusterClient;
use super::{events, tenant};
use crate::view::{Allocation, Listing, PodRef, WaitingPod, shown_owner};

pub async fn listing(cluster: &ClusterClient, namespace: Option<&str>) -> Result<Listing> {
    let of_tenant = tenant::namespace_of_tenant(cluster, namespace).await?;
    let (pods, warnings) =
        futures::try_join!(cluster.pods(namespace), events::warnings(cluster, namespace))?;
    let allocations = if let Some(namespace) = of_tenant {
        tenant::allocations(cluster, namespace, &pods, &warnings).await?
    } else {
        allocations(&cluster.claims().await?, &pods)
    };
    let waiting = pods.iter().filter(|pod| awaits_address(pod)).filter_map(|pod| {
        Some(WaitingPod {
            pod: PodRef::from(&pod.facts),
            why: events::latest(&warnings, &pod.uid)?.why.clone(),
        })
    });
    Ok(Listing { source: cluster.source(), allocations, waiting: waiting.collect() })
}

pub fn awaits_address(pod: &Pod) -> bool {
    pod.addresses.is_empty()
        && !(pod.node.is_empty() || pod.host_network || pod.finished || pod.terminating)
}

pub fn allocations<'a>(
    claims: impl IntoIterator<Item = &'a Stored>,
    pods: impl IntoIterator<Item = &'a PodView>,
) -> Vec<Allocation> {
    let by_uid: HashMap<_, _> = pods.into_iter().map(|pod| (&pod.uid, &pod.facts)).collect();
    let holder = |claim: &Stored| by_uid.get(&claim.holder.as_ref()?.pod_uid).copied();
    claims.into_iter().map(|claim| allocation(claim, holder(claim))).collect()
}

/// `pod` is the pod that holds the claim, if it still exists.
fn allocation(claim: &Stored, pod: Option<&Pod>) -> Allocation {
    let holder = claim.holder.as_ref().or(claim.rivals.first());
    // A second network's address never shows in the pod's status.
    let runs_with_it = |pod: &Pod| {
        pod.addresses.contains(&claim.address)
            || !(pod.addresses.is_empty() || claim.owner.network.is_empty())
    };
    let state = match holder {
        None => "reserved",
        Some(_) if pod.is_some_and(runs_with_it) || !claim.rivals.is_empty() => "attached",
        Some(_) => "prepared",
    };
    let reach = holder.map(|holder| match claim.delivery() {
        Some(_) => "cloud",
        None if holder.routed => "routed",
        None => "lan",
    });
    Allocation {
        address: claim.address,
        state: state.to_owned(),
        pool: claim.pool.to_string(),
        owner: Some(shown_owner(&claim.owner)),
        release: Some(claim.release.to_string()),
        pod: holder.map(|holder| PodRef {
            namespace: claim.owner.namespace.clone(),
            name: holder.pod_name.clone(),
            uid: holder.pod_uid.clone(),
        }),
        node: holder.map(|holder| holder.node.clone()),
        since: holder.map(|holder| holder.since).or(claim.idle_since),
        reach: reach.map(str::to_owned),
        public_address: claim.delivery().and_then(|it| it.public_address.clone()),
        container_id: None,
        interface: None,
        host_link: None,
        problem: None,
    }
}
