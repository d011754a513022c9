//! Brings the backends of a CLB's listeners and rules to the chosen nodes.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::listeners::ClbEditor;
use super::protocol::Protocol;
use super::spec::ListenerSpec;
use crate::tencent::api::action::{
    ApiAction, BATCH_DEREGISTER_TARGETS, BATCH_REGISTER_TARGETS, DESCRIBE_TARGETS,
};
use crate::{Error, ErrorKind, Result};

const TARGETS_PER_CALL: usize = 500;

/// The instances that should take the traffic.
#[derive(Debug, Default)]
pub struct ChosenInstances {
    pub instances: BTreeSet<String>,
    /// Those for UDP listeners, whose health check cannot tell which nodes have endpoints.
    pub udp_instances: BTreeSet<String>,
    /// Addresses of nodes whose instance is unknown. A backend that has one is left alone.
    pub unresolved: BTreeSet<IpAddr>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DescribedTargets {
    listeners: Vec<TargetGroup>,
}

/// A listener, or a rule of one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct TargetGroup {
    listener_id: String,
    protocol: String,
    port: u16,
    location_id: Option<String>,
    targets: Vec<RegisteredTarget>,
    rules: Vec<TargetGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct RegisteredTarget {
    r#type: String,
    instance_id: String,
    port: u16,
    private_ip_addresses: Vec<IpAddr>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "PascalCase")]
struct ClbTarget {
    listener_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    location_id: Option<String>,
    #[serde(flatten)]
    machine: TargetHost,
    port: u16,
}

#[derive(Clone, Serialize)]
enum TargetHost {
    InstanceId(String),
    EniIp(IpAddr),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct BatchReply {
    request_id: String,
    fail_listener_id_set: Vec<String>,
    message: String,
}

#[derive(Default)]
struct TargetChanges {
    add: Vec<ClbTarget>,
    remove: Vec<ClbTarget>,
}

impl TargetChanges {
    fn compare(
        &mut self,
        listener_id: &str,
        group: &TargetGroup,
        wanted: &ListenerSpec,
        chosen: &ChosenInstances,
    ) {
        let instances = if wanted.protocol == Protocol::Udp {
            &chosen.udp_instances
        } else {
            &chosen.instances
        };
        let target = |machine, port| ClbTarget {
            listener_id: listener_id.to_owned(),
            location_id: group.location_id.clone(),
            machine,
            port,
        };
        let on_port = group.targets.iter().filter(|old| old.port == wanted.node_port);
        let present: HashSet<_> = on_port.map(|old| &old.instance_id).collect();
        for id in instances {
            if !present.contains(id) {
                self.add.push(target(TargetHost::InstanceId(id.clone()), wanted.node_port));
            }
        }
        for old in &group.targets {
            let is_unresolved =
                old.private_ip_addresses.iter().any(|address| chosen.unresolved.contains(address));
            if old.port != wanted.node_port
                || !(is_unresolved || instances.contains(&old.instance_id))
            {
                let machine = match old.private_ip_addresses.first() {
                    Some(address) if !old.r#type.eq_ignore_ascii_case("cvm") => {
                        TargetHost::EniIp(*address)
                    }
                    _ => TargetHost::InstanceId(old.instance_id.clone()),
                };
                self.remove.push(target(machine, old.port));
            }
        }
    }
}

impl ClbEditor<'_> {
    pub async fn sync_targets(&self, chosen: &ChosenInstances) -> Result<()> {
        let TargetChanges { add, remove } = self.changes(chosen).await?;
        if add.is_empty() && remove.is_empty() {
            return Ok(());
        }
        // New backends are added before old ones are removed. The exception is a node port that
        // moves to another listener, because a backend's port can serve only one.
        let added: BTreeSet<_> = add.iter().map(|new| (new.port, &new.listener_id)).collect();
        let (in_the_way, retiring): (Vec<_>, Vec<_>) = remove.into_iter().partition(|old| {
            added.iter().any(|(port, listener)| *port == old.port && **listener != old.listener_id)
                && self.spec.listeners.iter().filter(|wanted| wanted.node_port == old.port).count()
                    == 1
        });
        self.batch(BATCH_DEREGISTER_TARGETS, &in_the_way).await?;
        self.batch(BATCH_REGISTER_TARGETS, &add).await?;
        self.batch(BATCH_DEREGISTER_TARGETS, &retiring).await?;
        // A batch that partly failed still reports success, so read the result back.
        let left = self.changes(chosen).await?;
        match left.add.len() + left.remove.len() {
            0 => Ok(()),
            count => Err(Error::new(
                ErrorKind::Unavailable,
                format!("{count} backend(s) of {} did not change", self.id),
            )),
        }
    }

    async fn changes(&self, chosen: &ChosenInstances) -> Result<TargetChanges> {
        let described: DescribedTargets =
            self.client.call(DESCRIBE_TARGETS, json!({"LoadBalancerId": self.id})).await?;
        let mut changes = TargetChanges::default();
        for wanted in &self.spec.listeners {
            let listener = described
                .listeners
                .iter()
                .find(|listener| wanted.is_at(&listener.protocol, listener.port));
            let listener = listener.ok_or_else(|| {
                Error::new(
                    ErrorKind::Unavailable,
                    format!("{} does not list its port {} yet", self.id, wanted.port),
                )
            })?;
            let groups = if wanted.protocol == Protocol::Http {
                &listener.rules
            } else {
                std::slice::from_ref(listener)
            };
            for group in groups {
                changes.compare(&listener.listener_id, group, wanted, chosen);
            }
        }
        Ok(changes)
    }

    async fn batch(&self, action: ApiAction, targets: &[ClbTarget]) -> Result<()> {
        for targets in targets.chunks(TARGETS_PER_CALL) {
            let batch: BatchReply = self
                .client
                .call(action, json!({"LoadBalancerId": self.id, "Targets": targets}))
                .await?;
            let finished = self.client.finish_task(action, &batch.request_id).await;
            if !batch.fail_listener_id_set.is_empty() {
                let listeners = batch.fail_listener_id_set.join(", ");
                return Err(Error::new(
                    ErrorKind::Failed,
                    format!("{action} failed for {listeners}: {}", batch.message),
                ));
            }
            finished?;
        }
        Ok(())
    }
}
