//! Nova's servers, and which one a node is.

use reqwest::Method;
use serde::Deserialize;

use super::http::{HttpRequest, OpenStackService, unless_gone};
use super::ports::{Places, only};
use super::session::Session;
use crate::identity::is_uuid;
use crate::{NodeRef, Power, Result};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Flavor {
    pub original_name: String,
}

/// A server in a cell that is down has little but its ID and status.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Server {
    pub id: String,
    pub status: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub flavor: Flavor,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    pub zone: Option<String>,
}

impl Server {
    /// A paused or suspended server keeps its memory, and with it its pods' addresses.
    pub fn power(&self) -> Power {
        match self.status.as_str() {
            "SHUTOFF" | "SHELVED" | "SHELVED_OFFLOADED" | "SOFT_DELETED" => Power::Off,
            _ => Power::On,
        }
    }
}

pub struct Servers {
    all: Vec<Server>,
    by_id: Places<String>,
    by_name: Places<String>,
}

impl From<Vec<Server>> for Servers {
    fn from(all: Vec<Server>) -> Self {
        Self {
            by_id: Places::new(&all, |server| [server.id.clone()]),
            by_name: Places::new(&all, |server| [server.name.to_ascii_lowercase()]),
            all,
        }
    }
}

impl Servers {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn with_id(&self, id: &str) -> Option<&Server> {
        self.by_id.among(&self.all, &id.to_owned()).next()
    }

    /// `None` unless exactly one has the name, in any case.
    pub fn named(&self, name: &str) -> Option<&Server> {
        only(self.by_name.among(&self.all, &name.to_ascii_lowercase()))
    }
}

/// `openstack:///ID` or `openstack://REGION/ID`.
#[derive(Debug, PartialEq, Eq)]
pub struct ProviderId<'a> {
    pub region: &'a str,
    pub server: &'a str,
}

impl<'a> ProviderId<'a> {
    pub fn of(node: &'a NodeRef) -> Option<Self> {
        let rest = node.provider_id.as_ref()?.strip_prefix("openstack://")?;
        let (region, server) = rest.split_once('/')?;
        // Nova answers 404 to any other text, which would read as "gone", and an empty ID used as
        // a filter would match every unbound port.
        is_uuid(server).then_some(Self { region, server })
    }
}

impl Session {
    pub async fn servers(&self) -> Result<Servers> {
        self.servers_where(&[]).await.map(Servers::from)
    }

    /// Those whose names begin with these letters, digits and dashes, in any case.
    pub async fn servers_named(&self, start: &str) -> Result<Vec<Server>> {
        let either = |it: char| match it.is_ascii_alphabetic() {
            true => format!("[{}{}]", it.to_ascii_lowercase(), it.to_ascii_uppercase()),
            false => it.to_string(),
        };
        let pattern = format!("^{}", start.chars().map(either).collect::<String>());
        self.servers_where(&[("name", &pattern)]).await
    }

    async fn servers_where(&self, filters: &[(&str, &str)]) -> Result<Vec<Server>> {
        let request = HttpRequest::new(
            OpenStackService::Nova,
            "list servers",
            Method::GET,
            &["servers", "detail"],
        );
        self.list(request.query(filters), "servers").await
    }

    /// None if Nova knows no such server in this project.
    pub async fn server(&self, id: &str) -> Result<Option<Server>> {
        let request = HttpRequest::new(
            OpenStackService::Nova,
            "read a server",
            Method::GET,
            &["servers", id],
        );
        let reply = unless_gone(self.call(&request).await)?;
        let server = reply.map(|reply| reply.read::<Server>("server")).transpose()?;
        Ok(server.filter(|server| server.status != "DELETED"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_id_names_a_uuid_and_perhaps_a_region() {
        let server = "dd2f5011-20c8-45f6-95f7-d302e7f80e89";
        for (text, region) in [
            (format!("openstack:///{server}"), Some("")),
            (format!("openstack://one/{server}"), Some("one")),
            (format!("aws:///{server}"), None),
            ("openstack:///".to_owned(), None),
            ("openstack:///detail".to_owned(), None),
        ] {
            let node = NodeRef { provider_id: Some(text), ..NodeRef::default() };
            assert_eq!(ProviderId::of(&node), region.map(|region| ProviderId { region, server }));
        }
    }
}
