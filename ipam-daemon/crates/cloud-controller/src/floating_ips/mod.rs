//! Gives a floating IP to each machine that asks for one, and shows it on the Node.

mod cluster_api;
mod machines;

use std::sync::Arc;

use futures::join;
use ipkeeper_cloud::{ErrorKind, FloatingIpRequest, FloatingIps, MachineState};
use ipkeeper_kube::{Cache, Credentials, Events, numerous, within_deadline};
use ipkeeper_model::{Diagnosis, Reason};
use k8s_openapi::api::core::v1::{Node, NodeAddress, ObjectReference};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use self::cluster_api::ClusterApiObjects;
use self::machines::{ASKED_BY, AnnotatedNode, ClusterMachine, SHOWN};
use crate::args::CloudLoop;
use crate::context::{COMPONENT, LoopContext};
use crate::error::Result;
use crate::passes::{begin_pass, wait_for_next_pass};

/// The cluster that has Cluster API's objects, which may be this one.
struct Management {
    client: Client,
    events: Events,
}

struct FloatingIpLoop<'a> {
    context: &'a LoopContext,
    cloud: &'a dyn FloatingIps,
    /// Dropped after a failure, so that a rotated kubeconfig is read again.
    management: Option<Management>,
}

pub async fn run(context: Arc<LoopContext>) {
    let context = &*context;
    let Some(cloud) = context.cloud.floating_ips.as_deref() else { return };
    let nodes = Cache::default();
    let passes = async {
        let mut changes = nodes.changes();
        let mut state = FloatingIpLoop { context, cloud, management: None };
        loop {
            let current = begin_pass(&nodes, &mut changes).await;
            // The machine of a Node that has never been readable would lose its floating IP.
            let unreadable = nodes.unreadable();
            let unknown = unreadable.iter().find(|(node, _)| !current.contains_key(*node));
            let outcome = match unknown {
                Some((_, node)) => {
                    Err(ipkeeper_store::Error::Unreadable(Box::new((**node).clone())).into())
                }
                None => state.pass(&current.values().map(|node| &**node).collect::<Vec<_>>()).await,
            };
            if let Err(error) = outcome {
                context.failed(CloudLoop::FloatingIp, "floating IPs", &error);
            }
            wait_for_next_pass(&mut changes, context.args.node_monitor_period).await;
        }
    };
    join!(nodes.follow(Api::all(context.client.clone()), numerous(), AnnotatedNode::of), passes);
}

