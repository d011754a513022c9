//! Elastic public addresses.

use serde_json::{Value, json};

use super::World;
use super::request::{Members, Refusal, Reply, VIOLATION, filtered, page, require};
use super::tasks::Work;

const WRONG_STATUS: &str = "InvalidAddressIdStatus.NotPermit";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Eip {
    pub id: String,
    pub name: String,
    pub ip: String,
    /// The NIC and the private address. The spec does not say that a migration changes them.
    pub bound: Option<(String, String)>,
    /// Its status while a task works on it.
    busy: Option<&'static str>,
}

impl World {
    pub fn add_eip(&mut self, name: &str) -> &mut Eip {
        let (id, ip) = (self.next_id("eip"), format!("203.0.113.{}", self.eips_made + 1));
        self.eips_made += 1;
        self.eips.push(Eip { id, name: name.to_owned(), ip, bound: None, busy: None });
        self.eips.last_mut().unwrap()
    }

    /// The private address that packets for the EIP arrive at.
    pub fn behind(&self, eip: &Eip) -> Option<String> {
        let (nic, private) = eip.bound.clone()?;
        (self.holder(&private)?.nic() == nic).then_some(private)
    }

    fn eip(&mut self, id: &str) -> Result<&mut Eip, Refusal> {
        let found = self.eips.iter_mut().find(|eip| eip.id == id);
        found.ok_or_else(|| Refusal::new("InvalidAddressId.NotFound", id))
    }
}

pub fn describe(world: &World, request: &Value) -> Reply {
    let describe = |eip: &Eip| {
        let settled = if eip.bound.is_some() { "BIND" } else { "UNBIND" };
        let (nic, private) = eip.bound.clone().unzip();
        json!({
            "AddressId": eip.id, "AddressName": eip.name, "AddressStatus": eip.busy.unwrap_or(settled),
            "AddressIp": eip.ip, "NetworkInterfaceId": nic.unwrap_or_default(),
            "PrivateAddressIp": private.unwrap_or_default(),
        })
    };
    let matches = |eip: &Eip, name: &str, values: &[&str]| match name {
        "address-id" => Some(values.contains(&eip.id.as_str())),
        "address-ip" => Some(values.contains(&eip.ip.as_str())),
        "address-name" => Some(values.first() == Some(&eip.name.as_str())),
        _ => None,
    };
    page(request, "AddressSet", filtered(request, &world.eips, matches)?.into_iter().map(describe))
}

pub fn rename(world: &mut World, request: &Value) -> Reply {
    world.eip(request.text("AddressId"))?.name = name(request)?.to_owned();
    Ok(json!({}))
}

fn name(request: &Value) -> Result<&str, Refusal> {
    let name = request.text("AddressName");
    let is_valid = (1..=128).contains(&name.len())
        && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    require(is_valid, VIOLATION, "an EIP's name is too long or has a forbidden character")?;
    Ok(name)
}

pub fn is_task(action: &str) -> bool {
    ["AllocateAddresses", "AssociateAddress", "DisassociateAddress", "ReleaseAddresses"]
        .contains(&action)
}

pub fn start(world: &mut World, action: &str, request: &Value) -> Result<Work, Refusal> {
    let (mut id, mut bound) = (request.text("AddressId").to_owned(), None);
    let status = match action {
        "AllocateAddresses" => {
            id.clone_from(&world.add_eip(name(request)?).id);
            "CREATING"
        }
        "AssociateAddress" => {
            let (nic, private) =
                (request.text("NetworkInterfaceId"), request.text("PrivateIpAddress"));
            let is_there = world.holder(private).is_some_and(|holder| holder.nic() == nic);
            require(is_there, "InvalidParameterValue.AddressNotFound", private)?;
            bound = Some((nic.to_owned(), private.to_owned()));
            require(
                world.eips.iter().all(|eip| eip.bound != bound),
                "InvalidPrivateIpAddress.AlreadyBindEip",
                private,
            )?;
            "BINDING"
        }
        "DisassociateAddress" => "UNBINDING",
        _ => {
            id = request.batch("AddressIds", 1)?[0].as_str().unwrap_or_default().to_owned();
            "OFFLINING"
        }
    };
    let eip = world.eip(&id)?;
    require(
        eip.busy.is_none() && eip.bound.is_some() == (status == "UNBINDING"),
        WRONG_STATUS,
        &id,
    )?;
    eip.busy = Some(status);
    let end = move |succeeded: bool| {
        let (id, bound) = (id.clone(), bound.clone());
        move |world: &mut World| {
            let eip = world.eip(&id).ok().unwrap();
            eip.busy = None;
            if succeeded {
                eip.bound = bound;
            }
            let ends_it = if succeeded { "OFFLINING" } else { "CREATING" };
            world.eips.retain(|eip| eip.id != id || status != ends_it);
        }
    };
    Ok(Work { undo: Box::new(end(false)), ..Work::on(&[], end(true)) })
}
