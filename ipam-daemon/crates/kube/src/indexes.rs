//! IPIndexes on the API server.

use std::collections::BTreeMap;
use std::net::IpAddr;

use async_trait::async_trait;
use ipkeeper_api::{CLUSTER_INDEX, ClusterFacts, IpIndex, IpIndexSpec};
use ipkeeper_model::{Claim, EntryState, Index, IndexEntry, IndexName, claim_name};
use ipkeeper_store::{Error, Indexes, Store, Stored};
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::json;

use crate::labels::{node_label, selector_of};
use crate::{KubeStore, existing, list_at_once, read_object, untracked, within_deadline};

pub const NODE_INDEX_PREFIX: &str = "node-";

/// New values for some entries of an index. `None` removes one.
pub type EntryEdits = BTreeMap<String, Option<String>>;

pub fn node_index_name(node: &str) -> String {
    format!("{NODE_INDEX_PREFIX}{}", node_label(node))
}

impl KubeStore {
    fn ip_indexes(&self) -> Api<IpIndex> {
        Api::all(self.client().clone())
    }

    pub async fn read_index(&self, name: &str) -> Result<Option<IpIndex>, Error> {
        read_object(&Api::all(self.client().clone()), name).await
    }

    /// Edits of different entries never conflict, so the pods of one workload do not wait for each
    /// other. `may_be_new` only says which of two requests to try first.
    pub async fn edit_index(
        &self,
        name: &str,
        edits: &EntryEdits,
        may_be_new: bool,
    ) -> Result<IpIndex, Error> {
        let set = edits.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
        let spec = IpIndexSpec { entries: set.collect(), cluster: None };
        self.upsert(IpIndex::new(name, spec), json!({"entries": edits}), may_be_new).await
    }

    pub async fn publish(&self, facts: ClusterFacts) -> Result<(), Error> {
        let spec = IpIndexSpec { cluster: Some(facts), ..IpIndexSpec::default() };
        let object = IpIndex::new(CLUSTER_INDEX, spec);
        self.upsert(object, json!({"cluster": facts}), false).await.map(drop)
    }

    async fn upsert(
        &self,
        new: IpIndex,
        spec_patch: serde_json::Value,
        may_be_new: bool,
    ) -> Result<IpIndex, Error> {
        let patch = json!({"metadata": {"managedFields": untracked()}, "spec": spec_patch});
        let (api, patch) = (self.ip_indexes(), Patch::Merge(patch));
        let name = new.metadata.name.as_deref().unwrap_or_default();
        for creates in [may_be_new, !may_be_new, may_be_new] {
            let written = match creates {
                true => within_deadline(api.create(&PostParams::default(), &new)).await,
                false => existing(api.patch(name, &PatchParams::default(), &patch)).await,
            };
            if !matches!(written, Err(Error::Conflict)) {
                return written;
            }
        }
        Err(Error::Conflict)
    }

    /// Fails unless the index is still as it was read. It goes with its last entry.
    pub async fn remove_entries(&self, read: &IpIndex, entries: &[String]) -> Result<(), Error> {
        let (api, version) = (self.ip_indexes(), read.metadata.resource_version.clone());
        let name = read.metadata.name.as_deref().unwrap_or_default();
        let edits: EntryEdits = entries.iter().map(|entry| (entry.clone(), None)).collect();
        if read.spec.entries.keys().all(|entry| edits.contains_key(entry)) {
            let unchanged = Preconditions { resource_version: version, uid: None };
            let params = DeleteParams::default().preconditions(unchanged);
            return existing(api.delete(name, &params)).await.map(drop);
        }
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"entries": edits}});
        existing(api.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await.map(drop)
    }

    /// Lists a claim before it is written, so that a crash in between leaves none that its owner
    /// cannot find.
    pub(crate) async fn list_ahead(
        &self,
        before: Option<&Claim>,
        next: &Claim,
    ) -> Result<(), Error> {
        let known = before.map(IndexEntry::all_of).unwrap_or_default();
        let may_be_new = next.owner.is_single() && next.owner.replica.is_empty();
        for (name, entry) in IndexEntry::all_of(next).into_iter().filter(|it| !known.contains(it)) {
            match self.edit_index(&name.to_string(), &listing(&entry), may_be_new).await {
                // A cluster or an account that was set up for release 0.1.0 has no indexes.
                Ok(_) | Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn listing(entry: &IndexEntry) -> EntryEdits {
    [(entry.to_string(), Some(EntryState::Listed.as_str().to_owned()))].into()
}

#[async_trait]
impl Indexes for KubeStore {
    async fn index(&self, name: &IndexName) -> Result<Option<Index>, Error> {
        match self.read_index(&name.to_string()).await {
            // A rollback to release 0.1.0 takes the right away before it replaces this daemon.
            Err(Error::Refused(_)) => Ok(None),
            found => Ok(Some(found?.map(|object| object.spec.index()).unwrap_or_default())),
        }
    }

    async fn add_entry(&self, name: &IndexName, entry: &IndexEntry) -> Result<Index, Error> {
        Ok(self.edit_index(&name.to_string(), &listing(entry), false).await?.spec.index())
    }

    async fn listed_claim(
        &self,
        name: &IndexName,
        address: IpAddr,
    ) -> Result<Option<Stored>, Error> {
        let found = self.claim(address).await;
        if !matches!(found, Err(Error::Unreadable(_))) {
            return found;
        }
        // An owner that missed one of its claims would take a second address.
        let named = ListParams::default().fields(&format!("metadata.name={}", claim_name(address)));
        let (api, params) = (Api::all(self.client().clone()), named.labels(&selector_of(name)));
        Ok(list_at_once(&api, &params, Stored::of).await?.all_readable()?.pop())
    }
}
