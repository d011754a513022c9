//! Filling the API server with claims, faster than pods could.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::thread;

use ipkeeper_model::{IndexName, Owner, PoolRef};
use ipkeeper_tests::json;

use crate::rig::Rig;

const WRITERS: usize = 8;

/// Counts from 10.200.16.0, above all that the other measurements use.
pub fn address(index: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 200, 16, 0).to_bits() + u32::try_from(index).unwrap())
}

pub fn range(indexes: Range<usize>) -> String {
    format!("{}-{}", address(indexes.start), address(indexes.end - 1))
}

pub fn in_parallel(indexes: Range<usize>, job: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let (share, job) = (indexes.clone().skip(writer).step_by(WRITERS), &job);
            scope.spawn(move || share.for_each(job));
        }
    });
}

/// Writes an idle claim and its index, as a daemon would have left them.
pub fn reservation(rig: &Rig, pool: &str, address: Ipv4Addr) {
    let (namespace, name) = (rig.namespace.name.clone(), format!("gone-{address}"));
    let owner =
        Owner { namespace: namespace.clone(), kind: "Pod".to_owned(), name, ..Owner::default() };
    let pool = PoolRef::StaticIp { namespace, name: pool.to_owned() };
    rig.cluster.objects("IPIndex").create(&json!({
        "apiVersion": "ipkeeper.generals.space/v1", "kind": "IPIndex",
        "metadata": {"name": IndexName::of_owner(&owner).to_string()},
        "spec": {"entries": {address.to_string(): "listed"}},
    }));
    rig.cluster.objects("IPClaim").create(&json!({
        "apiVersion": "ipkeeper.generals.space/v1", "kind": "IPClaim",
        "metadata": {
            "name": address,
            "labels": {"ipkeeper.generals.space/owner": owner.label(), "ipkeeper.generals.space/pool": pool.label()},
        },
        "spec": {
            "address": address, "pool": pool.to_string(), "release": "never", "epoch": 1,
            "owner": {"namespace": owner.namespace, "kind": owner.kind, "name": owner.name},
        },
    }));
}
