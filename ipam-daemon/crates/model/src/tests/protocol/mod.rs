//! An exhaustive check of the protocol, which runs the same machines as production: those of
//! [`crate::steps`].
//!
//! Two nodes, up to three pods and up to two leaders interleave in every order. A daemon may find a pod
//! deleted at any point while its kubelet goes on calling, as after a force delete. DELs come at any
//! time or never, and every cached list may be of any age. Each run also has a budget of faults: a
//! reply is lost, a call is cancelled, a daemon crashes, a node loses power. In the runs with
//! `losses`, a claim may also be deleted or rolled back.
//!
//! A new request of a machine needs an arm in `machine.rs`, and a new fault one in `events.rs`.

mod events;
mod failover;
mod index;
mod interned;
mod limit;
mod losses;
mod machine;
mod properties;
mod scenario;
mod store;
mod task;
mod world;

use events::Protocol;
use properties::{ONE_ADDRESS, ONE_HOLDER, ONE_MAC};
use scenario::{Owners, Rule, Scenario};
use stateright::{Checker, HasDiscoveries, Model};

use crate::Lookup;

const SINGLE_OWNERS: Scenario = Scenario {
    owners: Owners::Single,
    pool: &["10.0.0.1", "10.0.0.2"],
    pods: 3,
    leaders: 1,
    handover: false,
    losses: false,
    detailed: false,
    lookups: [Lookup::Labels; 2],
    faults: 1,
    without: None,
};
const REPLICAS: Scenario = Scenario { owners: Owners::Replicas, ..SINGLE_OWNERS };
const ONE_ADDRESS_POOL: Scenario =
    Scenario { pool: &["10.0.0.1"], leaders: 2, detailed: true, ..SINGLE_OWNERS };
const SHARED_MAC: Scenario = Scenario { owners: Owners::SharedMac, pods: 2, ..SINGLE_OWNERS };
const BY_NAME: Scenario = Scenario { lookups: [Lookup::Index; 2], pods: 2, ..SINGLE_OWNERS };

/// `MODEL_FAULTS=2` searches deeper, and takes minutes.
fn holds_for(scenario: Scenario) {
    let faults = std::env::var("MODEL_FAULTS").map_or(scenario.faults, |it| it.parse().unwrap());
    let checker = Protocol::new(Scenario { faults, ..scenario }).checker();
    // A search by breadth finds a short counterexample.
    let checker = checker.finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

fn breaks_without(rule: Rule, scenario: Scenario, property: &'static str) {
    let checker = Protocol::new(Scenario { without: Some(rule), ..scenario }).checker();
    let checker = checker.finish_when(HasDiscoveries::AllOf([property].into())).spawn_bfs().join();
    println!("{}", checker.assert_any_discovery(property));
}

#[test]
fn the_promises_hold_for_single_owners() {
    holds_for(SINGLE_OWNERS);
}

#[test]
fn the_promises_hold_for_replicas() {
    holds_for(REPLICAS);
}

#[test]
fn the_promises_hold_with_two_leaders() {
    holds_for(Scenario { pods: 2, leaders: 2, ..SINGLE_OWNERS });
}

#[test]
fn the_promises_hold_through_a_handover() {
    holds_for(Scenario { owners: Owners::Replicas, handover: true, ..ONE_ADDRESS_POOL });
}

#[test]
fn the_promises_hold_through_two_faults() {
    holds_for(Scenario { faults: 2, detailed: false, ..ONE_ADDRESS_POOL });
}

#[test]
fn the_promises_hold_with_two_families() {
    holds_for(Scenario { pool: &["10.0.0.1", "fd00::1"], pods: 2, leaders: 2, ..SINGLE_OWNERS });
}

#[test]
fn a_lost_claim_endangers_only_its_own_pod() {
    for owners in [Owners::Single, Owners::Replicas] {
        let pool = ONE_ADDRESS_POOL.pool;
        holds_for(Scenario { owners, pool, losses: true, faults: 2, ..SINGLE_OWNERS });
    }
}

#[test]
fn the_promises_hold_for_two_lives_of_a_replica() {
    holds_for(Scenario { owners: Owners::Identities, pods: 2, ..SINGLE_OWNERS });
}

#[test]
fn the_promises_hold_for_sibling_replicas() {
    holds_for(Scenario { owners: Owners::Identities, pool: &["10.0.0.1"], ..SINGLE_OWNERS });
}

#[test]
fn the_promises_hold_for_a_shared_mac() {
    holds_for(SHARED_MAC);
}

#[test]
fn wiring_without_a_second_look_gives_two_pods_one_mac() {
    breaks_without(Rule::VerifyAfterWrite, SHARED_MAC, ONE_MAC);
}

#[test]
fn a_timer_in_place_of_the_fence_gives_two_holders() {
    breaks_without(Rule::FenceOnlyWhenOff, ONE_ADDRESS_POOL, ONE_HOLDER);
}

#[test]
fn a_fence_read_before_the_claim_gives_two_holders() {
    breaks_without(Rule::ReadClaimBeforeFence, ONE_ADDRESS_POOL, ONE_HOLDER);
}

#[test]
fn wiring_without_a_second_look_gives_one_identity_two_addresses() {
    breaks_without(Rule::VerifyAfterWrite, SINGLE_OWNERS, ONE_ADDRESS);
}

#[test]
fn the_promises_hold_by_name() {
    holds_for(BY_NAME);
}

#[test]
fn the_promises_hold_by_name_for_a_mac_and_while_one_node_still_lists() {
    holds_for(Scenario { owners: Owners::SharedMac, faults: 0, ..BY_NAME });
    holds_for(Scenario { lookups: [Lookup::LabelsAndIndex, Lookup::Index], faults: 0, ..BY_NAME });
}

#[test]
fn pruning_without_a_mark_gives_one_identity_two_addresses() {
    breaks_without(Rule::MarkBeforePruning, Scenario { faults: 0, ..BY_NAME }, ONE_ADDRESS);
}

#[test]
fn reading_by_name_beside_a_daemon_that_writes_no_index_gives_one_identity_two_addresses() {
    let scenario = Scenario { lookups: [Lookup::Labels, Lookup::Index], faults: 0, ..BY_NAME };
    breaks_without(Rule::EveryNodeIndexes, scenario, ONE_ADDRESS);
}
