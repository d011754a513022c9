//! What the `network` thread owns: the parts of the node's network that belong to no single pod.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    net::IpAddr,
    sync::Arc,
};

use ipkeeper_model::{Diagnosis, Segment};
use netlink_packet_netfilter::NetfilterProtoFamily;
use parking_lot::Mutex;

use crate::{
    Error, Network, RoutingIds, Topology,
    attach::routed,
    audit,
    error::During,
    events::{Event, call_for_audit},
    kernel::socket::Socket,
    netfilter::{Contents, ForwardPolicies, Table, forget_masqueraded},
    pods::{Pods, WiredPod, paths},
    problems::{Findings, Problems, link_tables_unavailable, nftables_unavailable},
    reach::{beside_delegate, masquerade, node_routes::NodeRoutes},
    segments::{self, Demand, SubInterfaces},
    survey::Survey,
    topology::SharedTopology,
    worker::Worker,
};

pub(crate) struct NodeNetwork {
    socket: Socket,
    pods: Worker<Pods>,
    topology: SharedTopology,
    /// Until it is known, the routes and rules of the previous run stay.
    wanted: Option<Network>,
    /// `None` until it is known, and so long the masquerade of the previous run stays.
    unmasqueraded: Option<BTreeSet<IpAddr>>,
    routes: NodeRoutes,
    inet_table: Table,
    forward_policies: ForwardPolicies,
    demand: Demand,
    sub_interfaces: SubInterfaces,
    last_survey_failed: bool,
    /// Something has happened since the ways to the pods were last examined.
    paths_are_stale: bool,
    problems: Problems,
}

impl NodeNetwork {
    pub fn open(
        pods: Worker<Pods>,
        topology: SharedTopology,
        demand: Demand,
        published: Arc<Mutex<Findings>>,
    ) -> Result<Self, Error> {
        let fallback = inet_contents(&Network::default(), &Topology::default(), &BTreeSet::new());
        Ok(Self {
            socket: Socket::route().during("open a netlink socket")?,
            pods,
            topology,
            wanted: None,
            unmasqueraded: Some(BTreeSet::new()),
            routes: NodeRoutes::default(),
            inet_table: Table::new(NetfilterProtoFamily::Inet, fallback),
            forward_policies: ForwardPolicies::default(),
            demand,
            sub_interfaces: SubInterfaces::default(),
            last_survey_failed: false,
            paths_are_stale: true,
            problems: Problems { published, ..Problems::default() },
        })
    }

    /// Changes the routes and set elements that differ from the last call's, and lists nothing.
    pub fn set(&mut self, mut network: Network) {
        network.routes.retain(|route| route.next_hops().next().is_some());
        network.routes.sort_unstable();
        if self.wanted.as_ref() == Some(&network) {
            return;
        }
        self.wanted = Some(network);
        self.update_table();
        self.update_routes();
        self.problems.publish();
    }

    /// Returns the addresses that are new. The previous run has seen to the first that are known.
    pub fn set_unmasqueraded(&mut self, addresses: Option<BTreeSet<IpAddr>>) -> BTreeSet<IpAddr> {
        let before = mem::replace(&mut self.unmasqueraded, addresses);
        self.update_table();
        let added = self.unmasqueraded.as_ref().zip(before).map(|(now, before)| now - &before);
        added.unwrap_or_default()
    }

    pub fn forget_masqueraded(&self, callees: &BTreeSet<IpAddr>) {
        if let Some(network) = self.wanted.as_ref().filter(|it| masquerade::is_needed(it))
            && let Err(error) = forget_masqueraded(&network.own_pod_cidrs, callees)
        {
            tracing::warn!(%error, "open connections to isolated pods stay masqueraded");
        }
    }

    fn update_table(&mut self) {
        if let Some((network, unmasqueraded)) =
            self.wanted.as_ref().zip(self.unmasqueraded.as_ref())
            && let Err(error) =
                self.inet_table.update(inet_contents(network, &self.topology.get(), unmasqueraded))
        {
            self.problems.nftables = vec![nftables_unavailable(&error)];
        }
    }

    fn update_routes(&mut self) {
        if let Some(network) = &self.wanted {
            self.problems.node_routes =
                self.routes.update(&mut self.socket, network, &self.topology.get());
        }
    }

    /// Reads the node's topology, and changes nothing.
    pub fn look(&mut self, ids: RoutingIds, in_cloud: bool) -> Result<(), Error> {
        let survey = Survey::take(&mut self.socket)?;
        self.topology.set(Topology::surveyed(&survey, ids, in_cloud));
        self.routes.reset(survey.our_routes());
        Ok(())
    }

    /// The wired pods. Their segments count as used now.
    fn wired(&self) -> Vec<Arc<WiredPod>> {
        let wired = self.pods.run_blocking(|pods| pods.wired());
        for segment in wired.iter().flat_map(|pod| &pod.endpoint.segments) {
            self.demand.touch(segment);
        }
        wired
    }

    pub fn needs_audit(&mut self, events: &[Event]) -> bool {
        self.paths_are_stale |= !events.is_empty();
        if self.last_survey_failed || self.demand.has_expired() || self.sub_interfaces.is_overdue()
        {
            return true;
        }
        !events.is_empty()
            && call_for_audit(events, &self.wired(), &self.routes, &self.topology.get())
    }

