//! A claim on one address, and every change that it can undergo.
//!
//! A transition returns the next state, or `None` if it does not apply. It takes effect only as a
//! write that is conditional on the state it was computed from.

use std::net::IpAddr;

use jiff::Timestamp;

use crate::{Owner, PoolRef, Release};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Claim {
    pub address: IpAddr,
    pub owner: Owner,
    pub pool: PoolRef,
    pub release: Release,
    pub reserved_at: Timestamp,
    pub holder: Option<Holder>,
    /// Raised by every take, so that a take is always a real write and defeats one in flight.
    pub epoch: u64,
    pub idle_since: Option<Timestamp>,
    /// The only pod that may take the address next.
    pub successor: Option<Successor>,
    /// Other pods that were found live on the address. Nobody new gets it while there are any.
    pub rivals: Vec<Holder>,
    /// An imported reservation waits this long for its workload to appear.
    pub keep_until: Option<Timestamp>,
    /// Somebody has deleted the claim, and it goes when its holder does.
    pub deleting: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Holder {
    pub node: String,
    /// Empty for a pod that crd-ipkeeper wired.
    pub boot_id: String,
    pub pod_uid: String,
    pub pod_name: String,
    pub since: Timestamp,
    /// The address is off the node's LAN, so the other nodes need a route to it.
    pub routed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Successor {
    pub pod_uid: String,
    pub pod_name: String,
}

/// A pod that wants an address, and the terms on which it would have it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Taker {
    pub owner: Owner,
    pub pool: PoolRef,
    pub release: Release,
    /// Its `since` is the present time.
    pub holder: Holder,
}

/// What a node knows of the pod that a claim names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Evidence {
    /// The address is, or may be, configured in a sandbox.
    pub wired: bool,
    /// The pod is gone or finished, or it runs with other addresses.
    pub unwanted: bool,
}

impl Holder {
    pub fn is_same_pod(&self, other: &Self) -> bool {
        self.node == other.node && self.pod_uid == other.pod_uid
    }
}

impl Claim {
    /// An idle reservation.
    pub fn reserved(
        address: IpAddr,
        owner: Owner,
        pool: PoolRef,
        release: Release,
        now: Timestamp,
    ) -> Self {
        Self {
            address,
            owner,
            pool,
            release,
            reserved_at: now,
            holder: None,
            epoch: 0,
            idle_since: Some(now),
            successor: None,
            rivals: Vec::new(),
            keep_until: None,
            deleting: false,
        }
    }

    /// The claim to create on an address that has none.
    pub fn fresh(address: IpAddr, taker: &Taker) -> Self {
        let Taker { owner, pool, release, holder } = taker.clone();
        let idle = Self::reserved(address, owner, pool, release, holder.since);
        Self { holder: Some(holder), epoch: 1, idle_since: None, ..idle }
    }

    pub fn is_held_by(&self, pod: &Holder) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.is_same_pod(pod))
    }

    pub fn is_held_on(&self, node: &str) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.node == node)
    }

    /// Whether no pod has the address, as far as the claim knows.
    pub fn is_idle(&self) -> bool {
        self.holder.is_none() && self.rivals.is_empty()
    }

    pub fn is_promised_to(&self, pod_uid: &str) -> bool {
        self.successor.as_ref().is_some_and(|successor| successor.pod_uid == pod_uid)
    }

    /// The pod takes the address: anew after a boot, from its owner's idle ones, or because another
    /// owner's reservation has run out.
    pub fn taken_by(&self, taker: &Taker) -> Option<Self> {
        let ours = self.owner.is(&taker.owner);
        let open = self.is_idle()
            && !self.deleting
            && (self.successor.is_none() || self.is_promised_to(&taker.holder.pod_uid));
        let again = ours && self.is_held_by(&taker.holder) && self.rivals.is_empty();
        let allowed = again || (open && (ours || self.has_ended(false, taker.holder.since)));
        allowed.then(|| Self {
            epoch: self.epoch.saturating_add(1),
            reserved_at: if ours { self.reserved_at } else { taker.holder.since },
            successor: self.successor.clone().filter(|_| again),
            deleting: self.deleting,
            ..Self::fresh(self.address, taker)
        })
    }

    /// Undoes a take that was never wired. `before` is `None` if the take created the claim, which
    /// then ends at once.
    pub fn untaken(&self, before: Option<&Self>, now: Timestamp) -> Self {
        match before {
            Some(before) => Self { epoch: self.epoch, ..before.clone() },
            None => Self { release: Release::Pod, ..self.vacated(now) },
        }
    }

    /// The holder's own node lets the address go.
    pub fn given_up(&self, node: &str, evidence: Evidence, now: Timestamp) -> Option<Self> {
        (self.is_held_on(node) && evidence.unwanted && !evidence.wired).then(|| self.vacated(now))
    }

    /// Clears a holder on a machine that is off. The word that it is off must be newer than `self`.
    pub fn fenced(&self, node: &str, now: Timestamp) -> Option<Self> {
        let mut next = if self.is_held_on(node) { self.vacated(now) } else { self.clone() };
        next.rivals.retain(|rival| rival.node != node);
        (next != *self).then_some(next)
    }

    fn vacated(&self, now: Timestamp) -> Self {
        Self { holder: None, idle_since: Some(now), ..self.clone() }
    }

    /// Whether a node that was granted the address at `epoch` still has it.
    pub fn upholds(&self, pod: &Holder, epoch: u64) -> bool {
        self.is_held_by(pod) && self.epoch >= epoch
    }

    /// Whether the reservation is over under its release policy.
    pub fn has_ended(&self, workload_gone: bool, now: Timestamp) -> bool {
        if !self.is_idle()
            || self.successor.is_some()
            || self.keep_until.is_some_and(|until| now < until)
        {
            return false;
        }
        match self.release {
            Release::Pod => true,
            Release::Workload => workload_gone,
            Release::After(_) => self.ends_at().is_some_and(|end| now >= end),
            Release::Never => false,
        }
    }

    /// When the duration of an idle reservation runs out.
    pub fn ends_at(&self) -> Option<Timestamp> {
        let Release::After(duration) = self.release else { return None };
        self.idle_since?.checked_add(duration).ok()
    }
}
