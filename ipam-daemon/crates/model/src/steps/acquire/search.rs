//! Finding an address that nobody has claimed, at a cost that does not grow with the pool.

use std::hash::{Hash, Hasher};
use std::net::IpAddr;

use super::input::AcquireInput;
use super::request::{AcquireRequest, Denial, Findings, Knowledge, Stop};
use crate::steps::exchange::{Next, Reply, StoreRequest, Versioned};
use crate::steps::undo::Taken;
use crate::{AddressSet, Claim, Obstacle};

/// How many claimed addresses a source of knowledge may name as free before a costlier one is used.
const MISSES_PER_SOURCE: usize = 12;
/// The blocks are a second old, in which a burst can take many of a pool's last addresses. Beyond
/// this many the controller has fallen behind, and a list costs less than further reads.
const MISSES_BY_BLOCKS: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Search {
    /// The place of this family among the input's candidates.
    family: usize,
    stage: Stage,
    untried: AddressSet,
    /// Those of them that the source believes to be free.
    free: AddressSet,
    /// The idle addresses of other replicas that the pod may take if nothing is free.
    last_resort: AddressSet,
    /// `None` if no source can know of more, as in a small pool, where every address is tried.
    source: Option<Knowledge>,
    misses_of_source: usize,
    has_missed: bool,
    obstacles: Obstacles,
}

/// The most telling obstacle among the addresses tried, and among the owner's own claims.
///
/// Only the wording of a denial may depend on them. They are left out when states are compared, so
/// that the model check does not search the same steps again for each wording.
#[derive(Debug, Clone)]
struct Obstacles {
    met: Option<Obstacle>,
    own: Option<Obstacle>,
}

impl PartialEq for Obstacles {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Obstacles {}

impl Hash for Obstacles {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Stage {
    CheckingMigration,
    ListingSetAside,
    Surveying,
    Reading(IpAddr),
    Creating(IpAddr),
    ReadingAfterConflict,
    Taking { before: Box<Claim> },
}

type Step<S> = Result<Next<AcquireRequest<S>, Taken<S>>, Stop>;

impl Search {
    pub fn new(
        input: &AcquireInput<'_>,
        findings: &Findings,
        family: usize,
        (claims, unread): (&[Claim], &AddressSet),
    ) -> Self {
        let usable = input.candidates[family].usable.difference(&findings.in_use);
        let owned = || claims.iter().filter(|claim| claim.owner.is_sibling_of(input.owner()));
        let passing = || {
            owned().filter(|it| it.owner.may_pass_to(input.owner()) && usable.contains(it.address))
        };
        let own = passing().next();
        let last_resort = passing().filter(|it| it.is_idle() && !it.owner.replica.is_empty());
        Self {
            family,
            stage: Stage::CheckingMigration,
            untried: usable
                .difference(&owned().map(|claim| claim.address).collect())
                .difference(unread),
            free: AddressSet::default(),
            last_resort: last_resort.map(|claim| claim.address).collect(),
            source: None,
            misses_of_source: 0,
            has_missed: false,
            obstacles: Obstacles {
                met: None,
                own: own.map(|claim| Obstacle::of(claim, input.owner())),
            },
        }
    }

    pub fn first_request<S>() -> AcquireRequest<S> {
        AcquireRequest::CheckMigration
    }

    pub fn resume<S: Versioned>(
        &mut self,
        input: &AcquireInput<'_>,
        findings: &Findings,
        reply: Reply<S>,
    ) -> Step<S> {
        match (self.stage.clone(), reply) {
            (Stage::CheckingMigration, Reply::Done) => {
                self.ask(Stage::ListingSetAside, AcquireRequest::ListSetAside)
            }
            (Stage::ListingSetAside, Reply::Addresses(set_aside)) => {
                self.untried = self.untried.difference(&set_aside);
                if !input.candidates[self.family].is_small() {
                    return self.survey(Knowledge::Hint);
                }
                self.free = self.untried.clone();
                self.try_next(input, findings)
            }
            (Stage::Surveying, Reply::Addresses(free)) => {
                self.source.take_if(|source| *source == Knowledge::Blocks && free.is_empty());
                self.free = free;
                self.try_next(input, findings)
            }
            (Stage::Surveying, Reply::No) => self.survey(Knowledge::PoolsClaims),
            (Stage::Reading(address), Reply::Claim(None)) => self.create(input, address),
            (Stage::Creating(_), Reply::Written(written)) => {
                Ok(Next::Done(Taken { written, before: None }))
            }
            (Stage::Creating(address), Reply::Conflict) => {
                let get = AcquireRequest::Store(StoreRequest::Get(address));
                self.ask(Stage::ReadingAfterConflict, get)
            }
            (Stage::Reading(_) | Stage::ReadingAfterConflict, Reply::Claim(Some(claim))) => {
                self.take(input, findings, claim)
            }
            (Stage::Reading(_) | Stage::ReadingAfterConflict, Reply::Unreadable(address)) => {
                let met = &mut self.obstacles.met;
                *met = more_telling(met.take(), Some(Obstacle::Unreadable(address)));
                self.miss(input, findings, address)
            }
            (Stage::Taking { before }, Reply::Written(written)) => {
                Ok(Next::Done(Taken { written, before: Some(*before) }))
            }
            (Stage::Taking { before }, Reply::Conflict) => {
                self.miss(input, findings, before.address)
            }
            _ => Err(Stop::Again),
        }
    }

