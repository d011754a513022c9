//! Leader election on a Lease.
//!
//! Every write is conditional, and time is measured only on the local monotonic clock, so skew
//! between machines does not matter.

use std::{future::Future, time::Duration};

use ipkeeper_kube::LEADER_LEASE;
use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::health::Health;

const LEASE_SECONDS: i32 = 15;
/// A leader stops this long after it sent its last good renewal. The rest of the Lease is the
/// margin for requests that are still on their way.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Election {
    api: Api<Lease>,
    identity: String,
    health: Health,
    observed: Option<ObservedLease>,
}

/// The Lease as it was last read, and the local time at which it last changed.
struct ObservedLease {
    spec: LeaseSpec,
    since: Instant,
}

impl ObservedLease {
    fn is_open_to(&self, identity: &str, now: Instant) -> bool {
        let holder = self.spec.holder_identity.as_deref().unwrap_or_default();
        let seconds = self.spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs();
        let expired = now.duration_since(self.since) >= Duration::from_secs(seconds.into());
        holder.is_empty() || holder == identity || expired
    }
}

enum ElectionRound {
    /// We lead until this deadline.
    Won(Instant),
    HeldByAnother,
    Failed,
}

impl Election {
    pub fn new(client: Client, namespace: &str, identity: String, health: Health) -> Self {
        Self { api: Api::namespaced(client, namespace), identity, health, observed: None }
    }

    /// Waits for the Lease, then runs `work` until it ends or the Lease can no longer be trusted.
    pub async fn lead<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let deadline = loop {
            if let ElectionRound::Won(deadline) = self.attempt().await {
                break deadline;
            }
            sleep(RETRY_PERIOD).await;
        };
        info!(identity = self.identity, "leading");
        tokio::select! {
            // A process that was frozen past its deadline must notice before it does more work.
            biased;
            () = self.renew_until_lost(deadline) => None,
            outcome = work => Some(outcome),
        }
    }

    /// Gives the Lease up, if it is ours, so that a standby need not wait for it to expire.
    pub async fn resign(&self) {
        let resigning = async {
            let Some(mut lease) = self.api.get_opt(LEADER_LEASE).await? else { return Ok(()) };
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.take_if(|holder| *holder == self.identity).is_some() {
                self.api.replace(LEADER_LEASE, &PostParams::default(), &lease).await?;
                info!("released the Lease");
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(REQUEST_TIMEOUT, resigning).await, Ok(Ok(()))) {
            warn!("could not release the Lease; it expires within {LEASE_SECONDS} s");
        }
    }

    async fn renew_until_lost(&mut self, mut deadline: Instant) {
        loop {
            let renewal = async {
                sleep(RETRY_PERIOD).await;
                self.attempt().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(ElectionRound::Won(next)) => deadline = next,
                Ok(ElectionRound::Failed) => {}
                Ok(ElectionRound::HeldByAnother) => {
                    return warn!("another controller took the Lease");
                }
                Err(_) => return warn!("stopped leading: the Lease could not be renewed in time"),
            }
        }
    }

    async fn attempt(&mut self) -> ElectionRound {
        let sent = Instant::now();
        let cause = match timeout(REQUEST_TIMEOUT, self.take_if_open()).await {
            Ok(Ok(won)) => {
                self.health.lease_was_read();
                return if won {
                    ElectionRound::Won(sent + RENEW_DEADLINE)
                } else {
                    ElectionRound::HeldByAnother
                };
            }
            // Another replica wrote first. The next read shows whether it leads.
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {
                return ElectionRound::Failed;
            }
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        self.health.lease_was_not_read();
        warn!(cause, "cannot read or write the Lease {LEADER_LEASE}");
        ElectionRound::Failed
    }

    async fn take_if_open(&mut self) -> kube::Result<bool> {
        let Some(mut lease) = self.api.get_opt(LEADER_LEASE).await? else {
            let lease = Lease {
                metadata: ObjectMeta { name: Some(LEADER_LEASE.into()), ..Default::default() },
                spec: Some(held_by(&self.identity, LeaseSpec::default(), Timestamp::now())),
            };
            return self.api.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        let spec = lease.spec.take().unwrap_or_default();
        let now = Instant::now();
        self.observed.take_if(|seen| seen.spec != spec);
        let seen =
            self.observed.get_or_insert_with(|| ObservedLease { spec: spec.clone(), since: now });
        if !seen.is_open_to(&self.identity, now) {
            return Ok(false);
        }
        lease.spec = Some(held_by(&self.identity, spec, Timestamp::now()));
        self.api.replace(LEADER_LEASE, &PostParams::default(), &lease).await.map(|_| true)
    }
}

fn held_by(identity: &str, mut spec: LeaseSpec, now: Timestamp) -> LeaseSpec {
    if spec.holder_identity.as_deref() != Some(identity) {
        spec.holder_identity = Some(identity.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
    }
    spec.lease_duration_seconds = Some(LEASE_SECONDS);
    spec.renew_time = Some(MicroTime(now));
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_lease_opens_only_after_we_watched_it_stand_still() {
        // The holder's own clock says that it renewed decades ago, which must not count.
        let spec = held_by("a", LeaseSpec::default(), Timestamp::UNIX_EPOCH);
        let since = Instant::now();
        let seen = ObservedLease { spec, since };
        assert!(seen.is_open_to("a", since));
        assert!(!seen.is_open_to("b", since + RENEW_DEADLINE + REQUEST_TIMEOUT));
        assert!(seen.is_open_to("b", since + Duration::from_secs(15)));
    }

    #[test]
    fn a_released_lease_is_open_at_once() {
        let since = Instant::now();
        assert!(ObservedLease { spec: LeaseSpec::default(), since }.is_open_to("b", since));
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let now = Timestamp::UNIX_EPOCH;
        let renewed = held_by("a", held_by("a", LeaseSpec::default(), now), now);
        assert_eq!(renewed.lease_transitions, Some(0));
        assert_eq!(held_by("b", renewed, now).lease_transitions, Some(1));
    }
}
