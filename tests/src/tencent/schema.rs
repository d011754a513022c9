//! The vendor's description of the API, from tccli's `api.json`.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Output, repository};

static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let fetched =
        Output::of(&mut std::process::Command::new(repository().join("hack/tencent-sdk")));
    fetched.expect_success("hack/tencent-sdk, which needs python3-venv and PyPI,").trim().into()
});

static SCHEMAS: LazyLock<HashMap<&str, Schema>> = LazyLock::new(|| {
    let load = |service| {
        serde_json::from_slice(&fs::read(DIR.join(format!("{service}.json"))).unwrap()).unwrap()
    };
    ["cvm", "vpc", "tke", "clb", "tag"].map(|service| (service, load(service))).into()
});

/// Where `hack/tencent-sdk` put the vendor's packages.
pub fn sdk_dir() -> PathBuf {
    DIR.clone()
}

#[derive(Deserialize)]
pub struct Schema {
    metadata: Metadata,
    actions: HashMap<String, Action>,
    objects: HashMap<String, Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    api_version: String,
}

#[derive(Deserialize)]
struct Action {
    input: String,
    output: String,
}

#[derive(Deserialize)]
struct Object {
    members: Vec<Member>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Member {
    name: String,
    r#type: String,
    member: String,
    required: bool,
    output_required: bool,
    value_allowed_null: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Request,
    Reply,
}

impl Schema {
    pub fn load() {
        LazyLock::force(&SCHEMAS);
    }

    pub fn of(service: &str) -> Option<&'static Self> {
        SCHEMAS.get(service)
    }

    pub fn has(&self, version: &str, action: &str) -> bool {
        self.metadata.api_version == version && self.actions.contains_key(action)
    }

    pub fn check_request(&self, action: &str, request: &Value) -> Result<(), String> {
        self.check(&self.actions[action].input, request, Direction::Request)
    }

    /// Adds the members that the cloud always sends, as empty values, and checks the whole.
    pub fn complete_reply(&self, action: &str, reply: &mut Value) -> Result<(), String> {
        let output = &self.actions[action].output;
        self.fill(output, reply);
        self.check(output, reply, Direction::Reply)
    }

    fn fill(&self, kind: &str, value: &mut Value) {
        let (Some(object), Some(given)) = (self.objects.get(kind), value.as_object_mut()) else {
            return;
        };
        for member in &object.members {
            if member.output_required || member.value_allowed_null {
                given.entry(&member.name).or_insert_with(|| member.empty());
            }
            match given.get_mut(&member.name) {
                Some(Value::Array(items)) => {
                    items.iter_mut().for_each(|item| self.fill(&member.member, item))
                }
                Some(inner) => self.fill(&member.member, inner),
                None => {}
            }
        }
    }

    fn check(&self, kind: &str, value: &Value, direction: Direction) -> Result<(), String> {
        let fits = match kind {
            "bool" => value.is_boolean(),
            "int64" => value.is_i64(),
            "uint64" => value.is_u64(),
            "float" => value.is_number(),
            _ if self.objects.contains_key(kind) => {
                return self.check_object(kind, value, direction);
            }
            _ => value.is_string(),
        };
        if fits { Ok(()) } else { Err(format!("{value} is not of type {kind}")) }
    }

    fn check_object(&self, kind: &str, value: &Value, direction: Direction) -> Result<(), String> {
        let members = &self.objects[kind].members;
        let given = value.as_object().ok_or_else(|| format!("{value} is not a {kind}"))?;
        if let Some(unknown) =
            given.keys().find(|name| members.iter().all(|member| member.name != **name))
        {
            return Err(format!("{kind} has no member {unknown}"));
        }
        for member in members {
            let checked = match given.get(&member.name) {
                None if member.required && direction == Direction::Request => {
                    Err("it is missing".to_owned())
                }
                None => Ok(()),
                Some(Value::Null) if direction == Direction::Reply && member.may_be_null() => {
                    Ok(())
                }
                Some(Value::Array(items)) if member.r#type == "list" => {
                    items.iter().try_for_each(|item| self.check(&member.member, item, direction))
                }
                Some(_) if member.r#type == "list" => Err("it is not a list".to_owned()),
                Some(inner) => self.check(&member.member, inner, direction),
            };
            checked.map_err(|fault| format!("{kind}.{}: {fault}", member.name))?;
        }
        Ok(())
    }
}

impl Member {
    /// The vendor's own examples return null for the two that are named here.
    fn may_be_null(&self) -> bool {
        self.value_allowed_null || ["Targets", "Rules"].contains(&self.name.as_str())
    }

    fn empty(&self) -> Value {
        match self.r#type.as_str() {
            _ if self.may_be_null() => Value::Null,
            "list" => json!([]),
            "object" => json!({}),
            "string" => json!(""),
            "bool" => json!(false),
            _ => json!(0),
        }
    }
}
