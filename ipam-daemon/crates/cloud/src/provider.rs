use std::path::PathBuf;
use std::sync::Arc;

use crate::{
    Account, CallMetrics, Error, ErrorKind, FixedAddresses, Instances, LoadBalancers, PodRoutes,
    Result,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ProviderName {
    #[value(name = "tencentcloud")]
    Tencent,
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
}

/// One cloud account, by what it can do.
#[derive(Clone)]
pub struct Cloud {
    pub account: Arc<dyn Account>,
    pub instances: Arc<dyn Instances>,
    pub routes: Arc<dyn PodRoutes>,
    pub fixed_addresses: Arc<dyn FixedAddresses>,
    pub load_balancers: Option<Arc<dyn LoadBalancers>>,
}

impl ProviderArgs {
    /// Reads and checks the configuration. No request is sent until the cloud is used.
    pub fn connect(&self, metrics: &CallMetrics) -> Result<Cloud> {
        // reqwest panics without a TLS provider. An error here means that one is installed.
        #[expect(deprecated, reason = "the other provider needs a C toolchain, and kube uses ring")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let _ = metrics;
        Err(Error::new(ErrorKind::Config, "no cloud is chosen: pass --cloud-provider"))
    }
}
