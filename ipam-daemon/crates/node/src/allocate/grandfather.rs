//! Finds an owner's reservations that lie in no IPSubnet, so that they go on serving it.

use ipkeeper_model::{AddressSet, PodRequest, PoolEntry, Site};
use ipkeeper_store::Error;

use crate::environment::Claims;

/// It costs requests only if the pool lists an address outside every IPSubnet.
pub async fn grandfather(
    site: &mut Site,
    request: &PodRequest,
    found: Option<&PoolEntry>,
    claims: &dyn Claims,
) -> Result<(), Error> {
    let pool = site.restricted.then(|| request.request.pool(&request.owner, found).ok()).flatten();
    let outside = pool.map(|pool| site.outside_subnets(&pool.addresses())).unwrap_or_default();
    if !outside.is_empty() {
        let (owner, sample) =
            (&request.owner, claims.of_owner(&request.owner, &outside, &[]).await?);
        let own = sample.claims.iter().filter(|claim| claim.owner.is(owner));
        let mut reserved: AddressSet = own.map(|claim| claim.address).collect();
        // What a single owner leaves unread is its siblings'.
        if !owner.is_single() {
            reserved.add_all(&sample.unread);
        }
        site.grandfather(&reserved);
    }
    Ok(())
}
