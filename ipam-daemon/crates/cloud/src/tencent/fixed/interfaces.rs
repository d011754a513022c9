//! Secondary addresses, which move between the NICs of one subnet.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use futures::try_join;
use ipnetwork::IpNetwork;
use serde::Deserialize;
use serde_json::{Value, json};

use super::by_next_hop;
use crate::tencent::api::action::{
    ASSIGN_PRIVATE_IP_ADDRESSES, DESCRIBE_NETWORK_INTERFACES, DESCRIBE_SUBNETS,
    MIGRATE_PRIVATE_IP_ADDRESS, MODIFY_PRIVATE_IP_ADDRESSES_ATTRIBUTE,
    UNASSIGN_PRIVATE_IP_ADDRESSES,
};
use crate::tencent::api::{filter, unless_denied};
use crate::tencent::connection::Tencent;
use crate::tencent::notes::{Note, Noted, warn_if_unnoted};
use crate::{Adoption, Error, ErrorKind, MarkedAddress, NodeRef, Outcome, Result};

#[derive(Debug, Deserialize)]
pub struct Nic {
    #[serde(rename = "NetworkInterfaceId")]
    pub id: String,
    #[serde(rename = "SubnetId", default)]
    subnet_id: String,
    #[serde(rename = "PrivateIpAddressSet", default)]
    addresses: Vec<PrivateAddress>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PrivateAddress {
    private_ip_address: IpAddr,
    #[serde(default)]
    primary: bool,
    #[serde(default)]
    description: String,
    state: Option<String>,
    /// A migration has lost the description, which comes from a note instead.
    #[serde(skip)]
    is_only_noted: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct VpcSubnet {
    subnet_id: String,
    cidr_block: IpNetwork,
}

impl Nic {
    pub fn has(&self, address: IpAddr) -> bool {
        self.get(address).is_some()
    }

    fn get(&self, address: IpAddr) -> Option<&PrivateAddress> {
        self.addresses.iter().find(|assigned| assigned.private_ip_address == address)
    }
}

impl PrivateAddress {
    fn is_settled(&self) -> bool {
        self.state.as_deref().is_none_or(|state| state == "AVAILABLE")
    }

    fn require_settled(&self) -> Result<()> {
        let message = || format!("the cloud is still working on {}", self.private_ip_address);
        self.is_settled().then_some(()).ok_or_else(|| Error::new(ErrorKind::Unavailable, message()))
    }
}

fn nic_with(interfaces: &[Nic], address: IpAddr) -> Option<(&Nic, &PrivateAddress)> {
    interfaces.iter().find_map(|interface| Some((interface, interface.get(address)?)))
}

impl Tencent {
    /// The VPC's NICs that have one of `addresses`, or all NICs if no address is given.
    pub(in crate::tencent) async fn interfaces(&self, addresses: &[IpAddr]) -> Result<Vec<Nic>> {
        // With one address this filter is a fuzzy match, so callers compare again.
        let narrowed = (!addresses.is_empty()).then(|| filter("address-ip", addresses));
        let mut interfaces = self.interfaces_as_listed(narrowed).await?;
        let all = interfaces.iter_mut().flat_map(|interface| &mut interface.addresses);
        let blank = all.filter(|it| !it.primary && it.description.is_empty());
        let mut blank: HashMap<_, _> = blank.map(|it| (it.private_ip_address, it)).collect();
        if !blank.is_empty() {
            for Note { noted, uid } in unless_denied(self.all_notes().await)? {
                if let Noted::Migration(address) = noted
                    && let Some(assigned) = blank.get_mut(&address)
                {
                    assigned.description = self.mark.description_for(uid.as_deref());
                    assigned.is_only_noted = true;
                }
            }
        }
        Ok(interfaces)
    }

    /// Their descriptions lack what only a note says.
    pub(in crate::tencent) async fn interfaces_as_listed(
        &self,
        narrowed: Option<Value>,
    ) -> Result<Vec<Nic>> {
        let filters = [filter("vpc-id", [&self.cluster.vpc_id])].into_iter().chain(narrowed);
        let request = json!({"Filters": Vec::from_iter(filters)});
        self.client.list(DESCRIBE_NETWORK_INTERFACES, request, "NetworkInterfaceSet").await
    }

    fn owns(&self, assigned: &PrivateAddress) -> bool {
        !assigned.primary && self.mark.is_on(&assigned.description)
    }

    async fn all_secondary(
        &self,
        beside: &[IpAddr],
    ) -> Result<impl Iterator<Item = PrivateAddress> + use<>> {
        let all =
            self.interfaces(beside).await?.into_iter().flat_map(|interface| interface.addresses);
        Ok(all.filter(|assigned| !assigned.primary))
    }

    /// Those that some cluster with our name and configuration has put there for pods, on the NICs
    /// that [`Self::interfaces`] gives.
    pub(in crate::tencent) async fn secondary_addresses(
        &self,
        beside: &[IpAddr],
    ) -> Result<HashSet<IpAddr>> {
        let of_pods = |it: &PrivateAddress| self.mark.uid_in(&it.description).is_some();
        Ok(self
            .all_secondary(beside)
            .await?
            .filter(of_pods)
            .map(|it| it.private_ip_address)
            .collect())
    }

    pub(in crate::tencent) async fn nic_descriptions(&self) -> Result<Vec<String>> {
        Ok(self.all_secondary(&[]).await?.map(|assigned| assigned.description).collect())
    }

    pub(in crate::tencent) async fn adopt_on_nics(
        &self,
        former: &Self,
        adoption: &Adoption,
    ) -> Result<Vec<(String, Outcome)>> {
        let mut outcomes = Vec::new();
        for interface in self.interfaces(&[]).await? {
            let hosts = Vec::from_iter(interface.addresses.iter().map(|it| it.private_ip_address));
            for assigned in interface.addresses.iter().filter(|assigned| former.owns(assigned)) {
                let address = assigned.private_ip_address;
                if adoption.takes(Some(address), &hosts) {
                    let edit = async {
                        self.describe_as_ours(&interface, address).await?;
                        if assigned.is_only_noted {
                            former.erase_note(&Noted::Migration(address)).await?;
                        }
                        Ok(())
                    };
                    outcomes.push((address.to_string(), Outcome::of(adoption.dry_run, edit).await));
                }
            }
        }
        Ok(outcomes)
    }

    pub(super) async fn marked_on_nics(&self, nodes: &[NodeRef]) -> Result<Vec<MarkedAddress>> {
        let (mut marked_addresses, by_hop) = (Vec::new(), by_next_hop(nodes));
        for interface in self.interfaces(&[]).await? {
            let here = interface.addresses.iter().find_map(|it| by_hop.get(&it.private_ip_address));
            for assigned in interface.addresses.iter().filter(|assigned| self.owns(assigned)) {
                let address = assigned.private_ip_address;
                let node = here.filter(|_| assigned.is_settled() && !assigned.is_only_noted);
                marked_addresses
                    .push(MarkedAddress { address, node: node.map(|node| node.name.clone()) });
            }
        }
        Ok(marked_addresses)
    }

    /// Puts `address` on the NIC that has `node_address`.
    pub(super) async fn put_on_interface(
        &self,
        address: IpAddr,
        node_address: IpAddr,
    ) -> Result<()> {
        let both = [address, node_address];
        let (interfaces, subnets) = try_join!(self.interfaces(&both), self.subnets())?;
        let (target, _) = nic_with(&interfaces, node_address).ok_or_else(|| {
            let message =
                format!("no NIC in {} has the node's address {node_address}", self.cluster.vpc_id);
            Error::new(ErrorKind::NotFound, message)
        })?;
        require_subnet(address, target, &subnets)?;
        let Some((source, assigned)) = nic_with(&interfaces, address) else {
            let _guard = self.nic_locks.lock(&[&target.id]).await;
            return self
                .client
                .run_task(ASSIGN_PRIVATE_IP_ADDRESSES, self.marking_request(target, address))
                .await;
        };
        if !self.owns(assigned) {
            return Err(self.not_ours(format!("{address} is on the NIC {}", source.id)));
        }
        assigned.require_settled()?;
        if source.id != target.id {
            self.migrate(address, source, target).await
        } else if assigned.is_only_noted {
            self.end_migration(address, target).await
        } else {
            Ok(())
        }
    }

    async fn migrate(&self, address: IpAddr, source: &Nic, target: &Nic) -> Result<()> {
        warn_if_unnoted(self.write_note(&Noted::Migration(address)).await);
        let guard = self.nic_locks.lock(&[&source.id, &target.id]).await;
        let request = json!({
            "SourceNetworkInterfaceId": source.id,
            "DestinationNetworkInterfaceId": target.id,
            "PrivateIpAddress": address,
        });
        self.client.run_task(MIGRATE_PRIVATE_IP_ADDRESS, request).await?;
        drop(guard);
        self.end_migration(address, target).await
    }

    /// The note goes only once the address has its description.
    async fn end_migration(&self, address: IpAddr, target: &Nic) -> Result<()> {
        if let Some((now, assigned)) = nic_with(&self.interfaces(&[address]).await?, address)
            && now.id == target.id
            && (assigned.is_only_noted || !self.owns(assigned))
        {
            self.describe_as_ours(target, address).await?;
        }
        warn_if_unnoted(self.erase_note(&Noted::Migration(address)).await);
        Ok(())
    }

    async fn describe_as_ours(&self, interface: &Nic, address: IpAddr) -> Result<()> {
        let _guard = self.nic_locks.lock(&[&interface.id]).await;
        let request = self.marking_request(interface, address);
        self.client.write(MODIFY_PRIVATE_IP_ADDRESSES_ATTRIBUTE, request).await
    }

    pub(super) async fn take_off_interface(&self, address: IpAddr) -> Result<()> {
        let interfaces = self.interfaces(&[address]).await?;
        let Some((interface, assigned)) =
            nic_with(&interfaces, address).filter(|(_, assigned)| self.owns(assigned))
        else {
            return Ok(());
        };
        assigned.require_settled()?;
        let _guard = self.nic_locks.lock(&[&interface.id]).await;
        let request = json!({"NetworkInterfaceId": interface.id, "PrivateIpAddresses": [{"PrivateIpAddress": address}]});
        self.client.run_task(UNASSIGN_PRIVATE_IP_ADDRESSES, request).await?;
        // A note that a crash has left would claim the address from whoever gets it next.
        warn_if_unnoted(unless_denied(self.erase_note(&Noted::Migration(address)).await));
        Ok(())
    }

    fn marking_request(&self, interface: &Nic, address: IpAddr) -> Value {
        let assigned = json!({"PrivateIpAddress": address, "Description": self.mark.to_string()});
        json!({"NetworkInterfaceId": interface.id, "PrivateIpAddresses": [assigned]})
    }

    async fn subnets(&self) -> Result<Vec<VpcSubnet>> {
        let request = json!({"Filters": [filter("vpc-id", [&self.cluster.vpc_id])]});
        self.client.list(DESCRIBE_SUBNETS, request, "SubnetSet").await
    }
}

fn require_subnet(address: IpAddr, target: &Nic, subnets: &[VpcSubnet]) -> Result<()> {
    let (cause, fix) = match subnets.iter().find(|subnet| subnet.cidr_block.contains(address)) {
        Some(subnet) if subnet.subnet_id == target.subnet_id => return Ok(()),
        Some(VpcSubnet { subnet_id, cidr_block }) => (
            format!(
                "{address} belongs to {subnet_id} ({cidr_block}), but the node is in {}",
                target.subnet_id
            ),
            format!("keep the pod on nodes of {subnet_id} with a nodeSelector"),
        ),
        None => (
            format!("{address} is in the VPC's range but in no subnet"),
            "choose one in the nodes' subnet".to_owned(),
        ),
    };
    Err(Error::new(ErrorKind::Invalid, cause).with_fix(fix))
}
