//! Takes wiring away: one endpoint's, or everything of ours.

use std::{
    sync::{Arc, mpsc},
    thread,
};

use nix::{errno::Errno, net::if_::if_nametoindex};

use crate::{
    Endpoint, Error, LINK_PREFIX,
    error::During,
    kernel::{link::Link, socket::Socket, wait_until},
    netfilter::firewall::Firewall,
    state::{Shared, State},
};

impl State {
    /// Stops answering for an endpoint. Its routes go with its link.
    pub fn withdraw(&mut self, endpoint: &Endpoint) -> Result<(), Error> {
        self.attached.remove(&endpoint.host_link);
        // A late DEL must not touch a successor that has the same address.
        let freed: Vec<_> = endpoint.ips().filter(|ip| self.holder_of(*ip).is_none()).collect();
        for proxy in self.socket.our_proxies().during("list proxy entries")? {
            if freed.contains(&proxy.address) {
                self.socket.delete_proxy(proxy).during("remove a proxy entry")?;
            }
        }
        self.shared.conntrack.mark_stale(freed.into_iter());
        Ok(())
    }

    pub fn pod_links(&mut self) -> Result<Vec<Link>, Error> {
        let mut links = self.socket.links().during("list links")?;
        links.retain(|link| link.name.starts_with(LINK_PREFIX) && link.kind == "veth");
        Ok(links)
    }

    /// Keeps going past a failure, and returns the first.
    pub fn remove_everything(&mut self) -> Result<(), Error> {
        self.attached.clear();
        self.network = None;
        let mut results = Vec::new();
        for proxy in self.socket.our_proxies().during("list proxy entries")? {
            results.push(self.socket.delete_proxy(proxy).during("remove a proxy entry"));
        }
        for link in self.pod_links()? {
            let deleted = self.socket.delete_link(link.index);
            results.push(deleted.during(format_args!("delete {}", link.name)));
        }
        for route in self.socket.routes(|route| route.ours).during("list routes")? {
            results.push(self.socket.delete_route(&route).during("delete a route"));
        }
        let removed = Firewall::open().and_then(|mut firewall| firewall.remove());
        results.push(removed.during("delete the nftables table"));
        results.into_iter().collect()
    }
}

/// Returns as soon as the link is down and unlisted, and leaves the kernel's long wait for its
/// readers, and then the conntrack sweep, to another thread.
pub(crate) fn delete_link(link: Option<Link>, shared: Arc<Shared>) -> Result<(), Error> {
    let index = link.as_ref().map(|link| link.index);
    let (report, outcome) = mpsc::channel();
    let job = move || {
        let deleted = index.map_or(Ok(()), |index| Socket::route()?.delete_link(index));
        // Mostly nobody listens any more.
        let _ = report.send(deleted);
        shared.conntrack.sweep();
    };
    thread::Builder::new().spawn(job).during("start a thread")?;
    let Some(link) = link else { return Ok(()) };
    // Unlike netlink, this lookup does not queue behind the deletion.
    wait_until(|| match outcome.try_recv() {
        Ok(deleted) => deleted.map(|()| true),
        Err(_) => Ok(if_nametoindex(link.name.as_str()) == Err(Errno::ENODEV)),
    })
    .during(format_args!("delete {}", link.name))
}
