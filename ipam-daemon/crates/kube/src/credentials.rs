//! The credentials of a long-running process. They are read again when the API server rejects them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ipkeeper_store::Error;
use kube::client::ClientBuilder;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::time::sleep;
use tower::limit::ConcurrencyLimitLayer;

use crate::client::{config, within_deadline};
use crate::streamed::ask_for_latest_state;

/// How often rejected credentials are read again and tried.
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// Each request takes a connection of its own. A watch counts only until it has started.
const REQUESTS_AT_ONCE: usize = 48;

#[derive(Clone)]
pub struct Credentials {
    client: Client,
    current: Arc<Current>,
}

struct Current {
    kubeconfig: Option<PathBuf>,
    adjust: fn(&mut Config),
    client: Mutex<Client>,
    rejected: AtomicBool,
}

impl Credentials {
    /// Uses the file if one is given, else `KUBECONFIG` or `~/.kube/config`, else the pod's
    /// service account. Nothing is sent yet.
    pub async fn load(kubeconfig: Option<&Path>) -> Result<Self, Error> {
        Self::load_with(kubeconfig, |_| {}).await
    }

    /// The same, with other settings for the client.
    pub async fn load_with(
        kubeconfig: Option<&Path>,
        adjust: fn(&mut Config),
    ) -> Result<Self, Error> {
        let first = connect(kubeconfig, adjust).await?;
        let namespace = first.default_namespace().to_owned();
        let current = Arc::new(Current {
            kubeconfig: kubeconfig.map(Path::to_owned),
            adjust,
            client: Mutex::new(first),
            rejected: AtomicBool::new(false),
        });
        let shared = Arc::clone(&current);
        let forward = tower::service_fn(move |mut request: http::Request<_>| {
            ask_for_latest_state(request.uri_mut());
            let (current, client) = (Arc::clone(&shared), shared.client.lock().clone());
            async move {
                let response = client.send(request).await?;
                if response.status() == 401 && !current.rejected.swap(true, Ordering::Relaxed) {
                    tracing::warn!("{}", Error::Unauthorized);
                    tokio::spawn(current.renew());
                }
                Ok::<_, kube::Error>(response)
            }
        });
        Ok(Self { client: Client::new(forward, namespace), current })
    }

    /// It always sends with the latest credentials.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Open watches outlive a rejected token, so nothing else would show this.
    pub fn is_rejected(&self) -> bool {
        self.current.rejected.load(Ordering::Relaxed)
    }
}

impl Current {
    /// Ends when the API server accepts the credentials, whether they were replaced or not.
    async fn renew(self: Arc<Self>) {
        loop {
            let fresh = connect(self.kubeconfig.as_deref(), self.adjust).await;
            let client = fresh.unwrap_or_else(|_| self.client.lock().clone());
            if let Ok(_) | Err(Error::Refused(_)) =
                within_deadline(client.list_core_api_versions()).await
            {
                *self.client.lock() = client;
                self.rejected.store(false, Ordering::Relaxed);
                return tracing::info!("the API server accepts the credentials again");
            }
            sleep(RETRY_PERIOD).await;
        }
    }
}

async fn connect(kubeconfig: Option<&Path>, adjust: fn(&mut Config)) -> Result<Client, Error> {
    let mut config = config(kubeconfig, None).await?;
    adjust(&mut config);
    let builder = ClientBuilder::try_from(config);
    let builder = builder.map_err(|error| Error::Config(error.to_string()))?;
    Ok(builder.with_layer(&ConcurrencyLimitLayer::new(REQUESTS_AT_ONCE)).build())
}
