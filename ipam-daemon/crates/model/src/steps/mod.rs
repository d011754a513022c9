//! The order of the steps by which an address is acquired, fenced and handed over, and an index
//! counted and pruned.
//!
//! Each procedure is a machine that does no I/O. `start` gives its first request, and `resume` takes
//! the reply and gives the next request or the outcome. The daemon and the controller only perform
//! these requests. The model check answers the same machines in every possible order, so a change
//! made here is checked.
//!
//! The type parameter `S` is a claim as it was read, with the version that a write must name. A
//! reply that does not fit its request counts as a conflict, which never grants anything.

mod acquire;
mod count;
mod evict;
mod exchange;
mod fence;
mod prune;
mod undo;

pub use acquire::{AcquireInput, AcquireOutcome, AcquireRequest, Acquisition, Denial, Knowledge};
pub use count::Counting;
pub use evict::{EvictOutcome, EvictRequest, Evicting};
pub use exchange::{AddressInUse, Freshness, Next, Occupant, Reply, StoreRequest, Versioned};
pub use fence::{FenceRequest, Fencing, Lapse};
pub use prune::{PruneRequest, Pruning};
pub use undo::{Taken, Undo};
