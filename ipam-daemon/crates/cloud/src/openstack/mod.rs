//! OpenStack: Keystone to log in, Nova for instances, Neutron for everything else.

mod account;
mod adoption;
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
mod ports;
mod project;
mod public_ips;
mod routes;
mod session;
mod topology;
pub mod trust;

use std::path::Path;
use std::sync::Arc;

use self::config::ConfigSource;
use self::marks::Marks;
use self::project::OpenStack;
use self::session::Session;
use crate::{CallMetrics, Cloud, PublicAddresses, Result};

#[derive(Clone, Debug, clap::Args)]
pub struct OpenStackArgs {
    /// OpenStack: the entry of clouds.yaml to use, if it has several
    #[arg(long, env = "OS_CLOUD", value_name = "NAME")]
    pub os_cloud: Option<String>,

    /// OpenStack: give new Nodes a providerID of the form openstack://REGION/ID
    #[arg(long)]
    pub regional_provider_id: bool,
}

pub(crate) fn connect(
    file: Option<&Path>,
    args: &OpenStackArgs,
    cluster_name: &str,
    metrics: &CallMetrics,
) -> Result<Cloud> {
    let session = Session::open(ConfigSource::new(file, args.os_cloud.as_deref()), metrics)?;
    let project = OpenStack::new(Arc::new(session), Marks::new(cluster_name)?, args.clone());
    Ok(project.into_cloud())
}

impl OpenStack {
    fn into_cloud(self) -> Cloud {
        let cloud = Arc::new(self);
        Cloud {
            account: cloud.clone(),
            instances: cloud.clone(),
            routes: cloud.clone(),
            fixed_addresses: cloud.clone(),
            public_addresses: PublicAddresses::new(cloud.clone()),
            damage: cloud.pairs_seen.subscribe(),
            floating_ips: Some(cloud),
            load_balancers: None,
        }
    }
}
