//! What ipkeeper keeps of an IPNode, and how a daemon writes its own.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipkeeper_api::{AddressProblem, IpNode, IpNodeSpec, MAX_NODE_ADDRESSES, MAX_NODE_PROBLEMS};
use ipkeeper_model::{Diagnosis, Family, Reason};
use ipkeeper_store::Error;
use ipnetwork::IpNetwork;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use crate::{NodeView, RouterSession, within_deadline};

/// What the controller's IPNode says of a Node whose daemon is absent or of release 0.1.0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StandIn {
    Ready,
    NotReady,
}

impl StandIn {
    pub fn for_node(node: &NodeView) -> Self {
        if node.ready { Self::Ready } else { Self::NotReady }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::NotReady => "NotReady",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct IpNodeView {
    pub name: String,
    /// The UID of its Node, with which it is deleted.
    pub node_uid: String,
    pub addresses: Vec<IpAddr>,
    pub lans: Vec<IpNetwork>,
    pub gateways: Vec<IpAddr>,
    pub pod_cidrs: Vec<IpNetwork>,
    pub node_addresses: Vec<IpAddr>,
    /// If it is set, the view has only what [`IpNodeView::of_node`] gives.
    pub stand_in: Option<StandIn>,
    pub subnets: BTreeSet<String>,
    pub delegates: bool,
    pub serving: bool,
    /// Why a running pod cannot be reached at its address.
    pub problems: BTreeMap<IpAddr, Diagnosis>,
    pub sessions: Vec<RouterSession>,
    /// The families of those sessions. It stays the same when one goes down.
    pub announces: BTreeSet<Family>,
}

impl IpNodeView {
    /// An item that does not parse is left out.
    pub fn new(object: IpNode) -> Self {
        let node_uid = object.owner_references().first().map(|node| node.uid.clone());
        let IpNodeSpec {
            addresses,
            lans,
            gateways,
            pod_cidrs,
            node_addresses,
            stand_in,
            subnets,
            delegates,
            serving,
            problems,
            sessions,
        } = object.spec;
        let of_each_address = |AddressProblem { addresses, reason, cause, fix }| {
            let diagnosis = Diagnosis::new(Reason::named(&reason), cause, fix);
            parsed(&addresses).into_iter().map(move |address| (address, diagnosis.clone()))
        };
        Self {
            name: object.metadata.name.unwrap_or_default(),
            node_uid: node_uid.unwrap_or_default(),
            addresses: parsed(&addresses),
            lans: parsed(&lans),
            gateways: parsed(&gateways),
            pod_cidrs: parsed(&pod_cidrs),
            node_addresses: parsed(&node_addresses),
            stand_in: [StandIn::Ready, StandIn::NotReady]
                .into_iter()
                .find(|it| it.as_str() == stand_in),
            subnets: subnets.into_iter().collect(),
            delegates,
            serving,
            problems: problems.into_iter().flat_map(of_each_address).collect(),
            ..Self::default()
        }
        .with_sessions(sessions.into_iter().map(Into::into).collect())
    }

    /// The part that repeats the Node.
    pub fn of_node(node: &NodeView) -> Self {
        Self {
            name: node.name.clone(),
            node_uid: node.uid.clone(),
            pod_cidrs: node.pod_cidrs.clone(),
            node_addresses: node.addresses.iter().copied().take(MAX_NODE_ADDRESSES).collect(),
            ..Self::default()
        }
    }

    /// What [`NodeView::for_routing`] would give. Only a stand-in knows whether its Node is ready.
    pub fn as_node(&self) -> NodeView {
        NodeView {
            name: self.name.clone(),
            addresses: self.node_addresses.clone(),
            pod_cidrs: self.pod_cidrs.clone(),
            ready: self.stand_in != Some(StandIn::NotReady),
            ..NodeView::default()
        }
    }

    pub fn is_by_daemon(&self) -> bool {
        self.stand_in.is_none()
    }

    #[must_use]
    pub fn with_sessions(self, sessions: Vec<RouterSession>) -> Self {
        let announces = sessions.iter().flat_map(|session| &session.families).copied().collect();
        Self { sessions, announces, ..self }
    }

    /// Only what another node's daemon needs. Every daemon keeps this of every IPNode.
    #[must_use]
    pub fn for_peers(self) -> Self {
        let Self { node_uid, gateways, subnets, serving, problems, sessions, .. } = Self::default();
        Self { node_uid, gateways, subnets, serving, problems, sessions, ..self }
    }

    /// Sorts and bounds the lists, so that the same node always gives the same object.
    #[must_use]
    pub fn normalized(mut self) -> Self {
        for lan in &mut self.lans {
            *lan = IpNetwork::new(lan.network(), lan.prefix()).unwrap_or(*lan);
        }
        self.problems = self.problems.into_iter().take(MAX_NODE_PROBLEMS).collect();
        Self {
            addresses: bounded(self.addresses),
            lans: bounded(self.lans),
            gateways: bounded(self.gateways),
            ..self
        }
    }

    /// Creates or replaces the IPNode.
    pub async fn write(&self, client: &Client) -> Result<(), Error> {
        let (api, params) = (Api::<IpNode>::all(client.clone()), PatchParams::apply("ipkeeper"));
        let (params, object) = (params.force(), Patch::Apply(self.object()));
        within_deadline(api.patch_metadata(&self.name, &params, &object)).await.map(drop)
    }

    fn problems_by_cause(&self) -> Vec<AddressProblem> {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for (address, Diagnosis { reason, cause, fix }) in &self.problems {
            let key = (reason.to_string(), cause.clone(), fix.clone());
            by_cause.entry(key).or_default().push(address.to_string());
        }
        let problem =
            |((reason, cause, fix), addresses)| AddressProblem { addresses, reason, cause, fix };
        by_cause.into_iter().map(problem).collect()
    }

    pub fn object(&self) -> IpNode {
        let spec = IpNodeSpec {
            addresses: texts(&self.addresses),
            lans: texts(&self.lans),
            gateways: texts(&self.gateways),
            pod_cidrs: texts(&self.pod_cidrs),
            node_addresses: texts(&self.node_addresses),
            stand_in: self.stand_in.map_or("", StandIn::as_str).to_owned(),
            subnets: self.subnets.iter().cloned().collect(),
            delegates: self.delegates,
            serving: self.serving,
            problems: self.problems_by_cause(),
            sessions: self.sessions.iter().cloned().map(Into::into).collect(),
        };
        let mut object = IpNode::new(&self.name, spec);
        object.owner_references_mut().push(OwnerReference {
            api_version: "v1".to_owned(),
            kind: "Node".to_owned(),
            name: self.name.clone(),
            uid: self.node_uid.clone(),
            ..OwnerReference::default()
        });
        object
    }
}

fn parsed<T: std::str::FromStr>(texts: &[String]) -> Vec<T> {
    texts.iter().filter_map(|text| text.parse().ok()).collect()
}

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn bounded<T: Ord>(items: Vec<T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().take(MAX_NODE_ADDRESSES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ip_node_reads_back_as_it_was_written_so_that_it_is_not_written_again() {
        let view = IpNodeView {
            name: "a".into(),
            node_uid: "1".into(),
            addresses: (0..2000_u32).rev().map(|host| host.to_be_bytes().into()).collect(),
            lans: ["10.0.0.7/24", "10.0.0.2/24"].map(|lan| lan.parse().unwrap()).into(),
            subnets: ["blue".to_owned()].into(),
            problems: [1, 2]
                .map(|host| {
                    ([10, 9, 0, host].into(), Diagnosis::new(Reason::GatewaySilent, "a", "b"))
                })
                .into(),
            ..IpNodeView::default()
        };
        let view = view.normalized();
        assert_eq!(view.addresses.len(), MAX_NODE_ADDRESSES);
        assert_eq!(view.object().spec.lans, ["10.0.0.0/24"]);
        assert_eq!(IpNodeView::new(view.object()), view);
    }
}
