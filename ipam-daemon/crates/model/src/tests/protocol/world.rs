//! The state of the model, and what a write does to it.

use super::index::SharedIndex;
use super::interned::Interned;
use super::machine::Call;
use super::scenario::{NODE_OF, PODS, SUCCESSOR, holder_of};
use super::store::{ADDRESSES, Claims, Write};
use super::task::Task;
use crate::{Claim, ReleasePolicy};

/// An actor is a pod's daemon, by the number of the pod, or one of these leaders.
pub const LEADERS: [usize; 2] = [PODS, PODS + 1];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Node {
    pub off: bool,
    pub boot: u8,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct World {
    pub claims: Claims,
    pub index: SharedIndex,
    /// By actor. A daemon does one thing at a time for a pod, under that pod's lock.
    pub tasks: [Option<Task>; PODS + LEADERS.len()],
    /// Writes whose senders have given up on them, or died.
    pub in_flight: Vec<Write>,
    /// By pod and address. A pod is wired from the moment it wins until its DEL, which is the
    /// longest that a runtime can keep it so.
    pub wired: [[bool; ADDRESSES]; PODS],
    pub nodes: [Node; 2],
    pub faults_left: u8,
    /// Whether a rollback made the first claim's holder, who is then older than every grant.
    pub rolled_back: bool,
    /// These record history for the properties, and nothing else reads them.
    pub lost_with_power: Option<usize>,
    pub was_promised: [bool; ADDRESSES],
    pub promise_broken: bool,
    pub exposed: [bool; PODS],
    pub taken_from_replica: bool,
}

impl World {
    pub fn is_on(&self, pod: usize) -> bool {
        !self.nodes[NODE_OF[pod]].off
    }

    pub fn is_wired(&self, pod: usize) -> bool {
        self.wired[pod].contains(&true)
    }

    /// Whether the pod has the address, and no loss of its claim excuses it.
    pub fn is_protected(&self, pod: usize, address: usize) -> bool {
        self.wired[pod][address] && !self.exposed[pod]
    }

    pub fn holder(&self, address: usize) -> Option<usize> {
        self.claims[address].and_then(|claim| holder_of(&claim))
    }

    pub fn is_promised(&self, address: usize) -> bool {
        self.claims[address].is_some_and(|claim| claim.successor.is_some())
    }

    pub fn calls(&self) -> impl Iterator<Item = (usize, &Call)> {
        let tasks = self.tasks.iter().enumerate();
        tasks.filter_map(|(actor, task)| Some((actor, &task.as_ref()?.call)))
    }

    pub fn set_task(&mut self, actor: usize, task: Task) {
        self.tasks[actor] = match &task.call {
            Call::Won(addresses) => {
                self.wired[actor] = std::array::from_fn(|it| addresses.contains(&it));
                None
            }
            Call::Ended => None,
            _ => Some(task),
        };
    }

    pub fn commit(&mut self, write: Write) {
        let Write { address, next, .. } = write;
        if !write.succeeds(&self.claims) || !write.changes {
            return;
        }
        let (was_promised, last_holder) = (self.is_promised(address), self.holder(address));
        if let Some((last, next)) = self.claims[address].zip(next) {
            let is_between_replicas = [last, next].iter().all(|it| !it.owner.replica.is_empty());
            self.taken_from_replica |= is_between_replicas
                && last.owner.replica != next.owner.replica
                && [last, next].iter().all(|it| it.release == ReleasePolicy::Workload);
        }
        self.claims[address] = next;
        self.rolled_back = false;
        if let Some(holder) = self.holder(address) {
            self.exposed[holder] = false;
        }
        self.was_promised[address] |= self.is_promised(address);
        self.promise_broken |=
            was_promised && ![None, last_holder, Some(SUCCESSOR)].contains(&self.holder(address));

        self.in_flight.retain(|other| other.creates || other.address != address);
        for actor in 0..self.tasks.len() {
            let Some(task) = self.tasks[actor].map(|task| task.outdated(address)) else { continue };
            self.set_task(actor, if let [only] = task.settled() { *only } else { task });
        }
    }

    pub fn lose_claim(&mut self, next: Option<Interned<Claim>>) {
        let (holder, exposed) = (self.holder(0), self.exposed);
        self.commit(Write { address: 0, creates: false, next, changes: true });
        self.exposed = exposed;
        if holder != self.holder(0) {
            self.rolled_back = self.holder(0).is_some();
            holder.into_iter().for_each(|pod| self.exposed[pod] = true);
        }
    }

    /// The actor no longer waits for its request, but a write that it has sent may still arrive.
    pub fn abandon_request(&mut self, actor: usize) {
        if let Some(Call::Write(write)) = self.tasks[actor].take().as_ref().map(|task| &task.call) {
            self.in_flight.push(*write);
        }
    }

    /// Leaders, and writes in flight, differ in nothing but their order. A pod that is neither
    /// wired nor busy has nothing left to expose.
    pub fn normalise(&mut self) {
        for pod in 0..PODS {
            self.exposed[pod] &= self.is_wired(pod) || self.tasks[pod].is_some();
        }
        self.index.is_as_marked &= self.tasks[PODS..].iter().any(Option::is_some);
        self.tasks[PODS..].sort_unstable_by_key(|task| task.map(Interned::place));
        self.in_flight
            .sort_unstable_by_key(|it| (it.address, it.creates, it.next.map(Interned::place)));
    }
}
