//! Finds the CVM instance of each node.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::action::{
    ApiAction, DESCRIBE_INSTANCES, DESCRIBE_INSTANCES_STATUS, DESCRIBE_NETWORK_INTERFACES,
};
use super::api::{filter, unless_denied};
use super::connection::Tencent;
use crate::{
    Error, ErrorKind, Instance, InstanceAddress, Instances, Lookup, NodeRef, Power, Result,
};

const SCHEME: &str = "tencentcloud://";
const IDS_PER_CALL: usize = 100;
const VALUES_PER_FILTER: usize = 5;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Cvm {
    pub instance_id: String,
    instance_type: String,
    instance_state: String,
    placement: CvmPlacement,
    private_ip_addresses: Vec<IpAddr>,
    public_ip_addresses: Vec<IpAddr>,
    #[serde(rename = "IPv6Addresses")]
    ipv6_addresses: Vec<IpAddr>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct CvmPlacement {
    zone: String,
}

/// The zone and the instance ID in `tencentcloud:///ZONE/ID`.
pub fn parse_provider_id(provider_id: &str) -> Option<(&str, &str)> {
    let parts: Vec<_> = provider_id.strip_prefix(SCHEME)?.split('/').collect();
    let &[_, zone, id] = parts.as_slice() else { return None };
    // One malformed ID would make the cloud refuse the whole batch.
    let serial = id.strip_prefix("ins-")?;
    let valid = serial.len() >= 8
        && serial.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    valid.then_some((zone, id))
}

pub fn instance_id(node: &NodeRef) -> Option<&str> {
    Some(parse_provider_id(node.provider_id.as_deref()?)?.1)
}

/// Finds the instance that has a node's address.
pub fn by_address<'a>(cvms: &'a [Cvm]) -> impl Fn(&NodeRef) -> Option<&'a Cvm> {
    let addresses =
        |cvm: &'a Cvm| cvm.private_ip_addresses.iter().map(move |address| (*address, cvm));
    let all: HashMap<_, _> = cvms.iter().rev().flat_map(addresses).collect();
    move |node| all.get(&ipv4(node)?).copied()
}

fn ipv4(node: &NodeRef) -> Option<IpAddr> {
    node.addresses.iter().copied().find(IpAddr::is_ipv4)
}

#[async_trait]
impl Instances for Tencent {
    async fn find(&self, nodes: &[NodeRef]) -> Result<Vec<Lookup>> {
        let ids: Vec<_> =
            nodes.iter().filter_map(instance_id).collect::<BTreeSet<_>>().into_iter().collect();
        let named = self.instances_by_id(DESCRIBE_INSTANCES, "InstanceSet", &ids).await?;
        let unnamed = self.instances_by_address(nodes).await?;
        let by_id: HashMap<_, _> =
            named.iter().map(|cvm| (cvm.instance_id.as_str(), cvm)).collect();
        let missing = Vec::from_iter(ids.iter().copied().filter(|id| !by_id.contains_key(id)));
        let gone = self.confirm_gone(&missing, named.first()).await?;
        let pod_addresses = self.pod_addresses(named.iter().chain(&unnamed).collect()).await?;
        let by_address = by_address(&unnamed);
        let found = |cvm| Lookup::Found(self.instance(cvm, &pod_addresses));
        let unknown = |cause| Lookup::Unknown(Error::new(ErrorKind::NotFound, cause));
        let lookup = |node: &NodeRef| match node.provider_id.as_deref().map(parse_provider_id) {
            None => by_address(node).map_or_else(|| Lookup::Unknown(self.no_match(node)), found),
            Some(None) => {
                unknown(format!("its providerID is not of the form {SCHEME}/ZONE/ins-xxxxxxxx"))
            }
            Some(Some((zone, id))) => match by_id.get(id).copied() {
                Some(cvm) => found(cvm),
                None => {
                    gone.get(id).filter(|_| self.has_zone(zone)).cloned().unwrap_or_else(|| {
                        let region = self.client.region();
                        unknown(format!("{id} is not listed in {region}, nor shown to be gone"))
                    })
                }
            },
        };
        Ok(nodes.iter().map(lookup).collect())
    }

    async fn find_few(&self, nodes: &[NodeRef], found: Option<&NodeRef>) -> Result<Vec<Lookup>> {
        let mut lookups = self.find(&Vec::from_iter(nodes.iter().chain(found).cloned())).await?;
        lookups.truncate(nodes.len());
        Ok(lookups)
    }
}

impl Tencent {
    /// The instances in our VPC of those nodes that have no provider ID.
    pub(super) async fn instances_by_address(&self, nodes: &[NodeRef]) -> Result<Vec<Cvm>> {
        let addresses: Vec<_> =
            nodes.iter().filter(|node| node.provider_id.is_none()).filter_map(ipv4).collect();
        self.instances_where("private-ip-address", &addresses).await
    }

    async fn instances_where(
        &self,
        name: &str,
        values: &[impl ToString + Sync],
    ) -> Result<Vec<Cvm>> {
        let mut cvms = Vec::new();
        for batch in values.chunks(VALUES_PER_FILTER) {
            let mut filters = vec![filter(name, batch.iter().map(ToString::to_string))];
            // Addresses repeat between VPCs, so they are sought only in ours. IDs are sought
            // everywhere, because an instance that moved to another VPC is not gone.
            filters
                .extend((name != "instance-id").then(|| filter("vpc-id", [&self.cluster.vpc_id])));
            cvms.extend(
                self.client
                    .list(DESCRIBE_INSTANCES, json!({"Filters": filters}), "InstanceSet")
                    .await?,
            );
        }
        Ok(cvms)
    }

