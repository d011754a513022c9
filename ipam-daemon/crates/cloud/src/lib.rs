//! What ipkeeper asks of a cloud, and the providers that answer.
//!
//! Nothing here knows Kubernetes' types: the controller turns Nodes and Services into plain values.
//! Every write is idempotent and may be cancelled at any await, so a provider marks a thing as ours
//! before it makes it, or in the same call.

mod account;
mod error;
mod fixed_addresses;
mod floating_ips;
mod instances;
mod load_balancers;
mod metrics;
pub mod openstack;
mod provider;
mod routes;
pub mod tencent;

pub use account::{Account, Finding, Leftover, Outcome};
pub use error::{Error, ErrorKind, Result};
pub use fixed_addresses::{FixedAddresses, Placement};
pub use floating_ips::{FloatingIps, Machine, MachineState, Synced, Wish};
pub use instances::{Instance, Instances, Lookup, NodeAddress, NodeRef, Power};
pub use load_balancers::{
    Backend, Balanced, Ingress, LoadBalancers, Service, ServicePort, ServiceRef,
};
pub use metrics::CallMetrics;
pub use provider::{Cloud, ProviderArgs, ProviderName};
pub use routes::{ListedRoute, PodRoutes, Route};
