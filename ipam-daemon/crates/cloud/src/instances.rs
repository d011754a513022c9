//! The instances that nodes run on.

use std::net::IpAddr;

use async_trait::async_trait;

use crate::{Error, Result};

/// What the cluster knows of a node, to find its instance by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeRef {
    pub name: String,
    pub provider_id: Option<String>,
    /// The kubelet's `--node-ip`, then the Node's internal addresses, then its name if that is one.
    pub addresses: Vec<IpAddr>,
}

impl NodeRef {
    /// The node's address that traffic for `destination` is routed to.
    pub fn next_hop(&self, destination: IpAddr) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|address| address.is_ipv4() == destination.is_ipv4())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceAddress {
    Internal(IpAddr),
    External(IpAddr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    /// Pods may be running: this covers rebooting, migrating, paused and every unknown state.
    On,
    /// Powered off, with its memory lost. This fences the node's addresses.
    Off,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub provider_id: String,
    /// These three become labels, unless empty.
    pub instance_type: String,
    pub zone: String,
    pub region: String,
    /// The primary address comes first. Addresses that were delivered for pods are left out.
    pub addresses: Vec<InstanceAddress>,
    pub power: Power,
}

/// What the cloud says of one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    Found(Instance),
    /// The instance that the node's provider ID names is certainly gone. This deletes the Node.
    Gone,
    /// Neither can be shown. For example, no instance matches, or several do.
    Unknown(Error),
}

#[async_trait]
pub trait Instances: Send + Sync {
    /// One answer for each node, in order. `nodes` is always the whole cluster.
    async fn find(&self, nodes: &[NodeRef]) -> Result<Vec<Lookup>>;

    /// The same for a few nodes, with no list of all instances. `found` is another node whose
    /// instance was found lately, which a cloud may need to show that one of these is gone.
    async fn find_few(&self, nodes: &[NodeRef], found: Option<&NodeRef>) -> Result<Vec<Lookup>>;
}
