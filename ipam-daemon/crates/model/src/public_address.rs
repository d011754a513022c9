//! A floating IP or an EIP for a fixed address, and a namespace's permission to have one.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::input::items;
use crate::request::{full, read};
use crate::{AddressList, Annotations, Diagnosis, Explain, InputError, InputFault, Reason};

/// On a Namespace: `allocate`, and the existing addresses that its pods may name.
pub const PUBLIC_PERMISSION_KEY: &str = "allow_public_address";
const ALLOCATE: &str = "allocate";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum PublicAddress {
    /// A new one, which is released with the reservation.
    Allocate,
    /// One of the user's, which is only ever detached.
    Named(IpAddr),
}

impl FromStr for PublicAddress {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        if text.trim().eq_ignore_ascii_case(ALLOCATE) {
            return Ok(Self::Allocate);
        }
        let named = crate::parse_address(text).ok().filter(IpAddr::is_ipv4);
        named.map(Self::Named).ok_or_else(|| InputError::new(text, InputFault::BadPublicAddress))
    }
}

impl fmt::Display for PublicAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allocate => f.write_str(ALLOCATE),
            Self::Named(address) => address.fmt(f),
        }
    }
}

impl PublicAddress {
    /// `annotations` are those of the Namespace.
    pub fn check_allowed(
        self,
        namespace: &str,
        annotations: &Annotations,
    ) -> Result<(), Diagnosis> {
        let permission = annotations.get(PUBLIC_PERMISSION_KEY);
        let is_allowed = read(PUBLIC_PERMISSION_KEY, permission, |text| self.is_among(text));
        let (cause, fix) = match is_allowed {
            Ok(Some(true)) => return Ok(()),
            Ok(_) => (
                format!("namespace {namespace} may not use public_address: {self}"),
                format!(
                    "ask an administrator to add {self} to its annotation {}",
                    full(PUBLIC_PERMISSION_KEY)
                ),
            ),
            Err(error) => (format!("on namespace {namespace}, {error}"), error.fix()),
        };
        Err(Diagnosis::new(Reason::AddressNotDelivered, cause, fix))
    }

    fn is_among(self, permission: &str) -> Result<bool, InputError> {
        let mut is_among = false;
        for item in items(permission)? {
            is_among |= if item.eq_ignore_ascii_case(ALLOCATE) {
                self == Self::Allocate
            } else {
                let listed = AddressList::parse(&item)?;
                matches!(self, Self::Named(address) if listed.addresses().contains(address))
            };
        }
        Ok(is_among)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_namespace_lists_is_allowed() {
        let check = |wanted: &str, permission: &str| {
            let annotations =
                Annotations::from_iter([(PUBLIC_PERMISSION_KEY.to_owned(), permission.to_owned())]);
            wanted.parse::<PublicAddress>().unwrap().check_allowed("shop", &annotations)
        };
        assert_eq!(check(" Allocate\n", "203.0.113.0/28,\r\n ALLOCATE"), Ok(()));
        assert_eq!(check("203.0.113.5", "allocate 203.0.113.0/28"), Ok(()));
        for (wanted, permission) in
            [("allocate", ""), ("allocate", "203.0.113.5"), ("203.0.113.17", "203.0.113.0/28")]
        {
            assert!(check(wanted, permission).unwrap_err().cause.contains("may not use"));
        }
        assert!(check("allocate", "allocate, true").unwrap_err().cause.contains("\"true\""));
        for typo in ["", "alocate", "true", "fd00::1", "203.0.113.0/28"] {
            assert!(typo.parse::<PublicAddress>().is_err(), "{typo}");
        }
    }
}
