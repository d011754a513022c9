//! `who`: what has an address, since when, and how it is reached.

use std::net::IpAddr;
use std::process::ExitCode;

use anyhow::Result;
use ipkeeper_kube::RouterSession;
use ipkeeper_model::{Explain, ReleasePolicy};
use ipkeeper_store::Stored;
use serde::Serialize;

use super::exit_code;
use crate::connection::{
    ClusterClient, ClusterState, Connection, ConnectionArgs, DaemonClient, allocations, pool_usage,
};
use crate::output::{Format, age, describe};
use crate::view::{Allocation, AnsweredBy, PoolUsage};

#[derive(clap::Args)]
pub struct Args {
    /// The address
    #[arg(value_parser = super::address)]
    address: IpAddr,
}

#[derive(Serialize)]
struct Answer {
    source: AnsweredBy,
    address: IpAddr,
    allocation: Option<Allocation>,
    /// The pools that list the address.
    pools: Vec<String>,
    notes: Vec<String>,
}

struct AddressLookup {
    allocation: Option<Allocation>,
    pools: Vec<PoolUsage>,
    notes: Vec<String>,
}

impl Args {
    pub async fn run(self, connection_args: &ConnectionArgs, format: Format) -> Result<ExitCode> {
        let (connection, address) = (connection_args.connect().await?, self.address);
        let AddressLookup { allocation, pools, notes } = match &connection {
            Connection::Daemon(daemon) => on_node(daemon, address).await?,
            Connection::Cluster(cluster) => in_cluster(cluster, address).await?,
        };
        let listing = pools.iter().filter(|pool| pool.listed().contains(address));
        let pools = listing.map(|pool| pool.reference().to_string()).collect();
        let answer = Answer { source: connection.source(), address, allocation, pools, notes };
        format.show(&answer, print)?;
        Ok(exit_code(answer.allocation.is_some()))
    }
}

async fn on_node(daemon: &DaemonClient, address: IpAddr) -> Result<AddressLookup> {
    let allocation =
        daemon.listing().await?.allocations.into_iter().find(|it| it.address == address);
    let problem = allocation.as_ref().and_then(|it| it.problem.as_ref());
    let mut notes = Vec::from_iter(problem.map(ToString::to_string));
    notes.extend(session_notes(allocation.as_ref(), &daemon.sessions()));
    if allocation.is_none() && !daemon.status.standalone {
        notes.push("another node may have it; give --kubeconfig to ask the cluster".to_owned());
    }
    // The pools need the API server, but the rest of the answer is useful while that is down.
    let pools = daemon.pools().await.unwrap_or_else(|error| {
        notes.push(format!("the pools could not be read: {error}"));
        Vec::new()
    });
    Ok(AddressLookup { allocation, pools, notes })
}

async fn in_cluster(cluster: &ClusterClient, address: IpAddr) -> Result<AddressLookup> {
    let state = ClusterState::read(cluster).await?;
    if let Some(claim) = cluster.unreadable().iter().find(|it| it.claimed() == Some(address)) {
        return Err(claim.diagnosis().into());
    }
    let pools = pool_usage(&state);
    if let Some(claim) = state.claims.iter().find(|claim| claim.address == address) {
        let pods = cluster.pods(Some(&claim.owner.namespace)).await?;
        let allocation = allocations([claim], &pods).pop();
        let mut notes = claim_notes(claim, &state);
        if let Some(holder) = claim.holder.as_ref().filter(|it| state.is_node_ready(&it.node)) {
            notes.extend(session_notes(allocation.as_ref(), state.sessions_of(&holder.node)));
        }
        return Ok(AddressLookup { allocation, pools, notes });
    }
    let pods = cluster.pods(None).await?;
    let user = pods
        .iter()
        .find(|pod| !pod.host_network && !pod.finished && pod.addresses.contains(&address));
    let Some(pod) = user else {
        let refusal = state.sites().site(None, None).refusal(address);
        let notes = refusal.iter().map(ToString::to_string).collect();
        return Ok(AddressLookup { allocation: None, pools, notes });
    };
    let allocation = Allocation {
        address,
        state: "attached".to_owned(),
        pool: "podcidr".to_owned(),
        owner: None,
        release: None,
        pod: Some((&pod.facts).into()),
        node: Some(pod.node.clone()),
        since: None,
        reach: None,
        container_id: None,
        interface: None,
        public_address: None,
        host_link: None,
        problem: None,
    };
    let notes = vec!["it is no fixed address, and ends with its pod".to_owned()];
    Ok(AddressLookup { allocation: Some(allocation), pools, notes })
}

