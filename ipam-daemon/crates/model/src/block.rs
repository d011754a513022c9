//! Which addresses are claimed, in blocks that a node can read by name.
//!
//! They only guide the search for a free address. Whether one is free is decided by its claim.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use crate::address::{from_key, key};
use crate::{AddressSet, claim_name, parse_claim_name};

const BLOCK_MASK: u128 = 4095;
/// One number has a bit for each address of a row, with the row's first address lowest.
const ROW_MASK: u128 = u128::BITS as u128 - 1;

/// 4,096 addresses, such as an IPv4 /20.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block(u128);

/// By the name of a row's first address, its number in hexadecimal. A row with no claim is left out.
pub type Rows = BTreeMap<String, String>;

impl Block {
    pub fn of(address: IpAddr) -> Self {
        Self(key(address) & !BLOCK_MASK)
    }

    /// Reads the name of the block's index.
    pub fn parse(name: &str) -> Option<Self> {
        let first = parse_claim_name(name.strip_prefix("block-")?)?;
        Some(Self::of(first)).filter(|block| block.0 == key(first))
    }

    pub fn last(self) -> IpAddr {
        from_key(*self.keys().end())
    }

    /// A row that does not parse counts as free, which costs a search nothing but reads.
    pub fn unclaimed(self, rows: &Rows) -> AddressSet {
        let rows = rows.iter().filter_map(|(first, bits)| {
            let first = key(parse_claim_name(first)?) & !ROW_MASK;
            Some((first, u128::from_str_radix(bits, 16).ok()?))
        });
        let claimed = rows.flat_map(|(first, bits)| {
            (0..=ROW_MASK).filter(move |place| bits >> place & 1 == 1).map(move |it| first + it)
        });
        let all = AddressSet::of_ranges([self.keys()].into_iter());
        all.difference(&AddressSet::of_ranges(claimed.map(|key| key..=key)))
    }

    fn keys(self) -> RangeInclusive<u128> {
        self.0..=self.0 | BLOCK_MASK
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block-{}", claim_name(from_key(self.0)))
    }
}

/// The claimed addresses of all blocks.
#[derive(Debug, Default)]
pub struct ClaimedRows(BTreeMap<u128, u128>);

impl ClaimedRows {
    pub fn set(&mut self, address: IpAddr, is_claimed: bool) {
        let (first, bit) = (key(address) & !ROW_MASK, 1 << (key(address) & ROW_MASK));
        let bits = self.0.remove(&first).unwrap_or_default();
        let bits = if is_claimed { bits | bit } else { bits & !bit };
        self.0.extend((bits != 0).then_some((first, bits)));
    }

    pub fn of(&self, block: Block) -> Rows {
        let rows = self.0.range(block.keys());
        rows.map(|(first, bits)| (claim_name(from_key(*first)), format!("{bits:x}"))).collect()
    }
}
