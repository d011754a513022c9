//! One pool in a cluster that grows to 1,000 nodes and 50,000 claims. One node and the controller
//! are real, and the other nodes are simulated.

mod daemon;
mod fleet;
mod moves;
mod population;

use std::thread::sleep;
use std::time::{Duration, Instant};

use ipkeeper_tests::audit::CONTROLLER;
use ipkeeper_tests::{Process, Value, eventually, json, within};

use self::fleet::{Connected, Fleet};
use self::population::{Population, address};
use crate::allocations::{self, Costs, NODE, growth};
use crate::control_plane::processor_seconds;
use crate::report::{Row, Table, figure};
use crate::rig::Rig;
use crate::{seed, usage};

/// Nodes and claims.
const SIZES: [(usize, usize); 3] = [(250, 1000), (500, 10_000), (1000, 50_000)];
const POOL: &str = "big";
/// What is left of the LAN.
const MOST_ADDRESSES: usize = 61_000;
const IDLE: Duration = Duration::from_secs(20);
const MOVES: usize = 400;
const MOVES_PER_SECOND: f64 = 20.0;
const GOAL_NODES: f64 = 5000.0;
const GOAL_PODS_PER_SECOND: f64 = 100.0;

/// What the whole fleet costs at one size.
struct Load {
    nodes: usize,
    /// In cores.
    idle: f64,
    /// Processor time for each pod that moves, in milliseconds.
    api_server: f64,
    etcd: f64,
    controller: f64,
    controller_megabytes: f64,
}

pub fn measure() -> Vec<Table> {
    let rig = Rig::start("bench-large", 1);
    rig.pool(POOL, &seed::range(0..1), "pod");
    let (mut controller, mut daemon) = (rig.controller(), rig.cluster.node_daemon(NODE, &[]));
    let (population, mut fleet) = (Population::modelled_on_a_pod(&rig, POOL), Fleet::default());
    let (mut roomy, mut full, mut loads, mut rows) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut seeded = 0;
    for (nodes, claims) in SIZES {
        eprintln!("growing to {nodes} nodes and {claims} claims");
        let is_last = claims == SIZES[SIZES.len() - 1].1;
        for process in [&daemon, &controller] {
            process.terminate();
        }
        fleet.grow_to(&rig, nodes);
        let absent = claims - if is_last { daemon::PODS } else { 0 }..claims;
        let node_of = |resident| fleet::name(resident % nodes);
        population.add(&rig, seeded..absent.start, node_of, true);
        population.add(&rig, absent.clone(), node_of, false);
        let pool_of = |size: usize| {
            rig.pool(POOL, &seed::range(0..size.min(MOST_ADDRESSES)), "pod");
            rig.await_counted(POOL, claims);
        };
        rig.pool(POOL, &seed::range(0..MOST_ADDRESSES), "pod");
        let started;
        (controller, started) = start_controller(&rig, claims);
        pool_of(2 * claims);
        await_rest(&rig);

        let (mark, first_add);
        (mark, (daemon, first_add)) = (rig.audit.mark(), daemon::start(&rig));
        let connected = fleet.connect(&rig, &mark);
        eprintln!(
            "each node has {} watches; the controller took {started:.1} s to start",
            connected.watches_each
        );
        let idle = processor_seconds(&rig, || sleep(IDLE));
        let idle = [idle.api_server, idle.etcd].map(|spent| spent / idle.elapsed);
        roomy.push(allocations::measure(&rig, idle[0], |_| POOL.to_owned()));
        pool_of(claims + claims / 99);
        full.push(allocations::measure(&rig, idle[0], |_| POOL.to_owned()));
        pool_of(2 * claims);
        if claims == 10_000 {
            rows.push(Row::at_most(
                "Controller's peak memory with 10,000 claims",
                controller.peak_megabytes(),
                100.0,
                " MB",
            ));
            rows.push(Row::at_most(
                "From its taking the Lease to working, with 10,000 claims",
                started,
                10.0,
                " s",
            ));
        }
        let residents = Vec::from_iter((seeded..seeded + MOVES).map(|it| (it, it % nodes)));
        loads.push(under_moves(&rig, (&connected, &controller), &residents, idle));
        if is_last {
            rows.push(Row::untargeted(
                "The same with 50,000 claims",
                format!("{} s", figure(started)),
            ));
            rows.push(Row::at_most(
                "Controller's peak memory with 50,000 claims",
                controller.peak_megabytes(),
                250.0,
                " MB",
            ));
            rows.push(fence(&rig, nodes / 2));
            rows.extend(daemon::while_kubelets_report(&rig, &connected));
            rows.push(at_rest(&rig));
            rows.push(Row::at_most("Daemon's start to its first ADD", first_add, 1.0, " s"));
            rows.extend(daemon::memory(&rig, &daemon, absent));
        }
        seeded = claims;
    }
    let header =
        &["Pool", "For each pod", "1,000 claims", "10,000", "50,000", "Growth", "Target, at most"];
    let allocations = [growth("with room", &roomy), growth("99% full", &full)].concat();
    vec![
        Table { name: "large-pods", header, rows: allocations },
        Table::of_rows("large", &rows),
        load_table(&loads),
        Table::of_rows("large-goal", &worked_out(&loads, &roomy)),
    ]
}

