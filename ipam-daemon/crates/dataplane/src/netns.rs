//! A pod's network namespace.

use std::{
    fs::{self, File},
    io,
    net::IpAddr,
    os::{
        fd::{AsRawFd, RawFd},
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    process,
    sync::Arc,
};

use nix::{
    libc,
    sched::{CloneFlags, setns},
};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::{Error, error::During, kernel::socket::Socket, worker::blocking};

/// Where container runtimes mount their namespaces.
const NETNS_DIRS: [&str; 2] = ["/var/run/netns", "/var/run/docker/netns"];
const OWN_NETNS: &str = "/proc/thread-self/ns/net";

/// An open network namespace other than the host's. It keeps the namespace alive, so drop it soon.
#[derive(Clone, Debug)]
pub struct Netns {
    file: Arc<File>,
    /// It is opened at its first use, so that an ADD that waits takes one descriptor less.
    socket: Arc<Mutex<Option<Socket>>>,
}

impl Netns {
    /// Refuses a missing path, a file that is no network namespace, and the host's own. After
    /// [`Error::Kernel`] it is unknown whether the namespace exists.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let missing = |cause: io::Error| match cause.raw_os_error() {
            None
            | Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP | libc::ENAMETOOLONG | libc::ENXIO) => {
                Error::NetnsMissing { path: path.to_owned(), cause }
            }
            // Any other error, such as a lack of descriptors, says nothing about the namespace.
            Some(_) => Error::Kernel { action: format!("open {path:?}"), cause },
        };
        // Opening a FIFO would block otherwise.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let file = file.map_err(missing)?;
        let theirs = file.metadata().map_err(missing)?;
        let ours = fs::metadata(OWN_NETNS).during("find the host's namespace")?;
        if theirs.dev() != ours.dev() {
            return Err(Error::NotANetns(path.to_owned()));
        }
        if theirs.ino() == ours.ino() {
            return Err(Error::HostNetns(path.to_owned()));
        }
        #[expect(unsafe_code, reason = "no safe call tells the kind of a namespace")]
        // SAFETY: the descriptor is open, and the request takes no argument.
        let kind = unsafe { libc::ioctl(file.as_raw_fd(), libc::NS_GET_NSTYPE) };
        if kind != libc::CLONE_NEWNET {
            return Err(Error::NotANetns(path.to_owned()));
        }
        Ok(Self { file: Arc::new(file), socket: Arc::default() })
    }

    /// Whether any interface in the namespace has the address.
    pub async fn has_address(&self, address: IpAddr) -> Result<bool, Error> {
        let netns = self.clone();
        blocking(move || netns.holds(address)).await
    }

    /// The path of a runtime's namespace that has the address.
    pub async fn find_with_address(address: IpAddr) -> Result<Option<PathBuf>, Error> {
        blocking(move || {
            for path in mounted_namespaces().during("list the runtime's namespaces")? {
                match Self::open(&path) {
                    Ok(netns) if netns.holds(address)? => return Ok(Some(path)),
                    Err(error @ Error::Kernel { .. }) => return Err(error),
                    _ => {}
                }
            }
            Ok(None)
        })
        .await
    }

    fn holds(&self, address: IpAddr) -> Result<bool, Error> {
        let addresses = self.socket()?.addresses().during("list the pod's addresses")?;
        Ok(addresses.iter().any(|found| found.network.ip() == address))
    }

    pub(crate) fn socket(&self) -> Result<MappedMutexGuard<'_, Socket>, Error> {
        let mut slot = self.socket.lock();
        let open = || self.run(|| Socket::route().during("open netlink in the pod's namespace"));
        let socket = slot.take().map_or_else(open, Ok)?;
        Ok(MutexGuard::map(slot, |slot| slot.insert(socket)))
    }

    pub(crate) fn fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub(crate) fn run<T>(&self, job: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        enter(&self.file, job).during("enter the pod's namespace")?
    }
}

fn mounted_namespaces() -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in NETNS_DIRS {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            other => other?,
        };
        for entry in entries {
            paths.push(entry?.path());
        }
    }
    Ok(paths)
}

/// This thread goes there itself, because an ADD would have to wait for another to start and end.
fn enter<T>(netns: &File, job: impl FnOnce() -> T) -> io::Result<T> {
    let home = File::open(OWN_NETNS)?;
    setns(netns, CloneFlags::CLONE_NEWNET)?;
    let _visit = Visit { home };
    Ok(job())
}

/// Takes the thread back when it is dropped, as after a panic.
struct Visit {
    home: File,
}

impl Drop for Visit {
    fn drop(&mut self) {
        if let Err(error) = setns(&self.home, CloneFlags::CLONE_NEWNET) {
            // The thread would go on to take the pod's network for the node's.
            tracing::error!(%error, "cannot return from a pod's namespace, so the daemon must restart");
            process::abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_what_is_not_a_pods_namespace() {
        let open = |path: &str| Netns::open(Path::new(path)).unwrap_err();
        assert!(matches!(open("/no/such/netns"), Error::NetnsMissing { .. }));
        assert!(matches!(open("/dev/null"), Error::NotANetns(_)));
        assert!(matches!(open("/proc/self/ns/uts"), Error::NotANetns(_)));
        assert!(matches!(open("/proc/self/ns/net"), Error::HostNetns(_)));
    }
}
