//! What the liveness and readiness probes report.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

const LEASE_SILENCE: Duration = Duration::from_secs(15);
/// Every request of a pass has a deadline, so only a defect makes one take this long.
const STUCK_PASS: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    lease_read: Option<Instant>,
    pass_started: Option<Instant>,
    watch_faults: BTreeMap<String, String>,
}

/// Marks a pass as running until it is dropped.
pub(crate) struct RunningPass(Health);

impl Drop for RunningPass {
    fn drop(&mut self) {
        self.0.state().pass_started = None;
    }
}

impl Health {
    /// Fails only for what a restart can mend, so never because the API server is away.
    pub fn live(&self) -> Result<(), String> {
        match self.state().pass_started.map(|started| started.elapsed()) {
            Some(running) if running > STUCK_PASS => {
                Err(format!("a pass has been running for {} s", running.as_secs()))
            }
            _ => Ok(()),
        }
    }

    /// Whether this replica could do the work right now. A standby is ready too.
    pub fn ready(&self) -> Result<(), String> {
        let state = self.state();
        if let Some((resource, fault)) = state.watch_faults.first_key_value() {
            return Err(format!("not watching {resource}: {fault}"));
        }
        match state.lease_read {
            Some(read) if read.elapsed() < LEASE_SILENCE => Ok(()),
            _ => Err("cannot read or write the Lease; the log has the cause".into()),
        }
    }

    pub(crate) fn lease_was_read(&self) {
        self.state().lease_read = Some(Instant::now());
    }

    pub(crate) fn watch_failed(&self, resource: &str, fault: String) {
        self.state().watch_faults.insert(resource.into(), fault);
    }

    pub(crate) fn watch_works(&self, resource: &str) {
        self.state().watch_faults.remove(resource);
    }

    pub(crate) fn start_pass(&self) -> RunningPass {
        self.state().pass_started = Some(Instant::now());
        RunningPass(self.clone())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_needs_the_lease_and_every_watch() {
        let health = Health::default();
        assert!(health.ready().unwrap_err().contains("Lease"));
        health.lease_was_read();
        health.watch_failed("pods", "forbidden".into());
        assert_eq!(health.ready(), Err("not watching pods: forbidden".into()));
        assert_eq!(health.live(), Ok(()));
        health.watch_works("pods");
        assert_eq!(health.ready(), Ok(()));
    }
}
