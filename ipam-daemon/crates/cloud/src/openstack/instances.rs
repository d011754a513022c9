//! Nodes as Nova and Neutron see them.

use async_trait::async_trait;

use super::config::Networking;
use super::neutron::{FloatingIp, NeutronNetwork, Port};
use super::nova::{ProviderId, Server, Servers};
use super::ports::{Places, Ports};
use super::project::OpenStack;
use crate::{Error, ErrorKind, Instance, InstanceAddress, Instances, Lookup, NodeRef, Result};

/// All that is needed to describe any number of nodes. Addresses come from Neutron, because
/// Nova's copy of them lags.
struct ProjectResources {
    project: String,
    region: String,
    has_regional_ids: bool,
    networking: Networking,
    ports: Ports,
    floating_ips: Vec<FloatingIp>,
    floating_by_port: Places<String>,
    networks: Vec<NeutronNetwork>,
}

#[async_trait]
impl Instances for OpenStack {
    async fn find(&self, nodes: &[NodeRef]) -> Result<Vec<Lookup>> {
        let (mut lookups, resources) =
            self.session.with_same_config(self.look_up_all(nodes)).await?;
        self.pairs_seen.compare(&resources.ports);
        self.doubt_absences(&mut lookups, resources);
        Ok(lookups)
    }

    async fn find_few(&self, nodes: &[NodeRef], _: Option<&NodeRef>) -> Result<Vec<Lookup>> {
        let mut lookups = Vec::new();
        for node in nodes {
            let (mut lookup, resources) =
                self.session.with_same_config(self.look_up_one(node)).await?;
            self.doubt_absences(std::slice::from_mut(&mut lookup), resources);
            lookups.push(lookup);
        }
        Ok(lookups)
    }
}

impl OpenStack {
    /// With credentials for another project or region, every server would look deleted.
    fn doubt_absences(&self, lookups: &mut [Lookup], resources: ProjectResources) {
        let (mut last_seen_in, here) =
            (self.last_seen_in.lock(), (resources.project, resources.region));
        if lookups.iter().any(|lookup| matches!(lookup, Lookup::Found(_))) {
            *last_seen_in = Some(here);
        } else if *last_seen_in != Some(here) {
            for lookup in lookups.iter_mut().filter(|lookup| **lookup == Lookup::Gone) {
                let why = unmatched("Nova knows none of the cluster's servers");
                *lookup = Lookup::Unknown(why.with_fix("check the project and region"));
            }
        }
    }

    async fn look_up_all(&self, nodes: &[NodeRef]) -> Result<(Vec<Lookup>, ProjectResources)> {
        let (servers, ports) = (self.session.servers().await?, self.session.owned(&[]).await?);
        let resources = self.resources(ports, self.session.owned(&[]).await?).await?;
        let mut lookups = Vec::new();
        for node in nodes {
            lookups.push(self.look_up(node, &servers, &resources).await?);
        }
        Ok((lookups, resources))
    }

    /// Reads just the part of the project on which [`Self::look_up`] would decide.
    async fn look_up_one(&self, node: &NodeRef) -> Result<(Lookup, ProjectResources)> {
        let (identifying, mut servers) = (self.ports_that_identify(node).await?, Vec::new());
        let mut ids = Vec::from_iter(identifying.server_of(node).map(str::to_owned));
        if node.provider_id.is_none() {
            servers = self.session.servers_named(host_of(node)).await?;
            if let Some(id) = ids.first().filter(|id| servers.iter().all(|it| it.id != **id)) {
                servers.extend(self.session.server(id).await?);
            }
        }
        let (servers, mut ports) = (Servers::from(servers), identifying.to_vec());
        ids.extend(match_server(node, &servers, &identifying).ok().map(|it| it.id.clone()));
        ids.dedup();
        let mut floating_ips = Vec::new();
        for id in ids {
            for port in self.session.owned::<Port>(&[("device_id", &id)]).await? {
                floating_ips.extend(self.session.owned(&[("port_id", &port.id)]).await?);
                ports.push(port);
            }
        }
        ports.sort_by(|one, other| one.id.cmp(&other.id));
        ports.dedup_by(|one, other| one.id == other.id);
        let resources = self.resources(ports, floating_ips).await?;
        Ok((self.look_up(node, &servers, &resources).await?, resources))
    }

    async fn resources(
        &self,
        ports: Vec<Port>,
        floating_ips: Vec<FloatingIp>,
    ) -> Result<ProjectResources> {
        let login = self.session.login().await?;
        let networking = login.config.networking.clone();
        let unnamed =
            networking.public_networks.is_empty() && networking.internal_networks.is_empty();
        Ok(ProjectResources {
            project: login.token.project.id.clone(),
            region: login.token.region(&login.config).unwrap_or_default(),
            has_regional_ids: self.args.regional_provider_id,
            networking,
            ports: ports.into(),
            floating_by_port: Places::new(&floating_ips, |it| it.port_id.clone()),
            floating_ips,
            networks: if unnamed { Vec::new() } else { self.session.visible(&[]).await? },
        })
    }

