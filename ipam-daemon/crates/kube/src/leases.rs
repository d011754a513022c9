//! The Leases by which nodes keep the addresses that have failover.

use ipkeeper_model::NodeLease;
use ipkeeper_store::Error;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use serde_json::json;

use crate::{Cache, Decoded, existing, read_cached, read_object, within_deadline};

/// The chart's admission policy knows this prefix too.
const NAME_PREFIX: &str = "ipkeeper-node-";
/// The Lease that elects the leading controller.
pub const LEADER_LEASE: &str = "ipkeeper-controller";
/// Selects the Leases of all nodes.
pub const NODE_LEASE_SELECTOR: &str = "ipkeeper.generals.space/failover";

/// A node's Lease as it was read, with the version that a write must name.
#[derive(Debug, Clone, PartialEq)]
pub struct LeaseView {
    pub node: String,
    pub lease: NodeLease,
    version: String,
}

impl LeaseView {
    /// `None` if it is no node's.
    pub fn of(object: Lease) -> Option<Self> {
        Some(Self {
            node: object.metadata.name?.strip_prefix(NAME_PREFIX)?.to_owned(),
            lease: state_of(object.spec.unwrap_or_default()),
            version: object.metadata.resource_version?,
        })
    }
}

#[derive(Clone)]
pub struct NodeLeases {
    client: Client,
    namespace: String,
}

impl NodeLeases {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.to_owned() }
    }

    fn api(&self) -> Api<Lease> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn decoding_api(&self) -> Api<Decoded<Lease>> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn follow(&self, cache: &Cache<LeaseView>) {
        let config = Config::default().labels(NODE_LEASE_SELECTOR);
        cache.follow(self.decoding_api(), config, LeaseView::of).await;
    }

    /// Reads the latest state.
    pub async fn get(&self, node: &str) -> Result<Option<LeaseView>, Error> {
        Ok(read_object(&self.decoding_api(), &name_of(node)).await?.and_then(LeaseView::of))
    }

    /// The Lease of the leading controller, which is revoked once that has resigned.
    pub async fn leader(&self) -> Result<Option<NodeLease>, Error> {
        let object = read_cached(&self.decoding_api(), LEADER_LEASE).await?;
        Ok(object.and_then(|lease| lease.spec).map(state_of))
    }

    /// With the UID of its Node, the Lease is deleted when that is.
    pub async fn create(
        &self,
        (node, uid): (&str, Option<String>),
        lease: &NodeLease,
    ) -> Result<LeaseView, Error> {
        let owner = |uid| OwnerReference {
            api_version: "v1".to_owned(),
            kind: "Node".to_owned(),
            name: node.to_owned(),
            uid,
            ..OwnerReference::default()
        };
        let metadata = ObjectMeta {
            name: Some(name_of(node)),
            labels: Some([(NODE_LEASE_SELECTOR.to_owned(), "true".to_owned())].into()),
            owner_references: uid.map(|uid| vec![owner(uid)]),
            ..ObjectMeta::default()
        };
        let spec = LeaseSpec {
            holder_identity: lease.term.clone(),
            renew_time: Some(MicroTime(lease.renewed)),
            ..LeaseSpec::default()
        };
        let object = Lease { metadata, spec: Some(spec) };
        written(within_deadline(self.api().create(&PostParams::default(), &object)).await?)
    }

    pub async fn replace(&self, current: &LeaseView, next: &NodeLease) -> Result<LeaseView, Error> {
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": current.version, "labels": {NODE_LEASE_SELECTOR: "true"}},
            "spec": {"holderIdentity": next.term, "renewTime": MicroTime(next.renewed)},
        }));
        written(
            existing(self.api().patch(&name_of(&current.node), &PatchParams::default(), &patch))
                .await?,
        )
    }

    /// Returns whether the Lease is now revoked at the renewal that was timed. A missing Lease says
    /// nothing about its node.
    pub async fn revoke(&self, node: &str, timed: Timestamp) -> Result<bool, Error> {
        let Some(found) = self.get(node).await? else { return Ok(false) };
        let Some(next) = found.lease.revoked(timed) else { return Ok(false) };
        if next != found.lease {
            self.replace(&found, &next).await?;
        }
        Ok(true)
    }
}

fn state_of(spec: LeaseSpec) -> NodeLease {
    NodeLease {
        term: spec.holder_identity.filter(|term| !term.is_empty()),
        renewed: spec.renew_time.map(|time| time.0).unwrap_or_default(),
    }
}

fn name_of(node: &str) -> String {
    format!("{NAME_PREFIX}{node}")
}

fn written(object: Lease) -> Result<LeaseView, Error> {
    LeaseView::of(object)
        .ok_or_else(|| Error::Refused("it answered with another object".to_owned()))
}
