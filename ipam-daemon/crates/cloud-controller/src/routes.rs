//! One cloud route for each pod CIDR, and a `NetworkUnavailable` condition that tells the truth.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use ipkeeper_cloud::{ErrorKind, ListedRoute, Route};
use ipkeeper_kube::{NodeCondition, NodeView, NodeWriter, Table};
use ipkeeper_model::{Diagnosis, Reason};
use ipnetwork::IpNetwork;

use crate::args::CloudLoop;
use crate::context::LoopContext;
use crate::error::Result;
use crate::node_ref::{node_ref, node_refs};
use crate::passes::{begin_pass, damaged, wait_for_next_pass};
use crate::route_record::RouteRecord;

const AT_ONCE: usize = 8;
const RETRY: Duration = Duration::from_secs(5);

/// The routes that one node needs.
struct NeededRoutes<'a> {
    node: &'a NodeView,
    routes: Vec<Route>,
    /// Why its other pod CIDRs get none.
    unrouted: Vec<Diagnosis>,
}

/// The cloud's routes, and which of them are ours.
struct CloudRoutes {
    listed: BTreeMap<Route, ListedRoute>,
    ours: BTreeSet<Route>,
    /// The others, by destination.
    foreign: BTreeMap<IpNetwork, Vec<Route>>,
}

pub async fn run(context: Arc<LoopContext>, namespace: String) {
    let context = &*context;
    let (mut changes, period) = (context.nodes.changes(), context.args.route_reconciliation_period);
    let (mut reported, mut damage) = (BTreeSet::new(), context.cloud.damage.clone());
    loop {
        let current = begin_pass(&context.nodes, &mut changes).await;
        let outcome = pass(context, &namespace, &current, &mut reported).await;
        if let Err(error) = &outcome {
            context.failed(CloudLoop::Route, "routes", error);
            // Nodes that had their routes keep their condition, since those most likely still work.
            for node in current
                .values()
                .filter(|node| node.network_unavailable.as_ref().is_none_or(|old| old.holds))
            {
                let fault =
                    error.diagnosis(Reason::FailedToCreateRoute, "cannot check the node's route");
                report(context, node, Err(fault)).await;
            }
        }
        let pause = if outcome.is_ok_and(|done| done) { period } else { period.min(RETRY) };
        tokio::select! {
            () = wait_for_next_pass(&mut changes, pause) => {}
            () = damaged(&mut damage) => {}
        }
    }
}

async fn pass(
    context: &LoopContext,
    namespace: &str,
    nodes: &Table<NodeView>,
    reported: &mut BTreeSet<Route>,
) -> Result<bool> {
    let mut record = RouteRecord::read(&context.client, namespace).await?;
    let listed = context.cloud.routes.list(&node_refs(nodes)).await?;
    let marked = listed.iter().filter(|listed| listed.marked).map(|listed| listed.route);
    let ours: BTreeSet<_> = marked.chain(record.routes.iter().copied()).collect();
    let mut foreign = BTreeMap::<_, Vec<_>>::new();
    for ListedRoute { route, .. } in listed.iter().filter(|listed| !ours.contains(&listed.route)) {
        foreign.entry(route.destination).or_default().push(*route);
    }
    let listed = listed.into_iter().map(|listed| (listed.route, listed)).collect();
    let in_cloud = CloudRoutes { listed, ours, foreign };
    let needs: Vec<_> = nodes.values().map(|node| needed(context, node, &in_cloud)).collect();
    let wanted: BTreeSet<Route> = needs.iter().flat_map(|needed| needed.routes.clone()).collect();

    // New routes are recorded before they are made, so that a crash cannot leave one unowned.
    let new = wanted.iter().filter(|route| {
        !in_cloud.listed.contains_key(route) && in_cloud.conflicting(**route).is_none()
    });
    record.write(record.routes.iter().chain(new).copied().collect()).await?;

    let (mut routes, mut done) = (record.routes.clone(), true);
    // Any route may be that of a Node which has never been readable.
    let knows_all = context.nodes.unreadable().keys().all(|node| nodes.contains_key(node));
    let undecided = undecided(&needs);
    let is_stale = |route: &&Route| knows_all && !undecided.contains(&route.destination);
    for route in in_cloud.ours.difference(&wanted).filter(is_stale).collect::<Vec<_>>() {
        match context.cloud.routes.delete(*route).await {
            Ok(()) => {
                tracing::info!(%route, "deleted a route that no node needs");
                routes.remove(route);
            }
            Err(error) => {
                context.failed(CloudLoop::Route, &route.to_string(), &error);
                done = false;
            }
        }
    }
    let work: Vec<_> = needs.iter().map(|needed| ensure_all(context, needed, &in_cloud)).collect();
    let served: Vec<Vec<Route>> = stream::iter(work).buffer_unordered(AT_ONCE).collect().await;
    done &= served.iter().map(Vec::len).sum::<usize>() == wanted.len();
    routes.extend(served.into_iter().flatten());
    record.write(routes).await?;
    report_foreign(context, &in_cloud, &wanted, reported);
    Ok(done)
}

impl CloudRoutes {
    /// Someone else's route to the same destination.
    fn conflicting(&self, route: Route) -> Option<&Route> {
        self.foreign.get(&route.destination)?.iter().find(|other| **other != route)
    }
}

fn in_cluster(context: &LoopContext, cidr: IpNetwork) -> bool {
    let ranges = &context.args.cluster_cidr;
    ranges.is_empty()
        || ranges.iter().any(|range| range.contains(cidr.ip()) && range.prefix() <= cidr.prefix())
}

