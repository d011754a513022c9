//! The IPRouters, and the Secrets that hold the keys of this node's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ipkeeper_api::{IpRouter, IpRouterSpec};
use ipkeeper_kube::{Cache, Changes, Table, named};
use ipkeeper_model::Diagnosis;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::task::AbortHandle;

pub type SecretData = BTreeMap<String, ByteString>;

pub struct Routers {
    client: Client,
    cache: Cache<IpRouterSpec>,
}

impl Routers {
    pub(super) fn new(client: Client) -> Self {
        Self { client, cache: Cache::optional() }
    }

    pub(super) async fn follow(&self) {
        let (api, config) = (Api::all(self.client.clone()), Config::default().any_semantic());
        self.cache.follow(api, config, |router: IpRouter| Some(router.spec)).await;
    }

    /// `None` until they have been read.
    pub fn table(&self) -> Option<Table<IpRouterSpec>> {
        self.cache.table()
    }

    pub fn changes(&self) -> Changes {
        self.cache.changes()
    }

    pub fn secrets(&self) -> Secrets {
        Secrets { client: self.client.clone(), watches: BTreeMap::new() }
    }
}

/// Follows some Secrets of the daemon's namespace. Each has a watch of its own, so that a Role can
/// name those that the daemon may read.
pub struct Secrets {
    client: Client,
    watches: BTreeMap<String, SecretWatch>,
}

struct SecretWatch {
    cache: Arc<Cache<SecretData>>,
    task: AbortHandle,
}

pub enum SecretState {
    Unread,
    Unreadable(Diagnosis),
    Missing,
    Found(Arc<SecretData>),
}

impl Secrets {
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Follows these from now on, and no others.
    pub fn follow(&mut self, names: &BTreeSet<&str>) {
        self.watches.retain(|name, _| names.contains(name.as_str()));
        for name in names {
            let start = || SecretWatch::start(self.client.clone(), name);
            self.watches.entry((*name).to_owned()).or_insert_with(start);
        }
    }

    pub fn get(&self, name: &str) -> SecretState {
        let Some(SecretWatch { cache, .. }) = self.watches.get(name) else {
            return SecretState::Unread;
        };
        if cache.table().is_some() {
            return cache
                .get(self.namespace(), name)
                .map_or(SecretState::Missing, SecretState::Found);
        }
        let fault = cache.changes().statuses().pop().and_then(|status| status.fault);
        fault.map_or(SecretState::Unread, |(fault, _)| SecretState::Unreadable(fault))
    }

    pub fn changes(&self) -> Changes {
        self.watches.values().map(|it| it.cache.changes()).fold(Changes::default(), Changes::and)
    }
}

impl SecretWatch {
    fn start(client: Client, name: &str) -> Self {
        let config = named(name);
        let cache = Arc::new(Cache::default());
        let filled = Arc::clone(&cache);
        let task = tokio::spawn(async move {
            let keep = |secret: Secret| Some(secret.data.unwrap_or_default());
            filled.follow(Api::default_namespaced(client), config, keep).await;
        });
        Self { cache, task: task.abort_handle() }
    }
}

impl Drop for SecretWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
