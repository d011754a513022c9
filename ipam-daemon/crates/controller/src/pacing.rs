//! Keeps the controller from repeating itself.
//!
//! A pass proposes whatever the cached state calls for, so it proposes an action again until the
//! caches show its effect, and for ever if it keeps failing.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A subject that failed and then was left alone for this long starts afresh.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pacing(HashMap<String, Hold>);

struct Hold {
    until: Instant,
    failures: u32,
}

impl Pacing {
    /// The time until which nothing more is done about `subject`, if that is still to come.
    pub fn held_until(&self, subject: &str, now: Instant) -> Option<Instant> {
        self.0.get(subject).map(|hold| hold.until).filter(|until| *until > now)
    }

    /// Returns when the rest ends.
    pub fn succeeded(&mut self, subject: String, rest: Duration, now: Instant) -> Instant {
        self.0.insert(subject, Hold { until: now + rest, failures: 0 });
        now + rest
    }

    /// Returns when to try again.
    pub fn failed(&mut self, subject: String, now: Instant) -> Instant {
        let hold = self.0.entry(subject).or_insert(Hold { until: now, failures: 0 });
        hold.until = now + LONGEST_BACKOFF.min(FIRST_BACKOFF * 2u32.pow(hold.failures.min(8)));
        hold.failures = hold.failures.saturating_add(1);
        hold.until
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, hold| hold.until + MEMORY > now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_back_off_to_a_limit_and_success_starts_afresh() {
        let (mut pacing, now) = (Pacing::default(), Instant::now());
        let waits: Vec<_> =
            (0..7).map(|_| (pacing.failed("a".into(), now) - now).as_secs()).collect();
        assert_eq!(waits, [0, 1, 2, 4, 8, 10, 10]);
        assert_eq!(pacing.held_until("b", now), None);

        pacing.succeeded("a".into(), Duration::from_secs(1), now);
        assert!(pacing.held_until("a", now).is_some());
        assert_eq!(pacing.held_until("a", now + Duration::from_secs(1)), None);
        assert_eq!(pacing.failed("a".into(), now), now + FIRST_BACKOFF);
    }
}
