//! The table for routed pods. In `nft`'s words, with the same for IPv6:
//!
//! ```text
//! table inet ipkeeper {
//!   chain antispoof {    # filter, prerouting, raw
//!     iifname "ipk*" fib saddr . iif oif missing drop
//!   }
//!   chain masq {         # nat, postrouting, srcnat
//!     ip saddr @pods4 ip daddr != @cluster4 oifname != "ipk*" masquerade
//!   }
//! }
//! ```

use ipnetwork::IpNetwork;
use nix::libc::{self, NFT_CMP_EQ, NFT_CMP_NEQ, NFT_REG_1};

use super::{
    firewall::Rules,
    message::{bytes, nested, number, text},
    syntax::{
        Change, LIST_ELEMENT, Table, compare, drop_packet, expression, load_header, load_meta,
        look_up,
    },
};
use crate::{LINK_PREFIX, Network};

/// An attribute holds 64 KiB at most.
const ELEMENTS_PER_MESSAGE: usize = 1024;

struct Family {
    protocol: u8,
    width: usize,
    source_offset: i32,
    /// The type that `nft list` shows the keys as.
    key_type: i32,
    pods: &'static str,
    cluster: &'static str,
}

const FAMILIES: [Family; 2] = [
    Family {
        protocol: 2,
        width: 4,
        source_offset: 12,
        key_type: 7,
        pods: "pods4",
        cluster: "cluster4",
    },
    Family {
        protocol: 10,
        width: 16,
        source_offset: 8,
        key_type: 8,
        pods: "pods6",
        cluster: "cluster6",
    },
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RoutedRules {
    masqueraded: Vec<IpNetwork>,
    /// Destinations that see the pod's own address.
    cluster: Vec<IpNetwork>,
}

impl RoutedRules {
    pub fn of(network: &Network) -> Self {
        if !network.masquerade {
            return Self::default();
        }
        let routed = network.routes.iter().map(|route| &route.destination);
        let cluster = routed.chain(&network.cluster_cidrs).chain(&network.own_pod_cidrs);
        Self { masqueraded: network.own_pod_cidrs.clone(), cluster: cluster.copied().collect() }
    }
}

impl Rules for RoutedRules {
    const TABLE: Table = Table::INET;
    const SETS: &[&str] =
        &[FAMILIES[0].pods, FAMILIES[0].cluster, FAMILIES[1].pods, FAMILIES[1].cluster];

    fn contents(&self) -> Vec<Change> {
        let antispoof = Table::INET.chain("antispoof", "filter", libc::NF_INET_PRE_ROUTING, -300);
        let mut changes = vec![antispoof, antispoof_rule()];
        // A NAT chain turns connection tracking on, so there is none without need.
        if !self.masqueraded.is_empty() {
            changes.push(Table::INET.chain("masq", "nat", libc::NF_INET_POST_ROUTING, 100));
            for family in &FAMILIES {
                changes.extend(family.set(family.pods, &self.masqueraded));
                changes.extend(family.set(family.cluster, &self.cluster));
                changes.push(family.masquerade_rule());
            }
        }
        changes
    }
}

impl Family {
    fn set(&self, name: &str, networks: &[IpNetwork]) -> Vec<Change> {
        let (flags, key_type, key_length, id) = (3, 4, 5, 10);
        let definition = vec![
            text(2, name),
            number(flags, libc::NFT_SET_INTERVAL),
            number(key_type, self.key_type),
            number(key_length, self.width as i32),
            number(id, 0),
        ];
        let element = |(key, ends): (u128, bool)| {
            let key = nested(1, &[bytes(1, &key.to_be_bytes()[16 - self.width..])]);
            nested(LIST_ELEMENT, &[key, number(3, ends.into())])
        };
        let elements: Vec<_> = boundaries(networks, self.width).into_iter().map(element).collect();
        let fill = elements.chunks(ELEMENTS_PER_MESSAGE).map(|chunk| {
            Table::INET.create(libc::NFT_MSG_NEWSETELEM, vec![text(2, name), nested(3, chunk)])
        });
        [Table::INET.create(libc::NFT_MSG_NEWSET, definition)].into_iter().chain(fill).collect()
    }

    fn masquerade_rule(&self) -> Change {
        let width = self.width as i32;
        let expressions = [
            load_meta(libc::NFT_META_NFPROTO),
            compare(NFT_CMP_EQ, &[self.protocol]),
            load_header(self.source_offset, width),
            look_up(self.pods, true),
            load_header(self.source_offset + width, width),
            look_up(self.cluster, false),
            load_meta(libc::NFT_META_OIFNAME),
            compare(NFT_CMP_NEQ, LINK_PREFIX.as_bytes()),
            expression("masq", &[]),
        ];
        Table::INET.rule("masq", &expressions)
    }
}

/// Where the union of one family's networks starts (false) and has ended (true), in order.
fn boundaries(networks: &[IpNetwork], width: usize) -> Vec<(u128, bool)> {
    let mut ranges: Vec<(u128, u128)> = networks
        .iter()
        .filter_map(|network| match (network, width) {
            (IpNetwork::V4(v4), 4) => {
                Some((v4.network().to_bits().into(), v4.broadcast().to_bits().into()))
            }
            (IpNetwork::V6(v6), 16) => {
                Some((v6.network().to_bits(), v6.network().to_bits() | !v6.mask().to_bits()))
            }
            _ => None,
        })
        .collect();
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next.0 <= kept.1.saturating_add(1);
        if touches {
            kept.1 = kept.1.max(next.1);
        }
        touches
    });
    let highest = u128::MAX >> (128 - 8 * width);
    let edges = |(first, last)| [Some((first, false)), (last < highest).then(|| (last + 1, true))];
    ranges.into_iter().flat_map(edges).flatten().collect()
}

/// Drops a packet from a pod unless the route back to its source leads to that pod.
fn antispoof_rule() -> Change {
    let (result_oif, by_source, by_input_link, only_presence) = (1, 1, 8, 32);
    let flags = by_source | by_input_link | only_presence;
    let expressions = [
        load_meta(libc::NFT_META_IIFNAME),
        compare(NFT_CMP_EQ, LINK_PREFIX.as_bytes()),
        expression("fib", &[number(1, NFT_REG_1), number(2, result_oif), number(3, flags)]),
        compare(NFT_CMP_EQ, &[0; 4]),
        drop_packet(),
    ];
    Table::INET.rule("antispoof", &expressions)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn networks(texts: &[&str]) -> Vec<IpNetwork> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn overlapping_and_adjacent_networks_become_one_interval() {
        let all = networks(&["0.0.1.0/24", "0.0.0.0/24", "0.0.0.7/32", "0.0.4.0/32", "fd00::/64"]);
        assert_eq!(boundaries(&all, 4), [(0, false), (512, true), (1024, false), (1025, true)]);
    }

    #[test]
    fn an_interval_that_reaches_the_last_address_has_no_end() {
        let all = networks(&["0.0.0.0/0", "::/0"]);
        assert_eq!(boundaries(&all, 4), [(0, false)]);
        assert_eq!(boundaries(&all, 16), [(0, false)]);
    }
}
