//! What both stores can do.

use std::net::IpAddr;
use std::ops::Deref;

use async_trait::async_trait;
use ipkeeper_model::history::Holding;
use ipkeeper_model::steps::{self, Versioned};
use ipkeeper_model::{AddressSet, BrokenRevision, Claim, Mac, Owner, PoolRef, parse_claim_name};
use jiff::Timestamp;

use crate::{Error, Indexes};
use ipkeeper_api::{Delivery, HELD_FINALIZER, IpClaim, IpClaimStatus, NAMESPACE_LABEL, StaticIp};

/// A claim as it was read, with the version that a write must name.
#[derive(Debug, Clone, PartialEq)]
pub struct Stored {
    pub claim: Claim,
    pub version: String,
    /// When the object was made, if the store records that.
    pub created: Option<Timestamp>,
    /// Ours is left out, since it follows from the claim.
    pub other_finalizers: Box<[String]>,
    /// Few claims have one outside a cloud, and the controller keeps every claim.
    pub status: Option<Box<IpClaimStatus>>,
    /// Release 0.1.0 does not write the label by which [`Filter::Namespace`] selects.
    pub lacks_namespace_label: bool,
}

impl Stored {
    /// `None` if the name is not that of an address, in which case the object claims nothing.
    pub fn of(object: IpClaim) -> Option<Self> {
        let IpClaim { metadata, spec, status } = object;
        let address = parse_claim_name(metadata.name.as_deref()?)?;
        let label = metadata.labels.as_ref().and_then(|labels| labels.get(NAMESPACE_LABEL));
        let finalizers = metadata.finalizers.into_iter().flatten();
        Some(Self {
            lacks_namespace_label: label != Some(&Owner::label_of_namespace(&spec.owner.namespace)),
            claim: spec.into_claim(address, metadata.deletion_timestamp.is_some()),
            created: metadata.creation_timestamp.map(|time| time.0),
            version: metadata.resource_version.unwrap_or_default(),
            other_finalizers: finalizers.filter(|name| name != HELD_FINALIZER).collect(),
            status: status.filter(|it| *it != IpClaimStatus::default()).map(Box::new),
        })
    }

    /// What the claim shows of its latest holder, for the history of its address.
    pub fn holding(&self) -> Option<Holding> {
        Holding::shown_by(&self.claim, self.created.unwrap_or_default())
    }

    pub fn broken_revision(&self) -> Option<BrokenRevision> {
        self.status.as_ref()?.broken_revision.clone().map(BrokenRevision::from)
    }

    pub fn delivery(&self) -> Option<&Delivery> {
        self.status.as_ref()?.delivery.as_ref()
    }
}

impl Deref for Stored {
    type Target = Claim;

    fn deref(&self) -> &Claim {
        &self.claim
    }
}

impl Versioned for Stored {
    fn has_version_of(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Filter<'a> {
    All,
    /// May also let another owner's claims through.
    Owner(&'a Owner),
    /// Those of an owner's claims that have no holder.
    Vacant(&'a Owner),
    Pool(&'a PoolRef),
    /// Those of a namespace's owners. May also let other namespaces' claims through.
    Namespace(&'a str),
    /// Held on this node.
    Node(&'a str),
    /// Held off the LAN of its node.
    Routed,
    /// Held by a pod with this MAC. May also let claims through that once were.
    Mac(Mac),
}

pub type Freshness<'a> = steps::Freshness<&'a str>;

/// Every write is conditional, and fails with [`Error::Conflict`] if its condition does not hold.
#[async_trait]
pub trait Store: Send + Sync {
    /// Reads the latest state.
    async fn claim(&self, address: IpAddr) -> Result<Option<Stored>, Error>;

    async fn claims(
        &self,
        filter: Filter<'_>,
        freshness: Freshness<'_>,
    ) -> Result<Vec<Stored>, Error>;

    /// Only the addresses of the claims, from a cache.
    async fn claimed(&self, filter: Filter<'_>) -> Result<AddressSet, Error>;

    async fn create(&self, claim: &Claim) -> Result<Stored, Error>;

    async fn replace(&self, current: &Stored, next: &Claim) -> Result<Stored, Error>;

    /// Deletes an idle claim. One that a pod has is a conflict.
    async fn delete(&self, current: &Stored) -> Result<(), Error>;

    /// A store that can scan its claims in memory needs none.
    fn indexes(&self) -> Option<&dyn Indexes> {
        None
    }

    async fn static_ip(&self, namespace: &str, name: &str) -> Result<Option<StaticIp>, Error>;

    async fn static_ips(&self) -> Result<Vec<StaticIp>, Error>;
}
