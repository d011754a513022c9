//! The project's ports and floating IPs, as one pass reads and changes them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use super::marked::{ClusterRequests, MarkedIp, Origin, is_at};
use crate::Result;
use crate::openstack::neutron::FloatingIp;
use crate::openstack::ports::Ports;
use crate::openstack::project::OpenStack;

/// One pass over the project.
pub struct FloatingIpPass<'a> {
    pub cloud: &'a OpenStack,
    pub requests: ClusterRequests,
    pub ports: Ports,
    /// By ID, and kept up to date with our own writes.
    floating_ips: BTreeMap<String, FloatingIp>,
    /// The IDs of those that each server has, or has had in this pass, or that are marked for it.
    by_server: HashMap<String, BTreeSet<String>>,
}

impl<'a> FloatingIpPass<'a> {
    pub fn new(
        cloud: &'a OpenStack,
        requests: ClusterRequests,
        ports: Ports,
        all: Vec<FloatingIp>,
    ) -> Self {
        let (floating_ips, by_server) = Default::default();
        let mut pass = Self { cloud, requests, ports, floating_ips, by_server };
        all.into_iter()
            .for_each(|floating_ip| pass.record(&floating_ip.id.clone(), Some(floating_ip)));
        pass
    }

    pub fn marked_ip(&self, floating_ip: &FloatingIp) -> Option<MarkedIp> {
        MarkedIp::of(floating_ip, &self.ports, &self.cloud.marks)
    }

    pub fn marked_ips(&self) -> Vec<MarkedIp> {
        self.floating_ips.values().filter_map(|floating_ip| self.marked_ip(floating_ip)).collect()
    }

    pub fn marked_for(&self, server: &str) -> Vec<MarkedIp> {
        let marked = self.near(server).filter_map(|floating_ip| self.marked_ip(floating_ip));
        marked.filter(|marked_ip| marked_ip.server == server).collect()
    }

    /// Only a machine that is about to get the address asks.
    pub fn with_address(&self, address: IpAddr) -> Option<&FloatingIp> {
        self.floating_ips.values().find(|floating_ip| floating_ip.floating_ip_address == address)
    }

    fn near(&self, server: &str) -> impl Iterator<Item = &FloatingIp> {
        self.by_server.get(server).into_iter().flatten().filter_map(|id| self.floating_ips.get(id))
    }

    pub fn record(&mut self, id: &str, now: Option<FloatingIp>) {
        self.floating_ips.remove(id);
        let Some(now) = now else { return };
        let port = now.port_id.as_ref().and_then(|id| self.ports.with_id(id));
        let marked = self.marked_ip(&now).map(|marked_ip| marked_ip.server);
        for server in port.map(|port| port.device_id.clone()).into_iter().chain(marked) {
            self.by_server.entry(server).or_default().insert(id.to_owned());
        }
        self.floating_ips.insert(id.to_owned(), now);
    }

    pub fn addresses_at(&self, server: &str) -> Vec<IpAddr> {
        let here = self.near(server).filter(|ip| is_at(ip, server, &self.ports));
        let mut addresses: Vec<_> = here.map(|ip| ip.floating_ip_address).collect();
        addresses.sort();
        addresses
    }

    /// An address that another machine asks for is only detached, because only administrators
    /// may allocate a chosen address again.
    pub async fn release(&mut self, marked_ip: &MarkedIp) -> Result<()> {
        let now = if marked_ip.origin == Origin::Allocated
            && self.requests.is_requested(marked_ip.address())
        {
            Some(self.cloud.detach(marked_ip).await?)
        } else {
            self.cloud.release(marked_ip).await?
        };
        self.record(&marked_ip.floating_ip.id, now);
        Ok(())
    }
}
