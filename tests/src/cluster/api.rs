//! JSON over HTTPS to the API server.

use std::fs;
use std::path::Path;
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::{Certificate, Identity};
use serde_json::{Value, json};

use crate::Machine;

/// A refusal by the API server, or with code 0 a failure to reach it.
#[derive(Clone, Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

/// A connection as cluster admin, or as the bearer of a token.
#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: Option<String>,
}

impl Api {
    pub(super) fn connect(from: &Machine, url: &str, pki: &Path, token: Option<String>) -> Self {
        // An error means that another test has installed it.
        #[allow(deprecated, reason = "ring is the provider that the product links")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let read = |name: &str| fs::read(pki.join(name)).unwrap();
        let mut builder = Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(120))
            .tls_certs_only([Certificate::from_pem(&read("ca.crt")).unwrap()]);
        if token.is_none() {
            builder = builder.identity(
                Identity::from_pem(&[read("admin.crt"), read("admin.key")].concat()).unwrap(),
            );
        }
        // The client's own thread inherits the namespace, and opens every connection there.
        Self { client: from.enter(|| builder.build().unwrap()), url: url.to_owned(), token }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let unreachable =
            |error: reqwest::Error| ApiError { code: 0, message: format!("{error:?}") };
        let mut request =
            self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if !body.is_null() {
            request = request.header("Content-Type", content_type).body(body.to_string());
        }
        let response = request.send().map_err(unreachable)?;
        let (status, text) = (response.status(), response.text().map_err(unreachable)?);
        let reply = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(text.as_str()));
        if status.is_success() {
            return Ok(reply);
        }
        Err(ApiError {
            code: status.as_u16(),
            message: reply["message"].as_str().unwrap_or(&text).to_owned(),
        })
    }

    /// Any call. A PATCH is a merge patch, and a reply that is not JSON comes back as a string.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Result<Value, ApiError> {
        self.send(
            method,
            path,
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" },
            body,
        )
    }

    /// The objects of a well-known kind: in one namespace, or with `None` in the whole cluster.
    #[track_caller]
    pub fn objects(&self, kind: &str, namespace: Option<&str>) -> Objects {
        self.objects_of(api_version(kind), kind, namespace)
    }

    pub fn objects_of(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Objects {
        let root = if api_version == "v1" { "api" } else { "apis" };
        let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        let kind = kind.to_lowercase();
        let plural = match kind.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None => format!("{kind}{}", if kind.ends_with('x') { "es" } else { "s" }),
        };
        Objects { api: self.clone(), path: format!("/{root}/{api_version}{scope}/{plural}") }
    }

    /// Creates or updates an object by server-side apply: fields left out since the last time go.
    pub fn try_apply(&self, object: &Value) -> Result<Value, ApiError> {
        let [version, kind, name] =
            [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]].map(|field| {
                field.as_str().expect("an object needs apiVersion, kind and metadata.name")
            });
        let objects = self.objects_of(version, kind, object["metadata"]["namespace"].as_str());
        let path = format!("{}/{name}?fieldManager=tests&force=true", objects.path);
        self.send("PATCH", &path, "application/apply-patch+yaml", object)
    }
}

#[track_caller]
pub(super) fn api_version(kind: &str) -> &'static str {
    match kind {
        "ConfigMap" | "Event" | "Namespace" | "Node" | "Pod" | "Secret" | "Service"
        | "ServiceAccount" => "v1",
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "CronJob" | "Job" => "batch/v1",
        "IPClaim" | "IPHistory" | "IPIndex" | "IPNode" | "IPRouter" | "IPSubnet" | "StaticIP" => {
            "ipkeeper.generals.space/v1"
        }
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "Lease" => "coordination.k8s.io/v1",
        "NetworkPolicy" => "networking.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        _ => panic!("the API version of {kind} is not known: use objects_of"),
    }
}

/// The objects of one kind. A name may end in a subresource, as in `node1/status`.
#[derive(Clone)]
pub struct Objects {
    api: Api,
    path: String,
}

impl Objects {
    /// Any call on one object, or with an empty name on the collection.
    pub fn request(&self, method: &str, name: &str, body: &Value) -> Result<Value, ApiError> {
        self.api.request(method, format!("{}/{name}", self.path).trim_end_matches('/'), body)
    }

    #[track_caller]
    fn unless_absent(&self, method: &str, name: &str, body: &Value) -> Option<Value> {
        match self.request(method, name, body) {
            Err(ApiError { code: 404, .. }) => None,
            reply => Some(reply.unwrap()),
        }
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Option<Value> {
        self.unless_absent("GET", name, &Value::Null)
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        self.labelled("")
    }

    #[track_caller]
    pub fn labelled(&self, selector: &str) -> Vec<Value> {
        let mut list = self
            .api
            .request("GET", &format!("{}?labelSelector={selector}", self.path), &Value::Null)
            .unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.request("POST", "", object).unwrap()
    }

    /// A merge patch: null removes a field, and a list replaces the whole list.
    #[track_caller]
    pub fn patch(&self, name: &str, patch: &Value) -> Value {
        self.request("PATCH", name, patch).unwrap()
    }

    /// Starts the deletion, if the object exists.
    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.unless_absent("DELETE", name, &json!({"propagationPolicy": "Background"}));
    }

    #[track_caller]
    pub fn force_delete(&self, name: &str) {
        self.unless_absent("DELETE", name, &json!({"gracePeriodSeconds": 0}));
    }
}
