//! What every store of claims can do, the operations that work on any of them, and the file format
//! that the embedded store shares with the node's journal.

mod append_file;
mod durable;
mod error;
mod fence;
mod indexes;
mod perform;
mod release;
mod store;
mod unreadable;

pub use durable::{Commit, DurableMap, FileError};
pub use error::Error;
pub use fence::fence_node;
pub use indexes::Indexes;
pub use perform::{conflict_as_reply, perform, send};
pub use release::{Released, release};
pub use store::{Filter, Freshness, Store, Stored};
pub use unreadable::Unreadable;
