//! Finds unclaimed addresses by name, in the blocks that the controller keeps.

use std::sync::Arc;

use ipkeeper_api::IpIndex;
use ipkeeper_kube::read_cached;
use ipkeeper_model::{AddressSet, Block};
use ipkeeper_store::Error;
use kube::{Api, Client};

use crate::environment::vouched::Vouched;

pub struct Blocks {
    client: Client,
    vouched: Arc<Vouched>,
}

impl Blocks {
    pub fn new(client: Client, vouched: Arc<Vouched>) -> Self {
        Self { client, vouched }
    }

    /// Those of the addresses that had no claim a moment ago. It reads no further block once it has
    /// `enough`. `None` if nobody keeps the blocks current.
    pub async fn unclaimed(
        &self,
        addresses: &AddressSet,
        enough: u128,
    ) -> Result<Option<AddressSet>, Error> {
        if !self.vouched.has_current_indexes().await {
            return Ok(None);
        }
        let (api, mut found) = (Api::all(self.client.clone()), AddressSet::default());
        let mut next = addresses.first();
        while let Some(block) = next.filter(|_| found.count() < enough).map(Block::of) {
            let rows = match read_cached::<IpIndex>(&api, &block.to_string()).await {
                // A rollback to release 0.1.0 takes the right away before it replaces this daemon.
                Err(Error::Refused(_)) => return Ok(None),
                index => index?.map(|index| index.spec.entries).unwrap_or_default(),
            };
            found.add_all(&block.unclaimed(&rows).intersection(addresses));
            next = addresses.next_after(block.last());
        }
        Ok(Some(found))
    }
}
