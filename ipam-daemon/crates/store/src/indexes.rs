//! What a store that keeps indexes can do besides.

use std::net::IpAddr;

use async_trait::async_trait;
use ipkeeper_model::{Index, IndexEntry, IndexName};

use crate::{Error, Stored};

/// The model's `StoreRequest` says what each of these means.
#[async_trait]
pub trait Indexes: Send + Sync {
    async fn index(&self, name: &IndexName) -> Result<Option<Index>, Error>;

    async fn add_entry(&self, name: &IndexName, entry: &IndexEntry) -> Result<Index, Error>;

    async fn listed_claim(
        &self,
        name: &IndexName,
        address: IpAddr,
    ) -> Result<Option<Stored>, Error>;
}
