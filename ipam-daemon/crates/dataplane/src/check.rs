//! Compares an endpoint with the kernel.

use crate::{
    Endpoint, Error, Netns,
    error::During,
    state::{Attached, State},
};

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Drifted(otherwise())) }
}

impl State {
    pub fn check_host_side(&mut self, endpoint: &Endpoint) -> Result<(), Error> {
        let name = &endpoint.host_link;
        let link = self.socket.link(name).during("find the host link")?.unwrap_or_default();
        require(link.is_up(), || format!("the host link {name} is missing or down"))?;
        if let Some(bridge) = self.bridge_of(endpoint)? {
            let is_port = link.bridge == Some(bridge.index);
            require(is_port, || format!("{name} is not a port of {}", bridge.name))?;
        }
        let attached = Attached { endpoint: endpoint.clone(), link: link.index };
        for address in attached.routed_ips() {
            let is_routed = self.leads_to(address, link.index)?;
            require(is_routed, || format!("the host's route to {address} is missing"))?;
        }
        let found = self.socket.our_proxies().during("list proxy entries")?;
        attached.proxies(&self.topology()).iter().try_for_each(|proxy| {
            require(found.contains(proxy), || {
                format!("the proxy entry for {} is missing", proxy.address)
            })
        })
    }
}

/// Later plugins may change the MAC and the MTU, and move routes to another table.
pub(crate) fn check_pod_side(netns: &Netns, endpoint: &Endpoint) -> Result<(), Error> {
    let ifname = &endpoint.ifname;
    let mut socket = netns.socket();
    let link = socket.link(ifname).during("find the pod's interface")?.unwrap_or_default();
    require(link.is_up(), || format!("the pod's interface {ifname} is missing or down"))?;
    let addresses = socket.addresses().during("list the pod's addresses")?;
    let defaults = socket
        .routes(|route| route.is_default() && route.link == Some(link.index))
        .during("list the pod's routes")?;
    for network in endpoint.addresses.iter().map(|address| address.network) {
        let is_set = addresses.iter().any(|set| set.link == link.index && set.network == network);
        require(is_set, || format!("the address {network} is missing from {ifname}"))?;
        let is_routed = defaults.iter().any(|r| r.destination.is_ipv4() == network.is_ipv4());
        require(is_routed, || format!("the pod's default route for {network} is missing"))?;
    }
    Ok(())
}
