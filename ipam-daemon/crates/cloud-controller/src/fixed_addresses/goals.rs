//! Compares each claim with what the cloud was last seen to do. No I/O.

use std::collections::HashMap;
use std::net::IpAddr;

use ipkeeper_api::{Delivery, IpClaim};
use ipkeeper_cloud::{MarkedAddress, MarkedPublic, NodeRef, PublicRequest};
use ipkeeper_kube::{NodeView, Table, key};
use k8s_openapi::api::core::v1::ObjectReference;

use crate::node_ref::node_ref;

#[derive(Debug, PartialEq)]
pub struct ClaimDelivery {
    pub address: IpAddr,
    pub recipient: Option<Recipient>,
    delivery: Option<Delivery>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recipient {
    pub node: String,
    pub epoch: u64,
    pub pod: Box<ObjectReference>,
    pub public: Option<Box<PublicRequest>>,
}

/// `has_public` says that a public address may have our mark for the fixed one.
#[derive(Clone, PartialEq)]
pub enum DeliveryGoal {
    Deliver { recipient: Recipient, node: NodeRef, by_pod_route: bool, has_public: bool },
    Withdraw { has_public: bool },
}

impl ClaimDelivery {
    pub fn of(object: IpClaim) -> Option<Self> {
        let stored = ipkeeper_store::Stored::of(object)?;
        let public = |address| Box::new(PublicRequest { address, owner: stored.owner.label() });
        let recipient = stored.holder.as_ref().map(|holder| Recipient {
            node: holder.node.clone(),
            epoch: stored.epoch,
            pod: Box::new(ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some("Pod".to_owned()),
                namespace: Some(stored.owner.namespace.clone()),
                name: Some(holder.pod_name.clone()),
                uid: Some(holder.pod_uid.clone()),
                ..ObjectReference::default()
            }),
            public: holder.public_address.filter(|_| stored.address.is_ipv4()).map(public),
        });
        Some(Self { address: stored.address, recipient, delivery: stored.delivery().cloned() })
    }
}

/// What we believe that the cloud does for each address of ours.
#[derive(Default)]
pub struct KnownDeliveries {
    places: HashMap<IpAddr, Place>,
    /// Until the cloud has been read once, an address that is missing here may well be in place.
    complete: bool,
}

#[derive(Default)]
struct Place {
    node: Option<String>,
    public: Public,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Public {
    #[default]
    Absent,
    /// There is exactly one, and it is bound.
    Bound,
    Unsettled,
}

impl KnownDeliveries {
    pub fn listed(addresses: Vec<MarkedAddress>, public: Vec<MarkedPublic>) -> Self {
        let place = |at: MarkedAddress| (at.address, Place { node: at.node, ..Place::default() });
        let mut places: HashMap<_, _> = addresses.into_iter().map(place).collect();
        for MarkedPublic { fixed, bound } in public {
            let known = &mut places.entry(fixed).or_default().public;
            let is_settled = bound.is_some() && *known == Public::Absent;
            *known = if is_settled { Public::Bound } else { Public::Unsettled };
        }
        Self { places, complete: true }
    }

    /// The work that the claim needs, if any. An address with no holder stays where it is, so that
    /// the cloud gives it to no one else.
    pub fn goal(&self, claim: &ClaimDelivery, nodes: &Table<NodeView>) -> Option<DeliveryGoal> {
        let recipient = claim.recipient.as_ref()?;
        let node = nodes.get(&key("", &recipient.node))?;
        let by_pod_route = node.pod_cidrs.iter().any(|cidr| cidr.contains(claim.address));
        let place = self.places.get(&claim.address);
        let arrives = place.map_or(!self.complete, |at| at.node.as_ref() == Some(&recipient.node));
        let wanted = if recipient.public.is_some() { Public::Bound } else { Public::Absent };
        let public = place.map(|at| at.public).or(self.complete.then_some(Public::Absent));
        let confirmed = claim.delivery.as_ref().is_some_and(|it| {
            (&it.node, it.epoch, &it.error) == (&recipient.node, recipient.epoch, &None)
        });
        let settled =
            confirmed && (arrives || by_pod_route) && public.is_none_or(|it| it == wanted);
        (!settled).then(|| DeliveryGoal::Deliver {
            recipient: recipient.clone(),
            node: node_ref(node),
            by_pod_route,
            has_public: recipient.public.is_some()
                || public.is_some_and(|it| it != Public::Absent)
                || claim.delivery.as_ref().is_some_and(|it| it.public_address.is_some()),
        })
    }

    /// The work for an address that has no claim, if any.
    pub fn withdrawal(&self, address: IpAddr) -> Option<DeliveryGoal> {
        let has_public = self.places.get(&address)?.public != Public::Absent;
        Some(DeliveryGoal::Withdraw { has_public })
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.places.keys().copied()
    }

    pub fn record(&mut self, address: IpAddr, goal: DeliveryGoal, reached: bool) {
        match goal {
            DeliveryGoal::Deliver { recipient, node, has_public, .. } => {
                let public = match recipient.public {
                    _ if has_public && !reached => Public::Unsettled,
                    Some(_) => Public::Bound,
                    None => Public::Absent,
                };
                self.places.insert(address, Place { node: reached.then_some(node.name), public });
            }
            DeliveryGoal::Withdraw { .. } if reached => drop(self.places.remove(&address)),
            DeliveryGoal::Withdraw { .. } => {}
        }
    }
}