    async fn instances_by_id(
        &self,
        action: ApiAction,
        member: &str,
        ids: &[&str],
    ) -> Result<Vec<Cvm>> {
        let mut cvms = Vec::new();
        for batch in ids.chunks(IDS_PER_CALL) {
            cvms.extend(
                match self.client.list(action, json!({"InstanceIds": batch}), member).await {
                    // An unknown ID may fail the whole call, so ask again with a filter.
                    Err(error) if error.kind == ErrorKind::NotFound => {
                        self.instances_where("instance-id", batch).await?
                    }
                    listed => listed?,
                },
            );
        }
        Ok(cvms)
    }

    /// Being absent from a list is not enough, since a wrong answer deletes a Node. We ask a
    /// second action for the ID together with one that exists, and it must return only the latter.
    /// The instance must also have no NIC left. Keys that are limited by tag list fewer instances with
    /// no error, so a refusal to list NICs leaves it unknown.
    async fn confirm_gone<'a>(
        &self,
        missing: &[&'a str],
        listed: Option<&Cvm>,
    ) -> Result<HashMap<&'a str, Lookup>> {
        let mut gone = HashMap::new();
        let Some(known_id) = listed.map(|cvm| cvm.instance_id.as_str()) else { return Ok(gone) };
        for &id in missing {
            let lookup = match self.is_gone(id, known_id).await {
                Ok(false) => continue,
                Ok(true) => Lookup::Gone,
                Err(error) => Lookup::Unknown(error.context(format_args!("{id} is not listed"))),
            };
            gone.insert(id, lookup);
        }
        Ok(gone)
    }

    async fn is_gone(&self, id: &str, known_id: &str) -> Result<bool> {
        let both = [id, known_id];
        let seen =
            self.instances_by_id(DESCRIBE_INSTANCES_STATUS, "InstanceStatusSet", &both).await?;
        if !seen.iter().map(|cvm| &cvm.instance_id).eq([known_id]) {
            return Ok(false);
        }
        let request = json!({"Filters": [filter("attachment.instance-id", [id])]});
        let found: Vec<IgnoredAny> =
            self.client.list(DESCRIBE_NETWORK_INTERFACES, request, "NetworkInterfaceSet").await?;
        Ok(found.is_empty())
    }

    /// An instance lists the addresses that we put on it for pods among its own.
    async fn pod_addresses(&self, mut cvms: Vec<&Cvm>) -> Result<HashSet<IpAddr>> {
        cvms.retain(|cvm| cvm.private_ip_addresses.len() > 1);
        let on_nics = Vec::from_iter(cvms.iter().map(|cvm| cvm.private_ip_addresses[0]));
        match on_nics.len() {
            0 => Ok(HashSet::new()),
            1..=VALUES_PER_FILTER => unless_denied(self.secondary_addresses(&on_nics).await),
            _ => unless_denied(self.secondary_addresses(&[]).await),
        }
    }

    fn has_zone(&self, zone: &str) -> bool {
        // Old provider IDs give the zone as a number, which names no region.
        let named = zone.contains('-');
        !named || zone.rsplit_once('-').is_some_and(|(region, _)| region == self.client.region())
    }

    fn no_match(&self, node: &NodeRef) -> Error {
        match ipv4(node) {
            Some(address) => Error::new(
                ErrorKind::NotFound,
                format!("no instance in {} has the address {address}", self.cluster.vpc_id),
            ),
            None => Error::new(ErrorKind::NotFound, "it has no providerID and no IPv4 address")
                .with_fix("start its kubelet with --node-ip"),
        }
    }

    fn instance(&self, cvm: &Cvm, secondary: &HashSet<IpAddr>) -> Instance {
        let internal =
            cvm.private_ip_addresses.iter().filter(|address| !secondary.contains(address));
        let internal = internal.chain(&cvm.ipv6_addresses).copied().map(InstanceAddress::Internal);
        // SHUTDOWN is an instance that waits to be destroyed.
        let off = ["STOPPED", "SHUTDOWN", "LAUNCH_FAILED"].contains(&cvm.instance_state.as_str());
        Instance {
            provider_id: format!("{SCHEME}/{}/{}", cvm.placement.zone, cvm.instance_id),
            instance_type: cvm.instance_type.clone(),
            zone: cvm.placement.zone.clone(),
            region: self.client.region().to_owned(),
            addresses: internal
                .chain(cvm.public_ip_addresses.iter().copied().map(InstanceAddress::External))
                .collect(),
            power: if off { Power::Off } else { Power::On },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_provider_id_names_an_instance() {
        let parsed = parse_provider_id("tencentcloud:///ap-guangzhou-3/ins-0a1b2c3d");
        assert_eq!(parsed, Some(("ap-guangzhou-3", "ins-0a1b2c3d")));
        for other in [
            "",
            "aws:///zone/ins-0a1b2c3d",
            "tencentcloud://ins-0a1b2c3d",
            "tencentcloud:///zone/ins-",
        ] {
            assert_eq!(parse_provider_id(other), None, "{other}");
        }
    }
}
