//! Compares an index with the claims that it must list. It does no I/O.

use std::{collections::BTreeMap, sync::Arc};

use ipkeeper_kube::EntryEdits;
use ipkeeper_model::{EntryState, FEW_ENTRIES, IndexEntry, IndexName};
use ipkeeper_store::Stored;

#[derive(Debug, Default, PartialEq)]
pub struct Needs {
    pub edits: EntryEdits,
    /// Those of the edits that add an entry.
    pub missing: Vec<IndexEntry>,
    /// Entries whose claims have gone.
    pub ended: Vec<IndexEntry>,
    /// Entries with no claim, which a node may be about to write.
    pub unused: Vec<IndexEntry>,
}

pub fn of_index(
    name: &IndexName,
    entries: &[(IndexEntry, EntryState)],
    claims: &[Arc<Stored>],
    is_node_ready: impl Fn(&str) -> bool,
) -> Needs {
    let mut found: BTreeMap<_, _> = entries.iter().map(|(entry, state)| (entry, *state)).collect();
    let is_large =
        matches!(name, IndexName::Owner(_)) && entries.len().max(claims.len()) > FEW_ENTRIES;
    let telling = if is_large { telling(claims, is_node_ready) } else { Vec::new() };
    let mut needs = Needs::default();
    for claim in claims {
        let Some(entry) = name.entry_of(claim) else { continue };
        let state = found.remove(&entry);
        let wanted = match state {
            Some(state) if !is_large && state != EntryState::Leaving => state,
            _ if !is_large || claim.successor.is_some() || claim.deleting => EntryState::Listed,
            _ if telling.iter().any(|it| it.address == claim.address) => EntryState::Listed,
            _ if claim.is_idle() => EntryState::Idle,
            _ => EntryState::Held,
        };
        if state != Some(wanted) {
            needs.edits.insert(entry.to_string(), Some(wanted.as_str().to_owned()));
            needs.missing.extend(state.is_none().then_some(entry));
        }
    }
    for (entry, state) in found {
        let was_seen = matches!(state, EntryState::Held | EntryState::Idle);
        if was_seen { &mut needs.ended } else { &mut needs.unused }.push(entry.clone());
    }
    needs
}

/// The claims that a waiting pod reads to say why it waits: see the model's `Wait`.
fn telling(claims: &[Arc<Stored>], is_node_ready: impl Fn(&str) -> bool) -> Vec<&Arc<Stored>> {
    let held = || claims.iter().filter_map(|claim| Some((claim.holder.as_ref()?, claim)));
    let by_age = || held().map(|(holder, claim)| ((holder.since, claim.address), claim));
    let stranded = held().filter(|(holder, _)| !is_node_ready(&holder.node));
    let (first, last) = (by_age().min_by_key(|it| it.0), by_age().max_by_key(|it| it.0));
    let ends = first.into_iter().chain(last).map(|(_, claim)| claim);
    ends.chain(stranded.map(|(_, claim)| claim).min_by_key(|claim| claim.address)).collect()
}

pub fn of_texts(found: &BTreeMap<String, String>, wanted: BTreeMap<String, String>) -> EntryEdits {
    let gone = found.keys().filter(|key| !wanted.contains_key(*key));
    let mut edits: EntryEdits = gone.map(|key| (key.clone(), None)).collect();
    let changed = wanted.into_iter().filter(|(key, text)| found.get(key) != Some(text));
    edits.extend(changed.map(|(key, text)| (key, Some(text))));
    edits
}
