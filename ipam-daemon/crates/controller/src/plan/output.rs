//! What the planner returns.

use ipkeeper_kube::Subject;
use ipkeeper_model::Diagnosis;
use jiff::{SignedDuration, Timestamp};

use super::pool_report::PoolReport;
use crate::action::Action;

#[derive(Default)]
pub struct Plan {
    /// Of two on the same target, the first goes ahead.
    pub actions: Vec<Action>,
    pub warnings: Vec<(Subject, Diagnosis)>,
    pub pools: Vec<PoolReport>,
    /// When to plan again even if nothing changes, because a timeout ends then.
    pub requeue_at: Option<Timestamp>,
}

impl Plan {
    pub(super) fn warn(&mut self, subject: impl Into<Subject>, diagnosis: Diagnosis) {
        self.warnings.push((subject.into(), diagnosis));
    }

    /// Returns whether `span` has yet to pass since `start`, and if so requeues for when it has.
    pub(super) fn requeue_if_pending(
        &mut self,
        start: Timestamp,
        span: SignedDuration,
        now: Timestamp,
    ) -> bool {
        let end = start.checked_add(span).unwrap_or(Timestamp::MAX);
        if end > now {
            self.requeue_at = Some(self.requeue_at.map_or(end, |earlier| earlier.min(end)));
        }
        end > now
    }
}
