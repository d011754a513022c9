//! The surroundings of a decision: which addresses a namespace may use on a node.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use ipnetwork::IpNetwork;

use crate::address::edges;
use crate::{AddressSet, Attach, Explain, Family, NodeLink, Reason, SUBNET_LABEL_PREFIX, Subnet};

static SPECIAL: LazyLock<AddressSet> = LazyLock::new(|| {
    [
        "0.0.0.0/8",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "224.0.0.0/4",
        "255.255.255.255/32",
        "fe80::/10",
        "ff00::/8",
    ]
    .into_iter()
    .filter_map(|network| network.parse::<IpNetwork>().ok())
    .collect()
});

#[derive(Debug, Clone, Default)]
pub struct Site {
    /// The IPSubnets that parse.
    pub subnets: Vec<(Subnet, Access)>,
    /// Whether any IPSubnet exists, even an invalid one: a mistake must not open everything.
    pub restricted: bool,
    /// Addresses that lie in no IPSubnet but were reserved before that mattered. They stay usable.
    pub grandfathered: Arc<AddressSet>,
    /// The networks that the node is on. Empty where no one node is meant.
    pub lans: Vec<Lan>,
    /// The node's links. Empty where no one node is meant.
    pub links: Vec<NodeLink>,
    /// How the network's configuration attaches a pod whose IPSubnet does not say.
    pub attach: Attach,
    /// The addresses that the Nodes list.
    pub nodes: Arc<AddressSet>,
    /// The addresses on all links of the nodes, as far as their daemons have published them.
    pub published: Arc<AddressSet>,
    pub pod_cidrs: Arc<AddressSet>,
    pub service_cidrs: Arc<AddressSet>,
    /// Addresses that the node itself has, beyond those that its Node lists.
    pub own: AddressSet,
    /// The node's next hops.
    pub gateways: AddressSet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    ClosedToNamespace,
    ClosedToNode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lan {
    pub network: IpNetwork,
    pub gateway: Option<IpAddr>,
}

/// Why no pod may ask for an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Restriction {
    Special,
    Node,
    Gateway,
    Service,
    PodCidr,
    Edge,
    Excluded,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Refusal {
    #[error("{0} is {1}")]
    Forbidden(IpAddr, Restriction),
    #[error("{0} lies in no IPSubnet")]
    OutsideSubnets(IpAddr),
    #[error("{0} lies in IPSubnet {1}, which is not open to this namespace")]
    ClosedToNamespace(IpAddr, String),
    #[error("{0} lies in IPSubnet {1}, which this node cannot serve")]
    ClosedToNode(IpAddr, String),
    #[error("{0} lies in IPSubnet {1}, whose link {2} this node lacks, has down or cannot use")]
    NoLink(IpAddr, String, String),
    #[error("this node can serve none of the IPSubnets {}", .0.join(", "))]
    NoSubnetHere(Vec<String>),
    #[error("{0} belongs to the LAN {1}, which other nodes are on and this one is not")]
    OffLan(IpAddr, IpNetwork),
    #[error("the gateway {1} lies outside the network of {0}")]
    GatewayOutside(IpNetwork, IpAddr),
}

impl Site {
    fn restrictions(&self) -> [(Restriction, AddressSet); 2] {
        let subnets = || self.subnets.iter().map(|(subnet, _)| subnet);
        let mut gateways: AddressSet = subnets()
            .flat_map(|subnet| subnet.gateways.iter())
            .chain(self.lans.iter().filter_map(|lan| lan.gateway))
            .collect();
        gateways.add_all(&self.gateways);
        let networks = subnets().flat_map(|subnet| subnet.networks.iter().copied());
        let edges = networks.chain(self.lans.iter().map(|lan| lan.network)).flat_map(edges);
        [(Restriction::Gateway, gateways), (Restriction::Edge, edges.collect())]
    }

    fn standing_restrictions(&self) -> [(Restriction, &AddressSet); 6] {
        [
            (Restriction::Special, &SPECIAL),
            (Restriction::Node, &self.nodes),
            (Restriction::Node, &self.own),
            (Restriction::Service, &self.service_cidrs),
            (Restriction::PodCidr, &self.pod_cidrs),
            (Restriction::Node, &self.published),
        ]
    }

    /// The part of `addresses` that may be used here. Where subnets overlap, any exclusion holds.
    pub fn allowed(&self, addresses: &AddressSet) -> AddressSet {
        let mut allowed = addresses.clone();
        if self.restricted {
            let mut open = addresses.intersection(&self.grandfathered);
            for (subnet, _) in self.subnets.iter().filter(|(_, access)| *access == Access::Open) {
                open.add_all(&subnet.addresses());
            }
            allowed = allowed.intersection(&open);
        }
        let restrictions = self.restrictions();
        let excluded = self.subnets.iter().map(|(subnet, _)| &subnet.exclude);
        let standing = self.standing_restrictions().map(|(_, set)| set);
        let all = restrictions.iter().map(|(_, set)| set).chain(excluded).chain(standing);
        all.fold(allowed, |allowed, restriction| allowed.difference(restriction))
    }

