//! Who takes part in a run, and what each pod asks for.

use std::net::IpAddr;

use super::store::{Claims, Read, intern};
use crate::steps::AcquireInput;
use crate::tests::{at, claimant, ip, owner, resolved};
use crate::{
    Claim, Claimant, Evidence, GiveUp, InterfaceGrant, Lookup, Mac, Owner, ReleasePolicy, Resolved,
    Successor,
};

pub const PODS: usize = 3;
/// The node of each pod.
pub const NODE_OF: [usize; PODS] = [0, 1, 1];
pub const NODE_NAMES: [&str; 2] = ["0", "1"];
/// In a handover, the pod that is evicted and the pod that its addresses are promised to.
pub const EVICTED: usize = 0;
pub const SUCCESSOR: usize = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scenario {
    pub owners: Owners,
    pub pool: &'static [&'static str],
    /// How many of the pods run, and how many of the leaders.
    pub pods: usize,
    pub leaders: usize,
    pub handover: bool,
    /// Whether a fault may delete a claim or roll it back. Such a run has one address.
    pub losses: bool,
    /// Whether a probe may find another machine, a fence is followed past its first round, and each boot
    /// has its own ID. Together these multiply the states, so only small runs have them.
    pub detailed: bool,
    /// By node. A daemon of release 0.1.0 has `Labels`.
    pub lookups: [Lookup; 2],
    pub faults: u8,
    pub without: Option<Rule>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owners {
    /// Pods 0 and 1 are two lives of one ordinal, and pod 2 competes with them.
    Single,
    /// All are replicas of one workload.
    Replicas,
    /// Pods 0 and 1 are two lives of one replica, and pod 2 is its sibling. The workload starts
    /// with a reservation that names no replica, as release 0.1.0 left them.
    Identities,
    /// Each pod is its own owner, and all ask for one MAC on a bridge.
    SharedMac,
}

/// A rule that the world can break, to show that the checker would notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rule {
    /// Without it, any node counts as off.
    FenceOnlyWhenOff,
    /// Without it, the word that a node is off dates from before its claims were read.
    ReadClaimBeforeFence,
    /// Without it, the list after a write shows nothing.
    VerifyAfterWrite,
    /// Without it, a node cannot tell that an entry is about to be removed.
    MarkBeforePruning,
    /// The scenario's `lookups` break it.
    EveryNodeIndexes,
}

impl Scenario {
    pub fn place_of(&self, address: IpAddr) -> usize {
        self.pool.iter().position(|listed| ip(listed) == address).unwrap()
    }

    pub fn claimant(&self, pod: usize, boot: u8) -> Claimant {
        let (owner, release) = match self.owners {
            // The competitor's reservations end at once, so that addresses also pass between owners.
            Owners::Single if pod == 2 => (owner("Pod", "competitor"), ReleasePolicy::Pod),
            Owners::Single => (owner("Pod", "ordinal"), ReleasePolicy::Workload),
            Owners::Replicas => (owner("Deployment", "replicas"), ReleasePolicy::Workload),
            Owners::Identities => {
                let replica = if pod == 2 { "sibling" } else { "first" }.to_owned();
                (Owner { replica, ..owner("Cluster", "operated") }, ReleasePolicy::Workload)
            }
            Owners::SharedMac => (owner("Pod", &pod.to_string()), ReleasePolicy::Workload),
        };
        let mut claimant = claimant(&owner, &pod.to_string(), NODE_NAMES[NODE_OF[pod]]);
        claimant.holder.boot_id = boot.to_string();
        claimant.holder.mac = (self.owners == Owners::SharedMac).then_some(Mac([2, 0, 0, 0, 0, 1]));
        Claimant { release, ..claimant }
    }

    /// The reservation that a run may start with, on this address.
    pub fn inherited(&self, address: &str) -> Option<Claim> {
        let held = Claim::fresh(ip(address), &self.claimant(0, 0));
        given_up(&held, false)?.for_replica("").filter(|_| self.owners == Owners::Identities)
    }

    pub fn with_input<T>(&self, pod: usize, boot: u8, run: impl FnOnce(&AcquireInput) -> T) -> T {
        let Claimant { owner, release, holder, .. } = self.claimant(pod, boot);
        let resolved = &Resolved { release, ..resolved(&owner, &self.pool.join(",")) };
        let candidates = &resolved.candidates().unwrap();
        run(&AcquireInput { resolved, candidates, holder, lookup: self.lookup_of(pod) })
    }

    /// Every answer that a cache of any age could give for an owner's claims. Each address is
    /// missing, current, or out of date: idle, or held by any of the owner's pods.
    pub fn cached_lists(&self, owner: &Owner, claims: &Claims) -> Vec<Vec<Read>> {
        let pods = (0..self.pods).map(|pod| self.claimant(pod, 0));
        let pods: Vec<_> = pods.filter(|pod| pod.owner.is_sibling_of(owner)).collect();
        let mut lists = vec![Vec::new()];
        for (address, claim) in self.pool.iter().zip(claims) {
            let held = || pods.iter().map(|pod| Claim::fresh(ip(address), pod));
            let idle = held().take(1).filter_map(|claim| given_up(&claim, false));
            let idle = idle.chain(self.inherited(address));
            let outdated =
                held().chain(idle).map(|claim| Read { claim: intern(&claim), current: false });
            let current = claim.filter(|claim| claim.owner.is_sibling_of(owner)).map(Read::current);
            let copies: Vec<_> = current.into_iter().chain(outdated).collect();
            for list in lists.clone() {
                lists.extend(copies.iter().map(|copy| [&list[..], &[*copy]].concat()));
            }
        }
        lists
    }
}

pub fn successor() -> Successor {
    Successor { pod_uid: SUCCESSOR.to_string(), pod_name: SUCCESSOR.to_string() }
}

pub fn holder_of(claim: &Claim) -> Option<usize> {
    claim.holder.as_ref().map(|holder| holder.pod_uid.parse().unwrap())
}

/// The claim once its node has found the holder deleted.
pub fn given_up(claim: &Claim, wired: bool) -> Option<Claim> {
    let node = NODE_NAMES[NODE_OF[holder_of(claim)?]];
    let grant = InterfaceGrant {
        ifname: "eth0".to_owned(),
        attached: wired,
        addresses: vec![claim.address],
        network: Some(String::new()),
    };
    let unwanted = GiveUp::decide(None, &[grant], [claim]).claims.contains(&claim.address);
    claim.given_up(node, Evidence { wired, unwanted }, at(0))
}
