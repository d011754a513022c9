//! Runs slow cloud work for many objects at once, and never twice at once for one.

use std::collections::HashMap;
use std::future::pending;
use std::hash::Hash;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

const AT_ONCE: usize = 16;
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_secs(60))
    .without_max_times();

/// Each job works towards a goal `G` for the object `K`, and says whether it got there.
pub struct Jobs<'a, K, G> {
    running: FuturesUnordered<BoxFuture<'a, (K, bool)>>,
    last: HashMap<K, JobState<G>>,
    /// How long a goal that was reached is left alone.
    repeat_after: Duration,
    /// The earliest time at which an offer that was put off would be taken.
    wake: Option<Instant>,
}

struct JobState<G> {
    goal: G,
    pauses: ExponentialBackoff,
    /// When the same goal may be tried again. `None` while the job runs.
    again_at: Option<Instant>,
    /// Whether it was offered since the last `next`. If not, it is forgotten once it has ended.
    offered: bool,
}

impl<'a, K: Clone + Eq + Hash + Send + 'a, G: Clone + PartialEq> Jobs<'a, K, G> {
    pub fn new(repeat_after: Duration) -> Self {
        Self { running: FuturesUnordered::new(), last: HashMap::new(), repeat_after, wake: None }
    }

    pub fn has_room(&self) -> bool {
        self.running.len() < AT_ONCE
    }

    /// Starts the job if its goal is new or due again. Offer every job before each `next`.
    pub fn offer<F>(&mut self, key: K, goal: G, job: impl FnOnce(G) -> F)
    where
        F: Future<Output = bool> + Send + 'a,
    {
        if let Some(last) = self.last.get_mut(&key) {
            last.offered = true;
            let Some(again_at) = last.again_at else { return };
            if last.goal == goal && again_at > Instant::now() {
                self.wake = Some(self.wake.map_or(again_at, |wake| wake.min(again_at)));
                return;
            }
        }
        if self.has_room() {
            // The pauses keep growing for as long as the goal stays the same.
            let repeated = self.last.remove(&key).filter(|last| last.goal == goal);
            let pauses = repeated.map_or_else(|| RETRIES.build(), |last| last.pauses);
            self.last.insert(
                key.clone(),
                JobState { goal: goal.clone(), pauses, again_at: None, offered: true },
            );
            self.running.push(job(goal).map(move |reached| (key, reached)).boxed());
        }
    }

    /// Drives the jobs until one ends, and returns it with its outcome, or until an offer falls due.
    pub async fn next(&mut self) -> Option<(K, G, bool)> {
        self.last.retain(|_, last| std::mem::take(&mut last.offered) || last.again_at.is_none());
        let wake = self.wake.take();
        let due = async {
            match wake {
                Some(at) => sleep_until(at).await,
                None => pending().await,
            }
        };
        let (key, reached) = tokio::select! {
            Some(ended) = self.running.next() => ended,
            () = due => return None,
        };
        let last = self.last.get_mut(&key)?;
        let pause = if reached {
            last.pauses = RETRIES.build();
            self.repeat_after
        } else {
            last.pauses.next().unwrap_or(self.repeat_after)
        };
        last.again_at = Some(Instant::now() + pause);
        Some((key, last.goal.clone(), reached))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_new_goal_waits_for_the_running_job_but_not_for_its_backoff() {
        let mut jobs = Jobs::new(Duration::from_secs(300));
        jobs.offer("key", 1, |_| async { false });
        jobs.offer("key", 2, |_| async { true });
        assert_eq!(jobs.next().await, Some(("key", 1, false)));
        jobs.offer("key", 1, |_| async { true });
        assert!(jobs.running.is_empty());
        jobs.offer("key", 2, |_| async { true });
        assert_eq!(jobs.next().await, Some(("key", 2, true)));
    }
}
