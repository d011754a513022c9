//! Why a pod waits for an address that its own workload has. The daemon's events, `why` and
//! `doctor` all explain it here, so that they give one reason.

use crate::{
    AddressSet, BrokenRevision, Claim, Diagnosis, Explain, Family, Holder, Kind, Obstacle, Pod,
    Reason, Resolved, Workload,
};

pub struct Wait<'a> {
    pod: &'a Pod,
    chain: &'a [Workload],
    resolved: &'a Resolved,
    obstacle: &'a Obstacle,
    family: Family,
    /// The owner's claims that stand between the pod and an address of this family.
    claims: Vec<&'a Claim>,
    /// Whether the pod could use the address of one of them.
    can_use_one: bool,
    /// How many more the owner has, whose claims were not read.
    unread: u128,
}

impl<'a> Wait<'a> {
    /// `None` if the obstacle is not about a sibling, or if `claims` no longer show it. They may
    /// include those of other owners.
    pub fn new(
        (pod, chain): (&'a Pod, &'a [Workload]),
        resolved: &'a Resolved,
        obstacle: &'a Obstacle,
        claims: impl IntoIterator<Item = &'a Claim>,
    ) -> Option<Self> {
        let (owner, address) = (&resolved.request.owner, obstacle.siblings_address()?);
        let family = Family::of(address);
        let usable = resolved.pool.usable(&resolved.site).of_family(family);
        let counts = |claim: &&Claim| {
            claim.owner.may_pass_to(owner)
                && (claim.address == address || usable.contains(claim.address))
        };
        let claims: Vec<_> = claims.into_iter().filter(counts).collect();
        claims.iter().find(|claim| Obstacle::of(claim, owner) == *obstacle)?;
        let can_use_one = claims.iter().any(|claim| usable.contains(claim.address));
        Some(Self { pod, chain, resolved, obstacle, family, claims, can_use_one, unread: 0 })
    }

    /// For a caller that has read only a sample of a large owner's claims.
    #[must_use]
    pub fn with_unread(self, addresses: &AddressSet) -> Self {
        Self { unread: addresses.of_family(self.family).count(), ..self }
    }

    fn count(&self) -> u128 {
        self.claims.len() as u128 + self.unread
    }

    /// The holders whose pods [`Wait::explain`] needs. In a rollout or a rollback, the first or the
    /// last to have taken its address is of another revision, so the others need not be read.
    pub fn holders_to_read(&self) -> Vec<&'a Holder> {
        let holders = || self.claims.iter().filter_map(|claim| claim.holder.as_ref());
        let order = |holder: &&'a Holder| (holder.since, &holder.pod_uid);
        let ends = [holders().min_by_key(order), holders().max_by_key(order)];
        let mut ends: Vec<_> = ends.into_iter().flatten().collect();
        ends.dedup();
        ends
    }

    /// `siblings` are the pods of [`Wait::holders_to_read`] that exist, and `broken` is what the
    /// owner's claims record. A node that has left the cluster is not ready.
    pub fn explain(
        &self,
        siblings: &[&Pod],
        broken: &[BrokenRevision],
        is_node_ready: impl Fn(&str) -> bool,
    ) -> Diagnosis {
        let is_stranded = |claim: &&&Claim| {
            claim.holder.as_ref().is_some_and(|holder| !is_node_ready(&holder.node))
        };
        if let Some(promised) = self.claims.iter().find(|it| it.is_promised_to(&self.pod.uid)) {
            return Some(promised)
                .filter(is_stranded)
                .map_or_else(|| self.handover(), |claim| self.stranded(claim));
        }
        let rolls = self.is_rolling(siblings);
        (rolls.then(|| self.broken(broken)).flatten())
            .or_else(|| self.claims.iter().find(is_stranded).map(|claim| self.stranded(claim)))
            .or_else(|| self.outnumbered(siblings, rolls))
            .or_else(|| rolls.then(|| self.blocked().unwrap_or_else(|| self.handover())))
            .unwrap_or_else(|| self.obstacle.diagnosis())
    }

    /// The owner, if it is a built-in workload.
    fn workload(&self) -> Option<&'a Workload> {
        self.chain.last().filter(|top| top.reference.uid == self.resolved.request.owner.uid)
    }

    fn is_promising(&self) -> bool {
        self.claims.iter().any(|claim| claim.successor.is_some())
    }

    /// Whether pods of two revisions compete for the addresses.
    fn is_rolling(&self, siblings: &[&Pod]) -> bool {
        let is_superseded = matches!(self.chain, [below, top] if below.revision < top.revision);
        self.is_promising()
            || match self.chain.first().and_then(|parent| parent.reference.built_in()) {
                Some(Kind::ReplicaSet) => {
                    is_superseded || siblings.iter().any(|it| it.controller != self.pod.controller)
                }
                // A DaemonSet has two live pods on one node only while it surges.
                Some(Kind::DaemonSet) => siblings.iter().any(|sibling| sibling.is_live()),
                _ => false,
            }
    }

    fn broken(&self, records: &[BrokenRevision]) -> Option<Diagnosis> {
        let [replica_set, deployment] = self.chain else { return None };
        let record = records.iter().find(|it| it.applies_to(deployment, replica_set.revision))?;
        Some(record.diagnosis(deployment))
    }

    fn stranded(&self, claim: &Claim) -> Diagnosis {
        let held = Obstacle::of(claim, &claim.owner);
        Diagnosis::new(held.reason(), format!("{held}, which is not ready"), held.fix_by_fence())
    }

    /// The owner has more pods than addresses, so waiting will not help.
    fn outnumbered(&self, siblings: &[&Pod], rolls: bool) -> Option<Diagnosis> {
        let (owner, count, family) = (&self.resolved.request.owner, self.count(), self.family);
        let has_too_few = match self.workload().and_then(|workload| workload.replicas) {
            Some(replicas) => count < replicas.into(),
            None => {
                !rolls
                    && siblings.iter().filter(|sibling| sibling.is_live()).count()
                        == self.holders_to_read().len()
            }
        };
        (has_too_few && !owner.is_single()).then(|| {
            let cause = format!("other pods of {owner} hold all {count} of its {family} addresses");
            let fix = "give it more addresses, or run fewer pods";
            Diagnosis::new(Reason::PoolExhausted, cause, fix)
        })
    }

    /// `None` if the controller or Kubernetes will stop an old pod.
    fn blocked(&self) -> Option<Diagnosis> {
        if self.is_promising() {
            return None;
        }
        let request = &self.resolved.request;
        let fix = match self.workload() {
            Some(workload) if workload.surge.is_some_and(|surge| surge.paused) => {
                "resume the rollout with `kubectl rollout resume`"
            }
            Some(workload) if self.can_use_one => {
                return workload.blocked_rollout(request.request.rollout, self.count());
            }
            Some(_) => "delete the old pod",
            // An owner with one address has no use for a spare.
            None if request.owner.is_single() => "delete the old pod",
            None => "add a spare address, or delete an old pod",
        };
        let owner = &request.owner;
        let cause =
            format!("old pods of {owner} hold its addresses and wait for this one to start");
        Some(Diagnosis::new(Reason::RolloutBlocked, cause, fix))
    }

    fn handover(&self) -> Diagnosis {
        let owner = &self.resolved.request.owner;
        let cause = format!("{owner} is rolling out, and its other pods still have its addresses");
        Diagnosis::new(Reason::Handover, cause, "wait for the rollout")
    }
}
