//! The table for bridged pods, whose packets pass no route that could vouch for their source.

use std::{collections::BTreeMap, net::IpAddr};

use nix::libc::{self, NFT_CMP_EQ, NFT_CMP_NEQ};

use super::{
    firewall::Rules,
    syntax::{Change, Table, compare, drop_packet, load_header, load_meta},
};

/// Where the packets of one protocol carry their sender.
struct Sender {
    ether_type: i32,
    offset: i32,
    width: usize,
    /// Prefixes that any host may send from.
    open: &'static [&'static [u8]],
}

const SENDERS: [Sender; 3] = [
    Sender { ether_type: libc::ETH_P_IP, offset: 12, width: 4, open: &[] },
    Sender { ether_type: libc::ETH_P_ARP, offset: 14, width: 4, open: &[&[0; 4]] },
    Sender { ether_type: libc::ETH_P_IPV6, offset: 8, width: 16, open: &[&[0; 16], &[0xfe, 0x80]] },
];

/// The addresses of each bridge port.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BridgedRules(pub BTreeMap<String, Vec<IpAddr>>);

impl Rules for BridgedRules {
    const TABLE: Table = Table::BRIDGE;
    const SETS: &[&str] = &[];

    fn contents(&self) -> Vec<Change> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let chain = Table::BRIDGE.chain("antispoof", "filter", libc::NF_BR_PRE_ROUTING, -200);
        let rules = self.0.iter().flat_map(|(port, addresses)| {
            SENDERS.iter().map(|sender| sender.drop_all_but(port, addresses))
        });
        [chain].into_iter().chain(rules).collect()
    }
}

impl Sender {
    fn drop_all_but(&self, port: &str, addresses: &[IpAddr]) -> Change {
        let own = addresses.iter().map(|address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        });
        let own = own.filter(|octets| octets.len() == self.width);
        let mut expressions = vec![
            load_meta(libc::NFT_META_IIFNAME),
            compare(NFT_CMP_EQ, &[port.as_bytes(), &[0]].concat()),
            load_meta(libc::NFT_META_PROTOCOL),
            compare(NFT_CMP_EQ, &(self.ether_type as u16).to_be_bytes()),
        ];
        for allowed in own.chain(self.open.iter().map(|prefix| prefix.to_vec())) {
            expressions.push(load_header(self.offset, allowed.len() as i32));
            expressions.push(compare(NFT_CMP_NEQ, &allowed));
        }
        expressions.push(drop_packet());
        Table::BRIDGE.rule("antispoof", &expressions)
    }
}
