//! The pods that are bound to this node.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use ipkeeper_kube::{
    Cache, Changes, Events, Labels, has_plain_workload, is_leaving, pod_facts, read_chain,
    read_object,
};
use ipkeeper_model::{AddressSet, Diagnosis, Pod, Reason, Workload};
use ipkeeper_store::Error;
use k8s_openapi::api::core::v1 as core;
use kube::runtime::watcher::Config;
use kube::{Api, Client};

use super::other_pods::OtherPods;
use crate::args::Args;
use crate::environment::peers::Peers;
use crate::environment::traits::{BoundPods, Pods};
use crate::failure::Failure;
use crate::grant::PodId;
use crate::interface::{Sandbox, id_of};

pub struct ClusterPods {
    client: Client,
    node: String,
    events: Events,
    bound: Cache<(Pod, Labels)>,
    others: OtherPods,
    peers: Arc<Peers>,
    /// The UID of the daemon's own pod.
    own_uid: Option<String>,
    leaving: AtomicBool,
}

impl ClusterPods {
    pub fn new(
        client: Client,
        node: &str,
        events: Events,
        (peers, others): (Arc<Peers>, OtherPods),
        args: &Args,
    ) -> Self {
        Self {
            others,
            client,
            node: node.to_owned(),
            events,
            bound: Cache::default(),
            peers,
            own_uid: args.pod_uid.clone(),
            leaving: AtomicBool::new(false),
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::Relaxed)
    }

    pub async fn follow(&self) {
        let here = Config::default().any_semantic().fields(&format!("spec.nodeName={}", self.node));
        let networked = |pod: core::Pod| {
            let facts = pod_facts(&pod);
            if self.own_uid.as_ref() == Some(&facts.uid) {
                self.leaving.store(is_leaving(&pod), Ordering::Relaxed);
            }
            (!facts.host_network).then(|| (facts, pod.metadata.labels.unwrap_or_default()))
        };
        self.bound.follow(Api::all(self.client.clone()), here, networked).await;
    }
}

#[async_trait]
impl Pods for ClusterPods {
    fn uid_of<'a>(&self, sandbox: &'a Sandbox) -> Option<&'a str> {
        if sandbox.name.is_empty() || sandbox.namespace.is_empty() {
            return Some(&sandbox.container_id);
        }
        Some(sandbox.uid.as_str()).filter(|uid| !uid.is_empty())
    }

    async fn identify(&self, sandbox: &Sandbox) -> Result<(Pod, PodId), Failure> {
        let (Sandbox { namespace, name, .. }, uid) = (sandbox, self.uid_of(sandbox));
        // A static pod starts before the API server has its mirror, and a container has no object.
        if let Some(uid) = uid.filter(|uid| sandbox.is_static || *uid == sandbox.container_id) {
            return Ok(sandbox.as_pod(&self.node, uid));
        }
        let pod = match uid.and_then(|uid| self.bound()?.get(uid).cloned()) {
            Some(pod) => Some(pod),
            None => {
                self.read(namespace, name).await?.filter(|pod| uid.is_none_or(|it| it == pod.uid))
            }
        };
        let pod = pod.ok_or_else(|| {
            let node = &self.node;
            let cause = format!(
                "the API server has no pod {namespace}/{name} with this UID on node {node}"
            );
            let fix = "if the pod exists, check the daemon's --node-name";
            Failure::transient(Reason::PodNotFound, cause, fix)
        })?;
        let id = id_of(&pod);
        Ok((pod, id))
    }

    fn bound(&self) -> Option<BoundPods> {
        self.bound.table().map(BoundPods)
    }

    fn changes(&self) -> Changes {
        self.bound.changes()
    }

    async fn read(&self, namespace: &str, name: &str) -> Result<Option<Pod>, Error> {
        let api = Api::namespaced(self.client.clone(), namespace);
        let pod = read_object(&api, name).await?;
        Ok(pod.as_ref().map(pod_facts).filter(|pod| pod.node == self.node))
    }

    async fn has_plain_workload(&self, pod: &Pod) -> Result<bool, Error> {
        let (bound, none) = (self.bound.get(&pod.namespace, &pod.name), Labels::new());
        let labels = bound.as_deref().filter(|it| it.0.uid == pod.uid).map_or(&none, |it| &it.1);
        has_plain_workload(&self.client, pod, labels).await
    }

    async fn workloads(&self, pod: &Pod) -> Result<Vec<Workload>, Failure> {
        read_chain(&self.client, pod).await?.map_err(|gone| {
            let (kind, name) = (gone.kind, gone.name);
            let cause = format!("the pod's {kind} {name} is gone, so what it asks for is unknown");
            let fix = "delete the pod, or remove its owner reference";
            Failure::transient(Reason::OwnerNotFound, cause, fix)
        })
    }

    async fn unclaimed_in(&self, range: &AddressSet) -> Result<AddressSet, Error> {
        self.others.unclaimed_in(range).await
    }

    async fn other_with(&self, address: IpAddr, uid: &str) -> Result<Option<String>, Error> {
        let nodes = self.peers.ip_nodes().unwrap_or_default();
        if !nodes.values().any(|node| node.delegates) {
            return Ok(None);
        }
        self.others.with_address(address, uid).await
    }

    fn warn(&self, pod: &Pod, diagnosis: &Diagnosis) {
        self.events.warn(pod, diagnosis);
    }

    fn note(&self, pod: &Pod, reason: Reason, message: &str) {
        self.events.note(pod, reason, message);
    }
}
