//! The leader's loop: take in what has changed, plan, act, and wait for a reason to look again.

use std::time::Duration;

use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    acting::Acting, agenda::LONGEST_SLEEP, caches::Caches, delta::Feeds, execute::Executor,
    health::Health, metrics::Metrics, planner::Planner,
};

/// Changes come in bursts, and one pass serves a burst.
pub const DEBOUNCE: Duration = Duration::from_millis(50);
/// After planning, the loop pauses this many times as long as the planning took. It therefore
/// uses at most a quarter of a core, even on a large cluster that changes all the time.
pub const PAUSE_FACTOR: u32 = 3;

/// One term as leader.
pub async fn run(
    caches: &Caches,
    executor: &Executor,
    (metrics, health): (&Metrics, &Health),
    absent_node_grace: Duration,
) {
    let _leading = metrics.lead();
    let (mut changes, mut feeds) = (caches.planning_changes(), Feeds::of(caches));
    let mut planner = Planner::new(absent_node_grace, Instant::now());
    let mut acting = Acting::new(executor, metrics);
    loop {
        let started = Instant::now();
        let mut next = started + LONGEST_SLEEP;
        changes.mark_seen();
        if let Some((snapshot, delta)) = feeds.advance() {
            let _running = health.start_pass();
            // Planning runs on another thread, because this task also renews the Lease.
            let planning =
                spawn_blocking(move || (planner.pass(snapshot, delta, started), planner));
            let plans;
            (plans, planner) = match planning.await {
                Ok(planned) => planned,
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_) => return,
            };
            metrics.observe(&planner.ledger, &plans, started.elapsed());
            let (pause, mut actions) = (sleep(started.elapsed() * PAUSE_FACTOR), Vec::new());
            for (task, plan) in plans {
                for (subject, diagnosis) in plan.warnings {
                    executor.events.warn(subject, &diagnosis);
                }
                actions.extend(plan.actions.into_iter().map(|action| (task.clone(), action)));
            }
            for (task, at) in acting.act(actions, &planner.ledger.snapshot).await {
                planner.agenda.schedule(task, at);
            }
            pause.await;
            next = planner.next(started);
        }
        // A change and a timeout both start the next pass.
        let _ = timeout_at(next, changes.changed()).await;
        sleep(DEBOUNCE).await;
    }
}
