//! Cluster API's objects, read as dynamic objects: they may be absent, and of any version.

use std::collections::HashMap;

use ipkeeper_kube::{Decoded, Key, Listed, key, key_of, within_deadline};
use ipkeeper_store::Error;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, TypeMeta};
use kube::{Api, Client, ResourceExt};

const CORE: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

/// A label on Cluster API's objects, and an annotation on their Nodes.
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const CLUSTER_NAMESPACE: &str = "cluster.x-k8s.io/cluster-namespace";
pub const MACHINE_NAME: &str = "cluster.x-k8s.io/machine";
const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";

pub type ByName = HashMap<Key, DynamicObject>;

#[derive(Default)]
pub struct ClusterApiObjects {
    pub machines: Vec<DynamicObject>,
    pub deployments: ByName,
    pub openstack_machines: ByName,
    pub openstack_clusters: Vec<DynamicObject>,
}

/// An object that a Machine refers to. It may be missing, as it is during `clusterctl move`.
pub enum Related<'a> {
    None,
    Missing,
    Found(&'a DynamicObject),
}

impl<'a> Related<'a> {
    fn follow(from: &DynamicObject, name: Option<&str>, among: &'a ByName) -> Self {
        let Some(name) = name else { return Self::None };
        among
            .get(&key(&from.namespace().unwrap_or_default(), name))
            .map_or(Self::Missing, Self::Found)
    }

    pub fn object(&self) -> Option<&'a DynamicObject> {
        if let Self::Found(object) = self { Some(object) } else { None }
    }
}

impl ClusterApiObjects {
    /// Fails unless every list is complete, because a missing Machine would lose its floating IP.
    pub async fn read(client: &Client, namespace: Option<&str>) -> Result<Self, Error> {
        let groups = within_deadline(client.list_api_groups()).await?.groups;
        let list = |group: &str, kind| {
            list(client, groups.iter().find(|served| served.name == group), kind, namespace)
        };
        Ok(Self {
            machines: list(CORE, "Machine").await?,
            deployments: by_name(list(CORE, "MachineDeployment").await?),
            openstack_machines: by_name(list(INFRASTRUCTURE, "OpenStackMachine").await?),
            openstack_clusters: list(INFRASTRUCTURE, "OpenStackCluster").await?,
        })
    }

    pub fn deployment_of(&self, machine: &DynamicObject) -> Related<'_> {
        let name = machine.labels().get(DEPLOYMENT_NAME).map(String::as_str);
        Related::follow(machine, name, &self.deployments)
    }

    pub fn infrastructure_of(&self, machine: &DynamicObject) -> Related<'_> {
        let name = text(machine, "/spec/infrastructureRef/name")
            .filter(|_| text(machine, "/spec/infrastructureRef/kind") == Some("OpenStackMachine"));
        Related::follow(machine, name, &self.openstack_machines)
    }

    /// The OpenStackMachine has the provider ID before the Machine does.
    pub fn provider_id_of(&self, machine: &DynamicObject) -> Option<String> {
        let infrastructure = self.infrastructure_of(machine).object();
        let mut objects = [machine].into_iter().chain(infrastructure);
        objects.find_map(|object| text(object, "/spec/providerID")).map(str::to_owned)
    }

    pub fn external_network_of(&self, machine: &DynamicObject) -> Option<String> {
        let cluster = self.openstack_clusters.iter().find(|cluster| {
            let name = cluster_name(cluster).map_or_else(|| cluster.name_any(), str::to_owned);
            cluster.namespace() == machine.namespace() && cluster_name(machine) == Some(&name)
        })?;
        ["/status/externalNetwork/id", "/spec/externalNetwork/id", "/spec/externalNetworkId"]
            .into_iter()
            .chain(["/spec/externalNetworkID"])
            .find_map(|pointer| text(cluster, pointer))
            .map(str::to_owned)
    }
}

pub fn by_name(objects: Vec<DynamicObject>) -> ByName {
    objects.into_iter().map(|object| (key_of(&object), object)).collect()
}

pub fn cluster_name(object: &DynamicObject) -> Option<&str> {
    text(object, "/spec/clusterName").or(object.labels().get(CLUSTER_NAME).map(String::as_str))
}

fn text<'a>(object: &'a DynamicObject, pointer: &str) -> Option<&'a str> {
    object.data.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

/// Providers share a group, so its preferred version need not have this kind.
async fn list(
    client: &Client,
    group: Option<&APIGroup>,
    kind: &str,
    namespace: Option<&str>,
) -> Result<Vec<DynamicObject>, Error> {
    let Some(group) = group else { return Ok(Vec::new()) };
    for version in &group.versions {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(&group.name, &version.version, kind));
        let api: Api<Decoded<DynamicObject>> = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        let listed = within_deadline(async {
            match api.list(&ListParams::default()).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
                listed => listed.map(Some),
            }
        });
        if let Some(listed) = listed.await? {
            let types = Some(TypeMeta { api_version: resource.api_version, kind: resource.kind });
            let typed = |object| Some(DynamicObject { types: types.clone(), ..object });
            return Listed::of_page(&api, listed, typed).all_readable();
        }
    }
    Ok(Vec::new())
}
