//! Single addresses: their families, their names, and their place in one space of integers.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnetwork::IpNetwork;

use crate::{InputError, InputFault};

/// IPv4 is kept at its mapped place inside `::/8`, so IPv6 proper starts above that.
const FIRST_IPV6_KEY: u128 = 1 << 120;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const ALL: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub(crate) fn bits(self) -> u8 {
        match self {
            Self::V4 => 32,
            Self::V6 => 128,
        }
    }

    pub(crate) fn keys(self) -> RangeInclusive<u128> {
        match self {
            Self::V4 => 0..=FIRST_IPV6_KEY - 1,
            Self::V6 => FIRST_IPV6_KEY..=u128::MAX,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::V4 { "IPv4" } else { "IPv6" })
    }
}

pub(crate) fn key(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
        IpAddr::V6(v6) => v6.to_bits(),
    }
}

pub(crate) fn from_key(key: u128) -> IpAddr {
    Ipv6Addr::from_bits(key).to_canonical()
}

/// The keys of a network, or `None` if it lies wholly in `::/8`.
pub(crate) fn span(network: IpNetwork) -> Option<RangeInclusive<u128>> {
    let family = Family::of(network.ip());
    let host_bits = u32::from(family.bits() - network.prefix());
    let host_mask = u128::MAX.checked_shr(128 - host_bits).unwrap_or(0);
    let first = key(network.network());
    let span = first.max(*family.keys().start())..=(first | host_mask);
    (!span.is_empty()).then_some(span)
}

/// The addresses of a network that no host may have: its first and, in IPv4, its last.
pub(crate) fn edges(network: IpNetwork) -> Vec<IpAddr> {
    match network {
        IpNetwork::V4(v4) if v4.prefix() < 31 => vec![v4.network().into(), v4.broadcast().into()],
        IpNetwork::V6(v6) if v6.prefix() < 127 => vec![v6.network().into()],
        _ => Vec::new(),
    }
}

/// Reads one address with no prefix.
pub fn parse_address(text: &str) -> Result<IpAddr, InputError> {
    read_address(text.trim()).map_err(|fault| InputError::new(text, fault))
}

pub(crate) fn read_address(text: &str) -> Result<IpAddr, InputFault> {
    let padded = |octet: &str| octet.len() > 1 && octet.starts_with('0');
    let dotted = || text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    match text.parse::<IpAddr>() {
        Ok(IpAddr::V6(v6)) if v6.to_bits() < FIRST_IPV6_KEY => Err(InputFault::ReservedIpv6),
        Ok(address) => Ok(address),
        Err(_) if dotted() && text.split('.').any(padded) => Err(InputFault::LeadingZero),
        Err(_) => Err(InputFault::NotAnAddress),
    }
}

/// The name of an address's IPClaim. IPv6 is written in full, with `-` for `:`.
pub fn claim_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(v4) => v4.to_string(),
        IpAddr::V6(v6) => v6.segments().map(|segment| format!("{segment:04x}")).join("-"),
    }
}

/// The address that an IPClaim is named after. Each address has one name only.
pub fn parse_claim_name(name: &str) -> Option<IpAddr> {
    read_address(&name.replace('-', ":")).ok().filter(|address| claim_name(*address) == name)
}