impl FloatingIpLoop<'_> {
    async fn pass(&mut self, nodes: &[&AnnotatedNode]) -> Result<()> {
        let objects = self.read_cluster_api(machines::namespace(nodes)).await.map_err(|error| {
            ipkeeper_cloud::Error::new(
                ErrorKind::Unavailable,
                format!("cannot read Cluster API's objects: {error}"),
            )
        })?;
        let members = machines::members(nodes, &objects, &self.context.args.provider.cluster_name);
        for member in &members {
            member.warning.iter().for_each(|warning| self.warn(member, warning));
        }
        let requests: Vec<_> = members.iter().map(|member| member.machine.clone()).collect();
        let synced = self.cloud.sync(&requests).await.inspect_err(|error| {
            let error = error.clone().context("cannot check the machine's floating IP");
            for member in
                members.iter().filter(|member| member.machine.request >= FloatingIpRequest::Any)
            {
                self.warn(member, &error.diagnosis(Reason::FloatingIPFailed));
            }
        })?;
        for (address, error) in &synced.unreleased {
            self.context.failed(CloudLoop::FloatingIp, &address.to_string(), error);
        }
        for (member, state) in members.iter().zip(&synced.machines) {
            self.report(member, state).await;
        }
        Ok(())
    }

    async fn read_cluster_api(
        &mut self,
        namespace: Option<&str>,
    ) -> Result<ClusterApiObjects, ipkeeper_store::Error> {
        let management = match (self.management.take(), &self.context.args.management_kubeconfig) {
            (Some(management), _) => management,
            (None, None) => Management {
                client: self.context.client.clone(),
                events: self.context.events.clone(),
            },
            (None, Some(file)) => {
                let client = Credentials::load(Some(file)).await?.client();
                Management { events: Events::new(client.clone(), COMPONENT, None), client }
            }
        };
        let objects = ClusterApiObjects::read(&management.client, namespace).await?;
        self.management = Some(management);
        Ok(objects)
    }

    async fn report(&self, member: &ClusterMachine<'_>, state: &MachineState) {
        let name = &member.machine.id.name;
        if let Some(error) = &state.error {
            self.context.failed(CloudLoop::FloatingIp, name, error);
            let error = error.clone().context("cannot give the machine its floating IP");
            self.warn(member, &error.diagnosis(Reason::FloatingIPFailed));
        }
        if let Some(node) = member.node
            && let Err(error) = self.show(member, node, state).await
        {
            self.context.failed(CloudLoop::FloatingIp, name, &error);
        }
    }

    /// Posts the warning on the Node, or on the Machine while there is no Node.
    fn warn(&self, member: &ClusterMachine<'_>, diagnosis: &Diagnosis) {
        if let Some(node) = member.node {
            self.context.events.warn(&node.view, diagnosis);
        } else if let Some((object, management)) = member.object.zip(self.management.as_ref()) {
            let machine = ObjectReference {
                api_version: object.types.as_ref().map(|types| types.api_version.clone()),
                kind: Some("Machine".to_owned()),
                namespace: object.namespace(),
                name: Some(object.name_any()),
                uid: object.uid(),
                ..ObjectReference::default()
            };
            management.events.warn(machine, diagnosis);
        }
    }

    /// Lists the floating IP among the Node's addresses, since our node loop may be switched off.
    /// An annotation records which ExternalIP we added, so that we can remove it later.
    async fn show(
        &self,
        member: &ClusterMachine<'_>,
        node: &AnnotatedNode,
        state: &MachineState,
    ) -> Result<()> {
        let (old, attached) = (
            node.annotation(SHOWN),
            Vec::from_iter(state.addresses.iter().map(ToString::to_string)),
        );
        let still_attached = old.filter(|old| attached.iter().any(|address| address == old));
        let new = match member.machine.request {
            FloatingIpRequest::Nothing | FloatingIpRequest::Unknown => still_attached,
            FloatingIpRequest::Any | FloatingIpRequest::Address(_) => {
                still_attached.or(attached.first().map(String::as_str))
            }
        };
        let asked_by = new.and(member.asked_by.or(node.annotation(ASKED_BY)));
        let is_noted = (old, node.annotation(ASKED_BY)) == (new, asked_by);
        if is_noted && replace(&node.view.listed_addresses, old, new) == node.view.listed_addresses
        {
            return Ok(());
        }
        let (nodes, name) = (Api::<Node>::all(self.context.client.clone()), &node.view.name);
        let fresh = within_deadline(nodes.get(name)).await?;
        let addresses = fresh.status.and_then(|status| status.addresses).unwrap_or_default();
        let patch = Patch::Merge(json!({
            "metadata": {
                "uid": node.view.uid,
                "resourceVersion": fresh.metadata.resource_version,
                "annotations": {SHOWN: new, ASKED_BY: asked_by},
            },
            "status": {"addresses": replace(&addresses, old, new)},
        }));
        within_deadline(nodes.patch_status(name, &PatchParams::default(), &patch)).await?;
        if let Some(address) = new.filter(|_| new != old) {
            self.context.announce(
                &node.view,
                Reason::FloatingIPAttached,
                &format!("{name} has the floating IP {address}"),
            );
        }
        Ok(())
    }
}

/// Replaces one ExternalIP, and leaves the order of the rest.
fn replace(addresses: &[NodeAddress], old: Option<&str>, new: Option<&str>) -> Vec<NodeAddress> {
    let external =
        |address: &str| NodeAddress { type_: "ExternalIP".to_owned(), address: address.to_owned() };
    let (old, new) = (old.map(external), new.map(external));
    let mut addresses = addresses.to_vec();
    addresses.retain(|entry| old == new || Some(entry) != old.as_ref());
    addresses.extend(new.filter(|new| !addresses.contains(new)));
    addresses
}
