//! Namespaces, links, routes, neighbours and nftables, by netlink.
//!
//! [`Host`] is the way in. It hands work to two threads, so that ADD waits only for other pods:
//!
//! - The thread `pods` makes every change that belongs to a pod. A repair therefore cannot
//!   interleave with wiring, or bring back what was just unwired.
//! - The thread `network` keeps the routes to other nodes and the masquerade, and runs the audit
//!   that compares the kernel with what is wanted. It may wait for `pods`, never the reverse.
//!
//! `attach` has a module for each way to connect a pod to the node, and `reach` has one for each
//! way that traffic finds a pod. `segments` serves the networks that have their own link and
//! gateway. [`isolation`] keeps other traffic from a pod, and `leases` silences one whose time is up.

mod attach;
mod audit;
mod endpoint;
mod error;
mod events;
mod gateways;
mod host;
mod host_link;
pub mod isolation;
mod kernel;
mod leases;
mod mac;
mod memory;
mod netfilter;
mod netns;
mod network;
mod node_network;
mod other_networks;
mod pods;
mod probe;
mod problems;
mod reach;
mod router_socket;
mod segments;
mod survey;
mod topology;
mod watch;
mod worker;

pub use endpoint::{Endpoint, LINK_PREFIX, Mode, PodAddress, Wired, host_link_name};
pub use error::{Error, LinkFault};
pub use host::Host;
pub use host_link::HostLink;
pub use ipkeeper_model::Mac;
pub use mac::mac_for;
pub use memory::{return_free_memory, return_large_blocks_at_once, share_one_heap};
pub use netns::Netns;
pub use network::{Network, NodeRoute, RoutingIds};
pub use other_networks::OtherNetworks;
pub use router_socket::{MAX_KEY_BYTES, connect_to_router};
pub use topology::{HostLan, Topology};
