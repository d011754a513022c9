//! Which tasks the next pass plans.
//!
//! What has changed comes first, and then what a timer has made due. A sweep goes through all the
//! rest at a steady pace, so that no decision depends on a change having been traced to it.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Bound::{Excluded, Unbounded},
    time::Duration,
};

use ipkeeper_kube::Key;
use tokio::time::Instant;

use crate::index::{Affected, Ledger, Task, Unit};

pub const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// How many objects a pass takes on beyond those that have changed.
const BATCH: usize = 4000;
/// A pool's status takes in the claims of this span together.
const GATHERING: Duration = Duration::from_millis(150);
const SWEEP_TICK: Duration = Duration::from_secs(1);
/// A tick plans at least this many objects, and enough for a sweep to take a minute.
const LEAST_PER_TICK: usize = 1000;
const TICKS_PER_SWEEP: usize = 60;

pub struct Agenda {
    changed: BTreeSet<Task>,
    timers: HashMap<Task, Instant>,
    queue: BTreeSet<(Instant, Task)>,
    /// The units with waiting pods, which every tick plans again after any change.
    restless: BTreeSet<Task>,
    /// The unit that was swept last, and how many are still owed a visit.
    cursor: Key,
    owed: usize,
    /// How many of those cannot wait for the ticks.
    urgent: usize,
    last_tick: Instant,
    sweep_began: Instant,
    last_change: Option<Instant>,
}

impl Agenda {
    pub fn new(now: Instant) -> Self {
        Self {
            changed: BTreeSet::new(),
            timers: HashMap::new(),
            queue: BTreeSet::new(),
            restless: BTreeSet::new(),
            cursor: Key::default(),
            owed: 0,
            urgent: 0,
            last_tick: now,
            sweep_began: now,
            last_change: None,
        }
    }

    pub fn note(&mut self, mut affected: Affected, ledger: &Ledger, now: Instant) {
        let is_flood = affected.at_once.len() + affected.soon.len() > BATCH;
        if affected.everything || is_flood {
            self.begin_sweep(ledger, now);
            self.urgent = self.owed;
        }
        if is_flood {
            affected.soon.retain(|task| !matches!(task, Task::Unit(_)));
        }
        if affected.at_once.len() > BATCH {
            affected.at_once.retain(|task| !matches!(task, Task::Unit(_)));
        }
        if !affected.at_once.is_empty() {
            self.last_change = Some(now);
        }
        self.changed.append(&mut affected.at_once);
        affected.soon.into_iter().for_each(|task| self.schedule(task, now + GATHERING));
    }

    /// The earliest of several times counts.
    pub fn schedule(&mut self, task: Task, at: Instant) {
        if self.timers.get(&task).is_none_or(|earlier| at < *earlier) {
            self.unschedule(&task);
            self.timers.insert(task.clone(), at);
            self.queue.insert((at, task));
        }
    }

    fn unschedule(&mut self, task: &Task) {
        if let Some((task, at)) = self.timers.remove_entry(task) {
            self.queue.remove(&(at, task));
        }
    }

    /// The tasks to plan now. Their timers end, since their plans set them anew.
    pub fn take(&mut self, ledger: &Ledger, now: Instant) -> BTreeSet<Task> {
        let unit =
            |task: &Task| if let Task::Unit(name) = task { ledger.units.0.get(name) } else { None };
        let (mut tasks, mut room) = (BTreeSet::new(), BATCH);
        for (_, task) in self.queue.iter().take_while(|(at, _)| *at <= now) {
            room = room.saturating_sub(unit(task).map_or(0, Unit::size).max(1));
            tasks.insert(task.clone());
            if room == 0 {
                break;
            }
        }
        if self.urgent > 0 {
            self.sweep(ledger, room, &mut tasks);
        } else if self.next_tick() <= now {
            if self.has_changed_since(self.last_tick) {
                tasks.append(&mut self.restless);
            }
            if self.owed == 0 {
                self.begin_sweep(ledger, now);
            }
            let snapshot = &ledger.snapshot;
            let objects = snapshot.pods.size() + snapshot.claims.size() + snapshot.pools.size();
            self.sweep(ledger, LEAST_PER_TICK.max(objects / TICKS_PER_SWEEP), &mut tasks);
            self.last_tick = now;
        }
        tasks.append(&mut self.changed);
        for task in &tasks {
            self.unschedule(task);
            self.restless
                .extend(unit(task).is_some_and(Unit::has_waiting_pod).then(|| task.clone()));
        }
        tasks
    }

    /// When there is more to plan, even if nothing changes.
    pub fn next(&self, now: Instant) -> Instant {
        let sweep = if self.urgent > 0 { now } else { self.next_tick() };
        self.queue.first().map_or(sweep, |(at, _)| sweep.min(*at))
    }

    fn has_changed_since(&self, then: Instant) -> bool {
        self.last_change.is_some_and(|at| at > then)
    }

    fn next_tick(&self) -> Instant {
        let tick = self.last_tick + SWEEP_TICK;
        let has_reason = self.owed > 0 || self.has_changed_since(self.sweep_began);
        if has_reason { tick } else { tick.max(self.sweep_began + LONGEST_SLEEP) }
    }

    /// It goes on from the cursor, so that beginning again and again starves no unit.
    fn begin_sweep(&mut self, ledger: &Ledger, now: Instant) {
        (self.owed, self.sweep_began) = (ledger.units.0.len(), now);
        self.changed.extend(ledger.subnet_tasks().chain([Task::Nodes, Task::Cluster]));
    }

    fn sweep(&mut self, ledger: &Ledger, mut room: usize, tasks: &mut BTreeSet<Task>) {
        let units = &ledger.units.0;
        let after = units.range((Excluded(self.cursor.clone()), Unbounded));
        for (name, unit) in after.chain(units).take(self.owed) {
            if room == 0 {
                return;
            }
            room = room.saturating_sub(unit.size().max(1));
            (self.owed, self.urgent) = (self.owed - 1, self.urgent.saturating_sub(1));
            self.cursor.clone_from(name);
            tasks.insert(Task::Unit(name.clone()));
        }
        (self.owed, self.urgent) = (0, 0);
    }

    pub fn sweep_began(&self) -> Instant {
        self.sweep_began
    }
}
