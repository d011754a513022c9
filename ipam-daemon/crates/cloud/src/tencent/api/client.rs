use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jiff::Timestamp;
use reqwest::header;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::action::Action;
use super::{Keys, failure, sign};
use crate::tencent::config::Access;
use crate::{CallMetrics, Error, ErrorKind, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The reply to a write. For one that runs on, the request's ID is also the task's.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Receipt {
    pub request_id: String,
}

pub struct Client {
    http: reqwest::Client,
    access: Access,
    metrics: CallMetrics,
    /// When each action may next be sent.
    turns: Mutex<HashMap<&'static str, Instant>>,
}

impl Client {
    pub fn new(access: Access, metrics: CallMetrics) -> Result<Self> {
        crate::provider::install_tls_provider();
        let mut builder = reqwest::Client::builder()
            .timeout(REQUEST_TIMEOUT)
            .user_agent(concat!("ipkeeper/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry the token to another host.
            .redirect(reqwest::redirect::Policy::none());
        if access.endpoint.url("cvm").is_some_and(|url| url.scheme() == "http") {
            // With no TLS in use, a machine without CA certificates is no fault.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|cause| {
            Error::new(
                ErrorKind::Config,
                format!("cannot set up HTTPS: {}", failure::causes(cause)),
            )
        })?;
        Ok(Self { http, access, metrics, turns: Mutex::default() })
    }

    pub fn region(&self) -> &str {
        &self.access.region
    }

    /// Sends a request, and again for as long as that is harmless. A write that may have happened
    /// is not resent: it fails as `Unavailable`, for [`converge`] to handle.
    pub async fn call<T: DeserializeOwned>(&self, action: Action, request: Value) -> Result<T> {
        let body = request.to_string();
        let reply = (|| self.attempt(action, &body))
            .retry(backoff())
            .when(|error| {
                error.kind == ErrorKind::Throttled || (action.only_reads() && error.is_transient())
            })
            .await?;
        serde_json::from_value(reply).map_err(|cause| unusable(action, cause))
    }

    /// A write that is complete when it is answered.
    pub async fn write(&self, action: Action, request: Value) -> Result<()> {
        self.call::<Receipt>(action, request).await.map(drop)
    }

    async fn attempt(&self, action: Action, body: &str) -> Result<Value> {
        tokio::time::sleep_until(self.turn(action)).await;
        let keys = self.access.credentials.current(&self.http).await?;
        let started = Instant::now();
        let reply =
            self.exchange(action, body, &keys).await.and_then(|bytes| open(action, &bytes, &keys));
        let failure = reply.as_ref().err();
        self.metrics.observe(
            action.service.name,
            action.name,
            started.elapsed(),
            failure.map(|error| error.kind),
        );
        if failure.is_some_and(|error| error.code == "AuthFailure.TokenFailure") {
            self.access.credentials.forget().await;
        }
        reply
    }

    /// Spaces requests evenly, at four fifths of the limit, since the network bunches them.
    fn turn(&self, action: Action) -> Instant {
        let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let turn = turns.get(action.name).map_or(now, |next| now.max(*next));
        turns.insert(
            action.name,
            turn + Duration::from_millis(1250) / action.service.requests_per_second,
        );
        turn
    }

    async fn exchange(&self, action: Action, body: &str, keys: &Keys) -> Result<Vec<u8>> {
        let url = self.access.endpoint.url(action.service.name).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                format!("\"endpoint\" gives no URL for {}", action.service.name),
            )
        })?;
        let (host, now) = (url.authority().to_owned(), Timestamp::now());
        let mut request = self
            .http
            .post(url)
            .header(header::CONTENT_TYPE, sign::CONTENT_TYPE)
            .header(
                header::AUTHORIZATION,
                sign::authorization(keys, action.service.name, &host, now, body),
            )
            .header("X-TC-Action", action.name)
            .header("X-TC-Version", action.service.version)
            .header("X-TC-Region", self.region())
            .header("X-TC-Timestamp", now.as_second())
            .header("X-TC-Language", "en-US")
            .body(body.to_owned());
        if let Some(token) = &keys.token {
            request = request.header("X-TC-Token", token.expose_secret());
        }
        let reply = async { request.send().await?.error_for_status()?.bytes().await };
        reply.await.map(Vec::from).map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                format!("{action}: no answer from {host}: {}", failure::causes(cause)),
            )
        })
    }
}

/// Runs a step that reads the cloud and then writes what is missing, again if a write's fate is unknown.
pub async fn converge<T, F: Future<Output = Result<T>>>(step: impl FnMut() -> F) -> Result<T> {
    step.retry(backoff()).when(|error| error.kind == ErrorKind::Unavailable).await
}

fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(150))
        .with_max_times(4)
        .with_jitter()
}

/// Takes the reply out of its envelope. Errors come with HTTP status 200.
fn open(action: Action, bytes: &[u8], keys: &Keys) -> Result<Value> {
    let mut envelope: Value =
        serde_json::from_slice(bytes).map_err(|cause| unusable(action, cause))?;
    drop_nulls(&mut envelope);
    let reply = envelope.get_mut("Response").map(Value::take).unwrap_or_default();
    let request_id = reply["RequestId"]
        .as_str()
        .ok_or_else(|| unusable(action, "it has no Response.RequestId"))?;
    if let Some(error) = reply.get("Error") {
        let text = |key: &str| keys.redact(error[key].as_str().unwrap_or_default());
        let error = failure::refusal(action, &text("Code"), &text("Message"));
        tracing::info!(%action, request_id, code = error.code, "Tencent Cloud refused a request");
        return Err(error);
    }
    if action.only_reads() {
        tracing::debug!(%action, request_id, "read from Tencent Cloud");
    } else {
        tracing::info!(%action, request_id, "wrote to Tencent Cloud");
    }
    Ok(reply)
}

/// Any member may be null, whatever the specification says. It then counts as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub(super) fn unusable(action: Action, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("{action}: the reply is unusable: {cause}"))
}
