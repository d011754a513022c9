//! Runs production's machines, and says what each of their requests means in the model.

use super::index::IndexCall;
use super::scenario::{NODE_NAMES, Scenario, given_up, successor};
use super::store::{Claims, Read, Write, intern};
use crate::steps::{
    AcquireOutcome, AcquireRequest, Acquisition, AddressInUse, EvictRequest, Evicting,
    FenceRequest, Fencing, Freshness, Next, Occupant, PruneRequest, Pruning, Reply, StoreRequest,
};
use crate::tests::{at, ip};
use crate::{AddressSet, Claim, Owner};

/// `Err` is a request that timed out.
pub type Answer = Result<Reply<Read>, ()>;

/// What a daemon or a leader sets out to do. The claims that it names are current at first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Job {
    Acquire { pod: usize, boot: u8 },
    GiveUp { claim: Read, wired: bool },
    WriteBack { pod: usize, found: Option<Read>, is_older: bool },
    Fence { node: usize },
    Prune { address: usize },
    HandOver { claims: [Option<Read>; 2] },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Machine {
    Acquiring {
        pod: usize,
        boot: u8,
        acquisition: Acquisition<Read, ()>,
    },
    /// Giving a claim up, or writing it back.
    WritingOnce,
    Fencing {
        node: usize,
        fencing: Fencing<Read>,
    },
    Pruning(Pruning),
    HandingOver {
        addresses: Vec<usize>,
        evicting: Evicting<Read>,
    },
}

/// What a machine waits for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Call {
    /// Any of these may come, whatever the state of the world.
    AnyOf(Vec<Answer>),
    ListOwned {
        owner: Owner,
        cached: bool,
    },
    /// A list that is no older than the machine's last request, which was a write.
    ListAfterWrite(Owner),
    ListHeldOn {
        node: String,
        cached: bool,
    },
    /// Both kinds are answered as [`Call::ListAfterWrite`] is.
    ListWithMac {
        after_write: bool,
    },
    Get(usize),
    Index(IndexCall),
    Write(Write),
    IsWired(usize),
    IsOff(usize),
    /// Evicts the holder of these addresses.
    Evict(Vec<usize>),
    /// The machine has ended, and the pod wires these addresses.
    Won(Vec<usize>),
    Ended,
}

impl Call {
    fn always(reply: Reply<Read>) -> Self {
        Self::AnyOf(vec![Ok(reply)])
    }
}

pub fn eviction_answers() -> Vec<Answer> {
    vec![Ok(Reply::Done), Ok(Reply::Refused("a disruption budget".to_owned()))]
}

impl Job {
    pub fn hand_over(claims: Claims) -> Self {
        Self::HandOver { claims: claims.map(|claim| claim.map(Read::current)) }
    }
}

impl Scenario {
    pub fn start(&self, job: Job) -> (Machine, Call) {
        match job {
            Job::Acquire { pod, boot } => {
                let (acquisition, next) = self.with_input(pod, boot, Acquisition::start);
                (Machine::Acquiring { pod, boot, acquisition }, self.acquire_call(pod, next, None))
            }
            Job::GiveUp { claim, wired } => {
                let write = given_up(&claim, wired).map(|next| StoreRequest::Replace(claim, next));
                (
                    Machine::WritingOnce,
                    write.map_or(Call::Ended, |write| self.store_call(write, None)),
                )
            }
            Job::WriteBack { pod, found, is_older } => {
                let write = |next| match found {
                    Some(found) => StoreRequest::Replace(found, next),
                    None => StoreRequest::Create(next),
                };
                let write = self.written_back(pod, found.as_deref(), is_older).map(write);
                (Machine::WritingOnce, write.map_or(Call::Ended, |it| self.store_call(it, None)))
            }
            Job::Fence { node } => {
                let (fencing, next) = Fencing::start(NODE_NAMES[node]);
                (Machine::Fencing { node, fencing }, self.fence_call(next, node))
            }
            Job::Prune { address } => {
                let (pruning, next) = Pruning::start(self.index_name(), vec![self.entry(address)]);
                (Machine::Pruning(pruning), self.prune_call(next))
            }
            Job::HandOver { claims } => {
                let claims: Vec<_> = claims.into_iter().flatten().collect();
                let addresses: Vec<_> = claims.iter().map(|it| self.place_of(it.address)).collect();
                let (evicting, next) = Evicting::start(Some((successor(), claims)));
                let call = self.evict_call(next, &addresses);
                (Machine::HandingOver { addresses, evicting }, call)
            }
        }
    }

    pub fn resume(&self, machine: &mut Machine, answer: Answer) -> Call {
        let written = if let Ok(Reply::Written(read)) = answer { Some(read) } else { None };
        match (machine, answer) {
            (Machine::Acquiring { pod, boot, acquisition }, answer) => {
                let next = self.with_input(*pod, *boot, |input| acquisition.resume(input, answer));
                self.acquire_call(*pod, next, written)
            }
            (Machine::Fencing { node, fencing }, Ok(reply)) => {
                let has_written = matches!(reply, Reply::Written(_) | Reply::Conflict);
                match self.fence_call(fencing.resume(reply, at(0)), *node) {
                    // Reading again after a write begins another round.
                    Call::ListHeldOn { .. } if has_written && !self.detailed => Call::Ended,
                    call => call,
                }
            }
            (Machine::HandingOver { addresses, evicting }, Ok(reply)) => {
                self.evict_call(evicting.resume(reply), addresses)
            }
            (Machine::Pruning(pruning), Ok(reply)) => self.prune_call(pruning.resume(reply)),
            _ => Call::Ended,
        }
    }

