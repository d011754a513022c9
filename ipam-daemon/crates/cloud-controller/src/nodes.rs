//! Gives each Node its instance's identity, labels and addresses.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use ipkeeper_cloud::{ErrorKind, Instance, InstanceAddress, Lookup, NodeRef};
use ipkeeper_kube::{Feed, NodeView, NodeWriter, Table};
use ipkeeper_model::Reason;
use k8s_openapi::api::core::v1 as core;
use serde_json::json;
use tokio::time::Instant;

use crate::args::CloudLoop;
use crate::context::LoopContext;
use crate::error::Result;
use crate::lifecycle;
use crate::node_ref::{node_ref, node_refs};
use crate::passes::wait_for_next_pass;

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const AT_ONCE: usize = 8;
/// For more nodes than this, listing all instances takes fewer calls.
const FEW_NODES: usize = 32;
const RETRY: Duration = Duration::from_secs(5);

/// One look-up for the whole cluster serves both this loop and the lifecycle loop. Between two of
/// them, only the nodes that have changed are looked up.
pub async fn run(context: Arc<LoopContext>) {
    let (context, period) = (&*context, context.args.node_monitor_period);
    let (mut changes, mut feed) = (context.nodes.changes(), Feed::of(&context.nodes));
    let (mut next_whole_pass, mut found) = (Instant::now(), None);
    context.nodes.synced_table().await;
    loop {
        changes.mark_seen();
        let changed = Vec::from_iter(feed.advance().into_iter().filter_map(|change| change.after));
        let done = if Instant::now() >= next_whole_pass || changed.len() > FEW_NODES {
            let done = whole_pass(context, feed.table(), &mut found).await;
            next_whole_pass = Instant::now() + period;
            done
        } else {
            changed.is_empty() || follow_few(context, &changed, found.as_ref()).await
        };
        if !done {
            next_whole_pass = next_whole_pass.min(Instant::now() + RETRY);
        }
        wait_for_next_pass(&mut changes, next_whole_pass - Instant::now()).await;
    }
}

async fn whole_pass(
    context: &LoopContext,
    nodes: &Table<NodeView>,
    found: &mut Option<NodeRef>,
) -> bool {
    let all = node_refs(nodes);
    let lookups = match context.cloud.instances.find(&all).await {
        Ok(lookups) => lookups,
        Err(error) => return report_failure(context, nodes.values().map(AsRef::as_ref), error),
    };
    let off = nodes.values().zip(&lookups).filter(|(_, lookup)| lifecycle::is_off(lookup));
    let off: HashSet<_> = off.map(|(node, _)| node.uid.as_str()).collect();
    context.kubelets.retain(|uid| off.contains(uid));
    let is_found = |(node, lookup): &(NodeRef, _)| {
        node.provider_id.is_some() && matches!(lookup, &&Lookup::Found(_))
    };
    *found = all.into_iter().zip(&lookups).find(is_found).map(|(node, _)| node);
    let work =
        nodes.values().zip(&lookups).map(|(node, it)| follow(context, node, it, found.as_ref()));
    all_succeed(work.collect()).await
}

async fn follow_few(
    context: &LoopContext,
    nodes: &[Arc<NodeView>],
    found: Option<&NodeRef>,
) -> bool {
    let few = Vec::from_iter(nodes.iter().map(|node| node_ref(node)));
    let lookups = match context.cloud.instances.find_few(&few, found).await {
        Ok(lookups) => lookups,
        Err(error) => return report_failure(context, nodes.iter().map(AsRef::as_ref), error),
    };
    let work = nodes.iter().zip(&lookups).map(|(node, it)| follow(context, node, it, found));
    all_succeed(work.collect()).await
}

async fn all_succeed(work: Vec<impl Future<Output = bool>>) -> bool {
    let outcomes: Vec<bool> = stream::iter(work).buffer_unordered(AT_ONCE).collect().await;
    !outcomes.contains(&false)
}

fn report_failure<'a>(
    context: &LoopContext,
    nodes: impl Iterator<Item = &'a NodeView>,
    error: ipkeeper_cloud::Error,
) -> bool {
    context.failed(CloudLoop::Node, "instances", &error);
    let error = error.context("cannot look up the node's instance");
    for node in nodes.filter(|node| node.has_taint(UNINITIALIZED)) {
        context.events.warn(node, &error.diagnosis(Reason::InstanceUnknown));
    }
    false
}

