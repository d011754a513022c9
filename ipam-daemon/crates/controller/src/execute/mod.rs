//! Carries actions out against the API server.

mod evict;
mod executor;
mod failover;
mod ip_nodes;
mod upgrade;

pub use executor::Executor;
use ipkeeper_api::{IpSubnet, StaticIp};
use ipkeeper_kube::{Decoded, NOT_READY_TAINT, NodeWriter, existing, within_deadline};
use ipkeeper_store::{Error, Store};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::json;
use tracing::info;

use crate::{action::Action, snapshot::Snapshot};

/// [`Error::Conflict`] means that the action was planned from caches that were out of date.
pub async fn execute(
    executor: &Executor,
    action: &Action,
    snapshot: &Snapshot,
) -> Result<(), Error> {
    match action {
        Action::Fence(node) => executor.fence(node, snapshot.lost_nodes.contains(node)).await,
        Action::FailOver(lapsed) => executor.fail_over(lapsed, snapshot.node(&lapsed.node)).await,
        Action::ReadmitNode(node) => executor.readmit(node).await,
        Action::Upgrade(namespace) => executor.upgrade(snapshot, namespace).await,
        Action::Evict(eviction) => executor.evict(eviction).await,
        Action::Free { claim, cause, preconditions } => {
            executor.confirm(preconditions).await?;
            executor.store.delete(claim).await?;
            let (address, owner) = (claim.address, &claim.owner);
            info!(%address, %owner, why = ?cause, "ended a reservation");
            Ok(())
        }
        Action::Amend { claim, next, preconditions } => {
            executor.confirm(preconditions).await?;
            executor.store.replace(claim, next).await.map(drop)
        }
        Action::RecordBrokenRevision { claim, broken, preconditions } => {
            executor.confirm(preconditions).await?;
            executor.store.record_broken_revision(claim, broken.clone()).await
        }
        Action::CreatePool(pool) => {
            let api = Api::<StaticIp>::namespaced(
                executor.client.clone(),
                &pool.namespace().unwrap_or_default(),
            );
            within_deadline(api.create(&PostParams::default(), pool)).await.map(drop)
        }
        Action::UpdatePool { pool, patch, status } => {
            executor.update_pool(pool, patch.clone(), status.as_deref().cloned()).await
        }
        Action::DeletePool(pool) => {
            let unchanged = Preconditions { resource_version: pool.resource_version(), uid: None };
            let params = DeleteParams::default().preconditions(unchanged);
            existing(executor.pools(pool).delete(&pool.name_any(), &params)).await.map(drop)
        }
        Action::SubnetStatus { name, status, .. } => {
            let (api, patch) =
                (Api::<Decoded<IpSubnet>>::all(executor.client.clone()), json!({"status": status}));
            existing(api.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)))
                .await
                .map(drop)
        }
        Action::MirrorNode(node) => executor.mirror(node).await,
        Action::DeleteIpNode(name) => executor.delete_ip_node(name).await,
        Action::AdmitNode(node) => {
            NodeWriter::new(&executor.client, node).set_taint(NOT_READY_TAINT, false).await
        }
        Action::LabelNode { name, labels } => {
            let patch = Patch::Merge(json!({"metadata": {"labels": labels}}));
            existing(executor.nodes().patch(name, &PatchParams::default(), &patch)).await.map(drop)
        }
    }
}
