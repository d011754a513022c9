//! Connecting to the API server.

use std::path::Path;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// Uses the file if one is given, else `KUBECONFIG` or `~/.kube/config`, else the pod's service
/// account. Nothing is sent yet.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Client, Error> {
    Client::try_from(config(kubeconfig).await?).map_err(|error| Error::Config(error.to_string()))
}

/// What [`connect`] uses, for a client with other settings.
pub async fn config(kubeconfig: Option<&Path>) -> Result<Config, Error> {
    let unusable = |error: &dyn std::error::Error| Error::Config(error.to_string());
    let mut config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(|error| unusable(&error))?;
            let options = KubeConfigOptions::default();
            Config::from_custom_kubeconfig(file, &options)
                .await
                .map_err(|error| unusable(&error))?
        }
        None => Config::infer().await.map_err(|error| unusable(&error))?,
    };
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Ok(config)
}

/// Bounds one request. The client's own limit is minutes long, for the sake of watches.
pub async fn within_deadline<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    Ok(tokio::time::timeout(REQUEST_TIMEOUT, request).await.map_err(|_| Error::Timeout)??)
}