fn claim_notes(claim: &Stored, state: &ClusterState) -> Vec<String> {
    let rivals = claim
        .rivals
        .iter()
        .map(|rival| format!("it is also live in pod {} on node {}", rival.pod_name, rival.node));
    let down = claim.holder.as_ref().filter(|holder| !state.is_node_ready(&holder.node));
    let undelivered = claim.delivery().and_then(|delivery| delivery.error.as_ref());
    let problem = claim.holder.as_ref().and_then(|it| state.problem_of(&it.node, claim.address));
    let others = [
        problem.map(|problem| problem.to_string()),
        down.filter(|holder| holder.leased.is_none())
            .map(|holder| format!("node {} is not ready, and keeps it until fenced", holder.node)),
        claim.holder.as_ref().and_then(|holder| {
            Some(format!(
                "it has failover: it falls silent and moves if node {} renews no Lease for {}",
                holder.node,
                holder.failover()?
            ))
        }),
        claim.successor.as_ref().map(|next| format!("it is being handed to pod {}", next.pod_name)),
        undelivered.map(|error| format!("the cloud does not deliver it: {error}")),
        claim.keep_until.map(|end| format!("it was imported, and is kept at least until {end:.0}")),
        claim.deleting.then(|| "its IPClaim was deleted, and goes when the holder does".to_owned()),
    ];
    rivals.chain(others.into_iter().flatten()).collect()
}

/// The BGP sessions of the holder's node that carry the family of a routed address.
fn session_notes(allocation: Option<&Allocation>, sessions: &[RouterSession]) -> Vec<String> {
    let Some(routed) = allocation.filter(|it| it.reach.as_deref() == Some("routed")) else {
        return Vec::new();
    };
    let note = |session: &RouterSession| {
        let (router, address) = (&session.router, session.address?);
        let state = if session.established { "established" } else { "down" };
        Some(format!("its node's BGP session with IPRouter {router} at {address} is {state}"))
    };
    sessions.iter().filter(|session| session.carries(routed.address)).filter_map(note).collect()
}

fn print(answer: &Answer) -> Result<()> {
    let mut fields = vec![("Address", answer.address.to_string())];
    match &answer.allocation {
        Some(allocation) => fields.extend(details(allocation)),
        None => fields.extend([
            ("State", format!("neither held nor reserved, says {}", answer.source)),
            ("Pool", answer.pools.join(", ")),
        ]),
    }
    fields.extend(answer.notes.iter().map(|note| ("Note", note.clone())));
    describe(fields)
}

fn details(it: &Allocation) -> impl Iterator<Item = (&'static str, String)> {
    let holder = it.pod.as_ref().map(|pod| match &it.node {
        Some(node) => format!("{pod} on {node}"),
        None => pod.to_string(),
    });
    let sandbox = it.container_id.as_ref().zip(it.interface.as_ref());
    let fields = [
        ("State", Some(it.state.clone())),
        ("Owner", it.model_owner().map(|owner| owner.to_string())),
        ("Holder", holder),
        ("Sandbox", sandbox.map(|(id, interface)| format!("{interface} in {id}"))),
        ("Since", it.since.map(|since| format!("{since:.0} ({} ago)", age(since)))),
        ("Pool", Some(it.pool.clone())),
        ("Ends", it.release.as_deref().and_then(ending)),
        ("Reached", route(it)),
        ("Public", it.public_address.clone()),
    ];
    fields.into_iter().filter_map(|(label, value)| Some((label, value?)))
}

fn ending(release: &str) -> Option<String> {
    Some(match release.parse().ok()? {
        ReleasePolicy::Pod => "when its pod has gone".to_owned(),
        ReleasePolicy::Workload => "when its workload is deleted".to_owned(),
        ReleasePolicy::After(_) => format!("after {release} with no holder"),
        ReleasePolicy::Never => "only by `ipkeeperctl release`".to_owned(),
    })
}

fn route(it: &Allocation) -> Option<String> {
    let node = it.node.as_deref().unwrap_or("this machine");
    let protocol = if it.address.is_ipv4() { "ARP" } else { "NDP" };
    let way = match it.reach.as_deref()? {
        "lan" if it.host_link.is_none() => format!("on the LAN of {node}, by {protocol}"),
        "lan" => format!("on the LAN, where {node} answers {protocol} for it"),
        "routed" => format!("by a route to {node}"),
        "cloud" => format!("through the cloud, which delivers it to {node}"),
        "bridge" => format!("through a bridge on {node}"),
        "external" => "through another plugin's interface".to_owned(),
        newer => newer.to_owned(),
    };
    Some(match &it.host_link {
        Some(link) => format!("{way}, then by the link {link}"),
        None => way,
    })
}
