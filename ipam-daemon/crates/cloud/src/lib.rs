//! What ipkeeper asks of a cloud, and the providers that answer.
//!
//! Nothing here knows Kubernetes' types: the loops turn Nodes and Services into plain values.
//! Every write is idempotent and may be cancelled at any await. A provider therefore marks what it
//! makes as ours, either beforehand or in the same call.

mod account;
mod capabilities;
mod error;
mod fixed_addresses;
mod floating_ips;
mod identity;
mod instances;
mod load_balancers;
mod metrics;
pub mod openstack;
mod provider;
mod public_addresses;
mod public_selections;
mod routes;
pub mod tencent;
mod tls;

pub use account::{Account, AccountCheck, Leftover, Outcome};
pub use capabilities::Cloud;
pub use error::{Error, ErrorKind, Result};
pub use fixed_addresses::{FixedAddresses, MarkedAddress};
pub use floating_ips::{FloatingIpReport, FloatingIpRequest, FloatingIps, Machine, MachineState};
pub use identity::{Adoption, Belongings, ClusterUid};
pub use instances::{Instance, InstanceAddress, Instances, Lookup, NodeRef, Power};
pub use load_balancers::{
    BalancerNode, BalancerRequest, BalancerStatus, Ingress, LoadBalancers, MarkedBalancer,
    ServicePort, ServiceRef,
};
pub use metrics::CallMetrics;
pub use provider::{ProviderArgs, ProviderName};
pub use public_addresses::{MarkedPublic, PublicAddresses, PublicRequest};
pub use routes::{ListedRoute, PodRoutes, Route};
