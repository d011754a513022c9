//! Keeps the IPNodes true to the Nodes, since the daemons watch only the former.

use ipkeeper_api::IpNode;
use ipkeeper_kube::{IpNodeView, NodeView, StandIn, existing, read_object, within_deadline};
use ipkeeper_store::Error;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::executor::Executor;
use crate::precondition::Precondition;

impl Executor {
    /// Neither write can replace what a daemon has just written.
    pub(super) async fn mirror(&self, node: &NodeView) -> Result<(), Error> {
        let stand_in = Some(StandIn::for_node(node));
        let wanted = IpNodeView { stand_in, ..IpNodeView::of_node(node) }.object();
        let api = Api::<IpNode>::all(self.client.clone());
        let found = read_object::<IpNode>(&Api::all(self.client.clone()), &node.name).await?;
        let Some(IpNode { metadata, spec }) = found else {
            return within_deadline(api.create(&PostParams::default(), &wanted)).await.map(drop);
        };
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": metadata.resource_version},
            "spec": {
                "nodeAddresses": wanted.spec.node_addresses, "podCIDRs": wanted.spec.pod_cidrs,
                "standIn": if spec.stand_in.is_empty() { "" } else { &wanted.spec.stand_in },
            },
        }));
        existing(api.patch(&node.name, &PatchParams::default(), &patch)).await.map(drop)
    }

    pub(super) async fn delete_ip_node(&self, name: &str) -> Result<(), Error> {
        self.confirm(&[Precondition::NodeAbsent(name.to_owned())]).await?;
        let api = Api::<IpNode>::all(self.client.clone());
        existing(api.delete(name, &DeleteParams::default())).await.map(drop)
    }
}
