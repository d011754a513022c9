use std::net::IpAddr;

use async_trait::async_trait;

use crate::{Error, NodeRef, Result};

/// What a machine's annotations ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wish {
    Nothing,
    /// It cannot be told now, so the machine keeps what it has.
    Unknown,
    Any,
    Address(IpAddr),
}

/// A machine of the cluster, which need not have a Node yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub id: NodeRef,
    pub wish: Wish,
    /// Where to allocate, unless the provider's configuration says.
    pub external_network: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineState {
    /// Every floating IP that the machine has now, anyone's.
    pub addresses: Vec<IpAddr>,
    /// Why its wish is not met.
    pub error: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synced {
    /// One for each machine, in order.
    pub machines: Vec<MachineState>,
    /// Addresses that should have been released, and why they were not.
    pub unreleased: Vec<(IpAddr, Error)>,
}

/// Public addresses for machines.
#[async_trait]
pub trait FloatingIps: Send + Sync {
    /// Meets every wish that it can, and releases our addresses that no machine wants.
    ///
    /// `machines` is the whole cluster. `cluster_uid` tells it from another of the same name.
    async fn sync(&self, cluster_uid: &str, machines: &[Machine]) -> Result<Synced>;
}
