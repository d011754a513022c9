//! A fixed address's floating IP is bound to its reserving port, so it follows every move by itself.

use std::collections::HashMap;
use std::net::IpAddr;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::fixed_addresses::ReservingPort;
use super::marks::{Marks, TagEdit};
use super::neutron::{FloatingIp, Port};
use super::project::OpenStack;
use crate::public_addresses::{BoundTo, Origin, PublicIp, PublicIps, PublicMark};
use crate::public_selections::Selection;
use crate::{Error, ErrorKind, Result};

#[async_trait]
impl PublicIps for OpenStack {
    async fn read(&self, selection: Option<&Selection>) -> Result<Vec<PublicIp>> {
        let filter = selection.map(|selection| match selection {
            Selection::Address(address) => ("floating_ip_address", address.to_string()),
            Selection::Id(id) => ("id", id.clone()),
            Selection::Allocated(mark) => ("description", self.public_text(mark)),
        });
        let filter = filter.as_ref().map(|(name, value)| (*name, value.as_str()));
        let reads = async {
            let ips: Vec<FloatingIp> = self.session.owned(filter.as_slice()).await?;
            let bound = Vec::from_iter(ips.iter().filter_map(|ip| ip.port_id.as_deref()));
            let ids = bound.iter().filter(|_| selection.is_some()).map(|id| ("id", *id));
            let disabled = Vec::from_iter(ids.chain([("admin_state_up", "false")]));
            let ports = if bound.is_empty() {
                Vec::new()
            } else {
                self.session.owned::<Port>(&disabled).await?
            };
            Ok((ips, ports))
        };
        let (ips, ports) = self.session.with_same_config(reads).await?;
        let reservations = self.reserving_ports(&ports).into_iter();
        let reserved: HashMap<_, _> = reservations.map(|it| (it.port.id, it.address)).collect();
        let describe = |ip: FloatingIp| {
            let marks = ip.texts().filter_map(|(origin, text)| self.public_mark(origin, text));
            let marks = Vec::from_iter(marks);
            let bound_to = ip.port_id.as_ref().map_or(BoundTo::Nothing, |id| {
                reserved.get(id).copied().map_or(BoundTo::Other, BoundTo::Fixed)
            });
            PublicIp {
                has_other_mark: ip.texts().filter(|it| Marks::is_any(it.1)).count() > marks.len(),
                id: ip.id,
                revision: ip.revision_number,
                address: Some(ip.floating_ip_address),
                bound_to,
                marks,
                is_busy: false,
            }
        };
        Ok(ips.into_iter().map(describe).collect())
    }

    async fn allocate(&self, mark: &PublicMark) -> Result<()> {
        let (mut fields, subnet) = self.binding_to(mark.fixed).await?;
        fields["floating_network_id"] = self.external_network(None, &subnet).await?.into();
        fields["description"] = self.public_text(mark).into();
        self.session.create::<FloatingIp>(fields).await.map(drop)
    }

    async fn mark(&self, ip: &PublicIp, mark: &PublicMark) -> Result<()> {
        let text = self.public_text(mark);
        match mark.origin {
            Origin::Allocated => self.change(ip, json!({"description": text})).await,
            Origin::Borrowed => {
                self.session.edit_tags(&as_read(ip), vec![TagEdit::Add(text)]).await
            }
        }
    }

    async fn unmark(&self, ip: &PublicIp, mark: &PublicMark) -> Result<()> {
        if mark.origin == Origin::Allocated {
            return self.change(ip, json!({"description": ""})).await;
        }
        let now: FloatingIp = self.session.read(&ip.id).await?;
        let is_it = |tag: &&String| self.public_mark(mark.origin, tag).as_ref() == Some(mark);
        let removals = now.tags.iter().filter(is_it).cloned().map(TagEdit::Remove);
        self.session.edit_tags(&now, removals.collect()).await
    }

    async fn bind(&self, ip: &PublicIp, fixed: IpAddr) -> Result<()> {
        self.change(ip, self.binding_to(fixed).await?.0).await
    }

    async fn unbind(&self, ip: &PublicIp) -> Result<()> {
        self.change(ip, json!({"port_id": null})).await
    }

    async fn delete(&self, ip: &PublicIp) -> Result<()> {
        self.session.delete(&as_read(ip)).await
    }
}

/// Enough to name the floating IP, and the revision that a write requires.
fn as_read(ip: &PublicIp) -> FloatingIp {
    FloatingIp {
        id: ip.id.clone(),
        revision_number: ip.revision,
        floating_ip_address: ip.address.unwrap_or([0; 4].into()),
        port_id: None,
        description: String::new(),
        tags: Vec::new(),
    }
}

impl OpenStack {
    fn public_text(&self, PublicMark { fixed, owner, .. }: &PublicMark) -> String {
        self.marks.write(&format!("fixed={fixed} owner={owner}"))
    }

    fn public_mark(&self, origin: Origin, text: &str) -> Option<PublicMark> {
        let fixed = self.marks.value(text, "fixed")?.parse().ok()?;
        Some(PublicMark { fixed, owner: self.marks.value(text, "owner")?.to_owned(), origin })
    }

    async fn change(&self, ip: &PublicIp, fields: Value) -> Result<()> {
        self.session.update(&as_read(ip), fields).await.map(drop)
    }

    /// The fields that bind a floating IP to the address, and the ID of its subnet.
    async fn binding_to(&self, fixed: IpAddr) -> Result<(Value, String)> {
        let binding = |ReservingPort { port, .. }| {
            Some((json!({"port_id": port.id}), port.fixed_ip(fixed)?.subnet_id.clone()))
        };
        self.reserving_ports_of(fixed).await?.into_iter().find_map(binding).ok_or_else(|| {
            let cause = format!(
                "{fixed} is in no subnet of the node's network, so no floating IP can lead to it"
            );
            Error::new(ErrorKind::Invalid, cause).with_fix("choose a fixed address in one")
        })
    }
}
