//! The states of claims that this replica has seen and not yet recorded.
//!
//! A cache shows only the latest state, so each one is noted as it arrives. A standby does that too,
//! so that it can record what happened between the last write of one leader and its own first.

use std::{collections::BTreeMap, time::Duration};

use ipkeeper_kube::{Cache, key};
use ipkeeper_model::{
    claim_name,
    history::{History, Holding},
};
use ipkeeper_store::Stored;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Subject;

/// Far longer than an election takes.
const KEPT_FOR: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Sightings(Mutex<BTreeMap<Subject, (History, Instant)>>);

impl Sightings {
    /// Call it before `claims` has the new state. The first list is no news, since the leader
    /// compares every claim anyway, so a state is noted again when another replaces it.
    pub fn note(&self, claim: &Stored, claims: &Cache<Stored>) {
        let Some(table) = claims.table() else { return };
        let before = table.get(&key("", &claim_name(claim.address))).and_then(|it| it.holding());
        if let Some(holding) = claim.holding().filter(|now| Some(now) != before.as_ref()) {
            let subject = (holding.namespace.clone(), claim.address);
            let before = before.filter(|before| before.namespace == holding.namespace);
            self.add(subject, &Vec::from_iter(before.into_iter().chain([holding])));
        }
    }

    pub(super) fn add(&self, subject: Subject, holdings: &[Holding]) {
        let mut all = self.0.lock();
        let (history, noted) =
            all.entry(subject).or_insert_with(|| (History::default(), Instant::now()));
        holdings.iter().cloned().for_each(|holding| history.merge(holding));
        history.keep_latest();
        *noted = Instant::now();
    }

    pub(super) fn take(&self) -> BTreeMap<Subject, History> {
        let all = std::mem::take(&mut *self.0.lock());
        all.into_iter().map(|(subject, (history, _))| (subject, history)).collect()
    }

    /// Bounds the memory of a replica that records nothing. It never ends.
    pub async fn forget_old(&self) {
        loop {
            sleep(KEPT_FOR).await;
            self.0.lock().retain(|_, (_, noted)| noted.elapsed() < KEPT_FOR);
        }
    }
}