    fn acquire_call(
        &self,
        pod: usize,
        next: Next<AcquireRequest<Read>, AcquireOutcome<Read, ()>>,
        written: Option<Read>,
    ) -> Call {
        let request = match next {
            Next::Request(request) => request,
            Next::Done(AcquireOutcome::Won(taken)) => {
                return Call::Won(
                    taken.iter().map(|it| self.place_of(it.written.address)).collect(),
                );
            }
            Next::Done(_) => return Call::Ended,
        };
        match request {
            AcquireRequest::Store(request)
            | AcquireRequest::Take(request)
            | AcquireRequest::Undo(request) => self.store_call(request, written),
            AcquireRequest::HoldsClaims => Call::AnyOf(vec![Ok(Reply::Yes), Ok(Reply::No)]),
            AcquireRequest::SampleOwned => {
                Call::ListOwned { owner: self.claimant(pod, 0).owner, cached: true }
            }
            AcquireRequest::CheckMigration => Call::always(Reply::Done),
            // Free addresses are thus tried in any order, as they are with a stale hint.
            AcquireRequest::ListSetAside => {
                let sets = [AddressSet::default(), [ip(self.pool[0])].into_iter().collect()];
                Call::AnyOf(sets.map(|set| Ok(Reply::Addresses(set))).into())
            }
            AcquireRequest::Survey(_, untried) => Call::always(Reply::Addresses(untried)),
            AcquireRequest::MayBeWired(claim) => Call::IsWired(self.place_of(claim.address)),
            // The probe never sees a pod here, so it hides no duplicate.
            AcquireRequest::Probe(_) if !self.detailed => Call::always(Reply::InUse(vec![])),
            AcquireRequest::Probe(addresses) => {
                let in_use =
                    AddressInUse { address: addresses[0], by: Occupant::Machine(String::new()) };
                Call::AnyOf([vec![], vec![in_use]].map(|it| Ok(Reply::InUse(it))).into())
            }
            // A later round can do only what a new acquisition can, and one may start at any time.
            AcquireRequest::Pause { .. } => Call::Ended,
        }
    }

    fn fence_call(&self, next: Next<FenceRequest<Read>, ()>, node: usize) -> Call {
        match next {
            Next::Request(FenceRequest::Store(request)) => self.store_call(request, None),
            Next::Request(FenceRequest::IsOff) => Call::IsOff(node),
            Next::Done(()) => Call::Ended,
        }
    }

    fn prune_call(&self, next: Next<PruneRequest<Read>, ()>) -> Call {
        let Next::Request(request) = next else { return Call::Ended };
        match request {
            PruneRequest::Store(request) => self.store_call(request, None),
            PruneRequest::Mark(it) => Call::Index(IndexCall::Mark(self.place_of(it[0].address))),
            PruneRequest::Remove(it) => {
                Call::Index(IndexCall::Remove(self.place_of(it[0].address)))
            }
        }
    }

    fn evict_call<O>(&self, next: Next<EvictRequest<Read>, O>, addresses: &[usize]) -> Call {
        let Next::Request(request) = next else { return Call::Ended };
        match request {
            EvictRequest::Store(request) => self.store_call(request, None),
            EvictRequest::Confirm | EvictRequest::ReportRefusal(_) => Call::always(Reply::Done),
            EvictRequest::Evict { dry_run: true } => Call::AnyOf(eviction_answers()),
            EvictRequest::Evict { dry_run: false } => Call::Evict(addresses.to_vec()),
        }
    }

    /// `written` is the reply to the machine's last request, if that was a write.
    fn store_call(&self, request: StoreRequest<Read>, written: Option<Read>) -> Call {
        let write = |address, creates, next: Option<&Claim>, changes| {
            let (address, next) = (self.place_of(address), next.map(intern));
            Call::Write(Write { address, creates, next, changes })
        };
        match request {
            StoreRequest::ListOwned(owner, Freshness::NotOlderThan(read))
                if written == Some(read) || self.has_index() =>
            {
                Call::ListAfterWrite(owner)
            }
            StoreRequest::ListOwned(owner, freshness) => {
                Call::ListOwned { owner, cached: freshness != Freshness::Latest }
            }
            // A list that leaves claims out is one of the stale ones.
            StoreRequest::ListVacant(owner, _) => Call::ListOwned { owner, cached: true },
            StoreRequest::ListHeldOn(node, freshness) => {
                Call::ListHeldOn { node, cached: freshness != Freshness::Latest }
            }
            StoreRequest::ListWithMac(_, Freshness::Cached) => Call::always(Reply::Claims(vec![])),
            StoreRequest::ListWithMac(_, freshness) => {
                Call::ListWithMac { after_write: freshness != Freshness::Latest }
            }
            StoreRequest::Get(address) | StoreRequest::GetListed(_, address) => {
                Call::Get(self.place_of(address))
            }
            // Any other index is one pod's alone.
            StoreRequest::ReadIndex(name) if name != self.index_name() => Call::always(Reply::No),
            StoreRequest::ReadIndex(_) => Call::Index(IndexCall::Read),
            StoreRequest::AddEntry(_, entry) => {
                Call::Index(IndexCall::Add(self.place_of(entry.address)))
            }
            StoreRequest::Create(claim) => write(claim.address, true, Some(&claim), true),
            StoreRequest::Replace(read, next) if read.current => {
                write(read.address, false, Some(&next), *read != next)
            }
            StoreRequest::Delete(read) if read.current && read.is_idle() => {
                write(read.address, false, None, true)
            }
            // A copy never becomes current again, so this answer need not wait.
            StoreRequest::Replace(..) | StoreRequest::Delete(_) => Call::always(Reply::Conflict),
        }
    }
}