fn needed<'a>(
    context: &LoopContext,
    node: &'a NodeView,
    in_cloud: &CloudRoutes,
) -> NeededRoutes<'a> {
    let mut needed = NeededRoutes { node, routes: Vec::new(), unrouted: Vec::new() };
    let mut skip = |cause: &str, fix: &str| {
        needed.unrouted.push(Diagnosis::new(Reason::PodCIDRNotRouted, cause, fix))
    };
    if node.pod_cidrs.is_empty() {
        skip(
            "the node has no pod CIDR",
            "start kube-controller-manager with --allocate-node-cidrs",
        );
    }
    let id = node_ref(node);
    for &destination in &node.pod_cidrs {
        // A route that works is kept, whichever of the node's addresses it leads to.
        let in_use = id
            .addresses
            .iter()
            .copied()
            .find(|&next_hop| in_cloud.listed.contains_key(&Route { destination, next_hop }));
        match in_use.or_else(|| id.next_hop(destination.ip())) {
            _ if !in_cluster(context, destination) => {
                skip(&format!("{destination} is outside --cluster-cidr"), "")
            }
            _ if !context.cloud.routes.carries(destination) => {
                let cause = format!(
                    "this cloud cannot route {destination}, so it works only within the node"
                );
                skip(&cause, "");
            }
            None => {
                skip(&format!("the node has no address of the family of {destination} yet"), "")
            }
            Some(next_hop) => needed.routes.push(Route { destination, next_hop }),
        }
    }
    needed
}

/// The pod CIDRs whose next hops are unknown. Their old routes stay meanwhile.
fn undecided(needs: &[NeededRoutes<'_>]) -> BTreeSet<IpNetwork> {
    let cidrs =
        needs.iter().flat_map(|needed| needed.node.pod_cidrs.iter().map(move |it| (needed, *it)));
    let unrouted =
        cidrs.filter(|(needed, cidr)| needed.routes.iter().all(|it| it.destination != *cidr));
    unrouted.map(|(_, cidr)| cidr).collect()
}

/// Returns the node's routes that are in place.
async fn ensure_all(
    context: &LoopContext,
    needed: &NeededRoutes<'_>,
    in_cloud: &CloudRoutes,
) -> Vec<Route> {
    let (mut served, mut faults, mut unknown) = (Vec::new(), Vec::new(), false);
    for &route in &needed.routes {
        match ensure(context, route, needed.node, in_cloud).await {
            Ok(()) => served.push(route),
            Err(error) => {
                context.failed(CloudLoop::Route, &route.to_string(), &error);
                unknown |= error.is_transient() && in_cloud.listed.contains_key(&route);
                let error = error.context(format_args!("cannot route {route}"));
                faults.push(error.diagnosis(Reason::FailedToCreateRoute));
            }
        }
    }
    if faults.is_empty() && !served.is_empty() {
        needed.unrouted.iter().for_each(|why| context.events.warn(needed.node, why));
        let routes: Vec<_> = served.iter().map(ToString::to_string).collect();
        report(context, needed.node, Ok(format!("the cloud routes {}", routes.join(", ")))).await;
    } else if !unknown {
        report(context, needed.node, Err(combine(&[faults, needed.unrouted.clone()].concat())))
            .await;
    }
    served
}

/// A Node has only one condition for all of its routes.
fn combine(faults: &[Diagnosis]) -> Diagnosis {
    let causes: Vec<_> = faults.iter().map(|fault| fault.cause.as_str()).collect();
    let mut fixes: Vec<_> =
        faults.iter().map(|fault| fault.fix.as_str()).filter(|fix| !fix.is_empty()).collect();
    fixes.dedup();
    Diagnosis::new(Reason::FailedToCreateRoute, causes.join("; "), fixes.join("; "))
}

async fn ensure(
    context: &LoopContext,
    route: Route,
    node: &NodeView,
    in_cloud: &CloudRoutes,
) -> ipkeeper_cloud::Result<()> {
    if let Some(conflicting) = in_cloud.conflicting(route) {
        let message =
            format!("the route {conflicting} is in the way, and this cluster did not make it");
        return Err(ipkeeper_cloud::Error::new(ErrorKind::NotOurs, message)
            .with_fix("delete it if it is stale"));
    }
    if in_cloud.ours.contains(&route)
        && in_cloud.listed.get(&route).is_some_and(|listed| listed.complete)
    {
        return Ok(());
    }
    context.cloud.routes.ensure(route, &node_ref(node)).await?;
    tracing::info!(%route, node = node.name, "the route is in place");
    Ok(())
}

async fn report(context: &LoopContext, node: &NodeView, routed: Result<String, Diagnosis>) {
    let condition = match routed {
        Ok(message) => {
            NodeCondition { holds: false, reason: Reason::RouteCreated.to_string(), message }
        }
        Err(fault) => {
            context.events.warn(node, &fault);
            let message = fault.to_string();
            NodeCondition { holds: true, reason: Reason::NoRouteCreated.to_string(), message }
        }
    };
    if node.network_unavailable.as_ref() != Some(&condition)
        && let Err(error) = NodeWriter::new(&context.client, node)
            .set_condition("NetworkUnavailable", &condition)
            .await
    {
        context.failed(CloudLoop::Route, &node.name, &error);
    }
}

fn report_foreign(
    context: &LoopContext,
    in_cloud: &CloudRoutes,
    wanted: &BTreeSet<Route>,
    reported: &mut BTreeSet<Route>,
) {
    let is_foreign = |route: &Route| {
        in_cluster(context, route.destination)
            && !in_cloud.ours.contains(route)
            && !wanted.contains(route)
    };
    let foreign: BTreeSet<_> = in_cloud.listed.keys().copied().filter(is_foreign).collect();
    for route in foreign.difference(reported) {
        tracing::warn!(%route, "leaving a route that matches no node and that this cluster did not make");
    }
    *reported = foreign;
}
