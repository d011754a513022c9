//! The unix socket, for root only.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use ipkeeper_proto::DESCRIPTORS;
use ipkeeper_proto::v1::node_server::{NodeServer, SERVICE_NAME};
use tokio::net::{UnixListener, UnixStream};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use super::daemon::Daemon;
use super::service::Service;

const READINESS_POLL: Duration = Duration::from_millis(100);

/// Removes the socket when dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

pub fn bind(path: &Path) -> anyhow::Result<(UnixListener, SocketFile)> {
    let shown = path.display();
    if let Ok(existing) = std::fs::symlink_metadata(path) {
        if !existing.file_type().is_socket() {
            bail!("{shown} exists and is not a socket; remove it, or choose another --bind-socket");
        }
        if std::os::unix::net::UnixStream::connect(path).is_ok() {
            bail!("another daemon listens on {shown}; stop it, or choose another --bind-socket");
        }
        std::fs::remove_file(path)
            .with_context(|| format!("cannot remove the old socket {shown}"))?;
    }
    let listen = || {
        if let Some(folder) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let listener = UnixListener::bind(path)?;
        std::fs::set_permissions(path, Permissions::from_mode(0o600))?;
        io::Result::Ok(listener)
    };
    let listener = listen().with_context(|| {
        format!("cannot listen on {shown}; run as root, or choose another --bind-socket")
    })?;
    Ok((listener, SocketFile(path.to_owned())))
}

/// The file's mode can be changed by anyone who mounts it, so each caller is checked too.
fn is_root(connection: &io::Result<UnixStream>) -> bool {
    let Ok(stream) = connection else { return true };
    let uid = stream.peer_cred().map(|caller| caller.uid()).ok();
    if uid != Some(0) {
        tracing::warn!(?uid, "refused a caller that is not root");
    }
    uid == Some(0)
}

/// Serves until the daemon is stopping and the calls under way have ended.
pub async fn serve(listener: UnixListener, daemon: Arc<Daemon>) -> anyhow::Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    report_health(&reporter, &daemon).await;
    tokio::spawn({
        let daemon = Arc::clone(&daemon);
        async move {
            while !report_health(&reporter, &daemon).await {
                tokio::time::sleep(READINESS_POLL).await;
            }
        }
    });
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let mut stopping = daemon.stopping.subscribe();
    let stopped = async move { drop(stopping.wait_for(|stopping| *stopping).await) };
    let server = tonic::transport::Server::builder()
        .add_service(NodeServer::new(Service(daemon)))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok(server
        .serve_with_incoming_shutdown(UnixListenerStream::new(listener).filter(is_root), stopped)
        .await?)
}

/// Returns whether the daemon is ready, which it then stays.
async fn report_health(reporter: &HealthReporter, daemon: &Daemon) -> bool {
    let ready = daemon.not_ready().is_none();
    for service in ["", SERVICE_NAME] {
        reporter
            .set_service_status(
                service,
                if ready { ServingStatus::Serving } else { ServingStatus::NotServing },
            )
            .await;
    }
    ready
}
