//! Which machines the cluster has, and what their annotations ask for. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::Ipv4Addr;

use ipkeeper_cloud::{FloatingIpRequest, Machine, NodeRef};
use ipkeeper_kube::NodeView;
use ipkeeper_model::{Diagnosis, Reason};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::cluster_api::{
    CLUSTER_NAME, CLUSTER_NAMESPACE, ClusterApiObjects, MACHINE_NAME, Related, cluster_name,
};
use crate::node_ref::node_ref;

const FIP: &str = "machinedeployment.clusters.x-k8s.io/fip";
const FIP_ADDRESS: &str = "machinedeployment.clusters.x-k8s.io/fip-address";
/// We annotate a Node with the address that we listed, and the kind of object that asked for it.
pub const SHOWN: &str = "ipkeeper.generals.space/floating-ip";
pub const ASKED_BY: &str = "ipkeeper.generals.space/floating-ip-asked-by";

type AnnotationMap = BTreeMap<String, String>;

#[derive(Debug, Default, PartialEq)]
pub struct AnnotatedNode {
    pub view: NodeView,
    annotations: AnnotationMap,
}

impl AnnotatedNode {
    pub fn of(node: Node) -> Option<Self> {
        let read =
            [FIP, FIP_ADDRESS, SHOWN, ASKED_BY, MACHINE_NAME, CLUSTER_NAME, CLUSTER_NAMESPACE];
        let mut annotations = node.annotations().clone();
        annotations.retain(|key, _| read.contains(&key.as_str()));
        Some(Self { view: NodeView::new(node), annotations })
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    fn cluster(&self) -> Option<(&str, &str)> {
        self.annotation(CLUSTER_NAMESPACE).zip(self.annotation(CLUSTER_NAME))
    }

    /// The namespace and the name of its Machine.
    fn machine(&self) -> (Option<&str>, Option<&str>) {
        (self.annotation(CLUSTER_NAMESPACE), self.annotation(MACHINE_NAME))
    }

    /// Whether the request may be on a Cluster API object rather than on the Node.
    fn depends_on_machine(&self) -> bool {
        self.annotation(ASKED_BY).map_or(self.annotation(MACHINE_NAME).is_some(), |by| by != "Node")
    }
}

/// One machine, known by its Node, its Machine or both.
pub struct ClusterMachine<'a> {
    pub node: Option<&'a AnnotatedNode>,
    pub object: Option<&'a DynamicObject>,
    pub machine: Machine,
    /// The kind of the object whose annotation decided.
    pub asked_by: Option<&'static str>,
    pub warning: Option<Diagnosis>,
}

/// The namespace of the Nodes' Machines, if the Nodes' annotations name exactly one.
pub fn namespace<'a>(nodes: &[&'a AnnotatedNode]) -> Option<&'a str> {
    let mut named = nodes.iter().filter_map(|node| node.annotation(CLUSTER_NAMESPACE));
    named.next().filter(|first| named.all(|other| other == *first))
}

/// A management cluster has many clusters' Machines. Ours are in the cluster that a Node belongs
/// to, or, while no Node names one, in the one called `name`.
pub fn members<'a>(
    nodes: &[&'a AnnotatedNode],
    objects: &'a ClusterApiObjects,
    name: &str,
) -> Vec<ClusterMachine<'a>> {
    let cluster_of =
        |object: &'a DynamicObject| object.metadata.namespace.as_deref().zip(cluster_name(object));
    let mut clusters: BTreeSet<_> = nodes.iter().filter_map(|node| node.cluster()).collect();
    let (mut by_machine, mut by_id) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for (place, node) in nodes.iter().enumerate() {
        by_machine.entry(node.machine()).or_default().push(place);
        node.view.provider_id.iter().for_each(|id| by_id.entry(id).or_default().push(place));
    }
    let mut alone = Vec::from_iter(nodes.iter().copied().map(Some));
    let (mut members, mut unjoined) = (Vec::new(), Vec::new());
    for object in &objects.machines {
        let provider_id = objects.provider_id_of(object);
        let name = (object.metadata.namespace.as_deref(), object.metadata.name.as_deref());
        let places = by_machine
            .get(&name)
            .into_iter()
            .chain(provider_id.as_ref().and_then(|id| by_id.get(id)));
        if let Some(&place) = places.flatten().filter(|place| alone[**place].is_some()).min() {
            clusters.extend(cluster_of(object));
            members.push(ClusterMachine::new(alone[place].take(), Some(object), objects));
        } else if provider_id.is_some() {
            unjoined.push(object);
        }
    }
    unjoined.retain(|&object| match cluster_of(object) {
        Some((_, cluster)) if clusters.is_empty() => cluster == name,
        cluster => cluster.is_some_and(|cluster| clusters.contains(&cluster)),
    });
    members.extend(
        alone.into_iter().flatten().map(|node| ClusterMachine::new(Some(node), None, objects)),
    );
    members.extend(
        unjoined.into_iter().map(|object| ClusterMachine::new(None, Some(object), objects)),
    );
    members
}

