//! Simulated nodes. Each has its own token, opens the watches that the real daemon has open, and
//! repeats that daemon's periodic reads.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ipkeeper_tests::audit::{DAEMON, Mark};
use ipkeeper_tests::{Value, eventually, json};
use nix::sched::{CloneFlags, unshare};
use reqwest::{Certificate, Client, Method};
use tokio::runtime::Runtime;
use tokio::time::sleep;

use crate::allocations::NODE;
use crate::rig::Rig;
use crate::seed;

/// A daemon's watch ends after this many seconds, and is opened again.
const WATCH_SECONDS: u64 = 290;
const READ_PERIOD: Duration = Duration::from_secs(20);
const PERIODIC_READS: [&str; 2] = [
    "/api/v1/nodes?fieldSelector=metadata.name%3Dipkeeper-version-check",
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/ipkeeper-controller?resourceVersion=0",
];

pub fn name(number: usize) -> String {
    format!("sim-{number}")
}

#[derive(Default)]
pub struct Fleet {
    tokens: Vec<String>,
}

/// One node's access to the API server.
#[derive(Clone)]
pub struct SimulatedNode {
    pub name: String,
    client: Client,
    url: String,
    token: String,
}

/// The nodes while they are connected. Dropping it closes every connection.
pub struct Connected {
    pub runtime: Runtime,
    pub nodes: Vec<SimulatedNode>,
    pub watches_each: usize,
    node_events: Arc<AtomicUsize>,
}

impl Fleet {
    /// Each new node gets a Node, and writes an IPNode like the real daemon's.
    pub fn grow_to(&mut self, rig: &Rig, count: usize) {
        let model = rig.cluster.objects("IPNode").get(NODE).unwrap();
        let tokens = parking_lot::Mutex::new(Vec::new());
        seed::in_parallel(self.tokens.len()..count, |number| {
            let (name, [high, low]) = (name(number), u16::try_from(number).unwrap().to_be_bytes());
            let (address, cidr) =
                (format!("10.200.{}.{low}", 10 + high), format!("10.{}.{low}.0/24", 128 + high));
            let node = rig.cluster.objects("Node").create(&json!({
                "metadata": {"name": name}, "spec": {"podCIDR": cidr, "podCIDRs": [cidr]},
                "status": {
                    "addresses": [{"type": "InternalIP", "address": address}],
                    "conditions": [{"type": "Ready", "status": "True"}],
                },
            }));
            let mut spec = model["spec"].clone();
            (spec["addresses"], spec["nodeAddresses"]) = (json!([address]), json!([address]));
            spec["podCIDRs"] = json!([cidr]);
            let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]});
            rig.cluster.apply(json!({
                "apiVersion": model["apiVersion"], "kind": "IPNode", "spec": spec,
                "metadata": {"name": name, "ownerReferences": [owner]},
            }));
            let token = rig.cluster.node_token(&name);
            tokens.lock().push((number, token));
        });
        let mut tokens = tokens.into_inner();
        tokens.sort();
        self.tokens.extend(tokens.into_iter().map(|(_, token)| token));
    }

    /// `since` is from before the real daemon started. It returns once every watch is open.
    pub fn connect(&self, rig: &Rig, since: &Mark) -> Connected {
        let control = rig.cluster.machine("control");
        let authority = fs::read(rig.cluster.kubeconfig().with_file_name("ca.crt")).unwrap();
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([Certificate::from_pem(&authority).unwrap()]);
        let (client, url) = (client.build().unwrap(), rig.cluster.api().url());
        // Its thread inherits the namespace, and opens every connection there.
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        // Each plugin that the benchmark starts would copy and close these 10,000 descriptors, which
        // takes longer than an ADD. So the thread keeps them in a table of its own.
        runtime.on_thread_start(|| unshare(CloneFlags::CLONE_FILES).unwrap());
        let runtime = control.enter(|| runtime.worker_threads(1).enable_all().build().unwrap());
        let node = |(number, token): (usize, &String)| SimulatedNode {
            name: name(number),
            client: client.clone(),
            url: url.to_owned(),
            token: token.clone(),
        };
        let nodes = Vec::from_iter(self.tokens.iter().enumerate().map(node));
        let watches =
            Vec::from_iter(since.open_watches(DAEMON).iter().map(|it| Watch::like(rig, &it.uri)));
        let (opened, node_events) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        for (number, node) in nodes.iter().enumerate() {
            for watch in &watches {
                runtime.spawn(node.clone().follow(
                    watch.clone(),
                    opened.clone(),
                    node_events.clone(),
                ));
            }
            runtime.spawn(node.clone().keep_reading());
            if number % 20 == 19 || number + 1 == nodes.len() {
                let expected = (number + 1) * watches.len();
                eventually("the watches to open", || opened.load(Ordering::Relaxed) >= expected);
            }
        }
        Connected { runtime, nodes, watches_each: watches.len(), node_events }
    }
}

