//! Runs the actions of one pass, as far as their pacing and the time allow.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream};
use ipkeeper_store::Error;
use tokio::time::Instant;
use tracing::{debug, warn};

use crate::{
    action::Action,
    execute::{Executor, execute},
    metrics::Metrics,
    pacing::Pacing,
    snapshot::Snapshot,
};

const ACTIONS_AT_ONCE: usize = 16;
/// Actions that have not started within this time are left to the next pass. So an eviction never
/// queues behind a backlog of status updates, and no action is based on an old snapshot.
const ACTING_TIME: Duration = Duration::from_secs(2);

pub struct Acting<'a> {
    executor: &'a Executor,
    metrics: &'a Metrics,
    pacing: Pacing,
}

impl<'a> Acting<'a> {
    pub fn new(executor: &'a Executor, metrics: &'a Metrics) -> Self {
        Self { executor, metrics, pacing: Pacing::default() }
    }

    /// Returns the times at which the targets may be acted on again.
    pub async fn act_on_all(&mut self, actions: Vec<Action>, snapshot: &Snapshot) -> Vec<Instant> {
        let actions = actions.into_iter().map(|action| ((), action)).collect();
        self.act(actions, snapshot).await.into_iter().map(|((), at)| at).collect()
    }

    /// The same, where each time comes with the task that called for the action.
    pub async fn act<T>(
        &mut self,
        mut actions: Vec<(T, Action)>,
        snapshot: &Snapshot,
    ) -> Vec<(T, Instant)> {
        actions.sort_by_key(|(_, action)| action.rank());
        let Self { executor, metrics, .. } = *self;
        let started = Instant::now();
        self.pacing.forget_old(started);
        let (mut next, mut due, mut targets) = (Vec::new(), Vec::new(), HashSet::new());
        for (task, action) in actions {
            let target = action.target();
            match self.pacing.paused_until(&target, started) {
                Some(until) => next.push((task, until)),
                None if targets.insert(target.clone()) => due.push((task, target, action)),
                None => next.push((task, started + action.cooldown())),
            }
        }
        let attempts = stream::iter(due).map(|(task, target, action)| async move {
            let in_time = started.elapsed() < ACTING_TIME;
            let outcome =
                if in_time { Some(execute(executor, &action, snapshot).await) } else { None };
            (task, target, action, outcome)
        });
        let mut attempts = attempts.buffer_unordered(ACTIONS_AT_ONCE);
        while let Some((task, target, action, outcome)) = attempts.next().await {
            let now = Instant::now();
            let Some(outcome) = outcome else {
                next.push((task, now));
                continue;
            };
            metrics.count(&action, &outcome);
            match &outcome {
                Ok(()) => debug!(action = action.name(), subject = target, "done"),
                Err(Error::Conflict) => {
                    debug!(action = action.name(), subject = target, "the cache was behind")
                }
                // The cache has logged it, and the object has an event.
                Err(Error::Unreadable(object)) => {
                    debug!(action = action.name(), subject = target, "{object}")
                }
                Err(error) => {
                    warn!(action = action.name(), subject = target, %error, "will try again")
                }
            }
            let again = match outcome {
                Ok(()) => self.pacing.succeeded(target, action.cooldown(), now),
                Err(_) => self.pacing.failed(target, now),
            };
            next.push((task, again));
        }
        next
    }
}
