//! Backends.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::listeners::{Listener, Targets, find};
use crate::tencent::World;
use crate::tencent::request::{Members, Refusal, Reply, VIOLATION, require};

pub fn describe(world: &World, listeners: &[Listener]) -> Value {
    let backend = |(id, port): &(String, u64)| {
        let addresses: Vec<_> =
            world.instances.iter().filter(|cvm| cvm.id == *id).map(|cvm| &cvm.primary).collect();
        json!({"Type": "CVM", "InstanceId": id, "Port": port, "Weight": 10, "PrivateIpAddresses": addresses})
    };
    let backends = |targets: &Targets| {
        (!targets.is_empty()).then(|| targets.iter().map(backend).collect::<Vec<_>>())
    };
    let describe = |listener: &Listener| {
        let rules = listener
            .rules
            .iter()
            .map(|rule| json!({"LocationId": rule.id, "Targets": backends(&rule.targets)}));
        json!({
            "ListenerId": listener.id, "Protocol": listener.protocol, "Port": listener.port,
            "Targets": backends(&listener.targets),
            "Rules": (!listener.rules.is_empty()).then(|| rules.collect::<Vec<_>>()),
        })
    };
    json!({"Listeners": listeners.iter().map(describe).collect::<Vec<_>>()})
}

/// A target that cannot be changed fails alone, and the request still succeeds.
pub fn edit(world: &World, listeners: &mut [Listener], action: &str, request: &Value) -> Reply {
    let mut failed = BTreeSet::new();
    for given in request.batch("Targets", 500)? {
        let target =
            (given.text("InstanceId").to_owned(), given["Port"].as_u64().unwrap_or_default());
        require(
            given["InstanceId"].is_null() != given["EniIp"].is_null(),
            VIOLATION,
            "give InstanceId or EniIp",
        )?;
        let id = given.text("ListenerId");
        let protocol = find(listeners, id)?.protocol.clone();
        let serves_another = listeners.iter().any(|other| {
            other.id != id && other.protocol == protocol && other.targets.contains(&target)
        });
        let targets = pool(find(listeners, id)?, given)?;
        let changed = if action == "BatchRegisterTargets" {
            let exists = world.instances.iter().any(|instance| instance.id == target.0);
            exists && !serves_another && targets.len() < 100 && targets.insert(target)
        } else {
            targets.remove(&target)
        };
        if !changed {
            failed.insert(id);
        }
    }
    Ok(json!({"FailListenerIdSet": failed}))
}

fn pool<'a>(listener: &'a mut Listener, given: &Value) -> Result<&'a mut Targets, Refusal> {
    match (listener.protocol == "HTTP", given["LocationId"].as_str()) {
        (true, Some(id)) => Ok(&mut listener.rule(id)?.targets),
        (false, None) => Ok(&mut listener.targets),
        _ => Err(Refusal::violation("LocationId is for HTTP listeners, which need it")),
    }
}
