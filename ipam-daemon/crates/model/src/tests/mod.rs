//! Tests through the crate's public face, and what they share.

mod claims;
mod failover;
mod give_up;
mod history;
mod links;
mod lists;
mod lookups;
mod pools;
mod protocol;
mod replicas;
mod requests;
mod resolve;
mod standing;
mod steps;
mod teams;
mod waits;

use std::net::IpAddr;

use jiff::Timestamp;

use crate::*;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn set(text: &str) -> AddressSet {
    AddressSet::parse(text).unwrap()
}

fn pool(list: &str, gateway: &str, exclude: &str) -> Pool {
    Pool::parse(PoolRef::Requested, [list, gateway, exclude, ""]).unwrap()
}

fn candidates(list: &str) -> Candidates {
    pool(list, "", "").candidates(&Site::default()).remove(0)
}

fn resolved(owner: &Owner, list: &str) -> Resolved {
    let request = PodRequest {
        owner: owner.clone(),
        request: AddressRequest {
            source: Source::Pool("pool".into()),
            by_default: false,
            gateways: Gateways::default(),
            release: None,
            rollout: Rollout::default(),
            failover: None,
            public_address: None,
        },
        ordinal: None,
        limit: None,
        runtime_addresses: None,
        migration_target: false,
    };
    let (release, site) = (ReleasePolicy::Workload, Site::default());
    Resolved { request, pool: pool(list, "", ""), release, site, hint: None }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn owner(kind: &str, name: &str) -> Owner {
    Owner { namespace: "ns".into(), kind: kind.into(), name: name.into(), ..Owner::default() }
}

fn claimant(owner: &Owner, pod: &str, node: &str) -> Claimant {
    let holder = Holder {
        node: node.into(),
        machine: String::new(),
        boot_id: "boot".into(),
        pod_uid: pod.into(),
        pod_name: pod.into(),
        since: at(0),
        routed: false,
        by_default: false,
        mac: None,
        leased: None,
        public_address: None,
    };
    Claimant {
        owner: owner.clone(),
        pool: PoolRef::Requested,
        release: ReleasePolicy::Workload,
        holder,
    }
}