impl Connected {
    /// How many changes of a Node have been delivered to all nodes together.
    pub fn node_events(&self) -> usize {
        self.node_events.load(Ordering::Relaxed)
    }
}

#[derive(Clone)]
struct Watch {
    /// With no version, no timeout and no first list.
    uri: String,
    version: String,
}

impl Watch {
    fn like(rig: &Rig, uri: &str) -> Self {
        let (path, query) = uri.split_once('?').unwrap();
        let varying = ["resourceVersion", "timeoutSeconds", "sendInitialEvents"];
        let varies = |part: &&str| varying.iter().any(|name| part.starts_with(name));
        let kept = Vec::from_iter(query.split('&').filter(|part| !varies(part)));
        let nothing = format!("{path}?fieldSelector=metadata.name%3Dnone");
        let list = rig.cluster.api().request("GET", &nothing, &Value::Null).unwrap();
        let version = list["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
        Self { uri: format!("{path}?{}", kept.join("&")), version }
    }
}

impl SimulatedNode {
    /// A PATCH is a merge patch.
    pub async fn request(&self, method: Method, path: &str, body: Option<Value>) -> Value {
        let mut request = self.client.request(method, format!("{}{path}", self.url));
        if let Some(body) = body {
            request = request
                .header("Content-Type", "application/merge-patch+json")
                .body(body.to_string());
        }
        let response = request.bearer_auth(&self.token).send().await.unwrap();
        response.error_for_status().unwrap().json().await.unwrap()
    }

    async fn keep_reading(self) {
        sleep(READ_PERIOD.mul_f64(fastrand::f64())).await;
        loop {
            for path in PERIODIC_READS {
                let request =
                    self.client.get(format!("{}{path}", self.url)).bearer_auth(&self.token);
                request.send().await.unwrap().bytes().await.unwrap();
            }
            sleep(READ_PERIOD).await;
        }
    }

    /// The first timeout is random, so that the watches are opened again as evenly as in a cluster.
    async fn follow(
        self,
        mut watch: Watch,
        opened: Arc<AtomicUsize>,
        node_events: Arc<AtomicUsize>,
    ) {
        let (uri, mut seconds) =
            (watch.uri.replace(NODE, &self.name), fastrand::u64(20..20 + WATCH_SECONDS));
        let mut first = Some(opened);
        loop {
            let url = format!(
                "{}{uri}&timeoutSeconds={seconds}&resourceVersion={}",
                self.url, watch.version
            );
            let response = self.client.get(url).bearer_auth(&self.token).send().await;
            let mut response = response.unwrap().error_for_status().unwrap();
            first.take().map(|opened| opened.fetch_add(1, Ordering::Relaxed));
            while let Ok(Some(bytes)) = response.chunk().await {
                let text = String::from_utf8_lossy(&bytes);
                let changes = text.matches(r#"{"type":"MODIFIED","object":{"kind":"Node""#).count();
                node_events.fetch_add(changes, Ordering::Relaxed);
                let last =
                    text.rsplit_once(r#""resourceVersion":""#).and_then(|it| it.1.split_once('"'));
                last.into_iter().for_each(|(version, _)| version.clone_into(&mut watch.version));
            }
            seconds = WATCH_SECONDS;
        }
    }
}
