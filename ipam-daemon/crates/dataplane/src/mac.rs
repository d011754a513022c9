//! Ethernet addresses, and the stable ones that are derived from names and IP addresses.

use std::{fmt, net::IpAddr, str::FromStr};

/// An Ethernet address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mac(pub [u8; 6]);

/// The text is not the MAC of a single interface.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a unicast MAC address such as 02:00:00:00:00:01")]
pub struct InvalidMac(String);

/// The MAC that goes with an address on every node, so that neighbours' caches survive a move.
pub fn mac_for(address: IpAddr) -> Mac {
    match address {
        IpAddr::V4(address) => {
            let [a, b, c, d] = address.octets();
            Mac([0x0e, 0x69, a, b, c, d])
        }
        IpAddr::V6(address) => Mac::hashed(0x1e, &address.octets()),
    }
}

impl Mac {
    /// A bridge adopts the lowest MAC among its ports, so the host end of a veth takes a high one.
    pub(crate) fn of_host_link(name: &str) -> Self {
        Self::hashed(0xfe, name.as_bytes())
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    fn hashed(first: u8, bytes: &[u8]) -> Self {
        let [.., a, b, c, d, e] = stable_hash(bytes).to_be_bytes();
        Self([first, a, b, c, d, e])
    }
}

/// FNV-1a, folded to 48 bits. Link names and MACs outlive releases, so this must never change.
pub(crate) fn stable_hash(bytes: &[u8]) -> u64 {
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
    });
    (hash ^ (hash >> 48)) & 0xffff_ffff_ffff
}

impl FromStr for Mac {
    type Err = InvalidMac;

    fn from_str(text: &str) -> Result<Self, InvalidMac> {
        let octet = |part: &str| {
            let two_digits = part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
            u8::from_str_radix(part, 16).ok().filter(|_| two_digits)
        };
        let octets: Option<Vec<u8>> = text.split([':', '-']).map(octet).collect();
        octets
            .and_then(|octets| Self::from_bytes(&octets))
            .filter(|mac| mac.0[0] & 1 == 0 && *mac != Self::default())
            .ok_or_else(|| InvalidMac(text.to_owned()))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(formatter, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_macs_are_unicast_and_read_back() {
        assert_eq!(mac_for("10.1.2.3".parse().unwrap()).to_string(), "0e:69:0a:01:02:03");
        let mac = mac_for("fd00::5".parse().unwrap());
        assert_eq!(mac.to_string().to_uppercase().parse::<Mac>().unwrap(), mac);
    }

    #[test]
    fn refuses_what_no_interface_can_have() {
        for text in ["", "02:00", "01:00:5e:00:00:01", "00:00:00:00:00:00", "+2:00:00:00:00:01"] {
            assert!(text.parse::<Mac>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_hash_is_fnv_1a() {
        assert_eq!(stable_hash(b"a"), 0xdc4c_8601_ec8c ^ 0xaf63);
    }
}
