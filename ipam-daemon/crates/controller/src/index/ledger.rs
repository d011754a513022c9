//! What the planner keeps from one pass to the next. It follows from the snapshot alone, and is
//! kept only so that a pass costs what has changed.

use std::collections::BTreeSet;

use ipkeeper_api::StaticIp;
use ipkeeper_kube::{Change, ClusterAddresses, Key, Sites, is_terminating, key};
use ipkeeper_model::{AddressSet, Occupancy, Pool, PoolRef};
use ipkeeper_store::{Stored, Unreadable};

use super::{overlaps::Overlaps, units::Units};
use crate::{delta::Delta, parsed::differs_only_in_usage, shelves::Shelves, snapshot::Snapshot};

/// A part of the cluster that can be planned by itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Unit(Key),
    Subnet(String),
    Nodes,
    /// Upgrades, and warnings about namespaces and unreadable objects.
    Cluster,
}

/// The tasks that a change bears on directly. The agenda's sweep finds what else it has caused.
#[derive(Default)]
pub struct Affected {
    pub at_once: BTreeSet<Task>,
    /// These are many or costly, and may wait for more changes.
    pub soon: BTreeSet<Task>,
    pub everything: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub snapshot: Snapshot,
    pub units: Units,
    /// By the UID of the holder.
    pub held: Shelves<String, Stored>,
    pub occupancy: Occupancy,
    pub pool_overlaps: Overlaps,
    pub subnet_overlaps: Overlaps,
    /// The namespaces in which a StaticIP still has crd-ipkeeper's records.
    pub upgrading: BTreeSet<String>,
    pub idle_claims: usize,
    pub contested_claims: usize,
    addresses: ClusterAddresses,
}

