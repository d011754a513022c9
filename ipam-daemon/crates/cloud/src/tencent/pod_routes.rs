//! Pod CIDRs in the cluster route table.
//!
//! A cluster route has no description and takes no tag. So that cleanup can still tell ours, each
//! is noted in a tag that is bound to no resource: the key is our mark and the value is the route.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::Tencent;
use super::api::action::{Action, CREATE_TAG, DELETE_TAG, DESCRIBE_TAGS};
use super::api::converge;
use crate::{ErrorKind, ListedRoute, NodeRef, PodRoutes, Result, Route};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Note {
    tag_value: String,
}

#[async_trait]
impl PodRoutes for Tencent {
    async fn list(&self, _nodes: &[NodeRef]) -> Result<Vec<ListedRoute>> {
        let routes = self.client.cluster_routes(&self.cluster.route_table).await?;
        Ok(routes
            .into_iter()
            .map(|route| ListedRoute { route, marked: false, complete: true })
            .collect())
    }

    fn carries(&self, destination: ipnetwork::IpNetwork) -> bool {
        destination.is_ipv4()
    }

    async fn ensure(&self, route: Route, _node: &NodeRef) -> Result<()> {
        tolerate(self.write_note(CREATE_TAG, route, "TagDuplicate").await);
        self.client.set_cluster_route(&self.cluster.route_table, route, true).await
    }

    async fn delete(&self, route: Route) -> Result<()> {
        self.client.set_cluster_route(&self.cluster.route_table, route, false).await?;
        tolerate(self.forget_route(route).await);
        Ok(())
    }
}

impl Tencent {
    pub(super) async fn noted_routes(&self) -> Result<Vec<Route>> {
        let notes: Vec<Note> =
            self.client.list(DESCRIBE_TAGS, json!({"TagKeys": [self.mark]}), "Tags").await?;
        let parse = |note: &Note| {
            let (destination, next_hop) = note.tag_value.split_once('@')?;
            Some(Route { destination: destination.parse().ok()?, next_hop: next_hop.parse().ok()? })
        };
        Ok(notes.iter().filter_map(parse).collect())
    }

    pub(super) async fn forget_route(&self, route: Route) -> Result<()> {
        self.write_note(DELETE_TAG, route, "TagNonExist").await
    }

    /// `done` ends the code with which the cloud says that there is nothing to do.
    async fn write_note(&self, action: Action, route: Route, done: &str) -> Result<()> {
        let request = json!({"TagKey": self.mark, "TagValue": format!("{}@{}", route.destination, route.next_hop)});
        match converge(|| self.client.write(action, request.clone())).await {
            Err(error) if error.code.ends_with(done) || error.kind == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }
}

/// Pods need the route more than cleanup needs the note, and keys that predate ipkeeper may not tag.
fn tolerate(noted: Result<()>) {
    if let Err(error) = noted {
        tracing::warn!(%error, "the tag that tells `ipkeeperctl cloud cleanup` about a route is out of date");
    }
}
