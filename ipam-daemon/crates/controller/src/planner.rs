//! One pass of the planner, with all that it remembers between passes. It does no I/O.

use std::{sync::Arc, time::Duration};

use ipkeeper_kube::Change;
use tokio::time::Instant;

use crate::{
    absence::Absences,
    agenda::{Agenda, LONGEST_SLEEP},
    delta::Delta,
    index::{Ledger, Task},
    plan::{Plan, plan},
    restored::RestoredClaims,
    snapshot::Snapshot,
};

/// Its timers start afresh with each term as leader.
pub struct Planner {
    pub ledger: Ledger,
    pub agenda: Agenda,
    absences: Absences,
    restored: RestoredClaims,
}

impl Planner {
    pub fn new(absent_node_grace: Duration, now: Instant) -> Self {
        Self {
            ledger: Ledger::default(),
            agenda: Agenda::new(now),
            absences: Absences::new(absent_node_grace),
            restored: RestoredClaims::default(),
        }
    }

    pub fn pass(
        &mut self,
        mut snapshot: Snapshot,
        delta: Delta,
        now: Instant,
    ) -> Vec<(Task, Plan)> {
        let Self { ledger, agenda, absences, restored } = self;
        let nodes = Change::between(&ledger.snapshot.nodes, &snapshot.nodes);
        snapshot.lost_nodes = absences.observe(&snapshot, (&delta.claims, &nodes), now);
        snapshot.parsed = Arc::clone(&ledger.snapshot.parsed);
        let (affected, last_sweep) = (ledger.take_in(snapshot, &delta), agenda.sweep_began());
        drop(delta);
        agenda.note(affected, ledger, now);
        let tasks = agenda.take(ledger, now);
        if agenda.sweep_began() != last_sweep {
            ledger.snapshot.parsed.forget_unused();
        }

        let units = || {
            tasks.iter().filter_map(|it| if let Task::Unit(name) = it { Some(name) } else { None })
        };
        let claims = units().filter_map(|name| ledger.units.0.get(name)).flat_map(|it| &it.claims);
        ledger.snapshot.restored = restored.observe(&ledger.snapshot, claims);
        let plans = plan(ledger, &tasks);
        for (task, plan) in &plans {
            let wait =
                plan.requeue_at.map(|at| at.duration_since(ledger.snapshot.now).unsigned_abs());
            // A sweep comes by before any later time.
            if let Some(wait) = wait.filter(|wait| *wait < 3 * LONGEST_SLEEP) {
                agenda.schedule(task.clone(), now + wait);
            }
        }
        for name in units() {
            if ledger.units.0.get(name).is_some_and(|unit| unit.size() == 0) {
                ledger.units.0.remove(name);
            }
        }
        plans
    }

    /// When there is more to plan, even if nothing changes.
    pub fn next(&self, now: Instant) -> Instant {
        self.absences.next_deadline(now).into_iter().fold(self.agenda.next(now), Instant::min)
    }
}
