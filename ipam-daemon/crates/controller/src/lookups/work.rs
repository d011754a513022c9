//! The writes to one IPIndex.

use ipkeeper_kube::{EntryEdits, KubeStore};
use ipkeeper_model::{
    EntryState, IndexEntry, IndexName,
    steps::{Next, PruneRequest, Pruning, Reply},
};
use ipkeeper_store::{Error, perform};

pub enum Work {
    Edit { edits: EntryEdits, missing: Vec<IndexEntry> },
    Prune(IndexName, Vec<IndexEntry>),
    Delete,
}

/// Returns whether a claim was really missing from the index.
pub async fn carry_out(store: &KubeStore, name: &str, work: Work) -> Result<bool, Error> {
    match work {
        Work::Edit { edits, missing } if missing.is_empty() => {
            store.edit_index(name, &edits, false).await?;
        }
        Work::Edit { edits, missing } => {
            // The watch of the claims may merely be ahead of that of the indexes.
            let found = store.read_index(name).await?.map(|object| object.spec.index());
            let is_there = |entry| found.as_ref().is_some_and(|index| index.0.contains_key(entry));
            if !missing.iter().all(is_there) {
                return store.edit_index(name, &edits, found.is_none()).await.map(|_| true);
            }
        }
        Work::Prune(index, entries) => prune(store, index, entries).await?,
        Work::Delete => {
            if let Some(found) = store.read_index(name).await? {
                let all = Vec::from_iter(found.spec.entries.keys().cloned());
                store.remove_entries(&found, &all).await?;
            }
        }
    }
    Ok(false)
}

async fn prune(store: &KubeStore, index: IndexName, entries: Vec<IndexEntry>) -> Result<(), Error> {
    let (name, mut marked) = (index.to_string(), None);
    let (mut pruning, mut next) = Pruning::start(index, entries);
    while let Next::Request(request) = next {
        let reply = match request {
            PruneRequest::Store(request) => perform(store, &request).await?,
            PruneRequest::Mark(entries) => {
                let mark =
                    |it: &IndexEntry| (it.to_string(), Some(EntryState::Leaving.as_str().into()));
                let edits = entries.iter().map(mark).collect();
                marked = Some(store.edit_index(&name, &edits, false).await?);
                Reply::Done
            }
            PruneRequest::Remove(entries) => {
                let entries = Vec::from_iter(entries.iter().map(ToString::to_string));
                store.remove_entries(marked.as_ref().ok_or(Error::Conflict)?, &entries).await?;
                Reply::Done
            }
        };
        next = pruning.resume(reply);
    }
    Ok(())
}
