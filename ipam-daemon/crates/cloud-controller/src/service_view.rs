//! Services, endpoints and nodes in the terms of a load balancer.

use std::collections::BTreeSet;

use ipkeeper_cloud::{
    BalancerNode, BalancerRequest, BalancerStatus, Ingress, ServicePort, ServiceRef,
};
use ipkeeper_kube::{NodeView, Table, key};
use k8s_openapi::api::core::v1::{LoadBalancerIngress, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;

use crate::node_ref::node_ref;

/// Every cloud controller manager uses this finalizer, so we can take over their Services.
pub const FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const BEING_REMOVED: &str = "ToBeDeletedByClusterAutoscaler";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

/// It leaves out what we write ourselves, so that our own writes start no more work.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceView {
    pub request: BalancerRequest,
    /// False if the Service only waits for its load balancer to be deleted.
    pub wanted: bool,
}

impl ServiceView {
    /// None for a Service that is not ours to look after.
    pub fn of(service: Service) -> Option<Self> {
        let spec = service.spec.clone()?;
        let wanted = spec.type_.as_deref() == Some("LoadBalancer")
            && service.metadata.deletion_timestamp.is_none();
        if spec.load_balancer_class.is_some()
            || !(wanted || service.finalizers().iter().any(|name| name == FINALIZER))
        {
            return None;
        }
        let port = |number: Option<i32>| {
            number.and_then(|number| u16::try_from(number).ok()).filter(|port| *port > 0)
        };
        let ports = spec.ports.into_iter().flatten().map(|entry| ServicePort {
            name: entry.name.unwrap_or_default(),
            protocol: entry.protocol.unwrap_or_else(|| "TCP".to_owned()),
            port: port(Some(entry.port)).unwrap_or_default(),
            node_port: port(entry.node_port),
        });
        let affinity =
            spec.session_affinity_config.and_then(|config| config.client_ip?.timeout_seconds);
        let annotated =
            service.annotations().get(SOURCE_RANGES).into_iter().flat_map(|list| list.split(','));
        let annotated = annotated.filter(|range| !range.trim().is_empty()).map(str::to_owned);
        let mut annotations = service.annotations().clone();
        annotations.retain(|key, _| key.starts_with("service.beta.kubernetes.io/"));
        let request = BalancerRequest {
            id: ServiceRef {
                namespace: service.namespace()?,
                name: service.name_any(),
                uid: service.uid()?,
                shown: Vec::new(),
            },
            annotations,
            ports: ports.collect(),
            affinity_seconds: affinity.map(i32::unsigned_abs),
            health_check_node_port: port(spec.health_check_node_port),
            udp_nodes: BTreeSet::new(),
            requested_address: spec.load_balancer_ip.filter(|address| !address.is_empty()),
            source_ranges: spec.load_balancer_source_ranges.unwrap_or_else(|| annotated.collect()),
            ipv6_only: spec.ip_families.is_some_and(|families| families == ["IPv6"]),
        };
        Some(Self { request, wanted })
    }

    /// What the Service asks for, given where its endpoints are.
    pub fn with_endpoints(&self, slices: &Table<UdpEndpoints>) -> Self {
        let (mut view, id) = (self.clone(), &self.request.id);
        if self.request.health_check_node_port.is_some() {
            let beside =
                slices.range(key(&id.namespace, "")..).take_while(|it| it.0.0 == id.namespace);
            let own = beside.filter(|(_, slice)| slice.service == id.name);
            view.request.udp_nodes = own.flat_map(|(_, slice)| slice.nodes.clone()).collect();
        }
        view
    }
}

pub fn backends(nodes: &Table<NodeView>) -> Vec<BalancerNode> {
    let eligible = |node: &&NodeView| {
        !(node.deleting || node.labels.contains_key(EXCLUDED) || node.has_taint(BEING_REMOVED))
    };
    let backend = |node: &NodeView| BalancerNode {
        node: node_ref(node),
        labels: node.labels.clone(),
        ready: node.ready,
    };
    nodes.values().map(AsRef::as_ref).filter(eligible).map(backend).collect()
}

/// The nodes on which a slice with a UDP port has ready endpoints.
#[derive(Debug, PartialEq)]
pub struct UdpEndpoints {
    service: String,
    nodes: BTreeSet<String>,
}

impl UdpEndpoints {
    pub fn of(slice: EndpointSlice) -> Option<Self> {
        slice.ports.iter().flatten().find(|port| port.protocol.as_deref() == Some("UDP"))?;
        let service = slice.labels().get("kubernetes.io/service-name")?.clone();
        let endpoints = slice.endpoints.into_iter();
        let ready = endpoints.filter(|endpoint| {
            endpoint.conditions.as_ref().is_none_or(|state| state.ready != Some(false))
        });
        Some(Self { service, nodes: ready.filter_map(|endpoint| endpoint.node_name).collect() })
    }
}

pub fn status_of(service: &Service) -> &[LoadBalancerIngress] {
    let ingress = service
        .status
        .as_ref()
        .and_then(|status| status.load_balancer.as_ref()?.ingress.as_deref());
    ingress.unwrap_or_default()
}

pub fn shown(service: &Service) -> Vec<Ingress> {
    let read = |entry: &LoadBalancerIngress| {
        let address = entry.ip.as_ref().and_then(|ip| ip.parse().ok());
        address.map(Ingress::Address).or_else(|| entry.hostname.clone().map(Ingress::Hostname))
    };
    status_of(service).iter().filter_map(read).collect()
}

pub fn status_for(balanced: &BalancerStatus) -> Vec<LoadBalancerIngress> {
    let entry = |ingress: &Ingress| match ingress {
        Ingress::Address(address) => LoadBalancerIngress {
            ip: Some(address.to_string()),
            ip_mode: Some(if balanced.proxied { "Proxy" } else { "VIP" }.to_owned()),
            ..LoadBalancerIngress::default()
        },
        Ingress::Hostname(name) => {
            LoadBalancerIngress { hostname: Some(name.clone()), ..LoadBalancerIngress::default() }
        }
    };
    balanced.ingress.iter().map(entry).collect()
}
