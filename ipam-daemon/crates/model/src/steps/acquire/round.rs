//! One try at all families: list the owner's claims, choose, write, verify and probe.

use std::net::IpAddr;

use super::input::AcquireInput;
use super::look::Look;
use super::request::{AcquireRequest, Denial, Findings, Stop};
use super::search::Search;
use crate::steps::exchange::{Freshness, Next, Reply, StoreRequest, Versioned};
use crate::steps::undo::Taken;
use crate::{
    AddressSet, Candidates, Choice, Claim, Evidence, IndexName, Lookup, Mac, Obstacle, choose,
    verify,
};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Round<S> {
    stage: Stage<S>,
    /// For the families that are still to be written.
    left: Vec<Way<S>>,
    taken: Vec<Taken<S>>,
}

/// How one family gets its address.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Way<S> {
    Take(S),
    Search(Box<Search>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Stage<S> {
    Looking(Box<Look<S>>, Purpose<S>),
    AskingIfHolding(Freshness<S>),
    Listing,
    /// The pod holds this second claim of its owner, and must give it up unless it is wired.
    AskingIfWired(S),
    Taking {
        before: Box<Claim>,
    },
    Searching(Box<Search>),
    Probing,
    /// Whatever the reply is, another round follows.
    Ending,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Purpose<S> {
    /// This first look only spares a pod that must wait its writes.
    FindMac(Freshness<S>),
    Verify,
    VerifyMac,
}

type Step<S> = Result<Next<AcquireRequest<S>, ()>, Stop>;

impl<S: Versioned> Round<S> {
    pub fn start(
        input: &AcquireInput<'_>,
        findings: &Findings,
        freshness: Freshness<S>,
    ) -> (Self, AcquireRequest<S>) {
        let (stage, request) = match input.holder.mac {
            Some(mac) => {
                let (look, first) = look_for_mac(input, mac, Vec::new(), Freshness::Latest);
                (Stage::Looking(look, Purpose::FindMac(freshness)), AcquireRequest::Store(first))
            }
            None => begin_listing(input, findings, freshness),
        };
        (Self { stage, left: Vec::new(), taken: Vec::new() }, request)
    }

    pub fn into_taken(self) -> Vec<Taken<S>> {
        self.taken
    }

    pub fn resume(
        &mut self,
        input: &AcquireInput<'_>,
        findings: &mut Findings,
        reply: Reply<S>,
    ) -> Step<S> {
        match (std::mem::replace(&mut self.stage, Stage::Ending), reply) {
            (Stage::Looking(mut look, purpose), reply) => {
                match look.resume(reply).ok_or(Stop::Again)? {
                    Next::Request(request) => self.look((look, request), purpose),
                    Next::Done(claims) => self.after_look(input, findings, purpose, &claims),
                }
            }
            (Stage::AskingIfHolding(freshness), reply) => {
                let list = match reply {
                    Reply::No => StoreRequest::ListVacant(input.owner().clone(), freshness),
                    _ => StoreRequest::ListOwned(input.owner().clone(), freshness),
                };
                self.ask(Stage::Listing, AcquireRequest::Store(list))
            }
            (Stage::Listing, Reply::Claims(owned)) => {
                self.choose(input, findings, &owned, &AddressSet::default())
            }
            (Stage::Listing, Reply::Sample(owned, unread)) => {
                self.choose(input, findings, &owned, &unread)
            }
            (Stage::AskingIfWired(claim), reply) => {
                give_way(input, claim, !matches!(reply, Reply::No))
            }
            (Stage::Taking { before }, Reply::Written(written)) => {
                self.taken.push(Taken { written, before: Some(*before) });
                self.write_next(input)
            }
            (Stage::Searching(mut search), reply) => match search.resume(input, findings, reply)? {
                Next::Request(request) => self.ask(Stage::Searching(search), request),
                Next::Done(taken) => {
                    self.taken.push(taken);
                    self.write_next(input)
                }
            },
            (Stage::Probing, Reply::InUse(found)) if found.is_empty() => Ok(Next::Done(())),
            (Stage::Probing, Reply::InUse(mut found)) => {
                found.iter().for_each(|in_use| findings.in_use.insert(in_use.address));
                findings.last_in_use = found.pop();
                Err(Stop::Again)
            }
            _ => Err(Stop::Again),
        }
    }

    fn ask(&mut self, stage: Stage<S>, request: AcquireRequest<S>) -> Step<S> {
        self.stage = stage;
        Ok(Next::Request(request))
    }

    fn look(
        &mut self,
        (look, request): (Box<Look<S>>, StoreRequest<S>),
        purpose: Purpose<S>,
    ) -> Step<S> {
        self.ask(Stage::Looking(look, purpose), AcquireRequest::Store(request))
    }

    fn after_look(
        &mut self,
        input: &AcquireInput<'_>,
        findings: &Findings,
        purpose: Purpose<S>,
        claims: &[S],
    ) -> Step<S> {
        match purpose {
            Purpose::FindMac(freshness) => {
                refuse_shared_mac(input, claims)?;
                let (stage, request) = begin_listing(input, findings, freshness);
                self.ask(stage, request)
            }
            Purpose::Verify if self.is_sound(input, claims) => self.verify_mac(input),
            Purpose::Verify => Err(Stop::Again),
            Purpose::VerifyMac => {
                refuse_shared_mac(input, claims)?;
                self.probe()
            }
        }
    }

    /// Every family is decided before any is written, so that a pod that must wait writes nothing.
    fn choose(
        &mut self,
        input: &AcquireInput<'_>,
        findings: &Findings,
        owned: &[S],
        unread: &AddressSet,
    ) -> Step<S> {
        let claims = contents(owned);
        let (claimant, limit) =
            (input.resolved.claimant(input.holder.clone()), input.resolved.request.limit);
        let as_read = |claim: &Claim| {
            owned.iter().find(|read| read.address == claim.address).cloned().ok_or(Stop::Again)
        };
        for (family, candidates) in input.candidates.iter().enumerate() {
            let room = room_beside(unread, limit, candidates);
            match choose(&claims, &claimant, candidates, room, &findings.in_use) {
                Choice::Take(claim) => self.left.push(Way::Take(as_read(claim)?)),
                Choice::Create | Choice::Wait(_) if !findings.lists_all && limit.is_some() => {
                    return Err(Stop::ListAll);
                }
                Choice::Create => {
                    let search = Search::new(input, findings, family, (&claims, unread));
                    self.left.push(Way::Search(Box::new(search)));
                }
                Choice::Yield(claim) => {
                    let question = AcquireRequest::MayBeWired(claim.clone());
                    return self.ask(Stage::AskingIfWired(as_read(claim)?), question);
                }
                Choice::Unusable(address) => {
                    return Err(Stop::Denied(unusable(input, findings, candidates, address)));
                }
                Choice::Wait(obstacle) => return Err(obstacle.into()),
            }
        }
        self.write_next(input)
    }

    fn write_next(&mut self, input: &AcquireInput<'_>) -> Step<S> {
        if self.left.is_empty() {
            return self.verify(input);
        }
        match self.left.remove(0) {
            Way::Take(claim) => {
                let next = input.taken(&claim)?.ok_or(Stop::Again)?;
                let stage = Stage::Taking { before: Box::new(Claim::clone(&claim)) };
                self.ask(stage, AcquireRequest::Take(StoreRequest::Replace(claim, next)))
            }
            Way::Search(search) => self.ask(Stage::Searching(search), Search::first_request()),
        }
    }

    /// Two pods of a single owner can each write another address, so each looks again afterwards.
    fn verify(&mut self, input: &AcquireInput<'_>) -> Step<S> {
        let Some(last) = self.taken.last().filter(|_| input.owner().is_single()) else {
            return self.verify_mac(input);
        };
        let since_write = Freshness::NotOlderThan(last.written.clone());
        let list = StoreRequest::ListOwned(input.owner().clone(), since_write);
        let index = (IndexName::of_owner(input.owner()), input.owner().replica.as_str());
        self.look(Look::start(input.lookup, index, self.addresses(), list), Purpose::Verify)
    }

    fn is_sound(&self, input: &AcquireInput<'_>, owned: &[S]) -> bool {
        let claims = contents(owned);
        self.taken.iter().zip(input.candidates).all(|(Taken { written, before }, candidates)| {
            let was_reserved = before.as_ref().is_some_and(|before| before.owner.is(input.owner()));
            verify(written, was_reserved, &claims, candidates)
        })
    }

    /// Two pods can each write a claim with the same MAC, and the later then sees the earlier.
    fn verify_mac(&mut self, input: &AcquireInput<'_>) -> Step<S> {
        let Some((mac, last)) = input.holder.mac.zip(self.taken.last()) else {
            return self.probe();
        };
        let since_write = Freshness::NotOlderThan(last.written.clone());
        self.look(look_for_mac(input, mac, self.addresses(), since_write), Purpose::VerifyMac)
    }

    fn probe(&mut self) -> Step<S> {
        self.ask(Stage::Probing, AcquireRequest::Probe(self.addresses()))
    }

    fn addresses(&self) -> Vec<IpAddr> {
        self.taken.iter().map(|taken| taken.written.address).collect()
    }
}

/// How many addresses the owner may have apart from those whose claims were not read.
fn room_beside(unread: &AddressSet, limit: Option<u32>, candidates: &Candidates) -> Option<u32> {
    let most = limit.map_or(u128::MAX, u128::from).min(candidates.usable.count());
    most.saturating_sub(unread.intersection(&candidates.usable).count()).try_into().ok()
}

fn look_for_mac<S: Versioned>(
    input: &AcquireInput<'_>,
    mac: Mac,
    written: Vec<IpAddr>,
    freshness: Freshness<S>,
) -> (Box<Look<S>>, StoreRequest<S>) {
    let list = StoreRequest::ListWithMac(mac, freshness);
    Look::start(input.lookup, (IndexName::of_mac(mac), ""), written, list)
}

fn begin_listing<S>(
    input: &AcquireInput<'_>,
    findings: &Findings,
    freshness: Freshness<S>,
) -> (Stage<S>, AcquireRequest<S>) {
    if input.lookup == Lookup::Index {
        return (Stage::Listing, AcquireRequest::SampleOwned);
    }
    if !findings.lists_all {
        return (Stage::AskingIfHolding(freshness), AcquireRequest::HoldsClaims);
    }
    let list = StoreRequest::ListOwned(input.owner().clone(), freshness);
    (Stage::Listing, AcquireRequest::Store(list))
}

fn refuse_shared_mac<S: Versioned>(input: &AcquireInput<'_>, claims: &[S]) -> Result<(), Obstacle> {
    Obstacle::of_mac(&input.holder, input.owner(), &contents(claims)).map_or(Ok(()), Err)
}

fn contents<S: Versioned>(claims: &[S]) -> Vec<Claim> {
    claims.iter().map(|claim| Claim::clone(claim)).collect()
}

fn give_way<S: Versioned>(input: &AcquireInput<'_>, claim: S, wired: bool) -> Step<S> {
    let evidence = Evidence { wired, unwanted: true };
    match claim.given_up(&input.holder.node, evidence, input.now()) {
        Some(next) => Ok(Next::Request(AcquireRequest::Store(StoreRequest::Replace(claim, next)))),
        None => Err(Obstacle::of(&claim, &claim.owner).into()),
    }
}

/// Why the owner's one address cannot be used here.
fn unusable(
    input: &AcquireInput<'_>,
    findings: &Findings,
    candidates: &Candidates,
    address: IpAddr,
) -> Denial {
    match (input.resolved.pool.refusal(address, &input.resolved.site), &findings.last_in_use) {
        (Some(refusal), _) => Denial::Refused(refusal),
        (None, Some(in_use)) => Denial::InUse(in_use.clone()),
        (None, None) => Denial::Hindered(Obstacle::Exhausted(
            input.resolved.pool.reference.clone(),
            candidates.family,
        )),
    }
}
