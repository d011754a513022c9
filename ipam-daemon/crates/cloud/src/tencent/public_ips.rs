//! A fixed address's EIP is bound to it on its NIC. The cloud does not promise that it follows a
//! migration, so it is read, and bound again if need be.
//!
//! One that we allocated is named `MARK_FIXED_OWNER`. One of the user's keeps its name, and has a note.

use std::collections::HashMap;
use std::net::IpAddr;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::api::action::{
    ALLOCATE_ADDRESSES, ASSOCIATE_ADDRESS, DESCRIBE_ADDRESSES, DISASSOCIATE_ADDRESS,
    MODIFY_ADDRESS_ATTRIBUTE, RELEASE_ADDRESSES,
};
use super::api::{filter, unless_denied};
use super::connection::Tencent;
use super::notes::{Note, Noted};
use crate::public_addresses::{BoundTo, Origin, PublicIp, PublicIps, PublicMark};
use crate::public_selections::Selection;
use crate::{Error, ErrorKind, Result};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Eip {
    address_id: String,
    address_name: String,
    address_status: String,
    address_ip: String,
    network_interface_id: String,
    private_address_ip: String,
}

#[async_trait]
impl PublicIps for Tencent {
    async fn read(&self, selection: Option<&Selection>) -> Result<Vec<PublicIp>> {
        let eips = self.eips(selection).await?;
        if eips.is_empty() {
            return Ok(Vec::new());
        }
        let notes = match selection {
            None | Some(Selection::Address(_)) => unless_denied(self.notes().await)?,
            Some(Selection::Id(_) | Selection::Allocated(_)) => Vec::new(),
        };
        let bound = eips.iter().map(|eip| &eip.network_interface_id).filter(|id| !id.is_empty());
        let nics = match (Vec::from_iter(bound), selection) {
            (ids, _) if ids.is_empty() => Vec::new(),
            (ids, Some(_)) => {
                self.interfaces_as_listed(Some(filter("network-interface-id", ids))).await?
            }
            (_, None) => self.interfaces_as_listed(None).await?,
        };
        let nics: HashMap<_, _> = nics.iter().map(|nic| (&nic.id, nic)).collect();
        let describe = |eip: Eip| {
            let named = self.read_name(&eip.address_name);
            let allocated = named.clone().filter(|(uid, _)| self.mark.uid.covers(*uid));
            let borrowed = notes.iter().filter_map(|Note { noted, .. }| match noted {
                Noted::Borrowed { id, fixed, owner } if *id == eip.address_id => Some(PublicMark {
                    fixed: *fixed,
                    owner: owner.clone(),
                    origin: Origin::Borrowed,
                }),
                _ => None,
            });
            // Only our VPC's NICs are listed, and another VPC may have the same private address.
            let nic = nics.get(&eip.network_interface_id);
            let bound_to = match nic.zip(eip.private_address_ip.parse().ok()) {
                _ if eip.address_status == "UNBIND" => BoundTo::Nothing,
                Some((nic, fixed)) if nic.has(fixed) => BoundTo::Fixed(fixed),
                Some((_, fixed)) => BoundTo::FormerPlace(fixed),
                None => BoundTo::Other,
            };
            PublicIp {
                has_other_mark: named.is_some() && allocated.is_none(),
                marks: allocated.map(|(_, mark)| mark).into_iter().chain(borrowed).collect(),
                revision: 0,
                address: eip.address_ip.parse().ok(),
                bound_to,
                is_busy: eip.address_status.ends_with("ING"),
                id: eip.address_id,
            }
        };
        Ok(eips.into_iter().map(describe).collect())
    }

    async fn allocate(&self, mark: &PublicMark) -> Result<()> {
        self.nic_of(mark.fixed).await?;
        let request = json!({"AddressCount": 1, "AddressName": self.name_for(mark)});
        self.client.run_eip_task(ALLOCATE_ADDRESSES, request).await
    }

