//! The pools and their usage, for `ipkeeperctl pools`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use ipkeeper_api::{IpSubnet, StaticIp};
use ipkeeper_model::{Explain, Occupancy, PoolEntry, SetAside, Site, Usage};
use ipkeeper_proto::v1;
use ipkeeper_store::{Error, Filter, Freshness};
use kube::ResourceExt;

use crate::environment::Environment;

/// `own` is what the machine knows of itself.
pub async fn list_pools(environment: &dyn Environment, own: Site) -> Result<Vec<v1::Pool>, Error> {
    let claims = environment.claims().store().claims(Filter::All, Freshness::Cached).await?;
    let (static_ips, subnets) = environment.pools().all().await?;
    let set_aside = if subnets.is_empty() {
        SetAside::default()
    } else {
        environment.pools().set_aside().await?
    };
    let occupancy = Occupancy::new(claims.iter().map(|stored| &stored.claim), set_aside);
    let objects = static_ips.iter().map(static_ip).chain(subnets.iter().map(subnet));
    let (mut listed, mut sites) = (Vec::new(), HashMap::new());
    for (wire, entry) in objects.collect::<Vec<_>>() {
        let site = match sites.entry(wire.namespace.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let namespace = Some(wire.namespace.as_str()).filter(|name| !name.is_empty());
                let mut site = environment.pools().counting_site(own.clone(), namespace).await?;
                site.grandfather(occupancy.claimed());
                new.insert(site)
            }
        };
        let Usage { size, held, reserved, free, .. } = match &entry.pool {
            Ok(pool) => occupancy.usage(pool, &pool.usable(site)),
            Err(_) => occupancy.usage_of_unreadable(&entry.reference),
        };
        let (size, free) = (size.to_string(), free.to_string());
        listed.push(v1::Pool { size, free, held: held as u64, reserved: reserved as u64, ..wire });
    }
    Ok(listed)
}

fn static_ip(object: &StaticIp) -> (v1::Pool, PoolEntry) {
    let (spec, entry) = (object.spec.clone(), object.entry());
    let conditions = object.status.iter().flat_map(|status| &status.conditions);
    let invalid = conditions.filter(|it| it.kind == "Invalid" && it.status == "True");
    let mut problems: Vec<_> = invalid.map(|condition| condition.message.clone()).collect();
    // A generated pool may list nothing, and only mark that its owner still exists.
    if problems.is_empty() && !entry.generated {
        problems.extend(unreadable(&entry));
    }
    let wire = v1::Pool {
        kind: "StaticIP".to_owned(),
        namespace: object.namespace().unwrap_or_default(),
        name: object.name_any(),
        addresses: entry.pool.as_ref().map_or(spec.ip_pool, |pool| pool.list.to_string()),
        gateway: spec.gateway,
        exclude: spec.exclude,
        release: spec.release,
        problems,
        ..Default::default()
    };
    (wire, entry)
}

fn subnet(object: &IpSubnet) -> (v1::Pool, PoolEntry) {
    let entry = object.entry();
    let mut wire =
        v1::Pool { kind: "IPSubnet".to_owned(), name: object.name_any(), ..Default::default() };
    wire.problems.extend(unreadable(&entry));
    if let Ok(pool) = &entry.pool {
        wire.addresses = pool.list.to_string();
        (wire.gateway, wire.exclude) = (pool.gateways.to_string(), pool.exclude.to_string());
    }
    (wire, entry)
}

fn unreadable(entry: &PoolEntry) -> Option<String> {
    entry.pool.as_ref().err().map(|error| error.diagnosis().to_string())
}
