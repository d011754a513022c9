//! nftables and conntrack, by netlink. The numbers are those of the kernel's `nf_tables.h` and
//! `nfnetlink_conntrack.h`.

mod bridged;
pub mod conntrack;
pub mod firewall;
mod message;
mod routed;
mod syntax;

pub use bridged::BridgedRules;
pub use routed::RoutedRules;
