use std::path::PathBuf;
use std::sync::Arc;

use crate::openstack::{self, OpenStackArgs};
use crate::tencent::{self, TencentArgs};
use crate::{
    Account, CallMetrics, Error, ErrorKind, FixedAddresses, FloatingIps, Instances, LoadBalancers,
    PodRoutes, Result,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ProviderName {
    #[value(name = "tencentcloud")]
    Tencent,
    #[value(name = "openstack")]
    OpenStack,
}

/// The flags that choose and configure a cloud, for the controller and for `ipkeeperctl cloud`.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cloud")]
pub struct ProviderArgs {
    /// The cloud that the nodes run in
    #[arg(long, value_name = "NAME")]
    pub cloud_provider: Option<ProviderName>,

    /// The provider's configuration file
    #[arg(long, value_name = "FILE", requires = "cloud_provider")]
    pub cloud_config: Option<PathBuf>,

    /// Marks what this cluster makes in the cloud; give each cluster its own, and never change it
    #[arg(long, value_name = "NAME", default_value = "kubernetes", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub cluster_name: String,

    #[command(flatten)]
    pub tencent: TencentArgs,

    #[command(flatten)]
    pub openstack: OpenStackArgs,
}

/// One cloud account, by what it can do.
#[derive(Clone)]
pub struct Cloud {
    pub account: Arc<dyn Account>,
    pub instances: Arc<dyn Instances>,
    pub routes: Arc<dyn PodRoutes>,
    pub fixed_addresses: Arc<dyn FixedAddresses>,
    pub floating_ips: Option<Arc<dyn FloatingIps>>,
    pub load_balancers: Option<Arc<dyn LoadBalancers>>,
}

impl ProviderArgs {
    /// Reads and checks the configuration. No request is sent until the cloud is used.
    pub fn connect(&self, metrics: &CallMetrics) -> Result<Cloud> {
        install_tls_provider();
        let file = self.cloud_config.as_deref();
        match self.cloud_provider {
            Some(ProviderName::Tencent) => {
                tencent::connect(file, &self.tencent, &self.cluster_name, metrics)
            }
            Some(ProviderName::OpenStack) => {
                openstack::connect(file, &self.openstack, &self.cluster_name, metrics)
            }
            None => Err(Error::new(ErrorKind::Config, "no cloud is chosen: pass --cloud-provider")),
        }
    }
}

/// reqwest panics without one. An error here means that one is installed.
pub(crate) fn install_tls_provider() {
    #[expect(deprecated, reason = "the other provider needs a C toolchain, and kube uses ring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
