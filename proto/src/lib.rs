//! The gRPC API of the ipkeeper node daemon.

#[cfg(test)]
mod released;

use prost::Message;

/// Version 1. It only ever gains fields and calls.
pub mod v1 {
    tonic::include_proto!("ipkeeper.v1");
}

/// The encoded descriptors, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Where the daemon listens unless told otherwise.
pub const DEFAULT_SOCKET: &str = "/var/run/ipkeeper/ipkeeper.sock";

/// Where the daemon keeps its files unless told otherwise.
pub const DEFAULT_STATE_DIR: &str = "/var/lib/ipkeeper";

/// The folder, below the state folder, in which the plugin notes a DEL that the daemon missed.
/// A note is an empty file named `<container ID>:<interface>`; neither part may hold a colon.
pub const MISSED_DEL_DIR: &str = "missed-del";

impl v1::Failure {
    /// Wraps the failure in a status, as its details.
    pub fn into_status(self, code: tonic::Code) -> tonic::Status {
        let message = format!("{}; {}", self.cause, self.fix);
        tonic::Status::with_details(code, message, self.encode_to_vec().into())
    }

    /// The failure that the daemon sent, or `None` if the status came from the transport.
    pub fn from_status(status: &tonic::Status) -> Option<Self> {
        Self::decode(status.details()).ok().filter(|failure| !failure.reason.is_empty())
    }
}