    /// Why [`Site::allowed`] leaves an address out.
    pub fn refusal(&self, address: IpAddr) -> Option<Refusal> {
        let restrictions = self.restrictions();
        let excluded =
            self.subnets.iter().map(|(subnet, _)| (Restriction::Excluded, &subnet.exclude));
        let derived = restrictions.iter().map(|(restriction, set)| (*restriction, set));
        let mut all = self.standing_restrictions().into_iter().chain(derived).chain(excluded);
        if let Some((restriction, _)) = all.find(|(_, set)| set.contains(address)) {
            return Some(Refusal::Forbidden(address, restriction));
        }
        let around = |access: Access| {
            let holds = |(subnet, own): &&(Subnet, Access)| {
                *own == access && subnet.network_of(address).is_some()
            };
            self.subnets.iter().find(holds).map(|(subnet, _)| subnet)
        };
        if !self.restricted
            || around(Access::Open).is_some()
            || self.grandfathered.contains(address)
        {
            return None;
        }
        let closed_to_node = |subnet: &Subnet| match &subnet.link {
            Some(link) if !self.links.is_empty() && !subnet.has_its_link(&self.links) => {
                Refusal::NoLink(address, subnet.name.clone(), link.name.clone())
            }
            _ => Refusal::ClosedToNode(address, subnet.name.clone()),
        };
        let closed = around(Access::ClosedToNode).map(closed_to_node).or_else(|| {
            let subnet = around(Access::ClosedToNamespace)?;
            Some(Refusal::ClosedToNamespace(address, subnet.name.clone()))
        });
        Some(closed.unwrap_or(Refusal::OutsideSubnets(address)))
    }

    /// The part of `addresses` that would need an IPSubnet, and lies in none.
    pub fn outside_subnets(&self, addresses: &AddressSet) -> AddressSet {
        if !self.restricted {
            return AddressSet::default();
        }
        let networks = self.subnets.iter().flat_map(|(subnet, _)| &subnet.networks);
        addresses.difference(&networks.copied().collect())
    }

    /// Lets claims go on serving their owners although no IPSubnet holds their addresses. The
    /// first IPSubnet of a cluster would otherwise take them from every other range.
    pub fn grandfather(&mut self, claimed: &AddressSet) {
        self.grandfathered = Arc::new(self.outside_subnets(claimed));
    }

    pub fn lan_of(&self, address: IpAddr) -> Option<Lan> {
        self.lans
            .iter()
            .copied()
            .filter(|lan| lan.network.contains(address))
            .max_by_key(|lan| lan.network.prefix())
    }

    /// The network and gateway that an address gets when its list gives none. The LAN goes
    /// first, since an IPSubnet may be one tenant's slice of it.
    pub(crate) fn surroundings(&self, address: IpAddr) -> Option<Lan> {
        let subnets = self.subnets.iter().filter_map(|(subnet, _)| {
            Some(Lan {
                network: subnet.network_of(address)?,
                gateway: subnet.gateways.of(Family::of(address)),
            })
        });
        let subnet = subnets.max_by_key(|lan| (lan.gateway.is_some(), lan.network.prefix()));
        match (subnet, self.lan_of(address)) {
            (Some(subnet), _) if subnet.gateway.is_some() => Some(subnet),
            (subnet, lan) => lan.or(subnet),
        }
    }
}

impl fmt::Display for Restriction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Special => "a loopback, link-local, multicast or otherwise special address",
            Self::Node => "the address of a node",
            Self::Gateway => "a gateway",
            Self::Service => "in the Service CIDR",
            Self::PodCidr => "in a pod CIDR",
            Self::Edge => "the network or broadcast address of its subnet",
            Self::Excluded => "excluded by its pool or IPSubnet",
        })
    }
}

impl Explain for Refusal {
    fn reason(&self) -> Reason {
        match self {
            Self::Forbidden(..) | Self::OutsideSubnets(_) | Self::ClosedToNamespace(..) => {
                Reason::AddressForbidden
            }
            Self::ClosedToNode(..)
            | Self::NoLink(..)
            | Self::NoSubnetHere(_)
            | Self::OffLan(..) => Reason::WrongNode,
            Self::GatewayOutside(..) => Reason::InvalidRequest,
        }
    }

    fn fix(&self) -> String {
        match self {
            Self::Forbidden(..) => "ask for another address".to_owned(),
            Self::OutsideSubnets(_) => {
                "ask for an address in one of `kubectl get ipsubnets`, or have an IPSubnet made for this one".to_owned()
            }
            Self::ClosedToNamespace(_, subnet) => {
                format!("ask for another address, or have the namespaceSelector of IPSubnet {subnet} widened")
            }
            Self::ClosedToNode(_, subnet) => {
                format!("add `nodeSelector: {{{SUBNET_LABEL_PREFIX}{subnet}: \"true\"}}` to the pod")
            }
            Self::NoLink(_, subnet, link) => format!(
                "bring {link} up, as a bridge for attach: bridge and otherwise outside any bridge or bond, or add `nodeSelector: {{{SUBNET_LABEL_PREFIX}{subnet}: \"true\"}}` to the pod"
            ),
            Self::NoSubnetHere(_) => format!(
                "give the pod a required node affinity for one of their labels {SUBNET_LABEL_PREFIX}NAME"
            ),
            Self::OffLan(_, network) => format!(
                "create an IPSubnet for {network} and add `nodeSelector: {{{SUBNET_LABEL_PREFIX}<its name>: \"true\"}}` to the pod"
            ),
            Self::GatewayOutside(..) => "correct the gateway or the prefix, or leave the gateway out".to_owned(),
        }
    }
}
