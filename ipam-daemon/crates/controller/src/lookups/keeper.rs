//! Tracks which IPIndexes may need a write, and finds out what they need.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use ipkeeper_kube::{Change, NODE_INDEX_PREFIX, Table, key, node_index_name};
use ipkeeper_model::{Block, IndexEntry, IndexName, IndexedLimits, claim_name};
use ipkeeper_store::Stored;
use tokio::time::Instant;

use super::{blocks::Blocks, needs, view::IndexView, work::Work};
use crate::{shelves::Shelves, snapshot::Snapshot};

/// A node writes its claim long before this. Pruning sooner would be safe, but would cost it a write.
const UNUSED_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Keeper {
    /// All three by the name of the index.
    listed: Shelves<String, Stored>,
    limited: Shelves<String, Stored>,
    on_node: Shelves<String, Stored>,
    blocks: Blocks,
    relays: bool,
    limits: IndexedLimits,
    /// The names that have just changed go before those left over from earlier passes.
    fresh: BTreeSet<String>,
    backlog: BTreeSet<String>,
    /// When to look at an index again, and which of its unused entries may go then.
    unused: HashMap<String, (Instant, Vec<IndexEntry>)>,
}

impl Keeper {
    pub fn take_in(&mut self, claims: &[Change<Stored>], indexes: &[Change<IndexView>]) {
        let indexes_of =
            |claim: &Stored| IndexEntry::all_of(claim).into_iter().map(|it| it.0.to_string());
        let node_of = |claim: &Stored| {
            let holder = claim.holder.as_ref().filter(|holder| !holder.node.is_empty());
            holder.map(|holder| node_index_name(&holder.node))
        };
        for change in claims {
            self.fresh.extend(self.listed.apply(change, indexes_of));
            self.fresh.extend(self.on_node.apply(change, node_of));
        }
        self.take_in_limited(claims);
        self.blocks.take_in(claims, indexes);
        let names = indexes.iter().map(|change| &change.key.1);
        self.fresh.extend(names.filter(|name| Block::parse(name).is_none()).cloned());
    }

    fn take_in_limited(&mut self, claims: &[Change<Stored>]) {
        let index_of = |claim: &Stored| {
            self.limits.index_of(&claim.owner.namespace, claim.address).map(|it| it.to_string())
        };
        for change in claims {
            let names = self.limited.apply(change, index_of);
            if change.alters(|claim| &claim.owner.namespace) {
                self.fresh.extend(names);
            }
        }
    }

    /// `claims` are all that have been taken in.
    pub fn set_limits(&mut self, limits: IndexedLimits, claims: &Table<Stored>) {
        if self.limits != limits {
            self.limits = limits;
            self.backlog.extend(std::mem::take(&mut self.limited).keys().cloned());
            self.take_in_limited(&Change::between(&Table::default(), claims));
        }
    }

    pub fn limits(&self) -> &IndexedLimits {
        &self.limits
    }

    /// A large owner's index says which of its holders is on a node that is not ready.
    pub fn note_readiness(&mut self, node: &str) {
        let claims = self.on_node.get(&node_index_name(node)).iter();
        self.fresh.extend(claims.map(|claim| IndexName::of_owner(&claim.owner).to_string()));
    }

    pub fn set_relaying(&mut self, relays: bool) {
        if std::mem::replace(&mut self.relays, relays) != relays {
            self.backlog.extend(self.on_node.keys().cloned());
        }
    }

    pub fn holds_claims(&self, node: &str) -> bool {
        !self.on_node.get(&node_index_name(node)).is_empty()
    }

    pub fn retry(&mut self, name: String) {
        self.backlog.insert(name);
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.unused.values().map(|(due, _)| *due).chain(self.blocks.next_deadline()).min()
    }

