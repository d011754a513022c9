//! What daemons, leaders, runtimes and faults can do next.

use super::index::IndexCall;
use super::interned::{Interned, Memo};
use super::machine::{Call, Job};
use super::scenario::{EVICTED, NODE_OF, PODS, Rule, Scenario, holder_of};
use super::store::{ADDRESSES, Read, Write, intern};
use super::task::Task;
use super::world::{LEADERS, Node, World};
use crate::Claim;
use crate::tests::at;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// An idle actor begins a job.
    Start {
        actor: usize,
        with: Task,
    },
    /// The actor's request takes effect and is answered.
    Serve {
        actor: usize,
        request: Task,
        then: Task,
    },
    Del {
        pod: usize,
    },
    /// These two depend on the claim alone, so a pause before their writes would change nothing.
    Reclaim {
        address: usize,
        workload_gone: bool,
    },
    WithdrawPromise {
        address: usize,
    },
    Arrive(Write),
    AddEntry {
        address: usize,
    },
    PowerOn {
        node: usize,
        boot: u8,
    },
    Fault(Fault),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The daemon gets a timeout, and goes on from there.
    LoseReply {
        pod: usize,
        then: Task,
    },
    /// The runtime hangs up, and the daemon drops what it was doing for the pod.
    Cancel {
        pod: usize,
    },
    Crash {
        node: usize,
    },
    PowerOff {
        node: usize,
    },
    /// The first claim is deleted, or rolled back to this.
    LoseClaim(Option<Interned<Claim>>),
}

pub struct Protocol {
    pub scenario: Scenario,
    started: Memo<Job, Task>,
    timed_out: Memo<Task, Task>,
    losses: Vec<Event>,
}

impl Protocol {
    pub fn new(scenario: Scenario) -> Self {
        let after_loss = if scenario.losses { scenario.after_loss() } else { Vec::new() };
        let losses = after_loss.into_iter().map(Fault::LoseClaim).map(Event::Fault).collect();
        Self { scenario, started: Memo::new(), timed_out: Memo::new(), losses }
    }

    pub fn possible(&self, world: &World, events: &mut Vec<Event>) {
        for pod in (0..self.scenario.pods).filter(|pod| world.is_on(*pod)) {
            self.of_pod(world, pod, events);
        }
        for (actor, task) in world.tasks.iter().enumerate() {
            events.extend(task.iter().flat_map(|task| self.served(world, actor, *task)));
        }
        // Idle leaders sort first.
        if world.tasks[PODS..].iter().flatten().count() < self.scenario.leaders {
            self.of_idle_leader(world, LEADERS[0], events);
        }
        for address in 0..ADDRESSES {
            events.push(Event::Reclaim { address, workload_gone: false });
            events.extend(self.scenario.has_index().then_some(Event::AddEntry { address }));
            events.extend(world.is_promised(address).then_some(Event::WithdrawPromise { address }));
        }
        events.extend(world.in_flight.iter().copied().map(Event::Arrive));
        let off = (0..world.nodes.len()).filter(|node| world.nodes[*node].off);
        let boot = |node: usize| world.nodes[node].boot + u8::from(self.scenario.detailed);
        events.extend(off.map(|node| Event::PowerOn { node, boot: boot(node) }));
        if world.faults_left > 0 {
            self.faults(world, events);
        }
    }

    /// A kubelet may not have heard that its pod was deleted, so nothing here asks.
    fn of_pod(&self, world: &World, pod: usize, events: &mut Vec<Event>) {
        events.extend(world.is_wired(pod).then_some(Event::Del { pod }));
        if world.tasks[pod].is_some() {
            return;
        }
        events.extend((0..ADDRESSES).filter_map(|address| self.give_up(world, pod, address)));
        if world.is_wired(pod) && world.exposed[pod] {
            // An idle claim's times come from other clocks, so it may look older or newer.
            let ages = [world.rolled_back, world.rolled_back || world.holder(0).is_none()];
            events.extend(ages.into_iter().filter_map(|older| self.write_back(world, pod, older)));
        }
        if !world.is_wired(pod) {
            // Nothing happens between the start and the first request, so they are one event.
            let task = self.start(Job::Acquire { pod, boot: world.nodes[NODE_OF[pod]].boot });
            events.extend(self.served(world, pod, task));
        }
    }

    fn give_up(&self, world: &World, pod: usize, address: usize) -> Option<Event> {
        let claim = Read::current(world.claims[address].filter(|it| holder_of(it) == Some(pod))?);
        let with = self.start(Job::GiveUp { claim, wired: world.wired[pod][address] });
        (with.call != Call::Ended).then_some(Event::Start { actor: pod, with })
    }

    /// A node that does not write the claim back unwires the pod, which is the same as a DEL.
    pub fn write_back(&self, world: &World, pod: usize, is_older: bool) -> Option<Event> {
        let found = world.claims[0].map(Read::current);
        let with = self.start(Job::WriteBack { pod, found, is_older });
        (with.call != Call::Ended).then_some(Event::Start { actor: pod, with })
    }

    fn of_idle_leader(&self, world: &World, actor: usize, events: &mut Vec<Event>) {
        for node in (0..world.nodes.len()).filter(|node| self.seems_off(world, *node)) {
            let with = self.start(Job::Fence { node });
            if self.scenario.without == Some(Rule::ReadClaimBeforeFence) {
                events.push(Event::Start { actor, with });
            } else {
                events.extend(self.served(world, actor, with));
            }
        }
        for address in (0..ADDRESSES).filter(|it| world.index.entries[*it].is_some()) {
            events.extend(self.served(world, actor, self.start(Job::Prune { address })));
        }

        let held = world.claims.map(|claim| claim.filter(|it| holder_of(it) == Some(EVICTED)));
        if self.scenario.handover && held.iter().any(Option::is_some) {
            let task = self.start(Job::hand_over(held));
            events.extend(task.settled().iter().map(|with| Event::Start { actor, with: *with }));
        }
    }

