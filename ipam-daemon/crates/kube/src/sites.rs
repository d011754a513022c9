//! Builds the model's `Site` from a cluster's Nodes, IPNodes, IPSubnets and ServiceCIDRs.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use ipkeeper_api::IpSubnet;
use ipkeeper_model::{Access, AddressSet, PoolRef, SetAside, Site, Subnet};
use ipnetwork::IpNetwork;
use k8s_openapi::api::networking::v1::ServiceCIDR;

use crate::{IpNodeView, Labels, NodeView, Table, key};

/// The addresses that the cluster itself uses. Clones are cheap.
#[derive(Clone, Default)]
pub struct ClusterAddresses {
    nodes: Arc<AddressSet>,
    pod_cidrs: Arc<AddressSet>,
    service_cidrs: Arc<AddressSet>,
    ip_nodes: Table<IpNodeView>,
    /// The addresses and the LANs of those IPNodes.
    published: Arc<AddressSet>,
    lans: Arc<AddressSet>,
}

impl ClusterAddresses {
    pub fn new<'a>(
        nodes: impl Iterator<Item = &'a NodeView>,
        ip_nodes: Table<IpNodeView>,
        service_cidrs: impl IntoIterator<Item = &'a AddressSet>,
    ) -> Self {
        let nodes = Vec::from_iter(nodes).into_iter();
        let mut services = AddressSet::default();
        service_cidrs.into_iter().for_each(|networks| services.add_all(networks));
        // An IPNode outlasts its Node until the garbage collector has seen it.
        let current: Vec<_> =
            nodes.clone().filter_map(|node| ip_nodes.get(&key("", &node.name))).collect();
        Self {
            nodes: Arc::new(nodes.clone().flat_map(|node| &node.addresses).copied().collect()),
            pod_cidrs: Arc::new(nodes.flat_map(|node| &node.pod_cidrs).copied().collect()),
            service_cidrs: Arc::new(services),
            published: Arc::new(current.iter().flat_map(|it| &it.addresses).copied().collect()),
            lans: Arc::new(current.iter().flat_map(|it| &it.lans).copied().collect()),
            ip_nodes,
        }
    }

    /// `None` for a node whose daemon has written none.
    pub fn ip_node(&self, name: &str) -> Option<&IpNodeView> {
        self.ip_nodes.get(&key("", name)).map(Arc::as_ref).filter(|it| it.is_by_daemon())
    }
}

/// What is kept of a ServiceCIDR.
pub fn service_networks(object: ServiceCIDR) -> Option<AddressSet> {
    AddressSet::parse(&object.spec?.cidrs?.join(",")).ok()
}

pub struct Sites<'a> {
    addresses: ClusterAddresses,
    /// The IPSubnets that parse.
    pub subnets: Vec<(&'a IpSubnet, Subnet)>,
    restricted: bool,
    grandfathered: Arc<AddressSet>,
}

impl<'a> Sites<'a> {
    pub fn new(addresses: ClusterAddresses, subnets: impl Iterator<Item = &'a IpSubnet>) -> Self {
        let mut subnets = subnets.peekable();
        let restricted = subnets.peek().is_some();
        let subnets = subnets.filter_map(|object| Some((object, object.subnet().ok()?))).collect();
        Self { addresses, subnets, restricted, grandfathered: Arc::default() }
    }

    /// Has every site keep these claimed addresses usable: see [`Site::grandfather`].
    #[must_use]
    pub fn with_claims(self, claimed: &AddressSet) -> Self {
        let mut site = self.site(None, None);
        site.grandfather(claimed);
        Self { grandfathered: site.grandfathered, ..self }
    }

    pub fn is_grandfathered(&self, address: IpAddr) -> bool {
        self.grandfathered.contains(address)
    }

    /// An IPSubnet that cannot be decoded restricts the cluster as an invalid one does.
    #[must_use]
    pub fn with_unreadable_subnets(self, any: bool) -> Self {
        Self { restricted: self.restricted || any, ..self }
    }

    /// Whether the labels of a namespace make a difference, and so are worth a request.
    pub fn selects_namespaces(&self) -> bool {
        self.subnets.iter().any(|(object, _)| !object.spec.namespace_selector.is_empty())
    }

