//! Counting ipkeeper's requests in the API server's audit log.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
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

impl Audit {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived", "ResponseStarted"],
            "rules": [{"level": "Metadata", "users": [DAEMON, CONTROLLER]}],
        });
        fs::write(dir.path().join("policy"), policy.to_string()).unwrap();
        Self(dir)
    }

    pub fn api_server_flags(&self) -> String {
        format!("--audit-policy-file={0}/policy --audit-log-path={0}/log", self.0.path().display())
    }

    pub fn mark(&self) -> Mark {
        let log = self.0.path().join("log");
        Mark { offset: fs::metadata(&log).map_or(0, |file| file.len()), log }
    }
}

impl Mark {
    fn since(&self, user: &str) -> impl Iterator<Item = Value> {
        let mut log = File::open(&self.log).unwrap();
        log.seek(SeekFrom::Start(self.offset)).unwrap();
        let events = BufReader::new(log)
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        events.filter(move |event| event["user"]["username"] == user && event["verb"] != "watch")
    }

    pub fn requests(&self, user: &str) -> f64 {
        self.since(user).count() as f64
    }

    /// How long the API server took to answer the daemon's lists, in all.
    pub fn listing_time(&self) -> Duration {
        let at = |time: &Value| time.as_str().unwrap().parse::<Timestamp>().unwrap();
        let took = |list: Value| {
            at(&list["stageTimestamp"]).duration_since(at(&list["requestReceivedTimestamp"]))
        };
        let lists = self.since(DAEMON).filter(|event| event["verb"] == "list");
        lists.map(|list| took(list).unsigned_abs()).sum()
    }

    /// Attempts, whether or not they succeeded, on the resources that `counted` picks.
    pub fn writes(&self, user: &str, counted: impl Fn(&str) -> bool) -> f64 {
        let is_write = |event: &Value| event["verb"] != "get" && event["verb"] != "list";
        let is_counted =
            |event: &Value| event["objectRef"]["resource"].as_str().is_some_and(&counted);
        self.since(user).filter(is_write).filter(is_counted).count() as f64
    }

    pub fn claim_writes(&self) -> f64 {
        self.writes(DAEMON, |resource| resource == "ipclaims")
    }
}
