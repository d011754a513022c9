//! Listeners and their HTTP rules.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::health;
use crate::tencent::World;
use crate::tencent::request::{Members, Refusal, Reply, VIOLATION, number, require};

/// Instance IDs with their ports.
pub type Targets = BTreeSet<(String, u64)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub id: String,
    pub name: String,
    pub protocol: String,
    pub port: u64,
    pub session_seconds: i64,
    /// Null on an HTTP listener, whose rules have their own.
    pub health: Value,
    pub targets: Targets,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub id: String,
    pub domain: String,
    pub url: String,
    pub scheduler: String,
    pub default: bool,
    pub health: Value,
    pub targets: Targets,
}

impl Listener {
    pub fn new(id: &str, name: &str, protocol: &str, port: u64) -> Self {
        Self {
            id: id.to_owned(),
            name: name.to_owned(),
            protocol: protocol.to_owned(),
            port,
            session_seconds: 0,
            health: if protocol == "HTTP" { Value::Null } else { health::initial(protocol) },
            targets: Targets::new(),
            rules: Vec::new(),
        }
    }

    pub(super) fn describe(&self) -> Value {
        let describe = |rule: &Rule| {
            json!({
                "LocationId": rule.id, "Domain": rule.domain, "Url": rule.url, "Scheduler": rule.scheduler,
                "DefaultServer": rule.default, "HealthCheck": rule.health,
            })
        };
        json!({
            "ListenerId": self.id, "ListenerName": self.name, "Protocol": self.protocol, "Port": self.port,
            "SessionExpireTime": self.session_seconds, "HealthCheck": self.health,
            "Rules": (self.protocol == "HTTP").then(|| self.rules.iter().map(describe).collect::<Vec<_>>()),
        })
    }

    fn configure(&mut self, request: &Value) -> Result<(), Refusal> {
        let layer_4 = !request["HealthCheck"].is_null() || !request["SessionExpireTime"].is_null();
        require(
            self.protocol != "HTTP" || !layer_4,
            VIOLATION,
            "checks and sessions belong to an HTTP listener's rules",
        )?;
        self.session_seconds =
            number(request, "SessionExpireTime", 0..=3600)?.unwrap_or(self.session_seconds);
        require(
            !(1..30).contains(&self.session_seconds),
            VIOLATION,
            "SessionExpireTime is below 30",
        )?;
        if let Some(name) = request["ListenerName"].as_str() {
            name.clone_into(&mut self.name);
        }
        health::apply(&mut self.health, &self.protocol, request)
    }

    pub(super) fn rule(&mut self, id: &str) -> Result<&mut Rule, Refusal> {
        let found = self.rules.iter_mut().find(|rule| rule.id == id);
        found.ok_or_else(|| Refusal::new("InvalidParameter.LocationNotFound", id))
    }

    fn create_rule(&mut self, id: String, given: &Value) -> Result<(), Refusal> {
        let (domain, url) = (given.text("Domain").to_owned(), given.text("Url").to_owned());
        let valid = (1..=80).contains(&domain.len())
            && domain == domain.to_lowercase()
            && url.starts_with('/');
        require(self.protocol == "HTTP" && valid, VIOLATION, "bad listener, Domain or Url")?;
        let new = self.rules.iter().all(|rule| (&rule.domain, &rule.url) != (&domain, &url));
        require(new, "InvalidParameterValue.Duplicate", "The rule exists")?;
        let (default, health) = (self.rules.is_empty(), health::initial("HTTP"));
        let mut rule = Rule {
            id,
            domain,
            url,
            scheduler: "WRR".to_owned(),
            default,
            health,
            targets: Targets::new(),
        };
        rule.configure(given)?;
        self.rules.push(rule);
        Ok(())
    }

    fn delete_rules(&mut self, request: &Value) -> Result<(), Refusal> {
        request.batch("LocationIds", 50)?;
        for id in request.texts("LocationIds") {
            self.rule(id)?;
            self.rules.retain(|rule| rule.id != id);
        }
        if let Some(domain) = request["NewDefaultServerDomain"].as_str() {
            self.rules.iter_mut().for_each(|rule| rule.default = rule.domain == domain);
        }
        let has_default = self.rules.is_empty() || self.rules.iter().any(|rule| rule.default);
        require(has_default, VIOLATION, "no default domain would be left")
    }
}

impl Rule {
    fn configure(&mut self, request: &Value) -> Result<(), Refusal> {
        if let Some(scheduler) = request["Scheduler"].as_str() {
            require(
                ["WRR", "LEAST_CONN", "IP_HASH"].contains(&scheduler),
                VIOLATION,
                "bad Scheduler",
            )?;
            scheduler.clone_into(&mut self.scheduler);
        }
        health::apply(&mut self.health, "HTTP", request)
    }
}

pub fn find<'a>(listeners: &'a mut [Listener], id: &str) -> Result<&'a mut Listener, Refusal> {
    let found = listeners.iter_mut().find(|listener| listener.id == id);
    found.ok_or_else(|| Refusal::new("InvalidParameter.ListenerIdNotFound", id))
}

pub fn edit(
    world: &mut World,
    listeners: &mut Vec<Listener>,
    action: &str,
    request: &Value,
) -> Reply {
    if action == "CreateListener" {
        return create(world, listeners, request);
    }
    let id = request.text("ListenerId");
    let listener = find(listeners, id)?;
    match action {
        "ModifyListener" => listener.configure(request)?,
        "DeleteListener" => listeners.retain(|listener| listener.id != id),
        "CreateRule" => {
            for given in request.batch("Rules", 50)? {
                listener.create_rule(world.next_id("loc"), given)?;
            }
        }
        "ModifyRule" => listener.rule(request.text("LocationId"))?.configure(request)?,
        "DeleteRule" => listener.delete_rules(request)?,
        _ => return Err(Refusal::violation("not simulated")),
    }
    Ok(json!({}))
}

fn create(world: &mut World, listeners: &mut Vec<Listener>, request: &Value) -> Reply {
    let (protocol, names) = (request.text("Protocol"), request.texts("ListenerNames"));
    require(
        ["TCP", "UDP", "HTTP"].contains(&protocol),
        VIOLATION,
        "no such protocol, or it needs a certificate",
    )?;
    let mut ids = Vec::new();
    for (index, port) in request.batch("Ports", 50)?.iter().filter_map(Value::as_u64).enumerate() {
        let taken = listeners
            .iter()
            .any(|other| other.port == port && (other.protocol == "UDP") == (protocol == "UDP"));
        require(!taken, "InvalidParameter.PortCheckFailed", format!("Port {port} is taken"))?;
        require(listeners.len() < 50, "LimitExceeded", "Too many listeners")?;
        let mut listener =
            Listener::new(&world.next_id("lbl"), names.get(index).unwrap_or(&""), protocol, port);
        listener.configure(request)?;
        ids.push(listener.id.clone());
        listeners.push(listener);
    }
    Ok(json!({"ListenerIds": ids}))
}
