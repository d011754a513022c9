//! An exhaustive check that no more pods of a namespace run than its limit allows.
//!
//! Pods write claims, count with [`Counting`], and leave or give up at any step. A leader prunes any
//! entry at any time with [`Pruning`]. The index has two parts, and one of them has two addresses.

use std::net::IpAddr;

use stateright::{Checker, Model, Property};

use super::store::{Read, intern};
use crate::steps::{Counting, Next, PruneRequest, Pruning, Reply, StoreRequest};
use crate::tests::{claimant, owner};
use crate::{Claim, EntryState, Index, IndexEntry, IndexName};

const LIMIT: usize = 1;
const WITHIN_LIMIT: &str = "no more pods run than the limit allows";
/// Each address, with the part that lists it.
const PLACES: [(u8, usize); 3] = [(1, 0), (2, 0), (3, 1)];

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    ReadOtherParts,
    RemoveOnlyIfUnchanged,
}

struct Limited {
    without: Option<Rule>,
}

/// What the pod that would have an address is doing. Unless it is absent, the address has a claim.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
enum Pod {
    #[default]
    Absent,
    Counting(Counting, Box<StoreRequest<Read>>),
    SteppingBack,
    Running,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct World {
    pods: [Pod; PLACES.len()],
    parts: [Index; 2],
    /// With the place of the address that it is about.
    pruning: Option<(usize, Pruning, PruneRequest<Read>)>,
    is_as_marked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Event {
    Write(usize),
    Count(usize),
    Delete(usize),
    StartPruning(usize),
    Prune,
    LoseLeader,
}

fn address(place: usize) -> IpAddr {
    [10, 0, 0, PLACES[place].0].into()
}

fn entry(place: usize) -> IndexEntry {
    IndexEntry { address: address(place), replica: String::new() }
}

fn name(part: usize) -> IndexName {
    IndexName::of_namespace(&owner("Pod", "a").namespace, part as u32)
}

impl World {
    fn set(&mut self, place: usize, state: EntryState) {
        let part = PLACES[place].1;
        let has_changed = self.parts[part].0.insert(entry(place), state) != Some(state);
        let is_pruned = self.pruning.as_ref().is_some_and(|it| PLACES[it.0].1 == part);
        self.is_as_marked &= !(has_changed && is_pruned);
    }

    fn running(&self) -> usize {
        self.pods.iter().filter(|pod| **pod == Pod::Running).count()
    }
}

impl Limited {
    fn count(&self, world: &mut World, place: usize) -> Option<()> {
        let Pod::Counting(mut counting, request) = world.pods[place].clone() else { return None };
        let read = match *request {
            StoreRequest::AddEntry(..) => {
                world.set(place, EntryState::Listed);
                world.parts[PLACES[place].1].clone()
            }
            _ if self.without == Some(Rule::ReadOtherParts) => Index::default(),
            StoreRequest::ReadIndex(part) => world.parts[usize::from(part == name(1))].clone(),
            other => panic!("a count does not ask for {other:?}"),
        };
        world.pods[place] = match counting.resume(Reply::Index(read)) {
            Next::Request(request) => Pod::Counting(counting, Box::new(request)),
            Next::Done(Some(listed)) if listed.count() <= LIMIT as u128 => Pod::Running,
            Next::Done(_) => Pod::SteppingBack,
        };
        Some(())
    }

    fn prune(&self, world: &mut World) -> Option<()> {
        let (place, mut pruning, request) = world.pruning.clone()?;
        let mut reply = Reply::Done;
        match request {
            PruneRequest::Mark(_) => {
                world.set(place, EntryState::Leaving);
                world.is_as_marked = true;
            }
            PruneRequest::Store(_) => {
                let claim = Claim::fresh(address(place), &claimant(&owner("Pod", "a"), "a", "n1"));
                let exists = world.pods[place] != Pod::Absent;
                reply = Reply::Claim(exists.then(|| Read::current(intern(&claim))));
            }
            PruneRequest::Remove(_) => {
                if world.is_as_marked || self.without == Some(Rule::RemoveOnlyIfUnchanged) {
                    world.parts[PLACES[place].1].0.remove(&entry(place));
                }
            }
        }
        world.pruning = match pruning.resume(reply) {
            Next::Request(request) => Some((place, pruning, request)),
            Next::Done(()) => None,
        };
        Some(())
    }
}

impl Model for Limited {
    type State = World;
    type Action = Event;

    fn init_states(&self) -> Vec<World> {
        vec![World::default()]
    }

    fn actions(&self, _: &World, events: &mut Vec<Event>) {
        for event in [Event::Write, Event::Count, Event::Delete, Event::StartPruning] {
            events.extend((0..PLACES.len()).map(event));
        }
        events.extend([Event::Prune, Event::LoseLeader]);
    }

    fn next_state(&self, world: &World, event: Event) -> Option<World> {
        let mut world = world.clone();
        match event {
            Event::Write(place) if world.pods[place] == Pod::Absent => {
                let written = (name(PLACES[place].1), address(place));
                let (counting, first) = Counting::start(vec![name(0), name(1)], Some(written));
                let Next::Request(first) = first else { return None };
                world.pods[place] = Pod::Counting(counting, Box::new(first));
            }
            Event::Count(place) => self.count(&mut world, place)?,
            Event::Delete(place) => world.pods[place] = Pod::Absent,
            Event::StartPruning(place) if world.pruning.is_none() => {
                let (pruning, first) = Pruning::start(name(PLACES[place].1), vec![entry(place)]);
                let Next::Request(first) = first else { return None };
                world.pruning = Some((place, pruning, first));
            }
            Event::Prune => self.prune(&mut world)?,
            Event::LoseLeader => world.pruning = None,
            Event::Write(_) | Event::StartPruning(_) => return None,
        }
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(WITHIN_LIMIT, |_, world: &World| world.running() <= LIMIT),
            Property::sometimes("a pod runs", |_, world: &World| world.running() == LIMIT),
        ]
    }
}

#[test]
fn a_namespace_limit_holds_when_it_is_counted_by_name() {
    Limited { without: None }.checker().spawn_bfs().join().assert_properties();
}

#[test]
fn a_namespace_limit_counted_by_name_breaks_without_either_rule() {
    for rule in [Rule::ReadOtherParts, Rule::RemoveOnlyIfUnchanged] {
        let checker = Limited { without: Some(rule) }.checker().spawn_bfs().join();
        checker.assert_any_discovery(WITHIN_LIMIT);
    }
}