    /// What the StaticIPs with these lists withhold. A list counts only where its namespace may use
    /// it, or anybody could empty any IPSubnet. `None` for labels stands for any namespace.
    pub fn set_aside<'l>(
        &self,
        lists: impl Iterator<Item = (PoolRef, AddressSet)>,
        labels_of: impl Fn(&str) -> Option<&'l Labels>,
    ) -> SetAside {
        let mut open = HashMap::new();
        let cut = |(pool, list): (PoolRef, AddressSet)| {
            let PoolRef::StaticIp { namespace, .. } = &pool else { return None };
            if !self.restricted {
                return Some((pool, list));
            }
            let open =
                open.entry(namespace.clone()).or_insert_with(|| self.open_to(labels_of(namespace)));
            Some((pool, list.intersection(open)))
        };
        SetAside::new(lists.filter_map(cut).collect())
    }

    fn open_to(&self, namespace: Option<&Labels>) -> AddressSet {
        let subnets = self.subnets.iter().filter(|(object, _)| {
            namespace.is_none_or(|labels| object.spec.namespace_selector.matches(labels))
        });
        AddressSet::union_of(&subnets.map(|(_, subnet)| subnet.addresses()).collect::<Vec<_>>())
    }

    /// The site as far as the API server tells. `None` stands for any namespace or any node.
    pub fn site(&self, namespace: Option<&Labels>, node: Option<&NodeView>) -> Site {
        self.complete(Site::default(), namespace, node)
    }

    /// Adds what the cluster says to what a machine knows of itself.
    pub fn complete(&self, own: Site, namespace: Option<&Labels>, node: Option<&NodeView>) -> Site {
        let serves = |node, object: &IpSubnet, subnet: &Subnet| match own.links.as_slice() {
            [] => self.serves(node, object, subnet),
            _ => self.serves_from(&own, node, object, subnet),
        };
        let access = |object: &IpSubnet, subnet: &Subnet| {
            if namespace.is_some_and(|labels| !object.spec.namespace_selector.matches(labels)) {
                Access::ClosedToNamespace
            } else if node.is_some_and(|node| !serves(node, object, subnet)) {
                Access::ClosedToNode
            } else {
                Access::Open
            }
        };
        let subnets = self.subnets.iter();
        Site {
            subnets: subnets.map(|(object, it)| (it.clone(), access(object, it))).collect(),
            restricted: self.restricted,
            grandfathered: Arc::clone(&self.grandfathered),
            nodes: Arc::clone(&self.addresses.nodes),
            published: Arc::clone(&self.addresses.published),
            pod_cidrs: union(&self.addresses.pod_cidrs, &own.pod_cidrs),
            service_cidrs: union(&self.addresses.service_cidrs, &own.service_cidrs),
            ..own
        }
    }

    /// Whether an IPSubnet may be used on a node, and would work there.
    pub fn serves(&self, node: &NodeView, object: &IpSubnet, subnet: &Subnet) -> bool {
        object.spec.node_selector.matches(&node.labels)
            && match self.addresses.ip_node(&node.name) {
                Some(published) if subnet.link.is_some() => {
                    published.subnets.contains(&subnet.name)
                }
                // An older daemon knows nothing of `link` and `attach`.
                None if subnet.link.is_some() || subnet.attach.is_some() => false,
                Some(published) => self.works_on(node, published.lans.iter().copied(), subnet),
                // Its daemon is older, and goes by what the Nodes list.
                None => {
                    subnet.networks.iter().any(|it| self.is_on(node, *it))
                        || !subnet.overlaps(&self.addresses.nodes)
                }
            }
    }

    /// The same for a daemon, which knows its own machine before its IPNode shows it.
    pub fn serves_from(
        &self,
        own: &Site,
        node: &NodeView,
        object: &IpSubnet,
        subnet: &Subnet,
    ) -> bool {
        object.spec.node_selector.matches(&node.labels)
            && match subnet.link {
                Some(_) => subnet.has_its_link(&own.links),
                None => self.works_on(node, own.lans.iter().map(|lan| lan.network), subnet),
            }
    }

    /// A subnet that is part of some nodes' LAN works only on the nodes that are on that LAN.
    fn works_on(
        &self,
        node: &NodeView,
        lans: impl Iterator<Item = IpNetwork>,
        subnet: &Subnet,
    ) -> bool {
        let near = lans.chain(node.addresses.iter().map(|address| IpNetwork::from(*address)));
        subnet.overlaps(&near.collect())
            || !(subnet.overlaps(&self.addresses.nodes) || subnet.lies_within(&self.addresses.lans))
    }

    /// Whether a node's daemon would give a pod an address with this prefix.
    pub fn reaches(&self, node: &NodeView, network: IpNetwork) -> bool {
        self.is_on(node, network) || !self.addresses.nodes.overlaps(network)
    }

    fn is_on(&self, node: &NodeView, network: IpNetwork) -> bool {
        let published = self.addresses.ip_node(&node.name).into_iter().flat_map(|it| &it.addresses);
        node.addresses.iter().chain(published).any(|address| network.contains(*address))
    }
}

/// The large set is copied only if there is something to add.
fn union(large: &Arc<AddressSet>, small: &AddressSet) -> Arc<AddressSet> {
    let mut all = Arc::clone(large);
    if !small.is_empty() {
        Arc::make_mut(&mut all).add_all(small);
    }
    all
}
