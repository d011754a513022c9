//! Waiting on conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What a condition may return: `bool`, `Option`, or a `Result` whose error says what was seen.
pub trait Outcome {
    type Value;
    fn settle(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn settle(self) -> Result<(), String> {
        self.then_some(()).settle()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.map_err(|seen| format!("; last seen: {seen:?}"))
    }
}

/// Waits up to two minutes for a condition, and returns its value.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, condition: impl FnMut() -> O) -> O::Value {
    within(PATIENCE, what, condition)
}

#[track_caller]
pub fn within<O: Outcome>(
    limit: Duration,
    what: &str,
    mut condition: impl FnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    loop {
        match condition().settle() {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < limit, "waited {limit:?} for {what}{seen}"),
        }
        sleep((start.elapsed() / 4).clamp(Duration::from_millis(5), LONGEST_PAUSE));
    }
}

/// Checks that a condition keeps holding.
#[track_caller]
pub fn throughout<O: Outcome>(period: Duration, what: &str, mut condition: impl FnMut() -> O) {
    let start = Instant::now();
    while start.elapsed() < period {
        if let Err(seen) = condition().settle() {
            panic!("after {:?} it no longer held that {what}{seen}", start.elapsed());
        }
        sleep((period / 10).min(LONGEST_PAUSE));
    }
}
