//! Fixed addresses: inside the VPC as secondary addresses of a NIC, outside it as /32 routes.

mod interfaces;
mod vpc_routes;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use async_trait::async_trait;
use futures::try_join;
use ipnetwork::IpNetwork;
use serde::Deserialize;
use serde_json::json;

use super::api::action::DESCRIBE_VPCS;
use super::api::retry_if_unsure;
use super::connection::Tencent;
use crate::{Error, ErrorKind, FixedAddresses, MarkedAddress, NodeRef, Result};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct VpcRanges {
    cidr_block: IpNetwork,
    #[serde(default)]
    assistant_cidr_set: Vec<VpcRanges>,
}

/// Only IPv4 addresses can be delivered. Of two nodes with one address, the first counts.
fn by_next_hop(nodes: &[NodeRef]) -> HashMap<IpAddr, &NodeRef> {
    let any = Ipv4Addr::UNSPECIFIED.into();
    nodes.iter().rev().filter_map(|node| Some((node.next_hop(any)?, node))).collect()
}

#[async_trait]
impl FixedAddresses for Tencent {
    async fn list(&self, nodes: &[NodeRef]) -> Result<Vec<MarkedAddress>> {
        let (on_interfaces, routed) =
            try_join!(self.marked_on_nics(nodes), self.marked_in_routes(nodes))?;
        Ok([on_interfaces, routed].concat())
    }

    async fn deliver(&self, address: IpAddr, node: &NodeRef) -> Result<()> {
        if address.is_ipv6() {
            let message = "ipkeeper cannot move IPv6 addresses on Tencent Cloud";
            return Err(
                Error::new(ErrorKind::Invalid, message).with_fix("ask for an IPv4 address only")
            );
        }
        let node_address = node.next_hop(address).ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("the node {} has no IPv4 address yet", node.name),
            )
        })?;
        if self.vpc_ranges().await?.iter().any(|range| range.contains(address)) {
            retry_if_unsure(|| self.put_on_interface(address, node_address)).await
        } else {
            retry_if_unsure(|| self.route_to(address, node_address)).await
        }
    }

    async fn withdraw(&self, address: IpAddr) -> Result<()> {
        if address.is_ipv4() {
            retry_if_unsure(|| self.take_off_interface(address)).await?;
            retry_if_unsure(|| self.unroute(address)).await?;
        }
        Ok(())
    }
}

impl Tencent {
    pub(super) async fn vpc_ranges(&self) -> Result<Vec<IpNetwork>> {
        let vpc_id = &self.cluster.vpc_id;
        let vpcs: Vec<VpcRanges> =
            self.client.list(DESCRIBE_VPCS, json!({"VpcIds": [vpc_id]}), "VpcSet").await?;
        let vpc = vpcs.first().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("{} has no VPC {vpc_id}", self.client.region()))
                .with_fix("check the region and the VPC ID")
        })?;
        Ok([vpc].into_iter().chain(&vpc.assistant_cidr_set).map(|range| range.cidr_block).collect())
    }
}
