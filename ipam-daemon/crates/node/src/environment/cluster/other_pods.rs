//! The addresses that pods anywhere in the cluster have from other plugins. A node asks for them
//! only before it creates a claim, and watches none.

use std::collections::HashSet;
use std::net::IpAddr;

use ipkeeper_kube::{KubeStore, list_at_once, list_pages, pod_facts};
use ipkeeper_model::AddressSet;
use ipkeeper_store::{Error, Filter, Store};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::blocks::Blocks;

/// Multus lists every interface of a pod here.
const NETWORK_STATUS: &str = "k8s.v1.cni.cncf.io/network-status";
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

#[derive(Deserialize)]
struct NetworkStatus {
    #[serde(default)]
    ips: Vec<String>,
}

pub struct OtherPods {
    store: KubeStore,
    blocks: Blocks,
    last: Mutex<LastRead>,
}

#[derive(Default)]
struct LastRead {
    started: Option<Instant>,
    in_use: AddressSet,
    /// The ranges in which no pod was left with an address of the earlier plugin. That plugin
    /// gives out no more, so they are not looked at again.
    taken_over: HashSet<AddressSet>,
}

impl OtherPods {
    pub fn new(client: Client, blocks: Blocks) -> Self {
        Self { store: KubeStore::new(client), blocks, last: Mutex::default() }
    }

    /// The addresses in `range` that pods have and no claim records. Callers that come together
    /// share one list.
    pub async fn unclaimed_in(&self, range: &AddressSet) -> Result<AddressSet, Error> {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        if last.taken_over.contains(range) {
            return Ok(AddressSet::default());
        }
        if last.started.is_none_or(|started| started < asked) {
            let started = Some(Instant::now());
            let api = Api::all(self.store.client().clone());
            let params = ListParams::default().fields(UNFINISHED);
            let pods = list_pages(&api, params, |pod| Some(addresses_of(&pod))).await?;
            last.in_use = pods.items.into_iter().flatten().collect();
            last.started = started;
        }
        let left = self.unclaimed(&last.in_use.intersection(range)).await?;
        last.taken_over.extend(left.is_empty().then(|| range.clone()));
        Ok(left)
    }

    async fn unclaimed(&self, addresses: &AddressSet) -> Result<AddressSet, Error> {
        let Some(mut left) = self.blocks.unclaimed(addresses, u128::MAX).await? else {
            return Ok(addresses.difference(&self.store.claimed(Filter::All).await?));
        };
        // The blocks lack the newest claims, so a busy range would never look taken over.
        while let Some(address) = left.first()
            && matches!(self.store.claim(address).await, Ok(Some(_)))
        {
            left.remove(address);
        }
        Ok(left)
    }

    /// The name of a pod, other than the one with this UID, whose first address this is.
    pub async fn with_address(&self, address: IpAddr, uid: &str) -> Result<Option<String>, Error> {
        let api = Api::all(self.store.client().clone());
        let params = ListParams::default().match_any();
        let params = params.fields(&format!("status.podIP={address},{UNFINISHED}"));
        let other = |pod: Pod| Some(pod_facts(&pod)).filter(|pod| pod.uid != uid);
        let pods = list_at_once(&api, &params, other).await?.items;
        Ok(pods.first().map(|pod| format!("{}/{}", pod.namespace, pod.name)))
    }
}

fn addresses_of(pod: &Pod) -> Vec<IpAddr> {
    let status = pod.annotations().get(NETWORK_STATUS).map(|text| serde_json::from_str(text));
    let networks: Vec<NetworkStatus> = status.and_then(Result::ok).unwrap_or_default();
    let listed = networks.iter().flat_map(|network| &network.ips);
    listed.filter_map(|text| text.parse().ok()).chain(pod_facts(pod).addresses).collect()
}
