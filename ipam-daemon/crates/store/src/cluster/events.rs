//! Kubernetes events.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use ipkeeper_model::{Owner, Pod};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::PostParams;
use kube::{Api, Client};

use super::within_deadline;

/// Well below the hour for which the API server keeps an event.
const REPEAT_AFTER: Duration = Duration::from_secs(15 * 60);
const MAX_MESSAGE_CHARS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Normal,
    Warning,
}

/// The object that an event is about. `kubectl describe` finds events by its UID.
#[derive(Debug, Clone)]
pub struct Subject(pub ObjectReference);

impl Subject {
    /// As the kubelet does, it gives the name for the UID.
    pub fn node(name: &str) -> Self {
        Self::new(["v1", "Node", "", name, name])
    }

    fn new([api_version, kind, namespace, name, uid]: [&str; 5]) -> Self {
        let some = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        Self(ObjectReference {
            api_version: some(api_version),
            kind: some(kind),
            namespace: some(namespace),
            name: some(name),
            uid: some(uid),
            ..ObjectReference::default()
        })
    }
}

impl From<ObjectReference> for Subject {
    fn from(reference: ObjectReference) -> Self {
        Self(reference)
    }
}

impl From<&Pod> for Subject {
    fn from(pod: &Pod) -> Self {
        Self::new(["v1", "Pod", &pod.namespace, &pod.name, &pod.uid])
    }
}

impl From<&Owner> for Subject {
    fn from(owner: &Owner) -> Self {
        Self::new([&owner.api_version, &owner.kind, &owner.namespace, &owner.name, &owner.uid])
    }
}

/// Posts events in the background. A loop may say the same thing on every pass: repeats are dropped.
#[derive(Clone)]
pub struct Events {
    client: Client,
    source: EventSource,
    said: Arc<Mutex<HashMap<String, Instant>>>,
}

impl Events {
    pub fn new(client: Client, component: &str, host: Option<&str>) -> Self {
        let source =
            EventSource { component: Some(component.to_owned()), host: host.map(str::to_owned) };
        Self { client, source, said: Arc::default() }
    }

    pub fn post(
        &self,
        subject: impl Into<Subject>,
        severity: Severity,
        reason: &str,
        message: &str,
    ) {
        let Subject(object) = subject.into();
        let key = format!(
            "{:?}",
            (&object.kind, &object.namespace, &object.name, &object.uid, reason, message)
        );
        let mut said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        if said.get(&key).is_some_and(|at| at.elapsed() < REPEAT_AFTER) {
            return;
        }
        said.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        said.insert(key.clone(), Instant::now());
        let api = Api::<Event>::namespaced(
            self.client.clone(),
            object.namespace.as_deref().unwrap_or("default"),
        );
        let event = self.event(object, severity, reason, message);
        let said = Arc::clone(&self.said);
        tokio::spawn(async move {
            if let Err(error) = within_deadline(api.create(&PostParams::default(), &event)).await {
                tracing::debug!(%error, "an event was not posted");
                said.lock().unwrap_or_else(PoisonError::into_inner).remove(&key);
            }
        });
    }

    fn event(
        &self,
        object: ObjectReference,
        severity: Severity,
        reason: &str,
        message: &str,
    ) -> Event {
        let now = Some(Time(Timestamp::now()));
        Event {
            metadata: ObjectMeta {
                generate_name: Some("ipkeeper-".to_owned()),
                ..ObjectMeta::default()
            },
            involved_object: object,
            type_: Some(format!("{severity:?}")),
            reason: Some(reason.to_owned()),
            message: Some(message.chars().take(MAX_MESSAGE_CHARS).collect()),
            source: Some(self.source.clone()),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Event::default()
        }
    }
}