    /// Compares everything with the kernel and repairs it. What cannot be repaired is a problem.
    pub fn audit(&mut self) {
        let before = self.topology.get();
        let repaired = self.repair(&before);
        let failed_before = mem::replace(&mut self.last_survey_failed, repaired.is_err());
        match repaired {
            Ok(errors) => self.problems.pod_links = errors.into_iter().map(Into::into).collect(),
            Err(error) if failed_before => self.problems.pod_links = vec![error.into()],
            // A burst of new pods can keep interrupting a dump, so one failure is only retried.
            Err(error) => tracing::debug!(%error, "the audit will be repeated"),
        }
        self.paths_are_stale = true;
        self.poll();
        audit::announce_again(&self.pods, &before, &self.topology.get());
    }

    /// Returns what could not be repaired, and fails only if the kernel cannot be read.
    fn repair(&mut self, before: &Topology) -> Result<Vec<Error>, Error> {
        // The pods are listed first, so that whatever the survey lacks of them was removed.
        let wired = self.wired();
        let wanted = self.demand.current();
        let endpoints: Vec<_> = wired.iter().map(|pod| &pod.endpoint).collect();
        let (survey, topology) = segments::set_up(
            &mut self.socket,
            &mut self.sub_interfaces,
            &wanted,
            before,
            &endpoints,
        )?;
        self.topology.set(topology);
        let topology = self.topology.get();
        let mut errors = audit::repair_links_and_routes(&self.pods, &wired, &survey, &topology);
        // The tables are filled before any rule leads to them, and emptied after none does.
        self.routes.reset(survey.our_routes());
        self.update_routes();
        errors.extend(self.pods.run_blocking(Pods::follow_topology).err());
        errors.extend(segments::routes::delete_stale(&mut self.socket, &topology, &survey).err());
        errors.extend(segments::links::ensure_sysctls(&topology).err());
        for served in &topology.segments {
            self.demand.set_ready(&served.segment, served.link.is_ok());
        }
        Ok(errors)
    }

    /// Sets a segment up, unless an audit since the caller asked has done so.
    pub fn serve(&mut self, segment: &Segment) {
        if !self.demand.touch(segment) {
            self.audit();
        }
    }

    fn examine_paths(&mut self, wired: &[Arc<WiredPod>], topology: &Topology) {
        let (to_nodes, mut faults) = (self.routes.samples(), BTreeMap::new());
        for pod in wired {
            for address in pod.wiring().forwarded_addresses() {
                let found = paths::examine(&mut self.socket, pod, address, topology, &to_nodes);
                let is_wired = |pod| self.pods.run_blocking(move |pods| pods.is_wired(&pod));
                if let Some(error) = found.err().filter(|_| is_wired(Arc::clone(pod))) {
                    faults.insert(address, error.into());
                }
            }
        }
        // A fault is looked at until it has gone, since not every cure makes an event.
        self.paths_are_stale = !faults.is_empty();
        self.problems.published.lock().of_addresses = faults;
    }

    /// Repairs what can change without a netlink event. It is cheap enough to run on a timer.
    pub fn poll(&mut self) {
        let (wired, topology) = (self.wired(), self.topology.get());
        let results = [
            audit::repair_sysctls(&wired, &topology),
            segments::links::ensure_sysctls(&topology),
            audit::repair_proxies(&self.pods, &wired, &topology, &mut self.socket),
        ];
        self.problems.settings =
            results.into_iter().filter_map(Result::err).map(Diagnosis::from).collect();
        // The rules beside a delegate follow its tunnels and the node's sysctls.
        if self.wanted.as_ref().is_some_and(|network| network.delegating) {
            self.update_table();
        }
        if self.paths_are_stale {
            self.examine_paths(&wired, &topology);
        }
        self.repair_nftables();
    }

    pub fn repair_nftables(&mut self) {
        let leases = self.pods.run_blocking(Pods::repair_leases);
        let inet = self.inet_table.repair();
        // These share a job, since waking the other thread costs more than they do.
        let (bridge, links, isolation) = self.pods.run_blocking(|pods| {
            (pods.repair_bridge_table(), pods.repair_link_tables(), pods.isolator.repair())
        });
        let problems = inet.and(bridge).and_then(|()| self.forward_policies.problems());
        self.problems.nftables =
            problems.unwrap_or_else(|error| vec![nftables_unavailable(&error)]);
        if let Err(error) = links {
            self.problems.nftables.push(link_tables_unavailable(&error));
        }
        self.problems
            .nftables
            .extend(isolation.err().into_iter().chain(leases.err()).map(Diagnosis::from));
        self.problems.publish();
    }

    /// Keeps going past a failure, and returns the first.
    pub fn remove_everything(&mut self) -> Result<(), Error> {
        self.wanted = None;
        self.routes = NodeRoutes::default();
        let mut results = vec![self.pods.run_blocking(Pods::remove_everything)];
        for route in self.socket.routes(|route| route.ours).during("list routes")? {
            results.push(self.socket.delete_route(&route).during("delete a route"));
        }
        results.push(Survey::take(&mut self.socket).map(|survey| {
            segments::links::delete_unused(&mut self.socket, &[], &survey);
        }));
        results.push(self.inet_table.remove().during("delete the nftables table"));
        results.into_iter().collect()
    }
}

/// What the table `inet ipkeeper` should hold.
fn inet_contents(
    network: &Network,
    topology: &Topology,
    unmasqueraded: &BTreeSet<IpAddr>,
) -> Contents {
    let mut contents = masquerade::contents(network, unmasqueraded);
    contents.chains.insert(0, routed::antispoof_chain());
    contents.chains.extend(beside_delegate::chains(network, topology));
    contents
}
