//! What has changed from one snapshot to the next, in the kinds that can have very many objects.

use ipkeeper_api::StaticIp;
use ipkeeper_kube::{Change, Feed, PodView, WorkloadView};
use ipkeeper_model::Kind;
use ipkeeper_store::Stored;

use crate::{caches::Caches, snapshot::Snapshot};

#[derive(Default)]
pub struct Delta {
    pub pods: Vec<Change<PodView>>,
    pub workloads: Vec<Change<WorkloadView>>,
    pub pools: Vec<Change<StaticIp>>,
    pub claims: Vec<Change<Stored>>,
}

pub struct Feeds<'a> {
    caches: &'a Caches,
    pods: Feed<'a, PodView>,
    workloads: Vec<(Kind, Feed<'a, WorkloadView>)>,
    pools: Feed<'a, StaticIp>,
    claims: Feed<'a, Stored>,
}

impl<'a> Feeds<'a> {
    pub fn of(caches: &'a Caches) -> Self {
        Self {
            caches,
            pods: Feed::of(&caches.pods),
            workloads: Kind::ALL.into_iter().zip(caches.workloads.iter().map(Feed::of)).collect(),
            pools: Feed::of(&caches.pools),
            claims: Feed::of(&caches.claims),
        }
    }

    /// `None` until every cache has its first list.
    pub fn advance(&mut self) -> Option<(Snapshot, Delta)> {
        let others = self.caches.snapshot()?;
        let delta = Delta {
            pods: self.pods.advance(),
            workloads: self.workloads.iter_mut().flat_map(|(_, feed)| feed.advance()).collect(),
            pools: self.pools.advance(),
            claims: self.claims.advance(),
        };
        let snapshot = Snapshot {
            pods: self.pods.table().clone(),
            workloads: self
                .workloads
                .iter()
                .map(|(kind, it)| (*kind, it.table().clone()))
                .collect(),
            pools: self.pools.table().clone(),
            claims: self.claims.table().clone(),
            // An object is noted as unreadable before it leaves a table, so this is read last.
            unreadable: self.caches.unreadable(),
            ..others
        };
        Some((snapshot, delta))
    }
}
