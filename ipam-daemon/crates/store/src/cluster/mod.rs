//! The store on a Kubernetes API server, and what else ipkeeper reads and writes there.

mod claims;
mod client;
mod events;
mod fence;
mod labels;
mod nodes;
mod pods;
mod workloads;

pub use claims::KubeStore;
pub use client::{config, connect, within_deadline};
pub use events::{Events, Severity, Subject};
pub use fence::fence_node;
pub use labels::selector;
pub use nodes::{NodeFacts, OUT_OF_SERVICE_TAINT, is_out_of_service};
pub use pods::{controller_of, pod_facts};
pub use workloads::{
    WorkloadObject, WorkloadSpec, read_chain, read_workload, workload_facts, workload_resource,
};
