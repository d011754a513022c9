//! Measures the binaries in `IPKEEPER_BINARIES`. Run it through `hack/bench`.

mod allocations;
mod calls;
mod chart;
mod contention;
mod control_plane;
mod datapath;
mod failover;
mod handover;
mod large;
mod many_pools;
mod policy;
mod racks;
mod report;
mod rig;
mod second_network;
mod seed;
mod timing;
mod usage;

use std::{env, fs};

use ipkeeper_tests::{binaries, repository};
use report::{Row, Table};
use rig::Rig;

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let everything = arguments.iter().all(|argument| argument == "--write");
    let parts: [(_, &dyn Fn() -> Vec<Table>); 7] = [
        ("calls", &|| on_one_node(has("--write")).into()),
        ("failover", &failover::measure),
        ("datapath", &datapath::measure),
        ("large", &large::measure),
        ("many-pools", &many_pools::measure),
        ("policy", &|| policy::measure().into()),
        ("racks", &racks::measure),
    ];
    let wanted = parts.into_iter().filter(|(name, _)| everything || has(name));
    for table in wanted.flat_map(|(_, measure)| measure()) {
        println!("{table}");
        if has("--write") {
            table.write_into(&repository().join("docs/performance.md"));
        }
    }
}

fn on_one_node(write_chart: bool) -> [Table; 2] {
    let rig = Rig::start("bench", contention::NODES);
    let _controller = rig.controller();
    rig.await_vouched("claimsListed");
    let (comparisons, mut costs) = calls::measure(&rig);
    costs.push(handover::measure(&rig));
    costs.push(contention::measure(&rig));
    for (what, file, limit) in
        [("Plugin binary", "ipkeeper", 3.0), ("Image archive", "ipkeeper.oci.tar", 40.0)]
    {
        let size = fs::metadata(binaries().join(file)).unwrap().len();
        costs.push(Row::at_most(what, size as f64 / 1e6, limit, " MB"));
    }
    if write_chart {
        fs::write(repository().join("docs/performance.svg"), chart::draw(&comparisons)).unwrap();
    }
    [Table::of_comparisons("calls", &comparisons), Table::of_rows("costs", &costs)]
}
