//! The status that StaticIPs and IPSubnets share.

use ipkeeper_model::AddressSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// Addresses that pods hold, out of all: "2/3".
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub used: String,
    /// How many addresses there are, in decimal, since an IPv6 pool outgrows 64 bits.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub size: String,
    /// Addresses that pods hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<i64>,
    /// Addresses that are reserved and idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved: Option<i64>,
    /// Some ranges that were free a moment ago. Nodes try these first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free: Option<String>,
    /// In an IPSubnet, the widest ranges that no StaticIP lists, whether they are free or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlisted: Option<String>,
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Invalid, Overlapping and Exhausted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// "True" or "False".
    pub status: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// In RFC 3339.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub last_transition_time: String,
}

impl PoolStatus {
    pub fn hint(&self) -> Option<AddressSet> {
        AddressSet::parse(self.free.as_deref()?).ok()
    }

    pub fn unlisted(&self) -> Option<AddressSet> {
        AddressSet::parse(self.unlisted.as_deref()?).ok()
    }
}
