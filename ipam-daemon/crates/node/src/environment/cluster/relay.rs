//! Follows this node's claims by name. In a large cluster the controller lists their versions in
//! an IPIndex, because the API server would otherwise test every claim's write for every node.

use std::collections::BTreeMap;
use std::time::Duration;

use ipkeeper_api::IpIndex;
use ipkeeper_kube::{Cache, KubeStore, key, named, node_index_name};
use ipkeeper_model::parse_claim_name;
use ipkeeper_store::{Error, Store, Stored};
use kube::Api;
use tokio::time::sleep;

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Keeps `held` filled, and never ends.
pub async fn follow(store: &KubeStore, node: &str, held: &Cache<Stored>) {
    let (name, index) = (node_index_name(node), Cache::default());
    let keep = |object: IpIndex| Some(object.spec.entries);
    tokio::join!(index.follow(Api::all(store.client().clone()), named(&name), keep), async {
        let mut changes = index.changes();
        index.synced_table().await;
        loop {
            changes.mark_seen();
            match catch_up(store, node, &index.get("", &name).unwrap_or_default(), held).await {
                Ok(()) => changes.changed().await,
                Err(error) => {
                    tracing::warn!(%error, "cannot read this node's claims");
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    });
}

/// The index only says what to read, so a wrong one can grant nothing.
async fn catch_up(
    store: &KubeStore,
    node: &str,
    versions: &BTreeMap<String, String>,
    held: &Cache<Stored>,
) -> Result<(), Error> {
    let mut claims = Vec::new();
    for (name, version) in versions {
        let Some(address) = parse_claim_name(name) else { continue };
        let known = held.get("", name).map(|claim| Stored::clone(&claim));
        let claim = match known {
            Some(known) if known.version == *version => Some(known),
            _ => match store.claim(address).await {
                Err(Error::Unreadable(_)) => known,
                found => found?,
            },
        };
        claims.extend(claim.filter(|it| it.is_held_on(node)).map(|it| (key("", name), it)));
    }
    held.fill(claims);
    Ok(())
}
