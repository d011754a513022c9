//! The VPC, its route tables, and the addresses of NICs.

use ipnetwork::IpNetwork;
use serde_json::{Value, json};

use super::request::{Members, Refusal, Reply, VIOLATION, filtered, overlaps, page, require};
use super::tasks::Work;
use super::{Address, Instance, OTHER_SUBNET, SUBNET, VPC, VpcRoute, World};

pub const VPC_RANGE: &str = "10.200.0.0/16";
pub const SUBNETS: [(&str, &str); 2] =
    [(SUBNET, "10.200.0.0/17"), (OTHER_SUBNET, "10.200.128.0/17")];

pub fn perform(world: &mut World, action: &str, request: &Value) -> Reply {
    let in_vpc = !filtered(request, &[()], |(), name, values| {
        Some(name != "vpc-id" || values.contains(&VPC))
    })?
    .is_empty();
    match action {
        "DescribeVpcs" => {
            require(request.texts("VpcIds") == [VPC], "ResourceNotFound", "No such VPC")?;
            page(request, "VpcSet", [json!({"VpcId": VPC, "CidrBlock": VPC_RANGE})])
        }
        "DescribeSubnets" => {
            let subnets =
                SUBNETS.map(|(id, cidr)| json!({"VpcId": VPC, "SubnetId": id, "CidrBlock": cidr}));
            page(request, "SubnetSet", subnets.into_iter().filter(|_| in_vpc))
        }
        "DescribeRouteTables" => page(
            request,
            "RouteTableSet",
            world.vpc_tables.iter().filter(|_| in_vpc).map(describe_table),
        ),
        "DescribeNetworkInterfaces" => {
            let found = filtered(request, &world.instances, nic_matches)?;
            page(request, "NetworkInterfaceSet", found.into_iter().map(describe_nic))
        }
        "CreateRoutes" | "ReplaceRoutes" | "DeleteRoutes" => {
            for route in request.batch("Routes", 50)? {
                edit_route(world, action, request.text("RouteTableId"), route)?;
            }
            Ok(json!({}))
        }
        "ModifyPrivateIpAddressesAttribute" => {
            let changed = addresses(request)?;
            for address in &mut nic(world, request.text("NetworkInterfaceId"))?.secondary {
                if let Some(new) = changed.iter().find(|new| new.ip == address.ip) {
                    *address = new.clone();
                }
            }
            Ok(json!({}))
        }
        _ => Err(Refusal::violation("not simulated")),
    }
}

fn describe_table((id, routes): (&String, &Vec<VpcRoute>)) -> Value {
    let describe = |route: &VpcRoute| {
        json!({
            "RouteId": route.id, "DestinationCidrBlock": route.destination, "GatewayType": "NORMAL_CVM",
            "GatewayId": route.gateway, "RouteDescription": route.description, "Enabled": true,
        })
    };
    json!({"VpcId": VPC, "RouteTableId": id, "RouteSet": routes.iter().map(describe).collect::<Vec<_>>()})
}

fn edit_route(world: &mut World, action: &str, table: &str, given: &Value) -> Result<(), Refusal> {
    let (destination, gateway) = (given.network("DestinationCidrBlock")?, given.text("GatewayId"));
    if action != "DeleteRoutes" {
        require(
            given.text("GatewayType") == "NORMAL_CVM",
            VIOLATION,
            "GatewayType is not NORMAL_CVM",
        )?;
        require(world.holder(gateway).is_some(), "ResourceNotFound", gateway)?;
        require(
            !overlaps(destination, VPC_RANGE.parse().unwrap()),
            "InvalidParameterValue.VpcCidrConflict",
            destination,
        )?;
        let of_pods = world
            .cluster_tables
            .values()
            .any(|table| overlaps(destination, table.cidr.parse().unwrap()));
        require(!of_pods, "UnsupportedOperation.ConflictWithDockerRoute", destination)?;
    }
    let (id, quota) =
        (given["RouteId"].as_u64().unwrap_or_else(|| world.next_serial()), world.routes_per_table);
    let routes =
        world.vpc_tables.get_mut(table).ok_or_else(|| Refusal::new("ResourceNotFound", table))?;
    if action == "CreateRoutes" {
        // A second route to one destination is accepted, and shares the load.
        require(routes.len() < quota, "LimitExceeded", "The route table is full")?;
    } else {
        let index = routes.iter().position(|route| route.id == id);
        routes.remove(index.ok_or_else(|| Refusal::new("ResourceNotFound", "No such route"))?);
    }
    if action != "DeleteRoutes" {
        let description = given.text("RouteDescription").to_owned();
        routes.push(VpcRoute {
            id,
            destination: destination.to_string(),
            gateway: gateway.to_owned(),
            description,
        });
    }
    Ok(())
}

