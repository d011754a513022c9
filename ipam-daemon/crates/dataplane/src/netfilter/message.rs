//! The framing that netfilter's subsystems share.

use rtnetlink::packet_core::{DefaultNla, Emitable, NLA_F_NESTED, NetlinkSerializable};

use crate::kernel::socket::Reply;

const HEADER_LEN: usize = 4;
const NFTABLES: u16 = 10;
const CONNTRACK: u16 = 1;
const BATCH_BEGIN: u16 = 16;
const BATCH_END: u16 = 17;

#[derive(Clone, Debug)]
pub struct Message {
    kind: u16,
    family: u8,
    resource: u16,
    attributes: Vec<DefaultNla>,
}

impl Message {
    pub fn nftables(operation: i32, family: u8, attributes: Vec<DefaultNla>) -> Self {
        Self { kind: NFTABLES << 8 | operation as u16, family, resource: 0, attributes }
    }

    pub fn conntrack(operation: u16, family: u8, attributes: Vec<DefaultNla>) -> Self {
        Self { kind: CONNTRACK << 8 | operation, family, resource: 0, attributes }
    }

    /// The messages that open and close an nftables transaction.
    pub fn brackets() -> [Self; 2] {
        [BATCH_BEGIN, BATCH_END].map(|kind| Self {
            kind,
            family: 0,
            resource: NFTABLES,
            attributes: Vec::new(),
        })
    }
}

impl NetlinkSerializable for Message {
    fn message_type(&self) -> u16 {
        self.kind
    }

    fn buffer_len(&self) -> usize {
        HEADER_LEN + self.attributes.as_slice().buffer_len()
    }

    fn serialize(&self, buffer: &mut [u8]) {
        let [high, low] = self.resource.to_be_bytes();
        buffer[..HEADER_LEN].copy_from_slice(&[self.family, 0, high, low]);
        self.attributes.as_slice().emit(&mut buffer[HEADER_LEN..]);
    }
}

/// The family and the attributes of a reply.
pub fn parts(reply: Reply<'_>) -> Option<(u8, &[u8])> {
    let (header, attributes) = reply.payload().split_at_checked(HEADER_LEN)?;
    Some((header[0], attributes))
}

pub fn bytes(kind: u16, value: &[u8]) -> DefaultNla {
    DefaultNla::new(kind, value.to_vec())
}

pub fn number(kind: u16, value: i32) -> DefaultNla {
    bytes(kind, &value.to_be_bytes())
}

pub fn text(kind: u16, value: &str) -> DefaultNla {
    bytes(kind, &[value.as_bytes(), &[0]].concat())
}

pub fn nested(kind: u16, children: &[DefaultNla]) -> DefaultNla {
    let mut value = vec![0; children.buffer_len()];
    children.emit(&mut value);
    DefaultNla::new(kind | NLA_F_NESTED, value)
}
