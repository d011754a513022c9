//! What an acquisition is given.

use std::net::IpAddr;

use jiff::Timestamp;

use crate::{Candidates, Claim, Claimant, Holder, Lookup, Owner, Preference, Refusal, Resolved};

/// A pod and what it asks for. The caller makes it anew for each step.
pub struct AcquireInput<'a> {
    pub resolved: &'a Resolved,
    /// Those of `resolved`, one for each address family.
    pub candidates: &'a [Candidates],
    /// Its `since` is the present time, and `routed` says whether routes may be used.
    pub holder: Holder,
    pub lookup: Lookup,
}

impl AcquireInput<'_> {
    pub(super) fn owner(&self) -> &Owner {
        &self.resolved.request.owner
    }

    pub(super) fn now(&self) -> Timestamp {
        self.holder.since
    }

    pub(super) fn preference(&self) -> Preference {
        Preference::new(&self.resolved.request, &self.holder.pod_uid)
    }

    /// The claim to create on an address that has none.
    pub(super) fn created(&self, address: IpAddr) -> Result<Claim, Refusal> {
        self.resolved.pool.place(address, &self.resolved.site)?;
        Ok(Claim::fresh(address, &self.claimant_of(address)))
    }

    /// The claim once the pod has taken it, or `None` if it is not the pod's to take.
    pub(super) fn taken(&self, claim: &Claim) -> Result<Option<Claim>, Refusal> {
        let Some(next) = claim.taken_by(&self.claimant_of(claim.address)) else { return Ok(None) };
        self.resolved.pool.place(claim.address, &self.resolved.site)?;
        Ok(Some(next))
    }

    fn claimant_of(&self, address: IpAddr) -> Claimant {
        let routed = self.holder.routed && self.resolved.needs_route(address);
        self.resolved.claimant(Holder { routed, ..self.holder.clone() })
    }
}
