//! /32 routes in the VPC's route tables, for addresses outside its range.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::by_next_hop;
use crate::tencent::api::action::{
    ApiAction, CREATE_ROUTES, DELETE_ROUTES, DESCRIBE_ROUTE_TABLES, REPLACE_ROUTES,
};
use crate::tencent::api::filter;
use crate::tencent::connection::Tencent;
use crate::{Adoption, Error, ErrorKind, MarkedAddress, NodeRef, Outcome, Result};

#[derive(Debug, Deserialize)]
pub struct VpcRouteTable {
    #[serde(rename = "RouteTableId")]
    id: String,
    #[serde(rename = "RouteSet", default)]
    routes: Vec<VpcRoute>,
    /// The places in `routes` of those to each address.
    #[serde(skip)]
    places: OnceLock<HashMap<IpAddr, Vec<usize>>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
struct VpcRoute {
    #[serde(skip_serializing_if = "Option::is_none")]
    route_id: Option<u64>,
    destination_cidr_block: String,
    gateway_type: String,
    gateway_id: String,
    route_description: String,
    #[serde(skip_serializing)]
    enabled: Option<bool>,
}

impl VpcRoute {
    fn address(&self) -> Option<IpAddr> {
        let destination = &self.destination_cidr_block;
        destination.strip_suffix("/32").unwrap_or(destination).parse().ok()
    }

    fn leads_to(&self, node_address: IpAddr) -> bool {
        self.enabled != Some(false) && self.gateway_id.parse() == Ok(node_address)
    }
}

impl VpcRouteTable {
    fn to(&self, address: IpAddr) -> Vec<&VpcRoute> {
        let places = self.places.get_or_init(|| {
            let mut places = HashMap::<_, Vec<_>>::new();
            for (place, entry) in self.routes.iter().enumerate() {
                entry
                    .address()
                    .into_iter()
                    .for_each(|to| places.entry(to).or_default().push(place));
            }
            places
        });
        places.get(&address).into_iter().flatten().map(|place| &self.routes[*place]).collect()
    }
}

impl Tencent {
    pub(in crate::tencent) async fn vpc_tables(&self) -> Result<Vec<VpcRouteTable>> {
        let request = json!({"Filters": [filter("vpc-id", [&self.cluster.vpc_id])]});
        self.client.list(DESCRIBE_ROUTE_TABLES, request, "RouteTableSet").await
    }

