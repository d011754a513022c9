//! Floating IPs for machines. One call allocates, marks and attaches, so no crash can leak one.

mod attach;
mod marked;
mod pass;
mod release;

use std::collections::BTreeMap;

use async_trait::async_trait;

use self::marked::ClusterRequests;
pub use self::marked::{AttachedTo, MarkedIp, Origin};
use self::pass::FloatingIpPass;
use super::instances::match_server;
use super::neutron::Port;
use super::nova::ProviderId;
use super::ports::Ports;
use super::project::OpenStack;
use crate::{FloatingIpReport, FloatingIpRequest, FloatingIps, Machine, Result};

#[async_trait]
impl FloatingIps for OpenStack {
    async fn sync(&self, machines: &[Machine]) -> Result<FloatingIpReport> {
        let reads = async {
            // Ports are read first. Otherwise an address whose port is deleted between the two
            // reads would seem to be attached to another port.
            let ports = self.session.owned::<Port>(&[]).await?.into();
            let floating_ips = self.session.owned(&[]).await?;
            let servers = self.servers_of(machines, &ports).await?;
            let requests = self.requests(machines, &servers, &ports).await?;
            Ok((FloatingIpPass::new(self, requests, ports, floating_ips), servers))
        };
        let (mut pass, servers) = self.session.with_same_config(reads).await?;
        // Releases come first, because they free quota.
        let mut unreleased = Vec::new();
        for marked_ip in pass.marked_ips() {
            if pass.requests.should_release(&marked_ip)
                && let Err(error) = pass.release(&marked_ip).await
            {
                unreleased.push((marked_ip.address(), error));
            }
        }
        let mut states = Vec::new();
        for (machine, server) in machines.iter().zip(&servers) {
            states.push(pass.serve(machine, server).await);
        }
        Ok(FloatingIpReport { machines: states, unreleased })
    }
}

impl OpenStack {
    /// Each machine's server ID.
    async fn servers_of(&self, machines: &[Machine], ports: &Ports) -> Result<Vec<Result<String>>> {
        let all_have_ids = machines.iter().all(|machine| machine.id.provider_id.is_some());
        let servers = if all_have_ids { Vec::new().into() } else { self.session.servers().await? };
        let server = |machine: &Machine| match ProviderId::of(&machine.id) {
            Some(id) => Ok(id.server.to_owned()),
            None => match_server(&machine.id, &servers, ports).map(|server| server.id.clone()),
        };
        Ok(machines.iter().map(server).collect())
    }

    async fn requests(
        &self,
        machines: &[Machine],
        servers: &[Result<String>],
        ports: &Ports,
    ) -> Result<ClusterRequests> {
        let mut requests = ClusterRequests { by_server: BTreeMap::new(), complete: true };
        for (&Machine { request, .. }, server) in machines.iter().zip(servers) {
            let Ok(server) = server else {
                requests.complete &= request == FloatingIpRequest::Nothing;
                continue;
            };
            // A server with no port may be swapping its NIC, so only Nova can say that it is gone.
            let is_gone = request != FloatingIpRequest::Nothing
                && ports.of_device(server).next().is_none()
                && matches!(self.session.server(server).await, Ok(None));
            let most_specific =
                requests.by_server.entry(server.clone()).or_insert(FloatingIpRequest::Nothing);
            *most_specific =
                if is_gone { FloatingIpRequest::Nothing } else { request.max(*most_specific) };
        }
        Ok(requests)
    }
}
