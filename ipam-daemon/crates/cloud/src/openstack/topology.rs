//! Finds what a configuration seldom names: a node's ports, and a subnet's router and way out.

use std::collections::BTreeSet;
use std::net::IpAddr;

use futures::TryFutureExt;

use super::neutron::{NeutronNetwork, NeutronSubnet, Port, Router};
use super::nova::ProviderId;
use super::ports::{Ports, only};
use super::project::OpenStack;
use crate::{Error, ErrorKind, NodeRef, Result};

/// Neutron's error code for the case that no router joins the port's subnet to the external
/// network.
pub const NO_GATEWAY: &str = "ExternalGatewayForFloatingIPNotFound";

const ROUTER_INTERFACES: [&str; 3] = [
    "network:router_interface",
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
];

pub fn is_router_interface(port: &Port) -> bool {
    ROUTER_INTERFACES.contains(&port.device_owner.as_str())
}

impl OpenStack {
    /// This project's ports that have the address, on any network.
    pub(super) async fn ports_with(&self, address: IpAddr) -> Result<Vec<Port>> {
        self.session.owned(&[("fixed_ips", &format!("ip_address={address}"))]).await
    }

    /// A node with no provider ID is known by the ports that have its addresses.
    pub(super) async fn ports_that_identify(&self, node: &NodeRef) -> Result<Ports> {
        let mut ports = Vec::new();
        for &address in node.addresses.iter().filter(|_| ProviderId::of(node).is_none()) {
            ports.extend(self.ports_with(address).await?);
        }
        Ok(ports.into())
    }

    /// The ports of the node's server. It is an error if there are none.
    pub(super) async fn ports_of(&self, node: &NodeRef) -> Result<Vec<Port>> {
        let ports = match self.ports_that_identify(node).await?.server_of(node) {
            Some(server) => self.session.visible(&[("device_id", server)]).await?,
            None => Vec::new(),
        };
        if ports.is_empty() {
            let message = format!("no port in this project is node {}'s", node.name);
            let error = Error::new(ErrorKind::NotFound, message);
            return Err(error.with_fix("check the Node's providerID and addresses"));
        }
        Ok(ports)
    }

    /// The configured `router-id`, else the subnet's router. Among several, it is the one that has
    /// the subnet's gateway address.
    pub(super) async fn router_of(&self, subnet: &str) -> Result<String> {
        if let Some(id) = &self.session.login().await?.config.networking.router_id {
            return Ok(id.clone());
        }
        let mut interfaces = self.interfaces(("fixed_ips", &format!("subnet_id={subnet}"))).await?;
        if interfaces.len() > 1 {
            let gateway = self.session.read::<NeutronSubnet>(subnet).await?.gateway_ip;
            interfaces.retain(|port| gateway.is_some_and(|ip| port.fixed_ip(ip).is_some()));
        }
        let Some(interface) = only(interfaces) else {
            let message = format!("no router of this project is the gateway of subnet {subnet}");
            let error = Error::new(ErrorKind::Config, message);
            return Err(error.with_fix("attach one, or set router-id under [Route]"));
        };
        Ok(interface.device_id)
    }

    /// Takes the network from the configuration, else from the OpenStackCluster, else from the
    /// router's gateway. Failing those, it takes the only external network.
    pub(super) async fn external_network(
        &self,
        of_cluster_api: Option<&str>,
        subnet: &str,
    ) -> Result<String> {
        let login = self.session.login().await?;
        let configured = login.config.networking.floating_network_id.clone();
        if let Some(id) = configured.or_else(|| of_cluster_api.map(str::to_owned)) {
            return Ok(id);
        }
        let router = self
            .router_of(subnet)
            .and_then(|id| async move { self.session.read::<Router>(&id).await });
        match router.await.map(|router| router.external_gateway_info) {
            Ok(Some(gateway)) => return Ok(gateway.network_id),
            Err(error) if error.kind != ErrorKind::Config => return Err(error),
            // The router may be another project's, which we cannot see.
            _ => {}
        }
        let external: Vec<NeutronNetwork> =
            self.session.visible(&[("router:external", "true")]).await?;
        only(external).map(|network| network.id).ok_or_else(|| {
            let message = format!("no router of subnet {subnet} has an external network");
            Error::new(ErrorKind::Config, message)
                .with_code(NO_GATEWAY)
                .with_fix("give it a gateway, or set floating-network-id under [LoadBalancer]")
        })
    }

    /// The IDs of the subnets that the router is attached to.
    pub(super) async fn subnets_on(&self, router_id: &str) -> Result<BTreeSet<String>> {
        let interfaces = self.interfaces(("device_id", router_id)).await?;
        Ok(interfaces.into_iter().flat_map(|port| port.fixed_ips).map(|ip| ip.subnet_id).collect())
    }

    async fn interfaces(&self, filter: (&str, &str)) -> Result<Vec<Port>> {
        let owners = ROUTER_INTERFACES.map(|owner| ("device_owner", owner));
        self.session.visible(&[&owners[..], &[filter]].concat()).await
    }

    pub(super) async fn routers_and_ports(&self) -> Result<(Vec<Router>, Ports)> {
        let reads =
            async { Ok((self.routers().await?, self.session.owned::<Port>(&[]).await?.into())) };
        self.session.with_same_config(reads).await
    }

    /// The routers that may carry our marks: this project's, and the configured one.
    pub(super) async fn routers(&self) -> Result<Vec<Router>> {
        let mut routers: Vec<Router> = self.session.owned(&[]).await?;
        let login = self.session.login().await?;
        if let Some(id) = &login.config.networking.router_id
            && !routers.iter().any(|router| router.id == *id)
        {
            routers.extend(self.session.visible(&[("id", id)]).await?);
        }
        Ok(routers)
    }
}