    /// Those of `tables` that `--vpc-route-tables` names.
    pub(in crate::tencent) fn named_tables<'a>(
        &self,
        tables: &'a [VpcRouteTable],
    ) -> Result<Vec<&'a VpcRouteTable>> {
        let find = |id: &String| {
            tables.iter().find(|table| table.id == *id).ok_or_else(|| {
                let message = format!("{} has no route table {id}", self.cluster.vpc_id);
                Error::new(ErrorKind::Config, message).with_fix("correct --vpc-route-tables")
            })
        };
        self.vpc_route_tables.iter().collect::<BTreeSet<_>>().into_iter().map(find).collect()
    }

    pub(super) async fn marked_in_routes(&self, nodes: &[NodeRef]) -> Result<Vec<MarkedAddress>> {
        let tables = self.vpc_tables().await?;
        let ours = tables
            .iter()
            .flat_map(|table| &table.routes)
            .filter(|entry| self.mark.is_on(&entry.route_description));
        let addresses: BTreeSet<_> = ours.filter_map(VpcRoute::address).collect();
        let by_hop = by_next_hop(nodes);
        let place = |address| {
            let entries = tables.iter().flat_map(|table| table.to(address));
            let mut hops = entries.filter_map(|entry| entry.gateway_id.parse().ok());
            let hop = hops.find(|hop| tables.iter().all(|it| self.is_in_sync(it, address, *hop)));
            let node = hop.and_then(|hop| by_hop.get(&hop)).map(|node| node.name.clone());
            MarkedAddress { address, node }
        };
        Ok(addresses.into_iter().map(place).collect())
    }

    pub(in crate::tencent) async fn route_descriptions(&self) -> Result<Vec<String>> {
        let routes = self.vpc_tables().await?.into_iter().flat_map(|table| table.routes);
        Ok(routes.map(|entry| entry.route_description).collect())
    }

    pub(in crate::tencent) async fn adopt_in_routes(
        &self,
        former: &Self,
        adoption: &Adoption,
    ) -> Result<Vec<(String, Outcome)>> {
        let mut outcomes = Vec::new();
        for table in self.vpc_tables().await? {
            for entry in table.routes.iter().filter(|it| former.mark.is_on(&it.route_description)) {
                if adoption.takes(entry.address(), &Vec::from_iter(entry.gateway_id.parse())) {
                    let ours =
                        [&VpcRoute { route_description: self.mark.to_string(), ..entry.clone() }];
                    let edit = self.write_routes(REPLACE_ROUTES, &table, &ours);
                    let name = format!("{} in {}", entry.destination_cidr_block, table.id);
                    outcomes.push((name, Outcome::of(adoption.dry_run, edit).await));
                }
            }
        }
        Ok(outcomes)
    }

    /// A named table has exactly our route to the node, and any other table has none of ours.
    fn is_in_sync(&self, table: &VpcRouteTable, address: IpAddr, node_address: IpAddr) -> bool {
        let entries = table.to(address);
        if self.vpc_route_tables.contains(&table.id) {
            matches!(entries.as_slice(), [only] if self.mark.is_on(&only.route_description) && only.leads_to(node_address))
        } else {
            entries.iter().all(|entry| !self.mark.is_on(&entry.route_description))
        }
    }

    pub(super) async fn route_to(&self, address: IpAddr, node_address: IpAddr) -> Result<()> {
        self.require_routable(address).await?;
        let tables = self.vpc_tables().await?;
        let named = self.named_tables(&tables)?;
        // A second route to one address would share its traffic, so look at all tables first.
        if let Some(table) = named
            .iter()
            .find(|table| table.to(address).iter().any(|e| !self.mark.is_on(&e.route_description)))
        {
            return Err(self.not_ours(format!("{} has a route to {address}/32", table.id)));
        }
        for table in tables.iter().filter(|table| !self.is_in_sync(table, address, node_address)) {
            if self.vpc_route_tables.contains(&table.id) {
                self.set_route(table, address, node_address).await?;
            } else {
                self.remove_ours(table, address).await?;
            }
        }
        Ok(())
    }

    async fn require_routable(&self, address: IpAddr) -> Result<()> {
        if self.vpc_route_tables.is_empty() {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{address} is outside the VPC's range, so it needs a route"),
            )
            .with_fix("name the subnets' route tables in the controller's --vpc-route-tables"));
        }
        match self.client.cluster_route_table(&self.cluster.route_table).await {
            Ok(table) if table.cidr.contains(address) => {
                let message = format!(
                    "{address} is in the pod range {}, where no single address can move",
                    table.cidr
                );
                Err(Error::new(ErrorKind::Invalid, message).with_fix("choose one outside it"))
            }
            Err(error) if error.kind != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    async fn set_route(
        &self,
        table: &VpcRouteTable,
        address: IpAddr,
        node_address: IpAddr,
    ) -> Result<()> {
        let wanted = VpcRoute {
            destination_cidr_block: format!("{address}/32"),
            gateway_type: "NORMAL_CVM".to_owned(),
            gateway_id: node_address.to_string(),
            route_description: self.mark.to_string(),
            ..VpcRoute::default()
        };
        let mut surplus = table.to(address);
        let kept = surplus
            .iter()
            .position(|entry| entry.enabled != Some(false))
            .map(|index| surplus.remove(index));
        self.write_routes(DELETE_ROUTES, table, &surplus).await?;
        match kept {
            Some(entry) if entry.leads_to(node_address) => Ok(()),
            Some(entry) => {
                self.write_routes(
                    REPLACE_ROUTES,
                    table,
                    &[&VpcRoute { route_id: entry.route_id, ..wanted }],
                )
                .await
            }
            None => self.write_routes(CREATE_ROUTES, table, &[&wanted]).await,
        }
    }

    pub(super) async fn unroute(&self, address: IpAddr) -> Result<()> {
        for table in self.vpc_tables().await? {
            self.remove_ours(&table, address).await?;
        }
        Ok(())
    }

    async fn remove_ours(&self, table: &VpcRouteTable, address: IpAddr) -> Result<()> {
        let mut ours = table.to(address);
        ours.retain(|entry| self.mark.is_on(&entry.route_description));
        self.write_routes(DELETE_ROUTES, table, &ours).await
    }

    async fn write_routes(
        &self,
        action: ApiAction,
        table: &VpcRouteTable,
        entries: &[&VpcRoute],
    ) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.client.write(action, json!({"RouteTableId": table.id, "Routes": entries})).await
    }
}
