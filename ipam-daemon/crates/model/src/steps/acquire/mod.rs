//! Winning one claim for each address family, or none at all.
//!
//! An acquisition makes rounds until one wins or is denied. What a lost round took is undone.

mod input;
mod look;
mod request;
mod round;
mod search;

pub use input::AcquireInput;
pub use request::{AcquireOutcome, AcquireRequest, Denial, Knowledge};
use request::{Findings, Stop};
use round::Round;

use super::exchange::{Freshness, Next, Reply, StoreRequest, Versioned};
use super::undo::{Taken, Undo};
use crate::{Candidates, Lookup};

const ROUNDS: u32 = 16;

/// `E` is the error of a request that failed.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Acquisition<S, E> {
    rounds_lost: u32,
    freshness: Freshness<S>,
    findings: Findings,
    stage: Stage<S, E>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Stage<S, E> {
    Trying(Box<Round<S>>),
    /// With what ended the round.
    Undoing(Box<Undo<S>>, Result<Stop, E>),
    BetweenRounds,
}

type Step<S, E> = Next<AcquireRequest<S>, AcquireOutcome<S, E>>;

impl<S: Versioned, E> Acquisition<S, E> {
    pub fn start(input: &AcquireInput<'_>) -> (Self, Step<S, E>) {
        let lists_all = input.lookup == Lookup::Index
            || input.owner().is_single()
            || input.candidates.iter().all(Candidates::is_small);
        let mut acquisition = Self {
            rounds_lost: 0,
            freshness: Freshness::Cached,
            findings: Findings { lists_all, ..Findings::default() },
            stage: Stage::BetweenRounds,
        };
        let first = acquisition.begin_round(input);
        (acquisition, first)
    }

    pub fn resume(&mut self, input: &AcquireInput<'_>, reply: Result<Reply<S>, E>) -> Step<S, E> {
        match std::mem::replace(&mut self.stage, Stage::BetweenRounds) {
            Stage::Trying(mut round) => {
                match reply.map(|reply| round.resume(input, &mut self.findings, reply)) {
                    Ok(Ok(Next::Request(request))) => {
                        self.stage = Stage::Trying(round);
                        Next::Request(request)
                    }
                    Ok(Ok(Next::Done(()))) => Next::Done(AcquireOutcome::Won(round.into_taken())),
                    Ok(Err(stop)) => self.undo(input, round.into_taken(), Ok(stop)),
                    Err(error) => self.undo(input, round.into_taken(), Err(error)),
                }
            }
            Stage::Undoing(mut undo, end) => {
                let next = undo.resume(reply, input.now());
                self.go_on_undoing(input, undo, next, end)
            }
            Stage::BetweenRounds => self.begin_round(input),
        }
    }

    fn begin_round(&mut self, input: &AcquireInput<'_>) -> Step<S, E> {
        if self.rounds_lost >= ROUNDS {
            let in_use = self.findings.last_in_use.take();
            return Next::Done(AcquireOutcome::Denied(
                in_use.map_or(Denial::Contended, Denial::InUse),
            ));
        }
        let (round, request) = Round::start(input, &self.findings, self.freshness.clone());
        self.stage = Stage::Trying(Box::new(round));
        Next::Request(request)
    }

    fn undo(
        &mut self,
        input: &AcquireInput<'_>,
        taken: Vec<Taken<S>>,
        end: Result<Stop, E>,
    ) -> Step<S, E> {
        let (undo, first) = Undo::start(taken, input.now());
        self.go_on_undoing(input, Box::new(undo), first, end)
    }

    fn go_on_undoing(
        &mut self,
        input: &AcquireInput<'_>,
        undo: Box<Undo<S>>,
        next: Next<StoreRequest<S>, ()>,
        end: Result<Stop, E>,
    ) -> Step<S, E> {
        if let Next::Request(request) = next {
            self.stage = Stage::Undoing(undo, end);
            return Next::Request(AcquireRequest::Undo(request));
        }
        let round = self.rounds_lost;
        self.rounds_lost += 1;
        match end {
            Err(error) => Next::Done(AcquireOutcome::Failed(error)),
            Ok(Stop::Denied(denial)) => Next::Done(AcquireOutcome::Denied(denial)),
            Ok(Stop::ListAll) => {
                self.findings.lists_all = true;
                self.begin_round(input)
            }
            Ok(Stop::Again) => {
                self.freshness = Freshness::Latest;
                Next::Request(AcquireRequest::Pause { round })
            }
        }
    }
}
