//! A machine between two requests. Each such state is kept once, and each of its transitions is
//! computed once, so that the search itself only follows pointers.

use std::fmt;
use std::sync::OnceLock;

use super::index::{Entries, IndexCall};
use super::interned::{Interned, Memo};
use super::machine::{Answer, Call, Job, Machine, eviction_answers};
use super::scenario::{Rule, Scenario};
use super::store::{ADDRESSES, Claims, Read};
use crate::EntryState;
use crate::steps::Reply;

pub type Task = Interned<TaskState>;

pub struct TaskState {
    scenario: Scenario,
    machine: Machine,
    pub call: Call,
    /// One of the ways in which the machine gets here.
    origin: Origin,
    outdated: [OnceLock<Task>; ADDRESSES],
    settled: OnceLock<Vec<Task>>,
    /// By the claims, and by the answer to a question of yes or no.
    answered: Memo<(Claims, bool), &'static [Task]>,
    /// By the entries that the call leaves.
    answered_by_index: Memo<Entries, &'static [Task]>,
}

enum Origin {
    Started(Job),
    Answered(Task, Answer),
}

impl Task {
    pub fn start(scenario: Scenario, job: Job) -> Self {
        let (machine, call) = scenario.start(job);
        Self::intern(scenario, machine, call, Origin::Started(job))
    }

    fn intern(scenario: Scenario, machine: Machine, call: Call, origin: Origin) -> Self {
        static TASKS: Memo<(Scenario, Machine, Call), Task> = Memo::new();
        TASKS.get((scenario, machine, call), |(_, machine, call)| {
            Interned::new(TaskState {
                scenario,
                machine: machine.clone(),
                call: call.clone(),
                origin,
                outdated: Default::default(),
                settled: OnceLock::new(),
                answered: Memo::new(),
                answered_by_index: Memo::new(),
            })
        })
    }

    pub fn after(self, answer: Answer) -> Self {
        let mut machine = self.machine.clone();
        let call = self.scenario.resume(&mut machine, answer.clone());
        Self::intern(self.scenario, machine, call, Origin::Answered(self, answer))
    }

    /// The same state, but with every copy of one claim out of date. A machine's fields are
    /// private, so it is run again from its start with such copies.
    pub fn outdated(self, address: usize) -> Self {
        let outdate = |read: &mut Read| {
            read.current &= self.scenario.place_of(read.address) != address;
        };
        *self.outdated[address].get_or_init(|| match &self.origin {
            Origin::Started(job) => {
                let mut job = *job;
                match &mut job {
                    Job::GiveUp { claim, .. } => outdate(claim),
                    Job::WriteBack { found, .. } => found.iter_mut().for_each(outdate),
                    Job::HandOver { claims } => claims.iter_mut().flatten().for_each(outdate),
                    Job::Acquire { .. } | Job::Fence { .. } | Job::Prune { .. } => {}
                }
                Self::start(self.scenario, job)
            }
            Origin::Answered(earlier, answer) => {
                let mut answer = answer.clone();
                match &mut answer {
                    Ok(Reply::Claims(reads)) => reads.iter_mut().for_each(outdate),
                    Ok(Reply::Claim(Some(read)) | Reply::Written(read)) => outdate(read),
                    _ => {}
                }
                earlier.outdated(address).after(answer)
            }
        })
    }

    /// The states in which the machine next depends on the world.
    pub fn settled(&self) -> &[Self] {
        self.settled.get_or_init(|| match &self.call {
            Call::AnyOf(answers) => self.after_any(answers.clone()),
            Call::IsOff(_) | Call::IsWired(_) => {
                let after = self.after_any(vec![Ok(Reply::Yes), Ok(Reply::No)]);
                if after.iter().all(|task| task.call == Call::Ended) { after } else { vec![*self] }
            }
            _ => vec![*self],
        })
    }

    /// The states that can follow if the call is served now. `yes` answers a question.
    pub fn answered(self, claims: Claims, yes: bool) -> &'static [Self] {
        self.answered.get((claims, yes), |_| match self.call {
            Call::Write(write) if write.succeeds(&claims) => {
                let writer = if write.changes { self.outdated(write.address) } else { self };
                let reply = write.next.map(Read::current).map_or(Reply::Done, Reply::Written);
                writer.after_any(vec![Ok(reply)]).leak()
            }
            _ => self.after_any(self.answers(&claims, yes)).leak(),
        })
    }

    pub fn answered_by_index(self, entries: Entries) -> &'static [Self] {
        self.answered_by_index.get(entries, |_| {
            let hides_marks = self.scenario.without == Some(Rule::MarkBeforePruning);
            let shown = |state| if hides_marks { EntryState::Listed } else { state };
            let reply = match self.call {
                Call::Index(IndexCall::Mark(_) | IndexCall::Remove(_)) => Reply::Done,
                _ => Reply::Index(self.scenario.index_with(entries.map(|it| it.map(shown)))),
            };
            self.after_any(vec![Ok(reply)]).leak()
        })
    }

    fn answers(&self, claims: &Claims, yes: bool) -> Vec<Answer> {
        let current = || claims.iter().flatten().copied().map(Read::current);
        let lists = |lists: Vec<_>| lists.into_iter().map(|it| Ok(Reply::Claims(it))).collect();
        match &self.call {
            Call::AnyOf(answers) => answers.clone(),
            Call::ListOwned { owner, cached: true } => {
                lists(self.scenario.cached_lists(owner, claims))
            }
            Call::ListAfterWrite(_) | Call::ListWithMac { after_write: true }
                if self.scenario.without == Some(Rule::VerifyAfterWrite) =>
            {
                lists(vec![Vec::new()])
            }
            // A list of any age since the write is the latest one, served earlier and delivered late.
            Call::ListOwned { owner, .. } | Call::ListAfterWrite(owner) => {
                lists(vec![current().filter(|read| read.owner.is_sibling_of(owner)).collect()])
            }
            Call::ListWithMac { .. } => lists(vec![current().collect()]),
            Call::ListHeldOn { node, cached } => {
                let held = current().filter(|read| read.is_held_on(node)).collect();
                lists([held].into_iter().chain(cached.then(Vec::new)).collect())
            }
            Call::Get(address) => vec![Ok(Reply::Claim(claims[*address].map(Read::current)))],
            Call::Write(_) => vec![Ok(Reply::Conflict)],
            Call::IsWired(_) | Call::IsOff(_) => vec![Ok(yes.into())],
            Call::Evict(_) => eviction_answers(),
            Call::Index(_) | Call::Won(_) | Call::Ended => Vec::new(),
        }
    }

    fn after_any(self, answers: Vec<Answer>) -> Vec<Self> {
        let mut tasks = Vec::<Self>::new();
        for answer in answers {
            for task in self.after(answer).settled() {
                let has_ended = |task: &Self| task.call == Call::Ended;
                if !tasks.iter().any(|known| known == task || has_ended(known) && has_ended(task)) {
                    tasks.push(*task);
                }
            }
        }
        tasks
    }
}

impl fmt::Debug for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.call {
            Call::ListOwned { cached, .. } => write!(f, "ListOwned {{ cached: {cached} }}"),
            Call::ListAfterWrite(_) => f.write_str("ListAfterWrite"),
            call => call.fmt(f),
        }
    }
}