async fn follow(
    context: &LoopContext,
    node: &NodeView,
    lookup: &Lookup,
    found: Option<&NodeRef>,
) -> bool {
    let mut outcomes = Vec::new();
    match lookup {
        // No kubelet runs on a stopped instance, so it may be the wrong one.
        _ if lifecycle::is_off(lookup) => {}
        Lookup::Found(instance) if context.args.runs(CloudLoop::Node) => {
            outcomes.push((CloudLoop::Node, update_node(context, node, instance).await));
        }
        Lookup::Unknown(why) => {
            let why = why.clone().context("the node's instance is unknown");
            context.events.warn(node, &why.diagnosis(Reason::InstanceUnknown));
        }
        _ => {}
    }
    if context.args.runs(CloudLoop::Lifecycle) {
        outcomes
            .push((CloudLoop::Lifecycle, lifecycle::follow(context, node, lookup, found).await));
    }
    for (controller, outcome) in &outcomes {
        if let Err(error) = outcome {
            context.failed(*controller, &node.name, error);
        }
    }
    outcomes.iter().all(|(_, outcome)| outcome.is_ok())
}

async fn update_node(context: &LoopContext, node: &NodeView, instance: &Instance) -> Result<()> {
    let new = node.has_taint(UNINITIALIZED);
    // A kubelet without --cloud-provider=external writes its own addresses, and would undo ours.
    if !new && node.provider_id.is_none() {
        return Ok(());
    }
    let addresses = addresses(node, instance).inspect_err(|error| {
        context.events.warn(node, &error.diagnosis(Reason::NodeAddressUnknown))
    })?;
    if addresses != node.listed_addresses {
        NodeWriter::new(&context.client, node).set_addresses(&addresses).await?;
    }
    let labels = missing_labels(node, instance);
    if node.provider_id.is_none() || !labels.is_empty() {
        let provider_id = node.provider_id.as_ref().unwrap_or(&instance.provider_id);
        NodeWriter::new(&context.client, node)
            .patch(json!({"metadata": {"labels": labels}, "spec": {"providerID": provider_id}}))
            .await?;
    }
    if new {
        NodeWriter::new(&context.client, node).set_taint(UNINITIALIZED, false).await?;
        context.announce(
            node,
            Reason::Initialized,
            &format!("{} is {}", node.name, instance.provider_id),
        );
    }
    Ok(())
}

/// The instance's addresses with the kubelet's choice first, then the names that the Node has.
fn addresses(
    node: &NodeView,
    instance: &Instance,
) -> ipkeeper_cloud::Result<Vec<core::NodeAddress>> {
    let mut own: Vec<_> = (instance.addresses.iter())
        .map(|address| match *address {
            InstanceAddress::Internal(ip) => ("InternalIP", ip),
            InstanceAddress::External(ip) => ("ExternalIP", ip),
        })
        .collect();
    if let Some(foreign) =
        node.provided_addresses.iter().find(|provided| own.iter().all(|(_, ip)| ip != *provided))
    {
        let message = format!("{} does not have the address {foreign}", instance.provider_id);
        return Err(ipkeeper_cloud::Error::new(ErrorKind::Invalid, message)
            .with_fix("correct the kubelet's --node-ip"));
    }
    if own.is_empty() {
        return Err(ipkeeper_cloud::Error::new(
            ErrorKind::NotFound,
            format!("{} has no address", instance.provider_id),
        ));
    }
    // Routes lead to the first address, so one that is in use keeps its place.
    let in_use = node_ref(node).addresses;
    own.sort_by_key(|(_, ip)| in_use.iter().position(|known| known == ip).unwrap_or(usize::MAX));
    let own = own
        .into_iter()
        .map(|(kind, ip)| core::NodeAddress { type_: kind.to_owned(), address: ip.to_string() });
    Ok(own
        .chain(node.listed_addresses.iter().filter(|entry| !entry.type_.ends_with("IP")).cloned())
        .collect())
}

/// An existing label is never changed, because volumes may be bound to its value.
fn missing_labels<'a>(node: &NodeView, instance: &'a Instance) -> BTreeMap<&'static str, &'a str> {
    let labels = [
        ("node.kubernetes.io/instance-type", &instance.instance_type),
        ("beta.kubernetes.io/instance-type", &instance.instance_type),
        ("topology.kubernetes.io/zone", &instance.zone),
        ("topology.kubernetes.io/region", &instance.region),
    ];
    let missing = labels
        .into_iter()
        .filter(|(key, value)| !node.labels.contains_key(*key) && is_label_value(value));
    missing.map(|(key, value)| (key, value.as_str())).collect()
}

/// One bad value, such as a flavor with a blank, would make the API server refuse the whole write.
fn is_label_value(value: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    value.len() <= 63
        && value.starts_with(edge)
        && value.ends_with(edge)
        && value.chars().all(|c| edge(c) || "-_.".contains(c))
}
