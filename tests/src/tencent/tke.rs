//! Cluster route tables.

use std::collections::BTreeMap;

use ipnetwork::IpNetwork;
use serde_json::{Value, json};

use super::request::{Members, Refusal, Reply, overlaps, require, unpaged};
use super::vpc::VPC_RANGE;
use super::{ClusterTable, VPC, World};

pub fn perform(world: &mut World, action: &str, request: &Value) -> Reply {
    let name = request.text("RouteTableName");
    match action {
        "DescribeClusterRouteTables" => {
            let describe = |(name, table): (&String, &ClusterTable)| json!({"RouteTableName": name, "RouteTableCidrBlock": table.cidr, "VpcId": table.vpc});
            return unpaged("RouteTableSet", world.cluster_tables.iter().map(describe));
        }
        "DescribeRouteTableConflicts" => {
            let conflicts = conflicts(world, request)?;
            return Ok(
                json!({"HasConflict": !conflicts.is_empty(), "RouteTableConflictSet": conflicts}),
            );
        }
        "DescribeClusterRoutes" => {
            let describe = |(to, via)| json!({"RouteTableName": name, "DestinationCidrBlock": to, "GatewayIp": via});
            return unpaged("RouteSet", table(world, name)?.routes.iter().map(describe));
        }
        "CreateClusterRouteTable" => create_table(world, name, request)?,
        "DeleteClusterRouteTable" => {
            require(
                table(world, name)?.routes.is_empty(),
                "InternalError.RouteTableNotEmpty",
                "It has routes",
            )?;
            world.cluster_tables.remove(name);
        }
        "CreateClusterRoute" => create_route(world, name, request)?,
        "DeleteClusterRoute" => {
            let (routes, destination) =
                (&mut table(world, name)?.routes, request.text("DestinationCidrBlock"));
            let present =
                routes.get(destination).is_some_and(|via| via == request.text("GatewayIp"));
            require(present, "InternalError.Param", "No such route")?;
            routes.remove(destination);
        }
        _ => return Err(Refusal::violation("not simulated")),
    }
    Ok(json!({}))
}

fn table<'a>(world: &'a mut World, name: &str) -> Result<&'a mut ClusterTable, Refusal> {
    world
        .cluster_tables
        .get_mut(name)
        .ok_or_else(|| Refusal::new("InternalError.RouteTableNotFound", name))
}

fn conflicts(world: &World, request: &Value) -> Result<Vec<Value>, Refusal> {
    require(request.text("VpcId") == VPC, "InternalError.VpcRecodrNotFound", "No such VPC")?;
    let cidr = request.network("RouteTableCidrBlock")?;
    let tables = world
        .cluster_tables
        .iter()
        .map(|(name, table)| ("CcsClusterRouteTable", name.as_str(), table.cidr.as_str()));
    let ranges = tables
        .chain([("Vpc", VPC, VPC_RANGE)])
        .filter(|(.., other)| overlaps(cidr, other.parse().unwrap()));
    Ok(ranges.map(|(kind, name, cidr)| json!({"RouteTableType": kind, "RouteTableName": name, "RouteTableCidrBlock": cidr})).collect())
}

fn create_table(world: &mut World, name: &str, request: &Value) -> Result<(), Refusal> {
    require(!world.cluster_tables.contains_key(name), "InternalError.ResourceExistAlready", name)?;
    let allowed =
        conflicts(world, request)?.is_empty() || request["IgnoreClusterCidrConflict"] == 1;
    require(allowed, "InternalError.CidrConflictWithOtherCluster", "The range is in use")?;
    let table = ClusterTable {
        cidr: request.text("RouteTableCidrBlock").into(),
        vpc: VPC.into(),
        routes: BTreeMap::new(),
    };
    world.cluster_tables.insert(name.to_owned(), table);
    Ok(())
}

fn create_route(world: &mut World, name: &str, request: &Value) -> Result<(), Refusal> {
    let (destination, gateway) =
        (request.network("DestinationCidrBlock")?, request.text("GatewayIp"));
    require(world.holder(gateway).is_some(), "InternalError.CvmNotFound", gateway)?;
    let table = table(world, name)?;
    let range: IpNetwork = table.cidr.parse().unwrap();
    let inside = range.contains(destination.ip()) && range.prefix() <= destination.prefix();
    require(inside, "InternalError.CidrOutOfRouteTable", destination)?;
    let free = !table.routes.keys().any(|other| overlaps(destination, other.parse().unwrap()));
    require(free, "InternalError.CidrConflictWithOtherRoute", destination)?;
    require(
        table.routes.values().all(|via| via != gateway),
        "InternalError.GatewayAlreadyAssociatedCidr",
        gateway,
    )?;
    table.routes.insert(destination.to_string(), gateway.to_owned());
    Ok(())
}