    async fn mark(&self, ip: &PublicIp, mark: &PublicMark) -> Result<()> {
        match mark.origin {
            Origin::Allocated => self.rename(ip, &self.name_for(mark)).await,
            Origin::Borrowed => self.write_note(&note_of(ip, mark)).await,
        }
    }

    async fn unmark(&self, ip: &PublicIp, mark: &PublicMark) -> Result<()> {
        match mark.origin {
            Origin::Allocated => self.rename(ip, &ip.id).await,
            Origin::Borrowed => self.erase_note(&note_of(ip, mark)).await,
        }
    }

    async fn bind(&self, ip: &PublicIp, fixed: IpAddr) -> Result<()> {
        let nic = self.nic_of(fixed).await?;
        let _guard = self.nic_locks.lock(&[&nic]).await;
        let request =
            json!({"AddressId": ip.id, "NetworkInterfaceId": nic, "PrivateIpAddress": fixed});
        self.client.run_eip_task(ASSOCIATE_ADDRESS, request).await
    }

    async fn unbind(&self, ip: &PublicIp) -> Result<()> {
        self.client.run_eip_task(DISASSOCIATE_ADDRESS, json!({"AddressId": ip.id})).await
    }

    async fn delete(&self, ip: &PublicIp) -> Result<()> {
        self.client.run_eip_task(RELEASE_ADDRESSES, json!({"AddressIds": [ip.id]})).await
    }
}

fn note_of(ip: &PublicIp, mark: &PublicMark) -> Noted {
    Noted::Borrowed { id: ip.id.clone(), fixed: mark.fixed, owner: mark.owner.clone() }
}

impl Tencent {
    async fn eips(&self, selection: Option<&Selection>) -> Result<Vec<Eip>> {
        let narrowed = selection.map(|selection| match selection {
            Selection::Address(address) => filter("address-ip", [address]),
            Selection::Id(id) => filter("address-id", [id]),
            Selection::Allocated(mark) => filter("address-name", [self.name_for(mark)]),
        });
        let request = narrowed.map_or_else(|| json!({}), |it| json!({"Filters": [it]}));
        self.client.list(DESCRIBE_ADDRESSES, request, "AddressSet").await
    }

    pub(super) async fn uids_in_eip_names(&self) -> Result<Vec<Option<String>>> {
        let uid = |eip: &Eip| Some(self.read_name(&eip.address_name)?.0.map(str::to_owned));
        Ok(self.eips(None).await?.iter().filter_map(uid).collect())
    }

    /// A name may have no dots.
    fn name_for(&self, PublicMark { fixed, owner, .. }: &PublicMark) -> String {
        format!("{}_{}_{owner}", self.mark, fixed.to_string().replace('.', "-"))
    }

    /// The cluster's UID, and the mark.
    fn read_name<'a>(&self, name: &'a str) -> Option<(Option<&'a str>, PublicMark)> {
        let [mark, fixed, owner] = Vec::from_iter(name.split('_'))[..] else { return None };
        let (fixed, owner) = (fixed.replace('-', ".").parse().ok()?, owner.to_owned());
        Some((self.mark.uid_in(mark)?, PublicMark { fixed, owner, origin: Origin::Allocated }))
    }

    async fn rename(&self, ip: &PublicIp, name: &str) -> Result<()> {
        let request = json!({"AddressId": ip.id, "AddressName": name});
        self.client.write(MODIFY_ADDRESS_ATTRIBUTE, request).await
    }

    async fn nic_of(&self, fixed: IpAddr) -> Result<String> {
        let nic = self.interfaces(&[fixed]).await?.into_iter().find(|nic| nic.has(fixed));
        nic.map(|nic| nic.id).ok_or_else(|| {
            let cause = format!("{fixed} is in no subnet of the VPC, so no EIP can lead to it");
            Error::new(ErrorKind::Invalid, cause)
                .with_fix("choose a fixed address in the nodes' subnet")
        })
    }
}
