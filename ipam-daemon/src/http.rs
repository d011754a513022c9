//! Probes and metrics.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::{MethodRouter, get};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Says what is wrong, if anything is.
pub type Probe = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;

/// Serves `/healthz`, `/readyz` and `/metrics` until it fails.
pub async fn serve(
    address: SocketAddr,
    registry: Registry,
    live: Probe,
    ready: Probe,
) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another --http-address"))?;
    let registry = Arc::new(registry);
    let metrics = async move || {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
        encoded
            .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes = Router::new()
        .route("/healthz", probe(live))
        .route("/readyz", probe(ready))
        .route("/metrics", get(metrics));
    Ok(axum::serve(listener, routes).await?)
}

fn probe(probe: Probe) -> MethodRouter {
    get(async move || match probe() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(fault) => (StatusCode::SERVICE_UNAVAILABLE, fault + "\n"),
    })
}
