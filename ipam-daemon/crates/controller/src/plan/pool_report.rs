//! The usage and the conditions of one pool, from which its status and its metrics are written.

use ipkeeper_api::{Condition, PoolStatus};
use ipkeeper_model::{Diagnosis, PoolRef, Reason, Usage};
use jiff::Timestamp;

#[derive(Debug, Clone)]
pub struct PoolReport {
    pub pool: PoolRef,
    pub usage: Usage,
    pub invalid: Option<Diagnosis>,
    pub overlapping: Option<Diagnosis>,
    pub exhausted: Option<Diagnosis>,
}

impl PoolReport {
    pub fn conditions(&self) -> [(&'static str, &Option<Diagnosis>); 3] {
        [
            ("Invalid", &self.invalid),
            ("Overlapping", &self.overlapping),
            ("Exhausted", &self.exhausted),
        ]
    }

    /// A condition keeps the transition time that it had `before`, unless its status has changed.
    pub fn status(
        &self,
        generation: Option<i64>,
        before: Option<&PoolStatus>,
        now: Timestamp,
    ) -> PoolStatus {
        let condition = |(kind, diagnosis): (&str, &Option<Diagnosis>)| {
            let status = if diagnosis.is_some() { "True" } else { "False" };
            let mut earlier = before.into_iter().flat_map(|before| &before.conditions);
            let unchanged = earlier.find(|it| it.kind == kind && it.status == status);
            Condition {
                kind: kind.to_owned(),
                status: status.to_owned(),
                reason: diagnosis.as_ref().map_or(&Reason::AsExpected, |it| &it.reason).to_string(),
                message: diagnosis.as_ref().map(Diagnosis::to_string).unwrap_or_default(),
                last_transition_time: unchanged
                    .map_or_else(|| format!("{now:.0}"), |it| it.last_transition_time.clone()),
            }
        };
        let usage = &self.usage;
        PoolStatus {
            used: format!("{}/{}", usage.held, usage.size),
            size: usage.size.to_string(),
            held: usage.held.try_into().ok(),
            reserved: usage.reserved.try_into().ok(),
            free: Some(usage.hint.to_string()),
            unlisted: None,
            observed_generation: generation,
            conditions: self.conditions().map(condition).into(),
        }
    }
}
