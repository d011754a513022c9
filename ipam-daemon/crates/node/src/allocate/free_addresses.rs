//! What the store knows about the free addresses of a pool.

use ipkeeper_model::steps::Knowledge;
use ipkeeper_model::{AddressSet, PoolRef, Resolved, Source};
use ipkeeper_store::{Error, Filter};

use crate::environment::Claims;

/// `None` if the store has no such source.
pub async fn believed_free(
    claims: &dyn Claims,
    resolved: &Resolved,
    source: Knowledge,
    untried: &AddressSet,
) -> Result<Option<AddressSet>, Error> {
    let (store, pool) = (claims.store(), &resolved.pool.reference);
    Ok(Some(match source {
        _ if untried.is_empty() => AddressSet::default(),
        Knowledge::Hint => {
            let mut hint = resolved.hint.clone();
            if let (Source::List(_), PoolRef::StaticIp { namespace, name }) =
                (&resolved.request.request.source, pool)
            {
                hint = match store.static_ip(namespace, name).await {
                    Err(Error::Unreadable(_)) => None,
                    found => found?.and_then(|pool| pool.status?.hint()),
                };
            }
            hint.map_or_else(|| untried.clone(), |hint| hint.intersection(untried))
        }
        Knowledge::Blocks => return claims.some_unclaimed(untried).await,
        Knowledge::PoolsClaims => untried.difference(&store.claimed(Filter::Pool(pool)).await?),
        Knowledge::AllClaims => untried.difference(&store.claimed(Filter::All).await?),
    }))
}
