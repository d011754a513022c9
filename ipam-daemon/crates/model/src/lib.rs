//! Addresses, pools, identities and claim transitions. State and time go in; a decision comes out.
//!
//! A [`Pod`] and its [`Workload`] make a [`PodRequest`], which is [`Resolved`] to a [`Pool`]. Seen
//! from a [`Site`], the pool has [`Candidates`]. [`choose`] then says which [`Claim`] to take or to
//! create, and [`steps`] has the order in which claims are read and written.

mod address;
mod allowance;
mod block;
mod candidates;
mod choice;
mod claim;
mod connection;
mod digest;
mod escape;
mod failover;
mod gateways;
mod give_up;
pub mod history;
mod identity;
mod index;
mod input;
mod link;
mod list;
mod mac;
mod namespace_default;
mod network_request;
mod overlap;
mod owner;
mod pool;
mod pool_ref;
mod public_address;
mod reason;
mod release;
mod replica;
mod request;
mod resolve;
mod rollout;
mod set;
mod set_aside;
mod site;
mod spelling;
mod standing;
mod steering;
pub mod steps;
mod subnet;
mod usage;
mod wait;
mod workload;

pub use address::{Family, claim_name, parse_address, parse_claim_name};
pub use allowance::{Allowance, IndexedLimits};
pub use block::{Block, ClaimedRows, Rows};
pub use candidates::{Candidates, Preference};
pub use choice::{Choice, Obstacle, choose, pod_in_sentence, surplus, verify};
pub use claim::{Claim, ClaimRecord, Claimant, Evidence, Holder, Successor};
pub use connection::Connection;
pub use escape::{is_unprintable, printable, printable_json};
pub use failover::{ARMING_WINDOW, Failover, FailoverPolicy, Leased, NodeLease};
pub use gateways::Gateways;
pub use give_up::{GiveUp, InterfaceGrant};
pub use identity::{Identity, JOB_INDEX_KEY};
pub use index::{EntryState, FEW_ENTRIES, Index, IndexEntry, IndexName, Lookup, Reading};
pub use input::{InputError, InputFault, MAX_LIST_BYTES};
pub use link::{Attach, LinkRef, NodeLink, Segment};
pub use list::AddressList;
pub use mac::Mac;
pub use namespace_default::NamespaceDefault;
pub use network_request::{NetworkSource, PRIMARY_IFNAME, latest_network_claims};
pub use overlap::first_overlaps;
pub use owner::Owner;
pub use pool::{Placement, Pool};
pub use pool_ref::PoolRef;
pub use public_address::{PUBLIC_PERMISSION_KEY, PublicAddress};
pub use reason::{Diagnosis, Explain, Reason};
pub use release::ReleasePolicy;
pub use replica::Marks;
pub use request::{
    ANNOTATION_PREFIX, AddressRequest, Annotations, IDENTITY_KEY, Rollout, SOURCE_KEYS, Source,
    misspelt_annotations, own_annotations,
};
pub use resolve::{PoolEntry, ResolveError, Resolved};
pub use rollout::{BrokenRevision, Surge};
pub use set::AddressSet;
pub use set_aside::{SetAside, Withholders};
pub use site::{Access, Lan, Refusal, Restriction, Site};
pub use spelling::nearest;
pub use standing::{GrantedClaim, Standing};
pub use subnet::{SUBNET_LABEL_PREFIX, Subnet};
pub use usage::{Occupancy, Usage};
pub use wait::Wait;
pub use workload::{Kind, Pod, PodRequest, Reference, Workload};

#[cfg(test)]
mod tests;
