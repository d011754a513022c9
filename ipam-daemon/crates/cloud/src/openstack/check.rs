//! Tries the credentials, the endpoints and what the loops need of them, changing nothing.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::http::OpenStackService;
use super::neutron::{NeutronNetwork, Port, Router, request};
use super::project::OpenStack;
use super::session::Login;
use crate::{AccountCheck, Error, ErrorKind, Result};

const EXTENSIONS: [&str; 6] = [
    "router",
    "extraroute",
    "allowed-address-pairs",
    "revision-if-match",
    "standard-attr-description",
    "standard-attr-tag",
];

const WAY_OUT: &str = "a fixed address outside the nodes' subnets has none, since a router \
                       translates only its own subnets";

#[derive(Deserialize)]
struct Extension {
    alias: String,
}

#[derive(Deserialize)]
struct QuotaUsage {
    limit: i64,
    used: i64,
}

#[derive(Deserialize)]
struct Quotas {
    floatingip: QuotaUsage,
    port: QuotaUsage,
}

impl OpenStack {
    pub(super) async fn checks(&self) -> Vec<AccountCheck> {
        let login = match self.session.login().await {
            Ok(login) => login,
            Err(error) => return vec![AccountCheck::new("login", Err(error))],
        };
        let Login { config, token, .. } = &login;
        let (user, method) = (&token.user.name, config.credentials.method());
        let mut checks = vec![
            AccountCheck::new(
                "login",
                Ok(format!("{user}, with {method}, at {}", config.auth_url)),
            ),
            AccountCheck::new(
                "project",
                Ok(format!("{} ({})", token.project.name, token.project.id)),
            ),
            AccountCheck::new("roles", roles(&login)),
            AccountCheck::new("compute", self.check_compute(&login).await),
        ];
        let network = self.check_network(&login).await;
        let usable = network.is_ok();
        checks.push(AccountCheck::new("network", network));
        if usable {
            checks.push(AccountCheck::new("router", self.check_routers(&login).await));
            checks.push(AccountCheck::new("external network", self.check_external(&login).await));
            checks.push(AccountCheck::new("quota", self.check_quotas(&login).await));
            checks.push(AccountCheck::new("shared networks", self.check_shared_networks().await));
            checks.push(AccountCheck::new("way out", Ok(WAY_OUT.to_owned())));
        }
        checks
    }

    async fn check_compute(&self, login: &Login) -> Result<String> {
        let endpoint = login.token.endpoint(OpenStackService::Nova, &login.config)?;
        Ok(format!("{endpoint}, servers: {}", self.session.servers().await?.count()))
    }

    async fn check_network(&self, login: &Login) -> Result<String> {
        let endpoint = login.token.endpoint(OpenStackService::Neutron, &login.config)?;
        let reply =
            self.session.call(&request("list extensions", Method::GET, &["extensions"])).await;
        let offered: Vec<Extension> = reply?.read("extensions")?;
        let mut missing = EXTENSIONS.to_vec();
        missing.retain(|alias| !offered.iter().any(|extension| extension.alias == *alias));
        if missing.is_empty() {
            return Ok(endpoint.into());
        }
        let message = format!("{endpoint} lacks the extensions {}", missing.join(", "));
        Err(Error::new(ErrorKind::Invalid, message))
    }

    async fn check_routers(&self, login: &Login) -> Result<String> {
        let routers: Vec<Router> = match &login.config.networking.router_id {
            Some(id) => {
                vec![self.session.read(id).await.map_err(|e| e.with_fix("check router-id"))?]
            }
            None => self.routers().await?,
        };
        let described = routers.iter().map(|router| {
            let (all, ours) = (router.routes.len(), self.our_routes(router).len());
            format!(
                "{} ({}), routes: {all}, with this cluster's name: {ours}",
                router.name, router.id
            )
        });
        join(described).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "this project has no router")
                .with_fix("routes need one on the nodes' subnet")
        })
    }

    async fn check_external(&self, login: &Login) -> Result<String> {
        let configured = login.config.networking.floating_network_id.as_ref();
        let mut networks: Vec<NeutronNetwork> =
            self.session.visible(&[("router:external", "true")]).await?;
        networks.retain(|network| configured.is_none_or(|id| *id == network.id));
        let described = networks.iter().map(|network| format!("{} ({})", network.name, network.id));
        join(described).ok_or_else(|| match configured {
            Some(id) => Error::new(
                ErrorKind::NotFound,
                format!("floating-network-id {id} is not the ID of an external network"),
            ),
            None => Error::new(ErrorKind::NotFound, "this project sees no external network")
                .with_fix("floating IPs need one"),
        })
    }

    /// By default only a network's owner may set pairs on it, but an operator can allow it. So this
    /// tries a write that names the port's present pairs, and a revision that it does not have.
    async fn check_shared_networks(&self) -> Result<String> {
        let own: Vec<NeutronNetwork> = self.session.owned(&[]).await?;
        let mut ports: Vec<Port> = self.session.owned(&[]).await?;
        ports.retain(|port| port.is_of_a_server() && own.iter().all(|it| it.id != port.network_id));
        let by_network =
            BTreeMap::from_iter(ports.into_iter().map(|it| (it.network_id.clone(), it)));
        for (network, port) in &by_network {
            let pairs = json!({"allowed_address_pairs": port.allowed_address_pairs});
            let outdated = Port { revision_number: port.revision_number + 1_000, ..port.clone() };
            if let Err(error) = self.session.update(&outdated, pairs).await
                && error.kind == ErrorKind::Denied
            {
                let cause = format!(
                    "network {network} is another project's, and this one may not set allowed \
                     address pairs on it, so no node there can get a route or a fixed address"
                );
                return Err(Error::new(ErrorKind::Denied, cause)
                    .with_fix("put the nodes on a network of this project, or ask its operator"));
            }
        }
        let allowed = by_network.keys().map(|network| format!("{network} allows pairs"));
        Ok(join(allowed).unwrap_or_else(|| "no server is on one".to_owned()))
    }

    async fn check_quotas(&self, login: &Login) -> Result<String> {
        let path = ["quotas", &login.token.project.id, "details"];
        let reply = self.session.call(&request("read quotas", Method::GET, &path)).await?;
        let Quotas { floatingip, port } = reply.read("quota")?;
        let usage = |QuotaUsage { limit, used }| match limit {
            ..0 => format!("{used}, no limit"),
            _ if used >= limit => format!("{used} of {limit} (used up)"),
            _ => format!("{used} of {limit}"),
        };
        Ok(format!("floating IPs: {}, ports: {}", usage(floatingip), usage(port)))
    }
}

fn roles(login: &Login) -> Result<String> {
    let mut names: Vec<_> = login.token.roles.iter().map(|role| role.name.as_str()).collect();
    names.sort_unstable();
    if names == ["reader"] {
        return Err(
            Error::new(ErrorKind::Denied, "reader can change nothing").with_fix("member is needed")
        );
    }
    Ok(names.join(", "))
}

fn join(items: impl Iterator<Item = String>) -> Option<String> {
    Some(items.collect::<Vec<_>>().join("; ")).filter(|joined| !joined.is_empty())
}