impl<'a> ClusterMachine<'a> {
    fn new(
        node: Option<&'a AnnotatedNode>,
        object: Option<&'a DynamicObject>,
        objects: &ClusterApiObjects,
    ) -> Self {
        let named = || NodeRef {
            name: object.map(ResourceExt::name_any).unwrap_or_default(),
            ..NodeRef::default()
        };
        let mut id = node.map_or_else(named, |node| node_ref(&node.view));
        id.provider_id = id.provider_id.or_else(|| objects.provider_id_of(object?));
        let external_network = object.and_then(|object| objects.external_network_of(object));
        let (annotation_sources, has_gap) = annotation_sources(node, object, objects);
        let find = |key| {
            annotation_sources
                .iter()
                .find_map(|(kind, annotations)| Some((*kind, annotations.get(key)?.trim())))
        };
        let (switch, address) = (find(FIP), find(FIP_ADDRESS).filter(|(_, text)| !text.is_empty()));
        let shown = node.and_then(|node| node.annotation(SHOWN));
        let (request, warning) = match (switch, interpret(switch, address)) {
            (None, _) if has_gap => (FloatingIpRequest::Unknown, shown.map(kept_warning)),
            // The missing object may have named the address that the machine has.
            (_, (FloatingIpRequest::Any, _)) if has_gap && shown.is_some() => {
                (FloatingIpRequest::Unknown, shown.map(kept_warning))
            }
            (_, interpreted) => interpreted,
        };
        // It notes a Cluster API object if either annotation came from one.
        let kinds = switch.into_iter().chain(address).map(|(kind, _)| kind);
        let asked_by = kinds.min_by_key(|kind| *kind == "Node");
        let asked_by = asked_by.filter(|_| request != FloatingIpRequest::Unknown);
        Self { node, object, machine: Machine { id, request, external_network }, asked_by, warning }
    }
}

