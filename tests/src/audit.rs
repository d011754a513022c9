//! ipkeeper's requests, as the API server's audit log shows them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const DAEMON: &str = "system:serviceaccount:kube-system:ipkeeper-node";
pub const CONTROLLER: &str = "system:serviceaccount:kube-system:ipkeeper-controller";

pub struct Audit(TempDir);

/// A place in the log.
pub struct Mark {
    log: PathBuf,
    offset: u64,
}

#[derive(Debug)]
pub struct Request {
    pub verb: String,
    pub resource: String,
    /// Empty unless the request was for one object, by its path or by a selector.
    pub name: String,
    pub uri: String,
    /// The node that the caller's token is bound to.
    pub node: String,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }

    /// Whether the API server had to look at every object of the kind, or of one namespace.
    pub fn is_scan(&self) -> bool {
        self.verb == "list" && self.name.is_empty()
    }
}

impl Default for Audit {
    fn default() -> Self {
        let dir = TempDir::new().unwrap();
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "users": [DAEMON, CONTROLLER]}],
        });
        fs::write(dir.path().join("policy"), policy.to_string()).unwrap();
        Self(dir)
    }
}

impl Audit {
    pub fn api_server_flags(&self) -> String {
        let dir = self.0.path().display();
        format!(
            "--audit-policy-file={dir}/policy --audit-log-path={dir}/log --audit-log-maxsize=4000"
        )
    }

    pub fn mark(&self) -> Mark {
        let log = self.0.path().join("log");
        Mark { offset: fs::metadata(&log).map_or(0, |file| file.len()), log }
    }
}

impl Mark {
    /// Each request since the mark, with its ID and whether it has ended.
    fn since(&self, user: &str) -> impl Iterator<Item = (String, bool, Request)> {
        let mut log = File::open(&self.log).unwrap();
        log.seek(SeekFrom::Start(self.offset)).unwrap();
        let events = BufReader::new(log)
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        events.filter(move |event| event["user"]["username"] == user).map(|event| {
            let text =
                |at: &str| event.pointer(at).and_then(Value::as_str).unwrap_or("").to_owned();
            let [verb, resource, name, uri] =
                ["/verb", "/objectRef/resource", "/objectRef/name", "/requestURI"].map(text);
            let node = text("/user/extra/authentication.kubernetes.io~1node-name/0");
            (
                text("/auditID"),
                event["stage"] != "ResponseStarted",
                Request { verb, resource, name, uri, node },
            )
        })
    }

    /// All but watches.
    pub fn requests(&self, user: &str) -> Vec<Request> {
        self.since(user).map(|(.., request)| request).filter(|it| it.verb != "watch").collect()
    }

    /// Those that began after the mark and have not ended.
    pub fn open_watches(&self, user: &str) -> Vec<Request> {
        let mut open = std::collections::BTreeMap::new();
        for (id, has_ended, request) in self.since(user) {
            open.remove(&id);
            open.extend((!has_ended).then_some((id, request)));
        }
        open.into_values().collect()
    }

    /// Attempts, whether or not they succeeded, on the resources that `counted` picks.
    pub fn writes(&self, user: &str, counted: impl Fn(&str) -> bool) -> f64 {
        let requests = self.requests(user).into_iter();
        requests.filter(|it| it.is_write() && counted(&it.resource)).count() as f64
    }

    pub fn claim_writes(&self) -> f64 {
        self.writes(DAEMON, |resource| resource == "ipclaims")
    }
}
