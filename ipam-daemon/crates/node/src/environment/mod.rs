//! Where pods, pools and claims come from: a cluster, or the files of a standalone daemon. No
//! other part of the daemon knows which.

mod cluster;
mod peers;
mod policies;
mod routers;
mod standalone;
mod traits;
mod vouched;

use std::panic::resume_unwind;
use std::sync::Arc;

use ipkeeper_model::Source;
pub use peers::{Peers, RoutedAddress};
pub use policies::{Policies, PolicyView, in_namespace};
pub use routers::{SecretState, Secrets};
use tokio::task::spawn_blocking;
pub use traits::{Claims, Environment, NodeReport};

use crate::args::Args;
use crate::error::Error;
use crate::this_node::ThisNode;

/// Sends nothing yet.
pub async fn open(args: &Args) -> Result<(Arc<dyn Environment>, ThisNode), Error> {
    if let Some(pools) = args.pools.clone() {
        // Large files take a while, and the daemon must go on hearing signals meanwhile.
        let state_dir = args.state_dir.clone();
        let opened = spawn_blocking(move || standalone::Standalone::open(&state_dir, &pools)).await;
        let standalone = opened.unwrap_or_else(|error| resume_unwind(error.into_panic()))?;
        let node = ThisNode::read(standalone.node_name(), args)?;
        return Ok((Arc::new(standalone), node));
    }
    let name = args.node_name.as_deref().unwrap_or_default();
    // Nodes and pools are named by the same rules.
    Source::pool(name).map_err(|_| Error::NodeName(name.to_owned()))?;
    let credentials = ipkeeper_kube::Credentials::load(args.kubeconfig.as_deref()).await?;
    let node = ThisNode::read(name.trim(), args)?;
    Ok((Arc::new(cluster::Cluster::new(credentials, &node, args)), node))
}
