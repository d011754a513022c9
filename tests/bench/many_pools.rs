//! The cost of one allocation and of the controller, with 1,000 and 10,000 claims in 1,000 pools.

use crate::allocations::{self, NODE, growth};
use crate::report::{Row, Table};
use crate::rig::Rig;
use crate::seed;

const STEPS: [std::ops::Range<usize>; 2] = [0..1000, 1000..10_000];
const POOLS: usize = 1000;
const POOL_SIZE: usize = 20;

/// Every claim is an idle reservation.
pub fn measure() -> Vec<Table> {
    let rig = Rig::start("bench-many-pools", 1);
    let (controller, _daemon) =
        (rig.controller(), rig.cluster.node_daemon(NODE, &["--probe-timeout=0s"]));
    let name = |pool: usize| format!("pool-{pool}");
    seed::in_parallel(0..POOLS, |pool| {
        rig.pool(&name(pool), &seed::range(pool * POOL_SIZE..(pool + 1) * POOL_SIZE), "pod")
    });
    let costs = STEPS.map(|step| {
        let each = step.end / POOLS;
        seed::in_parallel(step, |index| {
            let pool = index % POOLS;
            seed::reservation(&rig, &name(pool), seed::address(pool * POOL_SIZE + index / POOLS));
        });
        (0..POOLS).for_each(|pool| rig.await_counted(&name(pool), each));
        rig.await_vouched("claimsListed");
        allocations::measure(&rig, 0.0, name)
    });
    let peak = controller.peak_megabytes();
    controller.terminate();
    rig.pool("late", "10.200.1.1", "pod");
    let (successor, seconds) = rig.take_over(|| rig.await_counted("late", 0));
    let standing = [
        Row::at_most(
            "Controller's peak memory",
            peak.max(successor.peak_megabytes()),
            100.0,
            " MB",
        ),
        Row::at_most("From its taking the Lease to working", seconds, 10.0, " s"),
    ];
    let header = &["Pools", "For each pod", "1,000 claims", "10,000", "Growth", "Target, at most"];
    vec![
        Table { name: "many-pools", header, rows: growth("1,000", &costs) },
        Table::of_rows("many-pools-standing", &standing),
    ]
}