    pub fn due(
        &mut self,
        (snapshot, indexes): (&Snapshot, &Table<IndexView>),
        most: usize,
        now: Instant,
    ) -> Vec<(String, Work)> {
        let ripe = self.unused.iter().filter(|(_, (due, _))| *due <= now);
        self.backlog.extend(ripe.map(|(name, _)| name.clone()));
        self.fresh.extend(self.blocks.take_due(now).iter().map(Block::to_string));
        let mut found = BTreeMap::new();
        while found.len() < most
            && let Some(name) = self.fresh.pop_first().or_else(|| self.backlog.pop_first())
        {
            self.backlog.remove(&name);
            let view = indexes.get(&key("", &name)).map(AsRef::as_ref);
            let work = match IndexName::parse(&name) {
                Some(index) => self.for_claims(index, view, snapshot, now),
                None if name.starts_with(NODE_INDEX_PREFIX) => self.for_node(&name, view),
                None => Block::parse(&name).and_then(|it| for_texts(view, self.blocks.rows(it))),
            };
            found.extend(work.map(|work| (name, work)));
        }
        self.backlog.append(&mut self.fresh);
        found.into_iter().collect()
    }

    fn for_node(&self, name: &str, view: Option<&IndexView>) -> Option<Work> {
        let claims = self.on_node.get(name).iter().filter(|_| self.relays);
        for_texts(view, claims.map(|it| (claim_name(it.address), it.version.clone())).collect())
    }

    fn for_claims(
        &mut self,
        index: IndexName,
        view: Option<&IndexView>,
        snapshot: &Snapshot,
        now: Instant,
    ) -> Option<Work> {
        let name = index.to_string();
        let entries = if let Some(IndexView::Claims(entries)) = view { &**entries } else { &[] };
        let is_ready = |node: &str| snapshot.node(node).is_some_and(|node| node.ready);
        let part = if let IndexName::Namespace(_, part) = index { Some(part) } else { None };
        let claims = if part.is_some() { self.limited.get(&name) } else { self.listed.get(&name) };
        let mut needs = needs::of_index(&index, entries, claims, is_ready);
        if part.is_some() {
            if self.limits.is_empty() {
                return view.map(|_| Work::Delete);
            }
            // A node writes such an entry after its claim. So one that is missing is no sign of
            // harm, and one with no claim can go at once, which gives the namespace its room back.
            needs.missing.clear();
            for entry in needs.unused.drain(..) {
                if self.limits.part_of(entry.address) == part {
                    needs.ended.push(entry);
                } else {
                    needs.edits.insert(entry.to_string(), None);
                }
            }
        }
        for entries in [&mut needs.ended, &mut needs.unused] {
            entries.retain(|it| {
                snapshot.unreadable.get("IPClaim", "", &claim_name(it.address)).is_none()
            });
        }
        match self.unused.remove(&name) {
            _ if needs.unused.is_empty() => {}
            Some(waiting) if now < waiting.0 => drop(self.unused.insert(name, waiting)),
            earlier => {
                let earlier =
                    BTreeSet::from_iter(earlier.into_iter().flat_map(|(_, entries)| entries));
                needs.ended.extend(needs.unused.iter().filter(|it| earlier.contains(it)).cloned());
                self.unused.insert(name, (now + UNUSED_FOR, needs.unused));
            }
        }
        // Either write changes the index, which brings it back for the other.
        if !needs.edits.is_empty() {
            return Some(Work::Edit { edits: needs.edits, missing: needs.missing });
        }
        (!needs.ended.is_empty()).then_some(Work::Prune(index, needs.ended))
    }
}

fn for_texts(view: Option<&IndexView>, wanted: BTreeMap<String, String>) -> Option<Work> {
    if wanted.is_empty() {
        return view.map(|_| Work::Delete);
    }
    let found = if let Some(IndexView::Texts(found)) = view { found } else { &BTreeMap::new() };
    let edits = needs::of_texts(found, wanted);
    (!edits.is_empty()).then_some(Work::Edit { edits, missing: Vec::new() })
}
