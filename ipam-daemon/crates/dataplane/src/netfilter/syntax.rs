//! The messages and expressions that our tables are made of.

use nix::libc::{self, NFT_REG_1};
use rtnetlink::packet_core::{DefaultNla, NLM_F_APPEND, NLM_F_CREATE};

use super::message::{Message, bytes, nested, number, text};

/// The name of our table, in each family that has one.
pub const TABLE: &str = "ipkeeper";
pub const LIST_ELEMENT: u16 = 1;

/// A message with its netlink flags.
pub type Change = (Message, u16);

/// Our table of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Table(pub u8);

impl Table {
    pub const INET: Self = Self(libc::NFPROTO_INET as u8);
    pub const BRIDGE: Self = Self(libc::NFPROTO_BRIDGE as u8);

    /// Makes the table, or with more `attributes` something in it.
    pub fn create(self, operation: i32, mut attributes: Vec<DefaultNla>) -> Change {
        attributes.insert(0, text(1, TABLE));
        (Message::nftables(operation, self.0, attributes), NLM_F_CREATE | NLM_F_APPEND)
    }

    /// Deletes the table, whether or not it exists.
    pub fn removal(self) -> Vec<Change> {
        let delete = Message::nftables(libc::NFT_MSG_DELTABLE, self.0, vec![text(1, TABLE)]);
        vec![self.create(libc::NFT_MSG_NEWTABLE, Vec::new()), (delete, 0)]
    }

    pub fn chain(self, name: &str, kind: &str, hook: i32, priority: i32) -> Change {
        let hook = nested(4, &[number(1, hook), number(2, priority)]);
        self.create(libc::NFT_MSG_NEWCHAIN, vec![text(3, name), hook, text(7, kind)])
    }

    pub fn rule(self, chain: &str, expressions: &[DefaultNla]) -> Change {
        self.create(libc::NFT_MSG_NEWRULE, vec![text(2, chain), nested(4, expressions)])
    }
}

pub fn expression(name: &str, data: &[DefaultNla]) -> DefaultNla {
    nested(LIST_ELEMENT, &[text(1, name), nested(2, data)])
}

pub fn load_meta(key: i32) -> DefaultNla {
    expression("meta", &[number(1, NFT_REG_1), number(2, key)])
}

pub fn load_header(offset: i32, length: i32) -> DefaultNla {
    let base = number(2, libc::NFT_PAYLOAD_NETWORK_HEADER);
    expression("payload", &[number(1, NFT_REG_1), base, number(3, offset), number(4, length)])
}

/// Compares as many bytes as `value` has, so a name without its terminator is a prefix.
pub fn compare(operator: i32, value: &[u8]) -> DefaultNla {
    expression("cmp", &[number(1, NFT_REG_1), number(2, operator), nested(3, &[bytes(1, value)])])
}

pub fn look_up(set: &str, present: bool) -> DefaultNla {
    expression("lookup", &[text(1, set), number(2, NFT_REG_1), number(5, (!present).into())])
}

pub fn drop_packet() -> DefaultNla {
    let verdict = nested(2, &[nested(2, &[number(1, libc::NF_DROP)])]);
    expression("immediate", &[number(1, libc::NFT_REG_VERDICT), verdict])
}
