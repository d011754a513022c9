//! Reads and watches the claims of one owner, by name wherever the controller vouches for the index.

use std::net::IpAddr;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use ipkeeper_api::{IpClaim, IpIndex};
use ipkeeper_kube::{Decoded, KubeStore, selector, within_deadline};
use ipkeeper_model::{AddressSet, IndexName, Lookup, Owner, claim_name};
use ipkeeper_store::{Error, Filter, Freshness, Indexes, Store, Stored};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::environment::traits::Sample;
use crate::environment::vouched::Vouched;

/// More reads than this cost as much as a scan of a large cluster's claims.
const MOST_READS: usize = 64;
/// With a second idle claim in hand, a pod whose node cannot use the first need not start over.
const IDLE_WANTED: usize = 2;

#[derive(Clone)]
pub struct OwnedClaims {
    store: KubeStore,
    vouched: Arc<Vouched>,
}

impl OwnedClaims {
    pub fn new(store: KubeStore, vouched: Arc<Vouched>) -> Self {
        Self { store, vouched }
    }

    pub fn lookup(&self) -> Lookup {
        if self.vouched.facts().claims_listed { Lookup::Index } else { Lookup::LabelsAndIndex }
    }

    /// `known` are read whatever the index says. What is read by name is always the latest.
    pub async fn sample(
        &self,
        owner: &Owner,
        (usable, known): (&AddressSet, &[IpAddr]),
        freshness: Freshness<'_>,
    ) -> Result<Sample, Error> {
        if self.lookup() == Lookup::Index
            && let Some(sample) = self.by_name(owner, usable, known).await?
        {
            return Ok(sample);
        }
        self.store.claims(Filter::Owner(owner), freshness).await.map(Sample::from)
    }

    async fn by_name(
        &self,
        owner: &Owner,
        usable: &AddressSet,
        known: &[IpAddr],
    ) -> Result<Option<Sample>, Error> {
        let name = IndexName::of_owner(owner);
        let Some(index) = self.store.index(&name).await? else { return Ok(None) };
        let has_current_states = index.is_large() && self.vouched.controller_works().await;
        let mut reading = index.reading(owner, usable, has_current_states);
        reading.always.extend(known);
        if reading.always.len() > MOST_READS {
            return Ok(None);
        }
        let mut claims = Vec::<Stored>::new();
        for address in &reading.always {
            claims.extend(self.store.listed_claim(&name, *address).await?);
        }
        let mut unread = reading.held;
        for mut idle in reading.idle.into_values() {
            idle.retain(|address| !reading.always.contains(address));
            // Pods that start together would otherwise all reach for the same ones.
            fastrand::shuffle(&mut idle);
            let mut wanted = IDLE_WANTED;
            while wanted > 0
                && let Some(address) = idle.pop()
            {
                let claim = self.store.listed_claim(&name, address).await?;
                wanted -= usize::from(
                    claim.as_ref().is_some_and(|it| it.is_idle() && it.successor.is_none()),
                );
                claims.extend(claim);
            }
            unread.extend(idle);
        }
        unread.retain(|address| !reading.always.contains(address));
        claims.retain(|claim| claim.owner.is_sibling_of(owner));
        // A restore may have brought a claim back, which only the controller adds to the index.
        if claims.is_empty() && unread.is_empty() && !self.vouched.controller_works().await {
            return Ok(None);
        }
        Ok(Some(Sample { claims, unread: unread.into_iter().collect() }))
    }

    /// Yields `true` once it has started and at each change, and `false` if it fails.
    pub async fn watch(self, owner: Owner) -> BoxStream<'static, bool> {
        let (name, by_name) = (IndexName::of_owner(&owner), |name: String| {
            WatchParams::default().fields(&format!("metadata.name={name}"))
        });
        let index = match self.lookup() {
            Lookup::Index => self.store.index(&name).await.ok().flatten().unwrap_or_default(),
            _ => Default::default(),
        };
        let watch = match index.0.first_key_value() {
            // A pod of a large workload goes by the states in the index.
            _ if index.is_large() && self.vouched.controller_works().await => {
                self.changes_of::<IpIndex>(by_name(name.to_string())).await
            }
            Some((only, _)) if index.0.len() == 1 => {
                self.changes_of::<IpClaim>(by_name(claim_name(only.address))).await
            }
            _ => {
                let params = WatchParams::default().labels(&selector(Filter::Owner(&owner)));
                self.changes_of::<IpClaim>(params).await
            }
        };
        watch.unwrap_or_else(|_| stream::iter([false]).boxed())
    }

    /// A watch that began with a list would scan every object, so it begins at the present version.
    async fn changes_of<K>(&self, params: WatchParams) -> Result<BoxStream<'static, bool>, Error>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
    {
        let api = Api::<Decoded<K>>::all(self.store.client().clone());
        let nothing = ListParams::default().match_any().fields("metadata.name=none");
        let version = within_deadline(api.list(&nothing)).await?.metadata.resource_version;
        let (params, version) = (params.disable_bookmarks(), version.unwrap_or_default());
        let events = within_deadline(api.watch(&params, &version).boxed()).await?;
        let changes = events.map(|event| !matches!(event, Err(_) | Ok(WatchEvent::Error(_))));
        Ok(stream::iter([true]).chain(changes).fuse().boxed())
    }
}
