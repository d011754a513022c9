//! What must hold in every state, and what must be possible.

use stateright::{Expectation, Model, Property};

use super::events::{Event, Protocol};
use super::machine::Call;
use super::scenario::{Owners, PODS, SUCCESSOR, Scenario};
use super::store::{ADDRESSES, intern};
use super::world::{LEADERS, World};

pub const ONE_HOLDER: &str = "no address is wired twice";
pub const ONE_ADDRESS: &str = "no identity has two addresses wired";
pub const ONE_MAC: &str = "no two wired pods share a MAC";

impl Model for Protocol {
    type State = World;
    type Action = Event;

    fn init_states(&self) -> Vec<World> {
        let mut world = World { faults_left: self.scenario.faults, ..World::default() };
        world.claims[0] = self.scenario.inherited(self.scenario.pool[0]).as_ref().map(intern);
        vec![world]
    }

    fn actions(&self, world: &World, events: &mut Vec<Event>) {
        self.possible(world, events);
    }

    fn next_state(&self, world: &World, event: Event) -> Option<World> {
        let mut next = world.clone();
        next.apply(event);
        (next != *world).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = of_every_run(&self.scenario);
        if self.scenario.detailed {
            properties.push(Property::sometimes(
                "a pod is wired again after a boot",
                |_, world: &World| world.nodes[0].boot > 0 && world.is_wired(0),
            ));
        }
        if self.scenario.handover {
            properties.extend(of_handover());
        }
        // A violation ends the search, so it must be reported before what was not found yet.
        properties.sort_by_key(|property| property.expectation == Expectation::Sometimes);
        if self.scenario.losses {
            properties.extend(of_losses());
        }
        match self.scenario.owners {
            Owners::Identities => properties.extend(of_identities()),
            Owners::SharedMac => properties.push(Property::always(ONE_MAC, |_, world: &World| {
                (0..PODS).filter(|pod| world.is_wired(*pod)).count() <= 1
            })),
            Owners::Single | Owners::Replicas => {}
        }
        properties
    }
}

fn of_every_run(scenario: &Scenario) -> Vec<Property<Protocol>> {
    let mut properties = vec![
        Property::always(ONE_HOLDER, |_, world: &World| {
            let users =
                |address: usize| (0..PODS).filter(|pod| world.is_protected(*pod, address)).count();
            (0..ADDRESSES).all(|address| users(address) <= 1)
        }),
        Property::always(ONE_ADDRESS, |protocol: &Protocol, world: &World| {
            let is_protected = |pod| (0..ADDRESSES).any(|address| world.is_protected(pod, address));
            !matches!(protocol.scenario.owners, Owners::Single | Owners::Identities)
                || !is_protected(0)
                || !is_protected(1)
        }),
        Property::always(
            "every wired address has a claim that names its pod",
            |_, world: &World| {
                (0..PODS).all(|pod| {
                    let mut wired = (0..ADDRESSES).filter(|it| world.is_protected(pod, *it));
                    wired.all(|address| world.holder(address) == Some(pod))
                })
            },
        ),
        Property::always(
            "once the pods are gone, everything is released",
            |protocol: &Protocol, world: &World| {
                // Every state leads to one in which no pod is busy or wired.
                let busy = (0..PODS).any(|pod| world.tasks[pod].is_some() || world.is_wired(pod));
                busy || protocol.drain(world.clone()).claims == [None; ADDRESSES]
            },
        ),
    ];
    // Without one of these, a model in which nothing happens would pass.
    properties.push(match scenario.faults {
        0 => Property::sometimes("a pod is wired", |_, world: &World| world.is_wired(1)),
        _ => Property::sometimes(
            "an address moves from a dead node",
            |protocol: &Protocol, world: &World| {
                // Nobody on the dead node can give a claim up, so a leader has cleared its holder.
                world.lost_with_power.is_some_and(|address| {
                    // An owner of its own never gets the dead pod's address, but it does get the MAC.
                    let has_moved = world.wired[1][address]
                        || protocol.scenario.owners == Owners::SharedMac && world.is_wired(1);
                    !world.is_on(0) && has_moved
                })
            },
        ),
    });
    properties
}

fn of_identities() -> Vec<Property<Protocol>> {
    vec![
        Property::always("no replica takes another's reservation", |_, world: &World| {
            !world.taken_from_replica
        }),
        Property::sometimes("a replica takes the inherited reservation", |_, world: &World| {
            world.wired[0][0]
        }),
    ]
}

fn of_handover() -> Vec<Property<Protocol>> {
    vec![
        Property::always("only the successor takes a promised address", |_, world: &World| {
            !world.promise_broken
        }),
        Property::always("the promise comes before the eviction", |_, world: &World| {
            world.calls().all(|(_, call)| match call {
                Call::Evict(addresses) => addresses.iter().all(|it| world.was_promised[*it]),
                _ => true,
            })
        }),
        Property::sometimes("the successor takes a promised address", |_, world: &World| {
            world.calls().any(|(actor, call)| {
                matches!(call, Call::Write(write) if actor == SUCCESSOR
                    && !write.creates && world.is_promised(write.address))
            })
        }),
        Property::sometimes("a refused eviction withdraws its promise", |_, world: &World| {
            world.calls().any(|(actor, call)| {
                matches!(call, Call::Write(write) if LEADERS.contains(&actor)
                    && world.is_promised(write.address)
                    && write.next.is_some_and(|next| next.successor.is_none()))
            })
        }),
    ]
}

fn of_losses() -> Vec<Property<Protocol>> {
    vec![
        Property::always(
            "a lost claim that no other pod holds can be written back",
            |protocol: &Protocol, world: &World| {
                let mut wired = (0..PODS).filter(|pod| world.is_wired(*pod));
                world.holder(0).is_some()
                    || wired.all(|pod| protocol.write_back(world, pod, true).is_some())
            },
        ),
        Property::sometimes("a node writes a lost claim back", |_, world: &World| {
            let mut writes = world.calls().filter(|(_, call)| matches!(call, Call::Write(_)));
            writes.any(|(actor, _)| actor < PODS && world.exposed[actor] && world.is_wired(actor))
        }),
        // This is why the promise excepts the pod whose claim was lost.
        Property::sometimes("another pod is wired before the write-back", |_, world: &World| {
            (0..PODS).filter(|pod| world.is_wired(*pod)).count() > 1
        }),
    ]
}
