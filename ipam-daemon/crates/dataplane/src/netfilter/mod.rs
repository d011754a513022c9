//! nftables and conntrack, by netlink. The numbers are those of the kernel's `nf_tables.h` and
//! `nfnetlink_conntrack.h`.

pub mod conntrack;
pub mod firewall;
mod message;
mod ruleset;

pub use ruleset::Ruleset;
