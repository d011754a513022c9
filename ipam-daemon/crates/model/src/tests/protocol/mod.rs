//! An exhaustive check of the protocol, with the crate's own functions making every decision.
//!
//! Two nodes, two addresses, three pods and two leaders interleave in every order. A daemon may
//! find a pod deleted at any point while its kubelet goes on calling, as after a force delete, and
//! DELs come at any time or never. Each run also has a budget of faults: a daemon crashes, a reply
//! is lost, a cache goes stale, a node loses power.

mod steps;
mod world;

use stateright::{Checker, Model, Property};
use steps::Step;
use world::{Task, World};

#[derive(Clone, Copy, PartialEq)]
enum Owners {
    /// Pods 0 and 1 are two lives of one ordinal, and pod 2 competes with them.
    Single,
    /// All three are replicas.
    Replicas,
}

/// A rule that can be left out, to show that the checker would notice.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    FenceOnlyWhenOff,
    ReadClaimBeforeFence,
    VerifyAfterWrite,
}

#[derive(Clone, Copy)]
struct Protocol {
    owners: Owners,
    faults: u8,
    without: Option<Rule>,
}

const ONE_HOLDER: &str = "no address is wired twice";
const ONE_ADDRESS: &str = "no identity has two addresses wired";
const BACKED: &str = "every wired address has a claim that names its pod";
const RELEASE: &str = "once the pods are gone, everything is released";

impl Model for Protocol {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::new(self.faults)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        self.possible(world, steps);
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        self.apply(*world, step).filter(|next| next != world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(ONE_HOLDER, |_, world: &World| {
                (0..2).all(|address| {
                    world.pods.iter().filter(|pod| pod.wired == Some(address)).count() <= 1
                })
            }),
            Property::always(ONE_ADDRESS, |protocol: &Self, world: &World| {
                protocol.owners != Owners::Single
                    || world.pods[..2].iter().any(|pod| pod.wired.is_none())
            }),
            Property::always(BACKED, |_, world: &World| {
                let names = |address: u8, pod| {
                    world.store[usize::from(address)]
                        .is_some_and(|claim| claim.holder.is_some_and(|holder| holder.0 == pod))
                };
                (0..3).all(|pod| {
                    world.pods[usize::from(pod)].wired.is_none_or(|address| names(address, pod))
                })
            }),
            Property::always(RELEASE, |protocol: &Self, world: &World| {
                // Every state leads to one in which no pod is busy or wired.
                let busy =
                    world.pods.iter().any(|pod| pod.task != Task::None || pod.wired.is_some());
                busy || protocol.drain(*world).store == [None; 2]
            }),
            // Without these, a model in which nothing happens would pass.
            Property::sometimes("an address moves from a dead node", |_, world: &World| {
                let left = world.pods[0].journalled;
                !world.nodes[0].on && left.is_some() && world.pods[1].wired == left
            }),
            Property::sometimes("a pod is wired again after a boot", |_, world: &World| {
                world.nodes[0].boot > 0 && world.pods[0].wired.is_some()
            }),
        ]
    }
}

/// `MODEL_FAULTS=2` searches deeper, and takes minutes.
fn faults() -> u8 {
    std::env::var("MODEL_FAULTS").map_or(1, |text| text.parse().unwrap())
}

fn holds_for(owners: Owners) {
    let checker = Protocol { owners, faults: faults(), without: None }.checker().spawn_dfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

fn breaks_without(rule: Rule, property: &'static str) {
    let broken = stateright::HasDiscoveries::AllOf([property].into());
    let protocol = Protocol { owners: Owners::Single, faults: 1, without: Some(rule) };
    let checker = protocol.checker().finish_when(broken).spawn_bfs().join();
    println!("{:?}", checker.assert_any_discovery(property).into_actions());
}

#[test]
fn the_promises_hold_for_single_owners() {
    holds_for(Owners::Single);
}

#[test]
fn the_promises_hold_for_replicas() {
    holds_for(Owners::Replicas);
}

#[test]
fn a_timer_in_place_of_the_fence_gives_two_holders() {
    breaks_without(Rule::FenceOnlyWhenOff, ONE_HOLDER);
}

#[test]
fn a_fence_read_before_the_claim_gives_two_holders() {
    breaks_without(Rule::ReadClaimBeforeFence, ONE_HOLDER);
}

#[test]
fn wiring_without_a_second_look_gives_one_identity_two_addresses() {
    breaks_without(Rule::VerifyAfterWrite, ONE_ADDRESS);
}
