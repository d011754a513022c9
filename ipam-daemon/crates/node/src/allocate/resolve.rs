//! Gathers what the model's resolver needs for one interface: its request, its pool and its site.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use ipkeeper_model::{
    Mac, NamespaceDefault, Owner, PodRequest, ReleasePolicy, Resolved, Source, Workload,
};
use parking_lot::Mutex;

use super::grandfather::grandfather;
use super::machine::Machine;
use crate::environment::Environment;
use crate::failure::Failure;
use crate::interface::Interface;

/// What an interface asks for.
#[derive(Default)]
pub struct Wanted {
    /// `None` if it asks for no fixed address.
    pub resolved: Option<Resolved>,
    pub mac: Option<Mac>,
}

pub struct Resolver {
    environment: Arc<dyn Environment>,
    machine: Arc<dyn Machine>,
    /// The UIDs of the pods that are known to ask for nothing, so that ADD reads no workload again.
    plain_pods: Mutex<HashSet<String>>,
}

impl Resolver {
    pub fn new(environment: Arc<dyn Environment>, machine: Arc<dyn Machine>) -> Self {
        Self { environment, machine, plain_pods: Mutex::default() }
    }

    /// `has_fallback` says that another plugin would serve an interface with no fixed address.
    pub async fn resolve(
        &self,
        interface: &Interface,
        has_fallback: bool,
    ) -> Result<Wanted, Failure> {
        let Interface { pod, id, network, .. } = interface;
        let by_network = network.source.is_some() || network.ips.is_some();
        let may_be_annotated = interface.is_primary() && !self.plain_pods.lock().contains(&pod.uid);
        if !(by_network || may_be_annotated || interface.is_container()) {
            return Ok(Wanted::default());
        }
        if !by_network && self.is_plain(interface).await? {
            self.plain_pods.lock().insert(pod.uid.clone());
            return Ok(Wanted::default());
        }
        let workloads = self.environment.pods().workloads(pod).await?;
        let request = self.request(interface, &workloads, has_fallback).await?;
        let mac = if interface.is_primary() { pod.mac(&workloads)? } else { None };
        let is_delegated = request.is_none() && has_fallback && interface.is_requested();
        if mac.is_some() && (is_delegated || network.ipam_only) {
            let cause = "mac_address cannot be applied, since another plugin makes the interface";
            return Err(Failure::invalid(
                cause,
                "set the MAC through that plugin, and remove the annotation",
            ));
        }
        let Some(request) = request else {
            self.plain_pods
                .lock()
                .extend((id.in_cluster && mac.is_none()).then(|| pod.uid.clone()));
            return Ok(Wanted { resolved: None, mac });
        };
        Ok(Wanted { resolved: Some(self.find_pool(interface, request).await?), mac })
    }

    /// Most pods ask for nothing, and one cached read shows that.
    async fn is_plain(&self, Interface { pod, id, .. }: &Interface) -> Result<bool, Failure> {
        Ok(id.in_cluster
            && pod.annotations.is_empty()
            && self.environment.pools().namespace_default(&pod.namespace).await?.is_empty()
            && self.environment.pods().has_plain_workload(pod).await?)
    }

    async fn find_pool(
        &self,
        interface: &Interface,
        mut request: PodRequest,
    ) -> Result<Resolved, Failure> {
        if request.owner.kind == Owner::PARENT_POD {
            let held = self.environment.claims().held().await;
            request.keep_held_owner(&interface.pod.uid, held.iter().map(|stored| &stored.claim));
        }
        if interface.is_container() {
            make_container_request(&mut request, interface);
        }
        let (pools, namespace) = (self.environment.pools(), &interface.pod.namespace);
        let mut site = pools.site(self.machine.site(), namespace).await?;
        let chosen = request.request.choose_subnet(&site);
        chosen.map_err(|refusal| Failure::refusing(refusal, &request.owner))?;
        let found = match request.request.named_pool(namespace) {
            Some(pool) => pools.find(&pool).await?,
            None => None,
        };
        grandfather(&mut site, &request, found.as_ref(), self.environment.claims()).await?;
        site.attach = interface.network.attach;
        let is_by_network = !request.owner.network.is_empty();
        let exclude = Some(&interface.network.exclude).filter(|_| is_by_network);
        let mut resolved = Resolved::new(request, found.as_ref(), site)?;
        exclude.into_iter().for_each(|exclude| resolved.pool.exclude.add_all(exclude));
        if interface.network.takes_first_address {
            resolved.spare_first_hosts();
        }
        if !interface.network.ipam_only {
            self.find_gateways(&mut resolved).await;
        }
        Ok(resolved)
    }

    /// A pool that is on none of the node's LANs is served on the link where its gateway answers.
    async fn find_gateways(&self, resolved: &mut Resolved) {
        let gateways = resolved.gateways_to_find();
        let found = join_all(gateways.iter().map(|gateway| self.machine.find(*gateway))).await;
        for (gateway, name) in gateways.into_iter().zip(found) {
            let mut links = resolved.site.links.iter_mut();
            if let Some(link) = links.find(|link| Some(&link.name) == name.as_ref()) {
                link.found_gateways.push(gateway);
            }
        }
    }

    async fn default_for(
        &self,
        interface: &Interface,
        workloads: &[Workload],
    ) -> Result<NamespaceDefault, Failure> {
        if !interface.id.in_cluster || !interface.pod.follows_default(workloads) {
            return Ok(NamespaceDefault::default());
        }
        Ok(self.environment.pools().namespace_default(&interface.pod.namespace).await?)
    }

    /// Annotations that name addresses, the Namespace's too, win over the network's configuration
    /// on the first interface.
    async fn request(
        &self,
        interface: &Interface,
        workloads: &[Workload],
        has_fallback: bool,
    ) -> Result<Option<PodRequest>, Failure> {
        let Interface { pod, name, network, .. } = interface;
        if interface.is_primary()
            && let Some(request) =
                pod.request_in(&self.default_for(interface, workloads).await?, workloads)?
        {
            return Ok(Some(request));
        }
        let source = match network.source.clone() {
            Some(source) => Some(source),
            None => {
                let requested = network.ips.clone().map(Source::List);
                self.environment.pools().default_source(requested, has_fallback).await?
            }
        };
        let Some(source) = source else { return Ok(None) };
        let mut request =
            pod.network_request(format!("{}/{name}", network.name), source, workloads)?;
        request.request.gateways = network.gateways.clone();
        request.runtime_addresses = network.ips.clone();
        Ok(Some(request))
    }

    /// Forgets the pods that have gone.
    pub fn retain(&self, is_bound: impl Fn(&str) -> bool) {
        self.plain_pods.lock().retain(|uid| is_bound(uid));
    }
}

/// A container is known by its name alone. One with no name can never return for its address.
fn make_container_request(request: &mut PodRequest, interface: &Interface) {
    let owner = &mut request.owner;
    (owner.kind, owner.uid, owner.api_version) =
        (Owner::CONTAINER.to_owned(), String::new(), String::new());
    if interface.pod.name == interface.pod.uid {
        request.request.release = Some(ReleasePolicy::Pod);
    }
}