    fn faults(&self, world: &World, events: &mut Vec<Event>) {
        events.extend(&self.losses);
        for pod in 0..PODS {
            let Some(task) = world.tasks[pod] else { continue };
            let then = self.timed_out.get(task, |task| task.after(Err(())));
            events
                .extend([Fault::LoseReply { pod, then }, Fault::Cancel { pod }].map(Event::Fault));
        }
        for node in (0..world.nodes.len()).filter(|node| !world.nodes[*node].off) {
            events.extend([Fault::Crash { node }, Fault::PowerOff { node }].map(Event::Fault));
        }
    }

    fn start(&self, job: Job) -> Task {
        self.started.get(job, |job| Task::start(self.scenario, *job))
    }

    fn seems_off(&self, world: &World, node: usize) -> bool {
        world.nodes[node].off || self.scenario.without == Some(Rule::FenceOnlyWhenOff)
    }

    fn served(&self, world: &World, actor: usize, request: Task) -> impl Iterator<Item = Event> {
        let yes = match request.call {
            Call::IsWired(address) => world.wired[actor][address],
            // A fence starts only when the node is off.
            Call::IsOff(_) if self.scenario.without == Some(Rule::ReadClaimBeforeFence) => true,
            Call::IsOff(node) => self.seems_off(world, node),
            _ => false,
        };
        let next = match request.call {
            Call::Index(call) => {
                let mut index = world.index;
                index.serve(call);
                request.answered_by_index(index.entries)
            }
            _ => request.answered(world.claims, yes),
        };
        next.iter().map(move |then| Event::Serve { actor, request, then: *then })
    }

    /// Lets everybody finish, with no further fault and no further ADD. Dead nodes stay dead.
    pub fn drain(&self, mut world: World) -> World {
        world.tasks = Default::default();
        while let Some(write) = world.in_flight.first() {
            let event = Event::Arrive(*write);
            world.apply(event);
        }
        for address in 0..ADDRESSES {
            if let Some(pod) = world.holder(address) {
                let with = || self.start(Job::Fence { node: NODE_OF[pod] });
                let start = match world.is_on(pod) {
                    true => self.give_up(&world, pod, address),
                    false => Some(Event::Start { actor: LEADERS[0], with: with() }),
                };
                start.into_iter().for_each(|start| world.apply(start));
            }
            while let Some((actor, task)) =
                (0..).zip(world.tasks).find_map(|(n, it)| Some((n, it?)))
            {
                let event = self.served(&world, actor, task).next().unwrap();
                world.apply(event);
            }
            world.apply(Event::WithdrawPromise { address });
            world.apply(Event::Reclaim { address, workload_gone: true });
        }
        world
    }
}

impl World {
    pub fn apply(&mut self, event: Event) {
        let overwrite = |address, next| Write { address, creates: false, next, changes: true };
        match event {
            Event::Start { actor, with } => self.set_task(actor, with),
            Event::Serve { actor, request, then } => {
                self.tasks[actor] = None;
                match request.call {
                    Call::Write(write) => self.commit(write),
                    Call::Index(call) => self.index.serve(call),
                    _ => {}
                }
                self.set_task(actor, then);
            }
            Event::AddEntry { address } => self.index.serve(IndexCall::Add(address)),
            Event::Del { pod } => self.wired[pod] = Default::default(),
            Event::Reclaim { address, workload_gone } => {
                if self.claims[address]
                    .is_some_and(|claim| claim.should_release(workload_gone, at(0)))
                {
                    self.commit(overwrite(address, None));
                }
            }
            Event::WithdrawPromise { address } => {
                if let Some(next) = self.claims[address].and_then(|claim| claim.without_successor())
                {
                    self.commit(overwrite(address, Some(intern(&next))));
                }
            }
            Event::Arrive(write) => {
                let place = self.in_flight.iter().position(|other| *other == write).unwrap();
                self.in_flight.remove(place);
                self.commit(write);
            }
            Event::PowerOn { node, boot } => {
                self.nodes[node] = Node { off: false, boot };
                self.lost_with_power = None;
            }
            Event::Fault(fault) => self.suffer(fault),
        }
        self.normalise();
    }

    fn suffer(&mut self, fault: Fault) {
        self.faults_left -= 1;
        match fault {
            Fault::LoseReply { pod, then } => {
                self.abandon_request(pod);
                self.set_task(pod, if let [only] = then.settled() { *only } else { then });
            }
            Fault::LoseClaim(next) => self.lose_claim(next),
            Fault::Cancel { pod } => self.abandon_request(pod),
            Fault::Crash { node } => pods_on(node).for_each(|pod| self.abandon_request(pod)),
            Fault::PowerOff { node } => {
                self.nodes[node].off = true;
                self.lost_with_power = (0..ADDRESSES).find(|it| node == 0 && self.wired[0][*it]);
                for pod in pods_on(node) {
                    self.abandon_request(pod);
                    self.wired[pod] = Default::default();
                }
            }
        }
    }
}

fn pods_on(node: usize) -> impl Iterator<Item = usize> {
    (0..PODS).filter(move |pod| NODE_OF[*pod] == node)
}
