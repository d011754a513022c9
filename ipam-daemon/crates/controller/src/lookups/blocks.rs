//! Tracks which addresses are claimed, and which blocks' indexes may need a write.

use std::{collections::BTreeSet, time::Duration};

use ipkeeper_kube::Change;
use ipkeeper_model::{Block, ClaimedRows, Rows};
use ipkeeper_store::Stored;
use tokio::time::Instant;

use super::view::IndexView;

/// However many claims come and go, a block is written no more often.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Blocks {
    claimed: ClaimedRows,
    changed: BTreeSet<Block>,
    paused_until: Option<Instant>,
}

impl Blocks {
    pub fn take_in(&mut self, claims: &[Change<Stored>], indexes: &[Change<IndexView>]) {
        for change in claims {
            if let (Some(claim), None) | (None, Some(claim)) = (&change.before, &change.after) {
                self.claimed.set(claim.address, change.after.is_some());
                self.changed.insert(Block::of(claim.address));
            }
        }
        self.changed.extend(indexes.iter().filter_map(|change| Block::parse(&change.key.1)));
    }

    pub fn rows(&self, block: Block) -> Rows {
        self.claimed.of(block)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.paused_until.filter(|_| !self.changed.is_empty())
    }

    pub fn take_due(&mut self, now: Instant) -> BTreeSet<Block> {
        if self.changed.is_empty() || self.paused_until.is_some_and(|until| now < until) {
            return BTreeSet::new();
        }
        self.paused_until = Some(now + PAUSE);
        std::mem::take(&mut self.changed)
    }
}
