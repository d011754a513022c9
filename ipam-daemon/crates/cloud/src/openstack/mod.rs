//! OpenStack: Keystone to log in, Nova for instances, Neutron for everything else.

mod check;
mod cleanup;
mod config;
mod fixed_addresses;
mod floating_ips;
mod http;
mod instances;
mod keystone;
mod marks;
mod neutron;
mod nova;
mod pairs;
mod routes;
mod session;
mod topology;
pub mod trust;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use self::config::Source;
use self::marks::Marks;
use self::session::Session;
use crate::{Account, CallMetrics, Cloud, Finding, Leftover, Result};

#[derive(Clone, Debug, clap::Args)]
pub struct OpenStackArgs {
    /// OpenStack: the entry of clouds.yaml to use, if it has several
    #[arg(long, env = "OS_CLOUD", value_name = "NAME")]
    pub os_cloud: Option<String>,
}

struct OpenStack {
    session: Session,
    marks: Marks,
    /// The project and region in which a node's server was last found.
    home: Mutex<Option<(String, String)>>,
    /// Lists are replaced whole, so our own edits take turns rather than conflict.
    router_edits: Mutex<()>,
    port_edits: Mutex<()>,
}

pub(crate) fn connect(
    file: Option<&Path>,
    args: &OpenStackArgs,
    cluster_name: &str,
    metrics: &CallMetrics,
) -> Result<Cloud> {
    let cloud = Arc::new(OpenStack {
        session: Session::open(Source::new(file, args.os_cloud.as_deref()), metrics)?,
        marks: Marks::new(cluster_name)?,
        home: Mutex::default(),
        router_edits: Mutex::default(),
        port_edits: Mutex::default(),
    });
    Ok(Cloud {
        account: cloud.clone(),
        instances: cloud.clone(),
        routes: cloud.clone(),
        fixed_addresses: cloud.clone(),
        floating_ips: Some(cloud),
        load_balancers: None,
    })
}

#[async_trait]
impl Account for OpenStack {
    async fn check(&self) -> Vec<Finding> {
        self.findings().await
    }

    async fn cleanup(&self, dry_run: bool) -> Result<Vec<Leftover>> {
        self.remove_leftovers(dry_run).await
    }
}
