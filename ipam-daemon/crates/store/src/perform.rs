//! Performs the store requests of the model's step machines.

use ipkeeper_model::steps::{self, Reply, StoreRequest};

use crate::{Error, Filter, Freshness, Store, Stored};

/// A conflict is a reply and not an error, because the machine decides what follows it.
pub async fn perform(
    store: &dyn Store,
    request: &StoreRequest<Stored>,
) -> Result<Reply<Stored>, Error> {
    conflict_as_reply(send(store, request).await)
}

/// The first half of [`perform`], for a caller that counts conflicts.
pub async fn send(
    store: &dyn Store,
    request: &StoreRequest<Stored>,
) -> Result<Reply<Stored>, Error> {
    let list = |filter, freshness| store.claims(filter, by_version(freshness));
    match request {
        StoreRequest::ListOwned(owner, freshness) => {
            list(Filter::Owner(owner), freshness).await.map(Reply::Claims)
        }
        StoreRequest::ListVacant(owner, freshness) => {
            list(Filter::Vacant(owner), freshness).await.map(Reply::Claims)
        }
        StoreRequest::ListHeldOn(node, freshness) => {
            list(Filter::Node(node), freshness).await.map(Reply::Claims)
        }
        StoreRequest::ListWithMac(mac, freshness) => {
            list(Filter::Mac(*mac), freshness).await.map(Reply::Claims)
        }
        StoreRequest::Get(address) => store.claim(*address).await.map(Reply::Claim),
        StoreRequest::GetListed(name, address) => match store.indexes() {
            Some(indexes) => indexes.listed_claim(name, *address).await.map(Reply::Claim),
            None => Ok(Reply::No),
        },
        StoreRequest::ReadIndex(name) => match store.indexes() {
            Some(indexes) => Ok(indexes.index(name).await?.map_or(Reply::No, Reply::Index)),
            None => Ok(Reply::No),
        },
        StoreRequest::AddEntry(name, entry) => match store.indexes() {
            Some(indexes) => indexes.add_entry(name, entry).await.map(Reply::Index),
            None => Ok(Reply::No),
        },
        StoreRequest::Create(claim) => store.create(claim).await.map(Reply::Written),
        StoreRequest::Replace(read, next) => store.replace(read, next).await.map(Reply::Written),
        StoreRequest::Delete(read) => store.delete(read).await.map(|()| Reply::Done),
    }
}

pub fn conflict_as_reply(reply: Result<Reply<Stored>, Error>) -> Result<Reply<Stored>, Error> {
    match reply {
        Err(Error::Conflict) => Ok(Reply::Conflict),
        other => other,
    }
}

fn by_version(freshness: &steps::Freshness<Stored>) -> Freshness<'_> {
    match freshness {
        steps::Freshness::Cached => Freshness::Cached,
        steps::Freshness::NotOlderThan(claim) => Freshness::NotOlderThan(&claim.version),
        steps::Freshness::Latest => Freshness::Latest,
    }
}