fn nic_matches(instance: &Instance, name: &str, values: &[&str]) -> Option<bool> {
    let addresses = instance.addresses();
    match (name, values) {
        ("vpc-id", _) => Some(values.contains(&instance.vpc)),
        ("attachment.instance-id", _) => Some(values.contains(&instance.id.as_str())),
        ("network-interface-id", _) => Some(values.contains(&instance.nic().as_str())),
        ("address-ip", [lone]) => Some(addresses.iter().any(|address| address.starts_with(lone))),
        ("address-ip", _) => Some(addresses.iter().any(|address| values.contains(address))),
        _ => None,
    }
}

fn describe_nic(instance: &Instance) -> Value {
    let describe = |ip: &str, description: &str| json!({"PrivateIpAddress": ip, "Primary": ip == instance.primary, "Description": description, "State": "AVAILABLE"});
    let mut addresses: Vec<_> =
        instance.secondary.iter().map(|held| describe(&held.ip, &held.description)).collect();
    addresses.push(describe(&instance.primary, ""));
    json!({
        "NetworkInterfaceId": instance.nic(), "VpcId": instance.vpc, "SubnetId": instance.subnet, "Primary": true,
        "Attachment": {"InstanceId": instance.id}, "PrivateIpAddressSet": addresses,
    })
}

fn nic<'a>(world: &'a mut World, id: &str) -> Result<&'a mut Instance, Refusal> {
    world
        .instances
        .iter_mut()
        .find(|instance| instance.nic() == id)
        .ok_or_else(|| Refusal::new("ResourceNotFound", id))
}

fn addresses(request: &Value) -> Result<Vec<Address>, Refusal> {
    let read = |given: &Value| Address {
        ip: given.text("PrivateIpAddress").into(),
        description: given.text("Description").into(),
    };
    Ok(request.batch("PrivateIpAddresses", 10)?.iter().map(read).collect())
}

pub fn is_task(action: &str) -> bool {
    ["AssignPrivateIpAddresses", "MigratePrivateIpAddress", "UnassignPrivateIpAddresses"]
        .contains(&action)
}

pub fn start(world: &mut World, action: &str, request: &Value) -> Result<Work, Refusal> {
    let (from, to, moved) = match action {
        "AssignPrivateIpAddresses" => ("", request.text("NetworkInterfaceId"), addresses(request)?),
        "UnassignPrivateIpAddresses" => {
            require(request["InstanceId"].is_null(), VIOLATION, "InstanceId would detach the NIC")?;
            (request.text("NetworkInterfaceId"), "", addresses(request)?)
        }
        _ => {
            let (from, ip) =
                (request.text("SourceNetworkInterfaceId"), request.text("PrivateIpAddress"));
            let held = nic(world, from)?.secondary.iter().find(|held| held.ip == ip).cloned();
            let mut held = held.ok_or_else(|| Refusal::new("ResourceNotFound", ip))?;
            if !world.migration_keeps_description {
                held.description.clear();
            }
            (from, request.text("DestinationNetworkInterfaceId"), vec![held])
        }
    };
    for Address { ip, .. } in &moved {
        let holder = world.holder(ip);
        require(
            holder.is_none_or(|holder| holder.primary != *ip),
            VIOLATION,
            "that is a primary address",
        )?;
        require(holder.map(Instance::nic).unwrap_or_default() == from, "ResourceInUse", ip)?;
    }
    if !to.is_empty() {
        check_room(world, to, &moved)?;
    }
    let busy: Vec<_> = [from, to].into_iter().filter(|id| !id.is_empty()).collect();
    let (from, to) = (from.to_owned(), to.to_owned());
    Ok(Work::on(&busy, move |world| {
        if let Ok(source) = nic(world, &from) {
            source.secondary.retain(|held| moved.iter().all(|moved| moved.ip != held.ip));
        }
        if let Ok(target) = nic(world, &to) {
            target.secondary.extend(moved);
        }
    }))
}

fn check_room(world: &mut World, id: &str, added: &[Address]) -> Result<(), Refusal> {
    let quota = world.addresses_per_nic;
    let target = nic(world, id)?;
    let range: IpNetwork =
        SUBNETS.iter().find(|(id, _)| *id == target.subnet).unwrap().1.parse().unwrap();
    let inside = added.iter().all(|address| address.ip.parse().is_ok_and(|ip| range.contains(ip)));
    require(inside, VIOLATION, "the address is outside the NIC's subnet")?;
    require(
        target.addresses().len() + added.len() <= quota,
        "LimitExceeded",
        "The NIC has no room for another address",
    )
}
