//! Brings the backends of a CLB's listeners and rules to the chosen nodes.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::listeners::Editor;
use super::spec::{ListenerSpec, Protocol};
use crate::tencent::api::action::{
    Action, BATCH_DEREGISTER_TARGETS, BATCH_REGISTER_TARGETS, DESCRIBE_TARGETS,
};
use crate::{Error, ErrorKind, Result};

const TARGETS_PER_CALL: usize = 500;

/// The instances that should take the traffic.
#[derive(Debug, Default)]
pub struct Chosen {
    pub instances: BTreeSet<String>,
    /// Those for UDP listeners, whose health check cannot tell which nodes have endpoints.
    pub udp_instances: BTreeSet<String>,
    /// Addresses of nodes whose instance is unknown. A backend that has one is left alone.
    pub unresolved: BTreeSet<IpAddr>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Described {
    listeners: Vec<Pool>,
}

/// A listener, or a rule of one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Pool {
    listener_id: String,
    protocol: String,
    port: u16,
    location_id: Option<String>,
    targets: Vec<Registered>,
    rules: Vec<Pool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Registered {
    r#type: String,
    instance_id: String,
    port: u16,
    private_ip_addresses: Vec<IpAddr>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Target {
    listener_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    location_id: Option<String>,
    #[serde(flatten)]
    machine: Machine,
    port: u16,
}

#[derive(Clone, Serialize)]
enum Machine {
    InstanceId(String),
    EniIp(IpAddr),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Batch {
    request_id: String,
    fail_listener_id_set: Vec<String>,
    message: String,
}

#[derive(Default)]
struct Changes {
    add: Vec<Target>,
    remove: Vec<Target>,
}

impl Changes {
    fn compare(&mut self, listener_id: &str, pool: &Pool, wanted: &ListenerSpec, chosen: &Chosen) {
        let instances = if wanted.protocol == Protocol::Udp {
            &chosen.udp_instances
        } else {
            &chosen.instances
        };
        let target = |machine, port| Target {
            listener_id: listener_id.to_owned(),
            location_id: pool.location_id.clone(),
            machine,
            port,
        };
        for id in instances {
            if !pool
                .targets
                .iter()
                .any(|old| old.instance_id == *id && old.port == wanted.node_port)
            {
                self.add.push(target(Machine::InstanceId(id.clone()), wanted.node_port));
            }
        }
        for old in &pool.targets {
            let spared =
                old.private_ip_addresses.iter().any(|address| chosen.unresolved.contains(address));
            if old.port != wanted.node_port || !(spared || instances.contains(&old.instance_id)) {
                let machine = match old.private_ip_addresses.first() {
                    Some(address) if !old.r#type.eq_ignore_ascii_case("cvm") => {
                        Machine::EniIp(*address)
                    }
                    _ => Machine::InstanceId(old.instance_id.clone()),
                };
                self.remove.push(target(machine, old.port));
            }
        }
    }
}

impl Editor<'_> {
    pub async fn sync_targets(&self, chosen: &Chosen) -> Result<()> {
        let Changes { add, remove } = self.changes(chosen).await?;
        if add.is_empty() && remove.is_empty() {
            return Ok(());
        }
        // New backends come before old ones go, but a port of a backend serves only one listener.
        let (in_the_way, retiring): (Vec<_>, Vec<_>) = remove.into_iter().partition(|old| {
            add.iter().any(|new| new.port == old.port && new.listener_id != old.listener_id)
                && self.spec.listeners.iter().filter(|wanted| wanted.node_port == old.port).count()
                    == 1
        });
        self.batch(BATCH_DEREGISTER_TARGETS, &in_the_way).await?;
        self.batch(BATCH_REGISTER_TARGETS, &add).await?;
        self.batch(BATCH_DEREGISTER_TARGETS, &retiring).await?;
        // A batch that failed in part looks like a success.
        let left = self.changes(chosen).await?;
        match left.add.len() + left.remove.len() {
            0 => Ok(()),
            count => Err(Error::new(
                ErrorKind::Unavailable,
                format!("{count} backend(s) of {} did not change", self.id),
            )),
        }
    }

    async fn changes(&self, chosen: &Chosen) -> Result<Changes> {
        let described: Described =
            self.client.call(DESCRIBE_TARGETS, json!({"LoadBalancerId": self.id})).await?;
        let mut changes = Changes::default();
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
            let pools = if wanted.protocol == Protocol::Http {
                &listener.rules
            } else {
                std::slice::from_ref(listener)
            };
            for pool in pools {
                changes.compare(&listener.listener_id, pool, wanted, chosen);
            }
        }
        Ok(changes)
    }

    async fn batch(&self, action: Action, targets: &[Target]) -> Result<()> {
        for targets in targets.chunks(TARGETS_PER_CALL) {
            let batch: Batch = self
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
