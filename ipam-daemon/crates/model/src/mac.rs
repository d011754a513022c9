//! Ethernet addresses.

use std::fmt;
use std::str::FromStr;

use crate::{InputError, InputFault};

/// An Ethernet address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    /// What the MAC that is derived from an IPv4 address starts with.
    pub const OF_IPV4: [u8; 2] = [0x0e, 0x69];
    /// The same for IPv6.
    pub const OF_IPV6: u8 = 0x1e;

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    /// The MAC as a label value.
    pub fn label(self) -> String {
        self.to_string().replace(':', "-")
    }

    /// Reads a `mac_address`. Any pod may come to have a derived MAC, so none can be chosen.
    pub(crate) fn parse_chosen(text: &str) -> Result<Self, InputError> {
        let mac: Self = text.trim().parse()?;
        if mac.0.starts_with(&Self::OF_IPV4) || mac.0[0] == Self::OF_IPV6 {
            return Err(InputError::new(text, InputFault::DerivedMac));
        }
        Ok(mac)
    }
}

/// Accepts only what a single interface can have.
impl FromStr for Mac {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let octet = |part: &str| {
            let two_digits = part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
            u8::from_str_radix(part, 16).ok().filter(|_| two_digits)
        };
        let octets: Option<Vec<u8>> = text.split([':', '-']).map(octet).collect();
        octets
            .and_then(|octets| Self::from_bytes(&octets))
            .filter(|mac| mac.0[0] & 1 == 0 && *mac != Self::default())
            .ok_or_else(|| InputError::new(text, InputFault::BadMac))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(formatter, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}
