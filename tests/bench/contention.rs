//! Many daemons allocating from one half-empty pool at once.

use crate::report::Row;
use crate::rig::Rig;
use crate::seed;

pub const NODES: usize = 20;
const PODS_PER_NODE: usize = 10;
const POOL_SIZE: usize = 2000;

pub fn measure(rig: &Rig) -> Row {
    eprintln!("starting {NODES} daemons on one pool");
    rig.pool("contended", &seed::range(0..POOL_SIZE), "never");
    seed::in_parallel(0..POOL_SIZE / 2, |index| {
        seed::reservation(rig, "contended", seed::address(index))
    });
    rig.await_counted("contended", POOL_SIZE / 2);
    let nodes: Vec<_> = (1..=NODES).map(|number| format!("node{number}")).collect();
    let _daemons: Vec<_> = nodes.iter().map(|node| rig.cluster.node_daemon(node, &[])).collect();
    nodes.iter().for_each(|node| rig.await_held(node, 0));

    let (mark, pods) = (rig.audit.mark(), NODES * PODS_PER_NODE);
    seed::in_parallel(0..pods, |index| {
        drop(rig.create(Rig::pod(&nodes[index % NODES], Some("contended"))))
    });
    nodes.iter().for_each(|node| rig.await_held(node, PODS_PER_NODE));
    Row::at_most(
        "Write attempts per address, 20 daemons on one half-empty pool",
        mark.claim_writes() / pods as f64,
        1.3,
        "",
    )
}
