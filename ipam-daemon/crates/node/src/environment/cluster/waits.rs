//! Reads what the model needs to explain why a pod waits for a sibling's address.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use ipkeeper_kube::{NodeView, pod_facts, read_cached, read_chain, read_object};
use ipkeeper_model::{Obstacle, Pod, Reason, Resolved, Wait};
use ipkeeper_store::{Error, Freshness, Stored};
use kube::{Api, Client};
use parking_lot::Mutex;

use super::owned::OwnedClaims;
use crate::environment::traits::Sample;
use crate::failure::{CniCode, Failure, Retry};

/// An ADD tries far more often than this, and each explanation costs several requests.
const REUSE_FOR: Duration = Duration::from_secs(5);
/// The holders' Nodes beyond this number are taken to be ready.
const MOST_NODES: usize = 16;

pub struct WaitExplainer {
    client: Client,
    owned: OwnedClaims,
    /// By pod UID.
    recent: Mutex<HashMap<String, (Instant, Obstacle, Failure)>>,
}

impl WaitExplainer {
    pub fn new(client: Client, owned: OwnedClaims) -> Self {
        Self { client, owned, recent: Mutex::default() }
    }

    pub async fn explain(&self, obstacle: Obstacle, pod: &Pod, resolved: &Resolved) -> Failure {
        if obstacle.siblings_address().is_none() {
            return obstacle.into();
        }
        if let Some(failure) = self.recall(&obstacle, pod) {
            return failure;
        }
        match self.look_into(&obstacle, pod, resolved).await {
            Ok(Some(failure)) => {
                let entry = (Instant::now(), obstacle, failure.clone());
                self.recent.lock().insert(pod.uid.clone(), entry);
                failure
            }
            // The claims or the workload have just changed, so the next attempt will know more.
            Ok(None) => Failure::contended(),
            Err(error) => {
                tracing::debug!(%error, "the cause of a wait could not be looked up");
                obstacle.into()
            }
        }
    }

    fn recall(&self, obstacle: &Obstacle, pod: &Pod) -> Option<Failure> {
        let mut recent = self.recent.lock();
        recent.retain(|_, (at, ..)| at.elapsed() < REUSE_FOR);
        let (_, known, failure) = recent.get(&pod.uid)?;
        (known == obstacle).then(|| failure.clone())
    }

    async fn look_into(
        &self,
        obstacle: &Obstacle,
        pod: &Pod,
        resolved: &Resolved,
    ) -> Result<Option<Failure>, Error> {
        let (client, owner) = (&self.client, &resolved.request.owner);
        let (usable, known) = (resolved.pool.usable(&resolved.site), obstacle.siblings_address());
        let sample = |freshness| self.owned.sample(owner, (&usable, known.as_slice()), freshness);
        let (chain, Sample { claims, unread }) =
            tokio::try_join!(read_chain(client, pod), sample(Freshness::Cached))?;
        let Ok(chain) = chain else { return Ok(None) };
        let contents = claims.iter().map(|stored| &stored.claim);
        let Some(wait) = Wait::new((pod, &chain), resolved, obstacle, contents) else {
            return Ok(None);
        };
        let (pods, mut siblings) = (Api::namespaced(client.clone(), &pod.namespace), Vec::new());
        for holder in wait.holders_to_read().into_iter().filter(|it| !it.pod_name.is_empty()) {
            let found = read_object(&pods, &holder.pod_name).await?;
            siblings.extend(found.as_ref().map(pod_facts).filter(|it| it.uid == holder.pod_uid));
        }
        let broken: Vec<_> = claims.iter().filter_map(Stored::broken_revision).collect();
        let siblings: Vec<_> = siblings.iter().collect();
        let unready = self.unready_nodes(&claims).await?;
        let diagnosis =
            wait.with_unread(&unread).explain(&siblings, &broken, |node| !unready.contains(node));
        // A handover may have begun between the two readings. Its promise precedes its eviction.
        if diagnosis.reason == Reason::AddressHeld && siblings.iter().any(|it| !it.is_live()) {
            let latest = sample(Freshness::Latest).await?.claims;
            if latest.iter().any(|claim| claim.is_promised_to(&pod.uid)) {
                return Ok(None);
            }
        }
        let is_exhausted = diagnosis.reason == Reason::PoolExhausted;
        let code = if is_exhausted { CniCode::Exhausted } else { CniCode::TryAgain };
        // Whatever the reason, the pod starts at once if a sibling stops.
        Ok(Some(Failure { diagnosis, code, retry: Retry::UntilDeadline }))
    }

    /// A node that has left the cluster is not ready.
    async fn unready_nodes<'a>(&self, claims: &'a [Stored]) -> Result<BTreeSet<&'a str>, Error> {
        let holders = claims.iter().filter_map(|claim| claim.holder.as_ref());
        let names: BTreeSet<_> = holders.map(|holder| holder.node.as_str()).collect();
        let (nodes, mut unready) = (Api::all(self.client.clone()), BTreeSet::new());
        for name in names.into_iter().take(MOST_NODES) {
            let node = if name.is_empty() { None } else { read_cached(&nodes, name).await? };
            unready.extend(node.is_none_or(|node| !NodeView::new(node).ready).then_some(name));
        }
        Ok(unready)
    }
}
