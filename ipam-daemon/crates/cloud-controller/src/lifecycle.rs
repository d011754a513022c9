//! Follows instances that stop or vanish.

use ipkeeper_cloud::{Instance, InstanceAddress, Lookup, NodeRef, Power};
use ipkeeper_kube::{KubeStore, NodeCondition, NodeView, NodeWriter, read_object, within_deadline};
use ipkeeper_model::{Diagnosis, Reason};
use ipkeeper_store::fence_node;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{DeleteParams, Preconditions};

use crate::context::LoopContext;
use crate::error::Result;
use crate::kubelets::Kubelet;
use crate::node_ref::node_ref;

const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";

/// `found` is a node whose instance was found lately.
pub async fn follow(
    context: &LoopContext,
    node: &NodeView,
    lookup: &Lookup,
    found: Option<&NodeRef>,
) -> Result<()> {
    if is_off(lookup) && !is_believable(context, node, lookup).await? {
        return Ok(());
    }
    match lookup {
        Lookup::Found(Instance { power: Power::Off, .. }) => stopped(context, node, found).await,
        Lookup::Found(_) if node.has_taint(SHUTDOWN) => {
            Ok(NodeWriter::new(&context.client, node).set_taint(SHUTDOWN, false).await?)
        }
        Lookup::Gone if !node.ready => gone(context, node, found).await,
        _ => Ok(()),
    }
}

pub fn is_off(lookup: &Lookup) -> bool {
    matches!(lookup, Lookup::Gone | Lookup::Found(Instance { power: Power::Off, .. }))
}

/// A provider ID may be left from an earlier machine, and a name may be an unrelated instance's.
async fn is_believable(context: &LoopContext, node: &NodeView, lookup: &Lookup) -> Result<bool> {
    let own = node_ref(node).addresses;
    let has_address = |instance: &Instance| {
        let mut addresses = instance.addresses.iter();
        addresses
            .any(|(InstanceAddress::Internal(it) | InstanceAddress::External(it))| own.contains(it))
    };
    let doubt = match lookup {
        Lookup::Found(instance) if !has_address(instance) => {
            format!("{} is stopped, but has none of the node's addresses", instance.provider_id)
        }
        _ => match context.kubelets.look_at(&context.client, node).await? {
            Kubelet::Silent => return Ok(true),
            Kubelet::Undecided => return Ok(false),
            Kubelet::Reports => "its instance is stopped or gone, but its kubelet reports".into(),
        },
    };
    let cause = format!("{} is not fenced: {doubt}", node.name);
    let fix = "delete the Node, and start its kubelet with the right --provider-id";
    context.events.warn(node, &Diagnosis::new(Reason::InstanceUnknown, cause, fix));
    Ok(false)
}

async fn stopped(context: &LoopContext, node: &NodeView, found: Option<&NodeRef>) -> Result<()> {
    let message = format!("the cloud says that the instance of {} is stopped", node.name);
    if !node.has_taint(SHUTDOWN) {
        NodeWriter::new(&context.client, node).set_taint(SHUTDOWN, true).await?;
        context.announce(node, Reason::InstanceStopped, &message);
    }
    if node.ready {
        let not_ready =
            NodeCondition { holds: false, reason: Reason::InstanceStopped.to_string(), message };
        NodeWriter::new(&context.client, node).set_condition("Ready", &not_ready).await?;
    }
    fence(context, node, found).await
}

async fn gone(context: &LoopContext, node: &NodeView, found: Option<&NodeRef>) -> Result<()> {
    fence(context, node, found).await?;
    if node.deleting || ask_again(context, node, found).await? != Lookup::Gone {
        return Ok(());
    }
    let same = Preconditions { uid: Some(node.uid.clone()), resource_version: None };
    within_deadline(
        Api::<Node>::all(context.client.clone())
            .delete(&node.name, &DeleteParams::default().preconditions(same)),
    )
    .await?;
    context.announce(
        node,
        Reason::DeletingNode,
        &format!("deleted {}, since its instance no longer exists", node.name),
    );
    Ok(())
}

async fn fence(context: &LoopContext, node: &NodeView, found: Option<&NodeRef>) -> Result<()> {
    let is_still_off = || async {
        // Another machine may have registered under the name since our cache was filled.
        let fresh = read_object::<Node>(&Api::all(context.client.clone()), &node.name)
            .await?
            .map(NodeView::new);
        if fresh.is_some_and(|fresh| fresh.uid != node.uid) {
            return Ok(false);
        }
        let lookup = ask_again(context, node, found).await?;
        Result::<_>::Ok(is_off(&lookup))
    };
    for claim in
        fence_node(&KubeStore::new(context.client.clone()), &node.name, None, is_still_off).await?
    {
        context.announce(
            node,
            Reason::Fenced,
            &format!("{} may move, since the cloud says that {} is off", claim.address, node.name),
        );
    }
    Ok(())
}

async fn ask_again(
    context: &LoopContext,
    node: &NodeView,
    found: Option<&NodeRef>,
) -> Result<Lookup> {
    Ok(context.cloud.instances.find_few(&[node_ref(node)], found).await?.swap_remove(0))
}