/// The annotations of each object that may hold the request, nearest to the machine first. The flag
/// is true if one of those objects cannot be found.
fn annotation_sources(
    node: Option<&AnnotatedNode>,
    object: Option<&DynamicObject>,
    objects: &ClusterApiObjects,
) -> (Vec<(&'static str, AnnotationMap)>, bool) {
    let mut annotation_sources =
        Vec::from_iter(node.map(|node| ("Node", node.annotations.clone())));
    let Some(machine) = object else {
        return (annotation_sources, node.is_some_and(AnnotatedNode::depends_on_machine));
    };
    let (infrastructure, deployment) =
        (objects.infrastructure_of(machine), objects.deployment_of(machine));
    annotation_sources.extend(
        infrastructure.object().map(|object| ("OpenStackMachine", object.annotations().clone())),
    );
    annotation_sources.push(("Machine", machine.annotations().clone()));
    if let Some(deployment) = deployment.object() {
        let template = deployment.data.pointer("/spec/template/metadata/annotations");
        let template =
            template.and_then(|annotations| serde_json::from_value(annotations.clone()).ok());
        annotation_sources.extend(
            [template.unwrap_or_default(), deployment.annotations().clone()]
                .map(|map| ("MachineDeployment", map)),
        );
    }
    (
        annotation_sources,
        matches!(infrastructure, Related::Missing) || matches!(deployment, Related::Missing),
    )
}

/// Each argument is an annotation's value, with the kind of object that has it.
fn interpret(
    switch: Option<(&str, &str)>,
    address: Option<(&str, &str)>,
) -> (FloatingIpRequest, Option<Diagnosis>) {
    match (switch, address) {
        (Some((_, "enable")), None) => (FloatingIpRequest::Any, None),
        (Some((_, "enable")), Some((kind, text))) => match text.parse::<Ipv4Addr>() {
            Ok(address) => (FloatingIpRequest::Address(address.into()), None),
            Err(_) => (
                FloatingIpRequest::Unknown,
                Some(annotation_warning(
                    format!("{FIP_ADDRESS} on the {kind}: {text:?} is not an IPv4 address"),
                    "",
                )),
            ),
        },
        (Some((_, "disable" | "")), _) | (None, None) => (FloatingIpRequest::Nothing, None),
        (Some((kind, text)), _) => (
            FloatingIpRequest::Unknown,
            Some(annotation_warning(
                format!("{FIP} on the {kind}: {text:?} means nothing, so nothing is changed"),
                "write enable or disable",
            )),
        ),
        (None, Some((kind, _))) => (
            FloatingIpRequest::Nothing,
            Some(annotation_warning(
                format!("{FIP_ADDRESS} on the {kind} also needs {FIP}: enable"),
                "",
            )),
        ),
    }
}

fn kept_warning(address: &str) -> Diagnosis {
    annotation_warning(
        format!(
            "keeping {address}, since the Cluster API object that asked for it cannot be found"
        ),
        &format!("check --management-kubeconfig, or annotate the Node with {FIP}: disable"),
    )
}

fn annotation_warning(cause: String, fix: &str) -> Diagnosis {
    Diagnosis::new(Reason::FloatingIPAnnotation, cause, fix)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(annotations: Value) -> AnnotatedNode {
        let node = json!({"metadata": {"name": "n", "uid": "u", "annotations": annotations}});
        AnnotatedNode::of(serde_json::from_value(node).unwrap()).unwrap()
    }

    fn machine(namespace: &str, name: &str, cluster: &str) -> DynamicObject {
        let metadata =
            json!({"namespace": namespace, "name": name, "annotations": {FIP: "enable"}});
        let spec = json!({"clusterName": cluster, "providerID": format!("openstack:///{name}")});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn only_this_clusters_machines_count() {
        let machines = vec![
            machine("a", "m1", "prod"),
            machine("a", "m2", "prod"),
            machine("b", "m3", "prod"),
            machine("a", "m4", "test"),
        ];
        let objects = ClusterApiObjects { machines, ..ClusterApiObjects::default() };
        let names = |nodes: &[&AnnotatedNode], name| -> Vec<_> {
            members(nodes, &objects, name)
                .into_iter()
                .map(|member| member.machine.id.name)
                .collect()
        };
        let linked =
            node(json!({MACHINE_NAME: "m1", CLUSTER_NAMESPACE: "a", CLUSTER_NAME: "prod"}));
        assert_eq!(names(&[&linked], "test"), ["n", "m2"]);
        assert_eq!(names(&[], "test"), ["m4"]);
    }

    #[test]
    fn a_machine_that_is_out_of_sight_is_not_taken_to_want_nothing() {
        for (annotations, request) in [
            (json!({}), FloatingIpRequest::Nothing),
            (json!({MACHINE_NAME: "m"}), FloatingIpRequest::Unknown),
            (json!({ASKED_BY: "MachineDeployment"}), FloatingIpRequest::Unknown),
            (json!({MACHINE_NAME: "m", ASKED_BY: "Node"}), FloatingIpRequest::Nothing),
            (json!({MACHINE_NAME: "m", FIP: "enable"}), FloatingIpRequest::Any),
            (json!({ASKED_BY: "Node", SHOWN: "192.0.2.9", FIP: "enable"}), FloatingIpRequest::Any),
            (
                json!({ASKED_BY: "Machine", SHOWN: "192.0.2.9", FIP: "enable"}),
                FloatingIpRequest::Unknown,
            ),
            (json!({MACHINE_NAME: "m", FIP: "disable"}), FloatingIpRequest::Nothing),
        ] {
            let (node, objects) = (node(annotations), ClusterApiObjects::default());
            assert_eq!(members(&[&node], &objects, "any")[0].machine.request, request, "{node:?}");
        }
    }

    #[test]
    fn a_value_that_does_nothing_is_pointed_out() {
        let on_node = |text| Some(("Node", text));
        for typo in ["true", "Enable"] {
            assert!(matches!(
                interpret(on_node(typo), None),
                (FloatingIpRequest::Unknown, Some(_))
            ));
        }
        assert!(matches!(
            interpret(None, on_node("203.0.113.9")),
            (FloatingIpRequest::Nothing, Some(_))
        ));
        assert!(matches!(
            interpret(on_node("enable"), on_node("::1")),
            (FloatingIpRequest::Unknown, Some(_))
        ));
    }
}