    fn ask<S>(&mut self, stage: Stage, request: AcquireRequest<S>) -> Step<S> {
        self.stage = stage;
        Ok(Next::Request(request))
    }

    fn survey<S>(&mut self, source: Knowledge) -> Step<S> {
        if self.source.replace(source) != Some(source) {
            self.misses_of_source = 0;
        }
        self.ask(Stage::Surveying, AcquireRequest::Survey(source, self.untried.clone()))
    }

    fn try_next<S>(&mut self, input: &AcquireInput<'_>, findings: &Findings) -> Step<S> {
        let misses = self.misses_of_source;
        let (next_source, is_trusted) = match self.source {
            Some(Knowledge::Hint) => (Some(Knowledge::Blocks), misses < MISSES_PER_SOURCE),
            Some(Knowledge::Blocks) if misses < MISSES_BY_BLOCKS => (Some(Knowledge::Blocks), true),
            Some(Knowledge::Blocks) => (Some(Knowledge::PoolsClaims), false),
            Some(Knowledge::PoolsClaims) if !self.free.is_empty() => {
                (Some(Knowledge::AllClaims), misses < MISSES_PER_SOURCE)
            }
            _ => (None, true),
        };
        let address = input.candidates[self.family].pick(&self.free, input.preference());
        match (address.filter(|_| is_trusted), next_source) {
            // A read costs less than a write that fails, once there is reason to expect one.
            (Some(address), _) if self.has_missed => {
                self.ask(Stage::Reading(address), AcquireRequest::Store(StoreRequest::Get(address)))
            }
            (Some(address), _) => self.create(input, address),
            (None, Some(source)) => self.survey(source),
            (None, None) if !findings.lists_all => Err(Stop::ListAll),
            (None, None) => {
                let Some(address) = self.last_resort.first() else {
                    return Err(Stop::Denied(self.nothing_free(input, findings)));
                };
                self.last_resort.remove(address);
                self.ask(Stage::Reading(address), AcquireRequest::Store(StoreRequest::Get(address)))
            }
        }
    }

    fn create<S>(&mut self, input: &AcquireInput<'_>, address: IpAddr) -> Step<S> {
        let write = StoreRequest::Create(input.created(address)?);
        self.ask(Stage::Creating(address), AcquireRequest::Take(write))
    }

    fn take<S: Versioned>(
        &mut self,
        input: &AcquireInput<'_>,
        findings: &Findings,
        claim: S,
    ) -> Step<S> {
        if input.owner().is_single() && claim.owner.is(input.owner()) {
            // The list of the owner's claims was stale, and this one must be adopted.
            return Err(Stop::Again);
        }
        if let Some(next) = input.taken(&claim)? {
            let stage = Stage::Taking { before: Box::new(Claim::clone(&claim)) };
            return self.ask(stage, AcquireRequest::Take(StoreRequest::Replace(claim, next)));
        }
        let met = &mut self.obstacles.met;
        *met = more_telling(met.take(), Some(Obstacle::of(&claim, input.owner())));
        self.miss(input, findings, claim.address)
    }

    fn miss<S>(
        &mut self,
        input: &AcquireInput<'_>,
        findings: &Findings,
        address: IpAddr,
    ) -> Step<S> {
        self.has_missed = true;
        self.misses_of_source += 1;
        self.free.remove(address);
        self.untried.remove(address);
        self.try_next(input, findings)
    }

    fn nothing_free(&mut self, input: &AcquireInput<'_>, findings: &Findings) -> Denial {
        let candidates = &input.candidates[self.family];
        let is_any_in_use = !findings.in_use.of_family(candidates.family).is_empty();
        let in_use = findings.last_in_use.clone().filter(|_| is_any_in_use);
        match (more_telling(self.obstacles.met.take(), self.obstacles.own.take()), in_use) {
            (Some(obstacle), _) if !is_foreign(&obstacle) => Denial::Hindered(obstacle),
            (_, Some(in_use)) => Denial::InUse(in_use),
            (Some(foreign), None) if candidates.usable.count() == 1 => Denial::Hindered(foreign),
            _ => Denial::Hindered(Obstacle::Exhausted(
                input.resolved.pool.reference.clone(),
                candidates.family,
            )),
        }
    }
}

/// The owner's own holders are worth waiting for, and other owners' are not.
fn more_telling(first: Option<Obstacle>, second: Option<Obstacle>) -> Option<Obstacle> {
    first.into_iter().chain(second).min_by_key(is_foreign)
}

fn is_foreign(obstacle: &Obstacle) -> bool {
    matches!(
        obstacle,
        Obstacle::Foreign { .. } | Obstacle::OfAnotherNamespace(_) | Obstacle::Unreadable(_)
    )
}
