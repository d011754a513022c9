//! Versions of the CNI specification.

use serde_json::{Map, Value};

use crate::error::{Code, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V0_1_0,
    V0_2_0,
    V0_3_0,
    V0_3_1,
    V0_4_0,
    V1_0_0,
    V1_1_0,
}

use Version::*;

impl Version {
    pub const ALL: [Self; 7] = [V0_1_0, V0_2_0, V0_3_0, V0_3_1, V0_4_0, V1_0_0, V1_1_0];
    pub const LATEST: Self = V1_1_0;

    pub fn as_str(self) -> &'static str {
        match self {
            V0_1_0 => "0.1.0",
            V0_2_0 => "0.2.0",
            V0_3_0 => "0.3.0",
            V0_3_1 => "0.3.1",
            V0_4_0 => "0.4.0",
            V1_0_0 => "1.0.0",
            V1_1_0 => "1.1.0",
        }
    }

    /// The `cniVersion` of a configuration, if it has one.
    pub fn of(document: &Map<String, Value>) -> Result<Option<Self>, Error> {
        let given = document.get("cniVersion").filter(|value| !value.is_null() && *value != "");
        let Some(given) = given else { return Ok(None) };
        Self::ALL.into_iter().find(|version| given == version.as_str()).map(Some).ok_or_else(|| {
            Error::new(
                Code::IncompatibleVersion,
                format!("cniVersion {given} is not supported"),
                format!("use one of {}", Self::ALL.map(Self::as_str).join(", ")),
            )
        })
    }
}
