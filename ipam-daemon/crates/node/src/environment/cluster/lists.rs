//! The address lists of StaticIPs. A node reads them when it needs them, and watches none.

use std::collections::HashMap;
use std::time::Instant;

use ipkeeper_api::StaticIp;
use ipkeeper_kube::list_at_once;
use ipkeeper_model::{AddressSet, PoolRef};
use ipkeeper_store::{Error, Unreadable};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::sync::Mutex;

#[derive(Clone)]
pub struct PoolList {
    pub pool: PoolRef,
    pub addresses: AddressSet,
    pub awaits_migration: bool,
    /// The UID and the generation of the object that it was parsed from.
    version: Option<(String, i64)>,
}

#[derive(Default)]
struct LastRead {
    started: Option<Instant>,
    namespace: Option<String>,
    lists: HashMap<PoolRef, PoolList>,
}

/// The lists may be large, so callers that come together share one request, and each version of a
/// list is parsed once.
#[derive(Default)]
pub struct PoolLists(Mutex<LastRead>);

impl PoolLists {
    /// `None` stands for every namespace.
    pub async fn read(
        &self,
        client: &Client,
        namespace: Option<&str>,
    ) -> Result<Vec<PoolList>, Error> {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        if last.started.is_none_or(|started| started < asked)
            || last.namespace.as_deref() != namespace
        {
            let started = Some(Instant::now());
            let api = namespace
                .map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it));
            let params = ListParams::default().match_any();
            let listed = list_at_once(&api, &params, |object| Some(last.list_of(&object))).await?;
            let unreadable = listed.unreadable.iter().filter_map(Unreadable::list);
            let unreadable = unreadable.map(|(pool, addresses)| PoolList {
                pool,
                addresses,
                awaits_migration: false,
                version: None,
            });
            let lists = listed.items.into_iter().chain(unreadable);
            *last = LastRead {
                started,
                namespace: namespace.map(str::to_owned),
                lists: lists.map(|list| (list.pool.clone(), list)).collect(),
            };
        }
        Ok(last.lists.values().cloned().collect())
    }
}

impl LastRead {
    fn list_of(&self, object: &StaticIp) -> PoolList {
        let (pool, version) = (object.reference(), object.uid().zip(object.metadata.generation));
        match self.lists.get(&pool) {
            Some(known) if version.is_some() && known.version == version => known.clone(),
            _ => PoolList {
                pool,
                addresses: object.listed(),
                awaits_migration: object.awaits_migration(),
                version,
            },
        }
    }
}
