//! Addresses, pools, identities and claim transitions. State and time go in; a decision comes out.
//!
//! A [`Pod`] and its [`Workload`] resolve to a [`Want`]. The [`Pool`] that it names, seen from a
//! [`Site`], makes an [`Offer`]. [`plan`] then says which [`Claim`] to take or to create.

mod address;
mod ask;
mod claim;
mod explain;
mod gateways;
mod input;
mod list;
mod offer;
mod owner;
mod plan;
mod pool;
mod release;
mod set;
mod site;
mod subnet;
mod workload;

pub use address::{Family, claim_name, parse_address, parse_claim_name};
pub use ask::{ANNOTATION_PREFIX, Annotations, Ask, Rollout, Source, own_annotations};
pub use claim::{Claim, Evidence, Holder, Successor, Taker};
pub use explain::Explain;
pub use gateways::Gateways;
pub use input::{InputError, InputFault, MAX_LIST_BYTES};
pub use list::AddressList;
pub use offer::{Offer, Preference};
pub use owner::Owner;
pub use plan::{Obstacle, Plan, plan, surplus, verify};
pub use pool::{Placement, Pool, PoolRef};
pub use release::Release;
pub use set::AddressSet;
pub use site::{Access, Lan, Refusal, Site, Taboo};
pub use subnet::{SUBNET_LABEL_PREFIX, Subnet};
pub use workload::{Kind, Pod, Reference, Want, Workload};

#[cfg(test)]
mod tests;
