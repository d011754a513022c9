//! The exact requests of the step machines, where the model check does not reach or count them.

use std::ops::Deref;

use super::*;
use crate::steps::*;

#[derive(Debug, Clone, PartialEq)]
struct Read(Claim, u32);

impl Deref for Read {
    type Target = Claim;

    fn deref(&self) -> &Claim {
        &self.0
    }
}

impl Versioned for Read {
    fn has_version_of(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}

const LARGE: &str = "10.0.0.1-10.0.0.200";

fn held(address: IpAddr, owner: &Owner) -> Read {
    Read(Claim::fresh(address, &claimant(owner, "other", "n2")), 1)
}

fn name(request: &AcquireRequest<Read>) -> String {
    let (AcquireRequest::Store(inner) | AcquireRequest::Take(inner) | AcquireRequest::Undo(inner)) =
        request
    else {
        return match request {
            AcquireRequest::Survey(source, _) => format!("{source:?}"),
            AcquireRequest::SampleOwned => "sample".into(),
            AcquireRequest::Probe(_) => "probe".into(),
            AcquireRequest::Pause { .. } => "pause".into(),
            _ => String::new(),
        };
    };
    match inner {
        StoreRequest::ListOwned(_, Freshness::NotOlderThan(_)) => "verify".into(),
        StoreRequest::ListOwned(_, freshness) => format!("owned:{freshness:?}"),
        StoreRequest::ListVacant(_, freshness) => format!("vacant:{freshness:?}"),
        StoreRequest::ListHeldOn(..) => "held".into(),
        StoreRequest::ListWithMac(..) => "mac".into(),
        StoreRequest::Get(_) | StoreRequest::GetListed(..) => "get".into(),
        StoreRequest::ReadIndex(_) => "index".into(),
        StoreRequest::AddEntry(..) => "add".into(),
        StoreRequest::Create(_) => "create".into(),
        StoreRequest::Replace(..) => "replace".into(),
        StoreRequest::Delete(_) => "delete".into(),
    }
}

/// What an empty store on a quiet LAN answers.
fn usual(request: AcquireRequest<Read>) -> Reply<Read> {
    match request {
        AcquireRequest::Store(inner)
        | AcquireRequest::Take(inner)
        | AcquireRequest::Undo(inner) => match inner {
            StoreRequest::Get(_) | StoreRequest::GetListed(..) => Reply::Claim(None),
            StoreRequest::ReadIndex(_) => Reply::Index(Index::default()),
            StoreRequest::AddEntry(_, entry) => {
                Reply::Index(Index([(entry, EntryState::Listed)].into()))
            }
            StoreRequest::Create(next) | StoreRequest::Replace(_, next) => {
                Reply::Written(Read(next, 1))
            }
            StoreRequest::Delete(_) => Reply::Done,
            _ => Reply::Claims(Vec::new()),
        },
        AcquireRequest::HoldsClaims => Reply::No,
        AcquireRequest::SampleOwned => Reply::Sample(Vec::new(), AddressSet::default()),
        AcquireRequest::ListSetAside => Reply::Addresses(AddressSet::default()),
        AcquireRequest::Survey(Knowledge::Blocks, _) => Reply::No,
        AcquireRequest::Survey(_, untried) => Reply::Addresses(untried),
        AcquireRequest::Probe(_) => Reply::InUse(Vec::new()),
        _ => Reply::Done,
    }
}

type Answer = Result<Reply<Read>, &'static str>;

/// Runs an acquisition, and returns its requests and its outcome.
fn acquire(
    resolved: &Resolved,
    unusual: impl FnMut(&AcquireRequest<Read>) -> Option<Answer>,
) -> (String, AcquireOutcome<Read, &'static str>) {
    acquire_by(Lookup::Labels, resolved, unusual)
}

fn acquire_by(
    lookup: Lookup,
    resolved: &Resolved,
    mut unusual: impl FnMut(&AcquireRequest<Read>) -> Option<Answer>,
) -> (String, AcquireOutcome<Read, &'static str>) {
    let holder = claimant(&resolved.request.owner, "pod", "n1").holder;
    let candidates = &resolved.candidates().unwrap();
    let input = AcquireInput { resolved, candidates, holder, lookup };
    let (mut acquisition, mut next) = Acquisition::start(&input);
    let mut requests = Vec::new();
    loop {
        match next {
            Next::Request(request) => {
                requests.extend(Some(name(&request)).filter(|name| !name.is_empty()));
                let answer = unusual(&request).unwrap_or_else(|| Ok(usual(request)));
                next = acquisition.resume(&input, answer);
            }
            Next::Done(outcome) => return (requests.join(" "), outcome),
        }
    }
}

/// Answers as if another owner had every address.
fn all_claimed(request: &AcquireRequest<Read>) -> Option<Answer> {
    match request {
        AcquireRequest::Take(_) => Some(Ok(Reply::Conflict)),
        AcquireRequest::Store(StoreRequest::Get(address)) => {
            Some(Ok(Reply::Claim(Some(held(*address, &owner("Pod", "stranger"))))))
        }
        _ => None,
    }
}

#[test]
fn a_free_address_costs_a_list_and_a_write_and_a_single_owner_one_more_list() {
    for (kind, list, expected) in [
        ("Deployment", "10.0.0.1", "owned:Cached create probe"),
        ("Deployment", LARGE, "vacant:Cached Hint create probe"),
        ("Pod", "10.0.0.1,fd00::1", "owned:Cached create create verify probe"),
    ] {
        let (requests, outcome) = acquire(&resolved(&owner(kind, "a"), list), |_| None);
        assert_eq!(requests, expected);
        assert!(matches!(outcome, AcquireOutcome::Won(_)));
    }
}

#[test]
fn only_a_node_that_may_rely_on_the_index_does_without_lists() {
    let resolved = resolved(&owner("Pod", "a"), "10.0.0.1");
    let requests = |lookup| acquire_by(lookup, &resolved, |_| None).0;
    assert_eq!(requests(Lookup::Index), "sample create index add probe");
    assert_eq!(requests(Lookup::LabelsAndIndex), "owned:Cached create index add verify probe");
    let refuses = |request: &_| (name(request) == "index").then_some(Ok(Reply::No));
    assert_eq!(acquire_by(Lookup::Index, &resolved, refuses).0, "sample create index verify probe");
}

#[test]
fn unread_claims_count_towards_a_workloads_limit() {
    let web = owner("Deployment", "web");
    for (limit, expected) in [(20, "sample"), (21, "sample Hint create probe")] {
        let mut resolved = resolved(&web, LARGE);
        resolved.request.limit = Some(limit);
        let sample = Reply::Sample(vec![held(ip("10.0.0.1"), &web)], set("10.0.0.2-10.0.0.20"));
        let answer = |request: &_| (name(request) == "sample").then(|| Ok(sample.clone()));
        assert_eq!(acquire_by(Lookup::Index, &resolved, answer).0, expected);
    }
}

#[test]
fn a_large_pool_turns_to_a_costlier_source_after_twelve_misses() {
    let (requests, outcome) =
        acquire(&resolved(&owner("Pod", "a"), LARGE), |request| match request {
            AcquireRequest::Survey(Knowledge::AllClaims, _) => Some(Ok(Reply::Addresses(set("")))),
            other => all_claimed(other),
        });
    let misses = "get ".repeat(12);
    assert_eq!(
        requests,
        format!("owned:Cached Hint create {misses}Blocks PoolsClaims {misses}AllClaims")
    );
    let exhausted = Obstacle::Exhausted(PoolRef::Requested, Family::V4);
    assert_eq!(outcome, AcquireOutcome::Denied(Denial::Hindered(exhausted)));
}

#[test]
fn blocks_are_asked_again_until_they_have_nothing_or_prove_far_behind() {
    let search = |list, free: fn(&AddressSet) -> AddressSet| {
        let (requests, _) = acquire(&resolved(&owner("Pod", "a"), list), |request| match request {
            AcquireRequest::Survey(Knowledge::Blocks, it) => Some(Ok(Reply::Addresses(free(it)))),
            AcquireRequest::Survey(..) => Some(Ok(Reply::Addresses(set("")))),
            other => all_claimed(other),
        });
        requests
    };
    let one_by_one = |untried: &AddressSet| {
        untried.intersection(&set("10.0.0.7,10.0.0.9")).first().into_iter().collect()
    };
    assert_eq!(search(LARGE, one_by_one), "owned:Cached Hint Blocks create get Blocks get Blocks");
    let misses = "get ".repeat(256);
    let expected = format!("owned:Cached Hint Blocks create {misses}PoolsClaims");
    assert_eq!(search("10.0.0.1-10.0.9.1", AddressSet::clone), expected);
}

#[test]
fn a_full_pool_is_reported_only_after_all_of_the_owners_claims_are_listed() {
    let (requests, _) = acquire(&resolved(&owner("Deployment", "a"), LARGE), |request| {
        matches!(request, AcquireRequest::Survey(..)).then(|| Ok(Reply::Addresses(set(""))))
    });
    assert_eq!(requests, "vacant:Cached Hint Blocks owned:Cached Hint Blocks");
}

#[test]
fn an_address_in_use_is_undone_and_its_machine_named() {
    let in_use =
        AddressInUse { address: ip("10.0.0.1"), by: Occupant::Machine("02:00:00:00:00:01".into()) };
    let (requests, outcome) =
        acquire(&resolved(&owner("Deployment", "a"), "10.0.0.1"), |request| {
            matches!(request, AcquireRequest::Probe(_))
                .then(|| Ok(Reply::InUse(vec![in_use.clone()])))
        });
    assert_eq!(requests, "owned:Cached create probe replace delete pause owned:Latest");
    assert_eq!(outcome, AcquireOutcome::Denied(Denial::InUse(in_use)));
}

#[test]
fn a_failure_undoes_every_family_and_is_not_hidden_by_a_later_one() {
    let resolved = resolved(&owner("Pod", "a"), "10.0.0.1,fd00::1");
    let (requests, outcome) = acquire(&resolved, |request| match name(request).as_str() {
        "verify" => Some(Err("first")),
        "replace" => Some(Err("later")),
        _ => None,
    });
    assert_eq!(requests, "owned:Cached create create verify replace replace");
    assert_eq!(outcome, AcquireOutcome::Failed("first"));
}

#[test]
fn an_acquisition_that_always_loses_ends() {
    let (requests, outcome) = acquire(&resolved(&owner("Pod", "a"), "10.0.0.1"), |request| {
        matches!(request, AcquireRequest::Take(_)).then_some(Ok(Reply::Conflict))
    });
    assert_eq!(requests.matches("create").count(), 16);
    assert_eq!(outcome, AcquireOutcome::Denied(Denial::Contended));
}

#[test]
fn a_contended_fence_asks_again_in_each_of_four_rounds() {
    let claim = held(ip("10.0.0.1"), &owner("Pod", "a"));
    let (mut fencing, mut next) = Fencing::start("n2");
    let mut requests = Vec::new();
    while let Next::Request(request) = next {
        let (name, reply) = match request {
            FenceRequest::IsOff => ("ask ", Reply::Yes),
            FenceRequest::Store(StoreRequest::Replace(..)) => ("write ", Reply::Conflict),
            FenceRequest::Store(_) => ("list ", Reply::Claims(vec![claim.clone()])),
        };
        requests.push(name);
        next = fencing.resume(reply, at(1));
    }
    assert_eq!(requests.concat(), "list ask write ".repeat(4));
}

#[test]
fn a_handover_promises_only_after_its_rehearsal_and_withdraws_after_a_refusal() {
    let successor = Successor { pod_uid: "new".into(), pod_name: "new".into() };
    let claims = ["10.0.0.1", "fd00::1"].map(|it| held(ip(it), &owner("Deployment", "a")));
    let refused = || EvictOutcome::Refused("budget".into());
    for (refuses, expected, outcome) in [
        ("", "confirm rehearse promise promise evict", EvictOutcome::Evicted),
        ("rehearse", "confirm rehearse report", refused()),
        ("evict", "confirm rehearse promise promise evict report withdraw withdraw", refused()),
    ] {
        let (mut evicting, mut next) = Evicting::start(Some((successor.clone(), claims.to_vec())));
        let mut requests = Vec::new();
        while let Next::Request(request) = next {
            let (name, reply) = match request {
                EvictRequest::Confirm => ("confirm", Reply::Done),
                EvictRequest::Evict { dry_run: true } => ("rehearse", Reply::Done),
                EvictRequest::Evict { dry_run: false } => ("evict", Reply::Done),
                EvictRequest::ReportRefusal(_) => ("report", Reply::Done),
                EvictRequest::Store(StoreRequest::Replace(read, next)) => {
                    let name = if next.successor.is_some() { "promise" } else { "withdraw" };
                    (name, Reply::Written(Read(next, read.1 + 1)))
                }
                EvictRequest::Store(other) => panic!("{other:?}"),
            };
            requests.push(name);
            next = evicting.resume(if name == refuses {
                Reply::Refused("budget".into())
            } else {
                reply
            });
        }
        assert_eq!((requests.join(" ").as_str(), next), (expected, Next::Done(outcome)));
    }
}
