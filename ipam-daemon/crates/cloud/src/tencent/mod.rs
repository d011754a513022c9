//! Tencent Cloud: instances, cluster routes, secondary addresses, VPC routes and CLBs.

mod account;
mod api;
mod clb;
mod config;
mod fixed;
mod instances;
mod pod_routes;
mod route_tables;

use std::path::Path;
use std::sync::Arc;

use ring::digest;

use self::api::Client;
use self::config::{Cluster, Settings};
pub use self::route_tables::{RouteTable, RouteTables};
use crate::{CallMetrics, Cloud, Result};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct TencentArgs {
    /// Tencent Cloud: the VPC route tables that get a /32 route for each fixed address outside the VPC's range
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    pub vpc_route_tables: Vec<String>,
}

/// One cluster's view of an account.
struct Tencent {
    client: Client,
    cluster: Cluster,
    /// Stands in the description or a tag of all that we make.
    mark: String,
    vpc_route_tables: Vec<String>,
    interface_locks: fixed::InterfaceLocks,
}

pub(crate) fn connect(
    file: Option<&Path>,
    args: &TencentArgs,
    cluster_name: &str,
    metrics: &CallMetrics,
) -> Result<Cloud> {
    let mut settings = Settings::load(file)?;
    let (access, cluster) = (settings.access(), settings.cluster());
    settings.finish()?;
    let tencent = Arc::new(Tencent {
        client: Client::new(access, metrics.clone())?,
        mark: format!(
            "ipkeeper-{}",
            fingerprint(&[cluster_name, &cluster.vpc_id, &cluster.route_table], 6)
        ),
        cluster,
        vpc_route_tables: args.vpc_route_tables.clone(),
        interface_locks: fixed::InterfaceLocks::default(),
    });
    Ok(Cloud {
        account: tencent.clone(),
        instances: tencent.clone(),
        routes: tencent.clone(),
        fixed_addresses: tencent.clone(),
        floating_ips: None,
        load_balancers: Some(tencent),
    })
}

/// Hex digits that fit wherever the cloud limits a text's length or alphabet. They are stored in
/// the cloud, so this must never change. The owner mark covers the VPC and the route table
/// as well as the cluster's name, since many clusters keep the default name.
fn fingerprint(parts: &[&str], bytes: usize) -> String {
    hex::encode(&digest::digest(&digest::SHA256, parts.join("\n").as_bytes()).as_ref()[..bytes])
}
