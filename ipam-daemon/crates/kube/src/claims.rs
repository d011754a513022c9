//! Claims and pools on the API server.

use std::net::IpAddr;

use async_trait::async_trait;
use ipkeeper_model::{AddressSet, BrokenRevision, Claim, claim_name, parse_claim_name};
use kube::api::{
    DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions, VersionMatch,
};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::labels::{labels, selector, without_namespace};
use super::{Decoded, existing, list_at_once, read_object, untracked, within_deadline};
use crate::decode::resource_of;
use ipkeeper_api::{ClaimBrokenRevision, HELD_FINALIZER, IpClaim, IpClaimSpec, StaticIp};
use ipkeeper_store::{Error, Filter, Freshness, Indexes, Store, Stored, Unreadable};

#[derive(Clone)]
pub struct KubeStore {
    client: Client,
    claims: Api<Decoded<IpClaim>>,
}

impl KubeStore {
    pub fn new(client: Client) -> Self {
        Self { claims: Api::all(client.clone()), client }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The record is in the claim's status, which no node writes. `None` clears it.
    pub async fn record_broken_revision(
        &self,
        current: &Stored,
        broken: Option<BrokenRevision>,
    ) -> Result<(), Error> {
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": current.version},
            "status": {"brokenRevision": broken.map(ClaimBrokenRevision::from)},
        }));
        let (name, params) = (claim_name(current.address), PatchParams::default());
        existing(self.claims.patch_status(&name, &params, &patch)).await.map(drop)
    }
}

fn list_params(filter: Filter<'_>, freshness: Freshness<'_>) -> ListParams {
    let params = ListParams::default().labels(&selector(filter));
    match freshness {
        Freshness::Cached => params.match_any(),
        Freshness::NotOlderThan(version) => params.at(version).matching(VersionMatch::NotOlderThan),
        Freshness::Latest => params,
    }
}

/// The parts of the object that follow from a claim.
fn derived(claim: &Claim, other_finalizers: &[String]) -> Value {
    let others = other_finalizers.iter().map(String::as_str);
    let finalizers: Vec<_> = others.chain((!claim.is_idle()).then_some(HELD_FINALIZER)).collect();
    json!({"metadata": {"labels": labels(claim), "finalizers": finalizers}, "spec": IpClaimSpec::from(claim)})
}

/// A merge patch leaves alone the fields of a newer release and other people's labels.
fn merge_patch(old: &Value, mut new: Value) -> Value {
    if let (Some(old), Some(new)) = (old.as_object(), new.as_object_mut()) {
        for (key, was) in old {
            let patch = new.remove(key).map_or(Value::Null, |now| merge_patch(was, now));
            new.insert(key.clone(), patch);
        }
    }
    new
}

fn written(object: IpClaim) -> Result<Stored, Error> {
    Stored::of(object).ok_or_else(|| Error::Refused("it answered with another object".to_owned()))
}

#[async_trait]
impl Store for KubeStore {
    async fn claim(&self, address: IpAddr) -> Result<Option<Stored>, Error> {
        Ok(read_object(&self.claims, &claim_name(address)).await?.and_then(Stored::of))
    }

    async fn claims(
        &self,
        filter: Filter<'_>,
        freshness: Freshness<'_>,
    ) -> Result<Vec<Stored>, Error> {
        let params = list_params(filter, freshness);
        let mut unlabelled = Vec::new();
        // These come first, so that a claim which gains the label meanwhile is not missed.
        if let Filter::Namespace(_) = filter {
            let params = params.clone().labels(&without_namespace());
            unlabelled = list_at_once(&self.claims, &params, Stored::of).await?.items;
        }
        let mut listed = list_at_once(&self.claims, &params, Stored::of).await?;
        listed.items.append(&mut unlabelled);
        match filter {
            // An owner that missed one of its claims would take a second address.
            Filter::Owner(_) | Filter::Vacant(_) => listed.all_readable(),
            _ => Ok(listed.items),
        }
    }

    async fn claimed(&self, filter: Filter<'_>) -> Result<AddressSet, Error> {
        let (api, params) = (Api::all(self.client.clone()), list_params(filter, Freshness::Cached));
        let address = |object: PartialObjectMeta<IpClaim>| parse_claim_name(&object.name_any());
        let listed = list_at_once(&api, &params, address).await?;
        let unreadable = listed.unreadable.iter().filter_map(Unreadable::claimed);
        Ok(listed.items.into_iter().chain(unreadable).collect())
    }

    async fn create(&self, claim: &Claim) -> Result<Stored, Error> {
        self.list_ahead(None, claim).await?;
        let mut object = IpClaim::new(&claim_name(claim.address), claim.into());
        object.metadata.labels = Some(labels(claim));
        object.metadata.finalizers = (!claim.is_idle()).then(|| vec![HELD_FINALIZER.to_owned()]);
        let claims = Api::all(self.client.clone());
        written(within_deadline(claims.create(&PostParams::default(), &object)).await?)
    }

    async fn replace(&self, current: &Stored, next: &Claim) -> Result<Stored, Error> {
        self.list_ahead(Some(current), next).await?;
        let mut patch =
            merge_patch(&derived(current, &[]), derived(next, &current.other_finalizers));
        patch["metadata"]["resourceVersion"] = json!(current.version);
        patch["metadata"]["managedFields"] = json!(untracked());
        let (name, params) = (claim_name(current.address), PatchParams::default());
        let object = existing(self.claims.patch(&name, &params, &Patch::Merge(patch))).await?;
        written(object.into_result(resource_of(&self.claims)).map_err(Error::Unreadable)?)
    }

    async fn delete(&self, current: &Stored) -> Result<(), Error> {
        if !current.is_idle() {
            return Err(Error::Conflict);
        }
        let unchanged =
            Preconditions { resource_version: Some(current.version.clone()), uid: None };
        let params = DeleteParams::default().preconditions(unchanged);
        existing(self.claims.delete(&claim_name(current.address), &params)).await.map(drop)
    }

    fn indexes(&self) -> Option<&dyn Indexes> {
        Some(self)
    }

    async fn static_ip(&self, namespace: &str, name: &str) -> Result<Option<StaticIp>, Error> {
        read_object(&Api::namespaced(self.client.clone(), namespace), name).await
    }

    async fn static_ips(&self) -> Result<Vec<StaticIp>, Error> {
        let params = ListParams::default().match_any();
        Ok(list_at_once(&Api::all(self.client.clone()), &params, Some).await?.items)
    }
}
