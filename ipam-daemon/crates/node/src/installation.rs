//! What the daemon and the installer of its plugin and conflist tell each other.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipkeeper_model::{Diagnosis, Reason};

use crate::environment::Environment;

/// What the installer has found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Installation {
    /// Whether another plugin serves the pods that ask for nothing.
    pub delegating: bool,
    /// Why those pods cannot be served yet.
    pub waiting: Option<Diagnosis>,
    /// Whether the conflist makes pods with a fixed address ports of a bridge.
    pub bridged: bool,
    /// Our conflist, if the runtime is meant to use it.
    pub conflist: Option<PathBuf>,
    pub missing_loopback: Option<PathBuf>,
    pub problems: Vec<Diagnosis>,
}

impl Installation {
    pub fn faults(&self) -> impl Iterator<Item = &Diagnosis> {
        self.waiting.iter().filter(|why| why.reason != Reason::Starting).chain(&self.problems)
    }
}

/// On the first install, a node that is Ready has a network and may not have said so yet. One with
/// a daemon of release 0.1.0 never will.
const FIRST_WORD: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct OtherNodes {
    environment: Arc<dyn Environment>,
    since: Instant,
}

impl OtherNodes {
    pub(crate) fn new(environment: Arc<dyn Environment>) -> Self {
        Self { environment, since: Instant::now() }
    }

    /// Whether any of them has another pod network. `None` until that is known.
    pub fn delegate(&self) -> Option<bool> {
        let Some(peers) = self.environment.peers() else { return Some(false) };
        let (nodes, said, own) = (peers.nodes()?, peers.ip_nodes()?, self.environment.node_name());
        if said.values().any(|node| node.delegates && node.name != own) {
            return Some(true);
        }
        let mut silent =
            nodes.iter().filter(|(key, _)| said.get(*key).is_none_or(|it| !it.is_by_daemon()));
        let is_awaited = silent.any(|(_, node)| node.ready && node.name != own);
        (!is_awaited || self.since.elapsed() > FIRST_WORD).then_some(false)
    }
}