    async fn look_up(
        &self,
        node: &NodeRef,
        servers: &Servers,
        all: &ProjectResources,
    ) -> Result<Lookup> {
        let Some(id) = ProviderId::of(node) else {
            let server = match_server(node, servers, &all.ports);
            return Ok(server.map_or_else(Lookup::Unknown, |server| all.describe(server, node)));
        };
        if !id.region.is_empty() && id.region != all.region {
            let why = format!("its server is in region {}, and not {}", id.region, all.region);
            return Ok(Lookup::Unknown(unmatched(why)));
        }
        Ok(match servers.with_id(id.server) {
            Some(server) => all.describe(server, node),
            // Nova's list leaves out servers in cells that are down, so ask for this one directly.
            None => match self.session.server(id.server).await {
                Ok(server) => server.map_or(Lookup::Gone, |server| all.describe(&server, node)),
                Err(error) => Lookup::Unknown(error),
            },
        })
    }
}

/// The server of a node that has no provider ID of ours: by name, else by address.
pub fn match_server<'a>(node: &NodeRef, servers: &'a Servers, ports: &Ports) -> Result<&'a Server> {
    if let Some(id) = &node.provider_id {
        return Err(unmatched(format!("its providerID {id} is not of the form openstack:///UUID")));
    }
    let addressed = ports.server_of(node).and_then(|id| servers.with_id(id));
    match (servers.named(&node.name).or_else(|| servers.named(host_of(node))), addressed) {
        (Some(named), Some(addressed)) if named.id != addressed.id => Err(unmatched(format!(
            "server {} has its name, but {} has its address",
            named.id, addressed.id
        ))
        .with_fix("give the kubelet --provider-id")),
        (named, addressed) => named.or(addressed).ok_or_else(|| {
            unmatched("no single server in this project has its name or address")
                .with_fix("give the kubelet --node-ip or --provider-id")
        }),
    }
}

/// A host name may have gained a domain, such as novalocal.
fn host_of(node: &NodeRef) -> &str {
    node.name.split('.').next().unwrap_or_default()
}

fn unmatched(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::NotFound, cause)
}

impl ProjectResources {
    fn describe(&self, server: &Server, node: &NodeRef) -> Lookup {
        let region = if self.has_regional_ids { self.region.as_str() } else { "" };
        let derived = || format!("openstack://{region}/{}", server.id);
        Lookup::Found(Instance {
            provider_id: node.provider_id.clone().unwrap_or_else(derived),
            instance_type: server.flavor.original_name.clone(),
            zone: server.zone.clone().unwrap_or_default(),
            region: self.region.clone(),
            addresses: self.addresses(server, node),
            power: server.power(),
        })
    }

    fn addresses(&self, server: &Server, node: &NodeRef) -> Vec<InstanceAddress> {
        let Networking { public_networks, internal_networks, ipv6_disabled, .. } = &self.networking;
        let is_on = |port: &Port, names: &[String]| {
            self.networks.iter().any(|net| net.id == port.network_id && names.contains(&net.name))
        };
        let (mut internal, mut external) = (Vec::new(), Vec::new());
        for (port, fixed) in self.ports.addresses_of(&server.id, node) {
            let floating = self.floating_by_port.among(&self.floating_ips, &port.id);
            external.extend(floating.map(|floating| floating.floating_ip_address));
            if *ipv6_disabled && fixed.ip_address.is_ipv6() {
                continue;
            }
            if is_on(port, public_networks) {
                external.push(fixed.ip_address);
            } else if internal_networks.is_empty() || is_on(port, internal_networks) {
                internal.push(InstanceAddress::Internal(fixed.ip_address));
            }
        }
        external.sort();
        external.dedup();
        internal.into_iter().chain(external.into_iter().map(InstanceAddress::External)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::neutron::FixedIp;
    use super::*;

    #[test]
    fn a_node_is_matched_by_name_or_address_and_never_guessed() {
        let servers = [("a", "Node-1"), ("b", "node-10"), ("c", "twin"), ("d", "twin")]
            .map(|(id, name)| Server { id: id.into(), name: name.into(), ..Server::default() });
        let address = "10.0.0.4".parse().unwrap();
        let ports = [Port {
            device_id: "d".into(),
            device_owner: "compute:nova".into(),
            fixed_ips: vec![FixedIp { subnet_id: "s".into(), ip_address: address }],
            ..Port::default()
        }];
        let (servers, ports) = (Servers::from(servers.to_vec()), Ports::from(ports.to_vec()));
        let matched = |name: &str, addresses: &[_]| {
            let node =
                NodeRef { name: name.into(), provider_id: None, addresses: addresses.into() };
            match_server(&node, &servers, &ports).ok().map(|server| server.id.as_str())
        };
        assert_eq!(matched("node-1.novalocal", &[]), Some("a"));
        assert_eq!(matched("twin", &[]), None);
        assert_eq!(matched("twin", &[address]), Some("d"));
        assert_eq!(matched("node-1", &[address]), None);
    }
}
