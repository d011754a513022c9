//! Network sysctls of the calling thread's namespace, named by their path below `/proc/sys/net`.

use std::{fs, io, path::PathBuf};

use crate::{Error, error::During};

fn path(name: &str) -> PathBuf {
    PathBuf::from("/proc/sys/net").join(name)
}

pub fn is(name: &str, value: &str) -> bool {
    fs::read_to_string(path(name)).is_ok_and(|current| current.trim() == value)
}

/// Writes only on a difference, since writing some of them resets others. Returns whether it wrote.
/// A setting that is absent belongs to a link that has gone, or to a kernel without IPv6.
pub fn ensure(name: &str, value: &str) -> Result<bool, Error> {
    if is(name, value) {
        return Ok(false);
    }
    match fs::write(path(name), value) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true).during(format_args!("set net/{name} to {value}")),
    }
}