/// Returns the seconds from its taking the Lease to its first count of the pool.
fn start_controller(rig: &Rig, claims: usize) -> (Process, f64) {
    // A list of the latest state is answered once the API server's cache has every copy.
    for kind in ["Pod", "IPClaim", "IPIndex", "IPHistory"] {
        within(Duration::from_secs(600), "the API server to catch up", || {
            rig.cluster.objects(kind).request("GET", "?labelSelector=none", &Value::Null)
        });
    }
    rig.take_over(|| {
        within(Duration::from_secs(600), "the first count", || {
            rig.namespace.objects("StaticIP").get(POOL).unwrap()["status"]["held"] == claims
        });
    })
}

fn await_rest(rig: &Rig) {
    ["claimsListed", "relaysClaims"].into_iter().for_each(|fact| rig.await_vouched(fact));
    eventually("the controller to come to rest", || {
        let mark = rig.audit.mark();
        sleep(Duration::from_secs(2));
        mark.writes(CONTROLLER, |resource| resource != "leases") == 0.0
    });
}

/// The pool keeps the reservations meanwhile.
fn under_moves(
    rig: &Rig,
    (fleet, controller): (&Connected, &Process),
    residents: &[(usize, usize)],
    idle: [f64; 2],
) -> Load {
    let keep = |&(resident, _): &(usize, usize)| {
        let pod = population::pod_name(resident);
        let never =
            json!({"metadata": {"annotations": {"ipkeeper.generals.space/release": "never"}}});
        rig.namespace.objects("Pod").patch(&pod, &never);
    };
    residents.iter().for_each(keep);
    for (resident, _) in residents {
        let claim = || rig.cluster.objects("IPClaim").get(&address(*resident).to_string()).unwrap();
        eventually("the reservation to be kept", || claim()["spec"]["release"] == "never");
    }
    await_rest(rig);
    let before = usage::processor_time(controller);
    let spent = processor_seconds(rig, || {
        moves::run(fleet, (&rig.namespace.name, POOL), residents, MOVES_PER_SECOND);
        // The last histories are written within this time.
        sleep(Duration::from_secs(2));
    });
    let each = |seconds: f64| 1e3 * seconds / residents.len() as f64;
    Load {
        nodes: fleet.nodes.len(),
        idle: idle[0],
        api_server: each(spent.api_server - idle[0] * spent.elapsed),
        etcd: each(spent.etcd - idle[1] * spent.elapsed),
        controller: each((usage::processor_time(controller) - before).as_secs_f64()),
        controller_megabytes: controller.resident_megabytes(),
    }
}

fn at_rest(rig: &Rig) -> Row {
    let mark = rig.audit.mark();
    sleep(IDLE / 2);
    let writes = mark.writes(CONTROLLER, |resource| resource != "leases");
    Row::at_most("Controller's writes in 10 s at rest, but for its Lease", writes, 0.0, "")
}

fn fence(rig: &Rig, node: usize) -> Row {
    let (name, indexes) = (fleet::name(node), rig.cluster.objects("IPIndex"));
    let held = indexes.get(&format!("node-{name}")).unwrap()["spec"]["entries"].take();
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
    let started = Instant::now();
    rig.cluster.objects("Node").patch(&name, &json!({"spec": {"taints": [taint]}}));
    let claims = rig.cluster.objects("IPClaim");
    for name in held.as_object().unwrap().keys() {
        while claims.get(name).is_some_and(|it| !it["spec"]["holder"].is_null()) {
            sleep(Duration::from_millis(20));
        }
    }
    let what = format!(
        "From a taint to the last of a node's {} claims fenced",
        held.as_object().unwrap().len()
    );
    Row::at_most(&what, started.elapsed().as_secs_f64(), 1.0, " s")
}

fn load_table(loads: &[Load]) -> Table {
    let row = |what: &str, figure_of: fn(&Load) -> f64| {
        [what.to_owned()].into_iter().chain(loads.iter().map(|it| figure(figure_of(it)))).collect()
    };
    let rows = vec![
        row("API server with every node idle, % of a core", |load| 100.0 * load.idle),
        row("API server's processor time for each move, ms", |load| load.api_server),
        row("etcd's, ms", |load| load.etcd),
        row("The controller's, ms", |load| load.controller),
        row("Controller's resident memory, MB", |load| load.controller_megabytes),
    ];
    let header = &["Measure", "250 nodes, 1,000 claims", "500, 10,000", "1,000, 50,000"];
    Table { name: "large-load", header, rows }
}

/// Continues the line from the smallest size to the largest, by nodes. A line that falls is held flat.
fn worked_out(loads: &[Load], costs: &[Costs]) -> Vec<Row> {
    let (first, last) = (&loads[0], &loads[loads.len() - 1]);
    let reach = (GOAL_NODES - last.nodes as f64) / (last.nodes - first.nodes) as f64;
    let at_goal = |small: f64, large: f64| large + (large - small).max(0.0) * reach;
    let cores = |small: f64, large: f64| at_goal(small, large) * GOAL_PODS_PER_SECOND / 1e3;
    let (idle, moves) = (at_goal(first.idle, last.idle), cores(first.api_server, last.api_server));
    let new =
        cores(costs[0].processor_milliseconds(), costs[costs.len() - 1].processor_milliseconds());
    let in_cores = |what, value| Row::untargeted(what, format!("{} cores", figure(value)));
    vec![
        in_cores("API servers, for the idle nodes", idle),
        in_cores("API servers, for 100 moves a second", moves),
        Row::at_most("Both together", idle + moves, 4.0, " cores"),
        in_cores(
            "The same if every pod is a new owner, with the pods' own creation and deletion",
            idle + new,
        ),
        in_cores("etcd, for the moves", cores(first.etcd, last.etcd)),
        in_cores("The controller, for the moves", cores(first.controller, last.controller)),
    ]
}
