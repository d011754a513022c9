//! `export` and `import`, by which a rebuilt cluster gives each workload its old address.

mod document;
mod entries;
pub mod export;
pub mod import;
mod restore;

use anyhow::{Result, bail};

use crate::backend::{Backend, Target};
use crate::view::Source;

/// A node knows only its own addresses, and a part of a backup would pass for the whole.
async fn connect_to_whole(target: &Target) -> Result<Backend> {
    let backend = target.connect().await?;
    if let source @ Source::Node(_) = backend.source() {
        bail!("{source} does not keep the cluster's reservations; give --kubeconfig");
    }
    Ok(backend)
}
