//! The harness for scenarios that drive the built binaries.
//!
//! A [`Sandbox`] is one node with no cluster, ready in milliseconds. A [`Cluster`] is a real
//! Kubernetes started by `hack/lab`. Both are made of [`Machine`]s. Helpers panic when they fail;
//! those named `try_` return the failure instead.

pub mod audit;
mod cluster;
mod cni;
pub mod docs;
mod machine;
pub mod openstack;
mod paths;
mod probe;
mod process;
mod prometheus;
mod sandbox;
pub mod tencent;
mod traffic;
mod version;
mod wait;
mod witness;

pub use cluster::{
    Api, ApiError, Block, Cluster, ClusterOptions, Event, Install, Namespace, Objects, Pod,
    Workload, annotation,
};
pub use cni::Cni;
pub use machine::{Container, Machine, Output};
pub use paths::{binaries, command, repository};
pub use probe::{PORT, Reply, Server};
pub use process::Process;
pub use prometheus::Prometheus;
pub use sandbox::Sandbox;
pub use serde_json::{Value, json};
pub use traffic::Traffic;
pub use version::{Version, binary};
pub use wait::{Outcome, eventually, throughout, within};
pub use witness::{Answer, Witness};
