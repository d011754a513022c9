//! The ipkeeper resources, and the two places that keep them: the API server and a local file.

mod append_file;
pub mod cluster;
mod durable;
pub mod embedded;
mod error;
mod release;
pub mod resources;
mod store;

pub use cluster::{KubeStore, fence_node};
pub use durable::{Commit, DurableMap, FileError};
pub use embedded::EmbeddedStore;
pub use error::Error;
pub use release::{Released, release};
pub use store::{Filter, Freshness, Store, Stored};