impl Ledger {
    pub fn sites(&self) -> Sites<'_> {
        self.snapshot.sites(self.addresses.clone()).with_claims(self.occupancy.claimed())
    }

    pub fn take_in(&mut self, snapshot: Snapshot, delta: &Delta) -> Affected {
        let earlier = std::mem::replace(&mut self.snapshot, snapshot);
        let units = self.units.take_in(&earlier, &self.snapshot, delta);
        let mut affected = Affected::default();
        affected.at_once.extend(units.into_iter().map(Task::Unit));
        self.take_in_nodes(&earlier, &mut affected);
        self.take_in_claims(&delta.claims, &mut affected);
        self.take_in_lists(&earlier, &delta.pools, &mut affected);
        let machines = [&earlier, &self.snapshot].map(|it| it.virtual_machines.clone());
        affected.everything |= machines[0].is_some() != machines[1].is_some();
        let [before, after] = machines.map(Option::unwrap_or_default);
        for Change { key, .. } in Change::between(&before, &after) {
            affected.at_once.insert(Task::Unit(Units::of_virtual_machine(&key)));
        }
        affected
    }

    fn take_in_nodes(&mut self, earlier: &Snapshot, affected: &mut Affected) {
        let snapshot = &self.snapshot;
        if !(snapshot.nodes.ptr_eq(&earlier.nodes)
            && snapshot.ip_nodes.ptr_eq(&earlier.ip_nodes)
            && snapshot.service_cidrs.ptr_eq(&earlier.service_cidrs))
        {
            self.addresses = snapshot.cluster_addresses();
            affected.at_once.insert(Task::Nodes);
        }
        affected.everything |= snapshot.lost_nodes != earlier.lost_nodes;
    }

    fn take_in_claims(&mut self, changes: &[Change<Stored>], affected: &mut Affected) {
        fn content(stored: &Option<std::sync::Arc<Stored>>) -> Option<&ipkeeper_model::Claim> {
            stored.as_ref().map(|stored| &stored.claim)
        }
        self.occupancy
            .update(changes.iter().map(|it| (content(&it.before), content(&it.after))).collect());
        for change in changes {
            self.held.apply(change, |claim| claim.holder.as_ref().map(|it| it.pod_uid.clone()));
            let count = |total: usize, is_counted: fn(&Stored) -> bool| {
                let [before, after] = [&change.before, &change.after]
                    .map(|claim| usize::from(claim.as_deref().is_some_and(is_counted)));
                total + after - before
            };
            self.idle_claims = count(self.idle_claims, |claim| claim.is_idle());
            self.contested_claims = count(self.contested_claims, |claim| !claim.rivals.is_empty());
        }
        let claims = || changes.iter().flat_map(Change::both);
        for claim in claims() {
            if let PoolRef::StaticIp { namespace, name } = &claim.pool {
                affected.soon.insert(Task::Unit(key(namespace, name)));
            }
        }
        let addresses: AddressSet = claims().map(|claim| claim.address).collect();
        let subnets = self.snapshot.subnets.values().filter(|_| !addresses.is_empty());
        for subnet in subnets.filter_map(|object| object.subnet().ok()) {
            if subnet.overlaps(&addresses) {
                affected.soon.insert(Task::Subnet(subnet.name));
            }
        }
    }

    /// Pools, subnets and namespaces, which together say who may have which address.
    fn take_in_lists(
        &mut self,
        earlier: &Snapshot,
        pools: &[Change<StaticIp>],
        affected: &mut Affected,
    ) {
        let snapshot = &self.snapshot;
        let subnets = Change::between(&earlier.subnets, &snapshot.subnets);
        let namespaces = Change::between(&earlier.namespaces, &snapshot.namespaces);
        let is_edit = |change: &&Change<StaticIp>| match (&change.before, &change.after) {
            (Some(before), Some(after)) => {
                !differs_only_in_usage(before, after) || change.alters(is_terminating)
            }
            _ => true,
        };
        let edits = Vec::from_iter(pools.iter().filter(is_edit));
        let alters_all = subnets.iter().any(|it| it.alters(|subnet| &subnet.spec))
            || !snapshot.unreadable.is_same(&earlier.unreadable);
        affected.at_once.extend(subnets.into_iter().map(|it| Task::Subnet(it.key.1)));
        if edits.is_empty() && namespaces.is_empty() && !alters_all {
            return;
        }
        // Other owners seldom name a generated pool, and there is one for each annotated pod.
        let shared = edits.iter().filter(|it| it.both().any(|pool| !pool.is_generated()));
        let mut wide: BTreeSet<_> = shared.map(|it| it.key.0.clone()).collect();
        wide.extend(namespaces.into_iter().map(|it| it.key.1));
        let legacy = snapshot.pools.iter().filter(|(_, pool)| pool.awaits_migration());
        let upgrading = legacy.map(|((namespace, _), _)| namespace.clone()).collect();
        wide.extend(self.upgrading.symmetric_difference(&upgrading).cloned());
        self.upgrading = upgrading;

        let units = wide.iter().flat_map(|namespace| self.units.in_namespace(namespace));
        affected.soon.extend(units.cloned().map(Task::Unit));
        affected.at_once.extend(self.subnet_tasks().chain([Task::Cluster]));
        affected.at_once.extend(alters_all.then_some(Task::Nodes));
        affected.everything |= alters_all;
        self.compare_lists();
    }

    fn compare_lists(&mut self) {
        let snapshot = &self.snapshot;
        let (sites, unreadable) = (snapshot.sites(self.addresses.clone()), &snapshot.unreadable);
        let parsed =
            snapshot.pools.values().map(|it| (it.reference(), snapshot.parsed.static_ip(it)));
        let (lists, pools): (Vec<_>, Vec<_>) =
            parsed.map(|(name, parsed)| ((name, parsed.listed), parsed.pool)).unzip();
        let lists =
            lists.into_iter().chain(unreadable.of_kind("StaticIP").filter_map(Unreadable::list));
        self.occupancy.set_aside =
            sites.set_aside(lists, |name| Some(snapshot.namespace_labels(name)));
        self.occupancy.unreadable =
            unreadable.of_kind("IPClaim").filter_map(Unreadable::claimed).collect();
        self.pool_overlaps = Overlaps::among(pools.into_iter().flatten());
        self.subnet_overlaps =
            Overlaps::among(sites.subnets.iter().map(|(_, it)| Pool::of_subnet(it)));
    }

    pub fn subnet_tasks(&self) -> impl Iterator<Item = Task> {
        self.snapshot.subnets.keys().map(|(_, name)| Task::Subnet(name.clone()))
    }
}
