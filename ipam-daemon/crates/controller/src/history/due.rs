//! Finds the records that need a write. It does no I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use ipkeeper_api::IpHistory;
use ipkeeper_kube::Table;
use ipkeeper_model::history::{End, History, Holding, MAX_FORMER_ADDRESSES, Take};
use ipkeeper_store::Stored;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::Subject;

/// What the leader keeps in memory of an IPHistory.
#[derive(Debug, PartialEq)]
pub struct Summary {
    pub subject: Subject,
    last: Option<Outline>,
    first_end: Option<Timestamp>,
}

impl Summary {
    /// `None` for an object that the controller would not have given this name.
    pub fn of(object: IpHistory) -> Option<Self> {
        let (namespace, address) = (object.spec.namespace.clone(), object.spec.address);
        (object.name_any() == IpHistory::name_of(address, &namespace)).then(|| Self {
            subject: (namespace, address),
            last: object.holdings().last().as_ref().map(Outline::of),
            first_end: object.spec.holders.iter().filter_map(|it| it.until).min(),
        })
    }
}

/// As much of a holding as tells whether another is news.
#[derive(Debug, PartialEq)]
struct Outline {
    take: Take,
    pod_uid: Box<str>,
    is_unseen: bool,
    from: Timestamp,
    end: End,
}

impl Outline {
    fn of(holding: &Holding) -> Self {
        let Holding { take, from, end, .. } = *holding;
        let pod_uid = holding.pod_uid.as_str().into();
        Self { take, pod_uid, is_unseen: holding.is_unseen(), from, end }
    }

    /// A holding that merges as the real one would.
    fn stand_in(&self) -> Holding {
        Holding {
            take: self.take,
            namespace: String::new(),
            owner: String::new(),
            pod_name: String::new(),
            pod_uid: self.pod_uid.to_string(),
            node: if self.is_unseen { "" } else { "any" }.to_owned(),
            from: self.from,
            end: self.end,
        }
    }
}

#[derive(Debug)]
pub struct Task {
    pub subject: Subject,
    /// The sightings to add, the last of which is `present`.
    pub seen: History,
    /// What the cached claim shows, if it is this namespace's.
    pub present: Option<Holding>,
    /// The cluster has too many records, and this one must go.
    pub is_surplus: bool,
}

/// Returns at most `most` tasks, and takes their sightings out of `seen`, with those that are no
/// news. The namespaces take turns, so that one's backlog delays no other.
pub fn due(
    seen: &mut BTreeMap<Subject, History>,
    (claims, records): (&Table<Stored>, &Table<Summary>),
    (retention, now): (SignedDuration, Timestamp),
    most: usize,
) -> Vec<Task> {
    let subject_of = |claim: &Stored| (claim.owner.namespace.clone(), claim.address);
    let claims: HashMap<_, &Stored> = claims.values().map(|it| (subject_of(it), &**it)).collect();
    let records: HashMap<_, &Summary> = records.values().map(|it| (&it.subject, &**it)).collect();
    let is_former = |it: &&Summary| {
        !claims.contains_key(&it.subject)
            && !seen.contains_key(&it.subject)
            && !it.last.as_ref().is_some_and(|last| last.end == End::Open)
    };
    let surplus = surplus(records.values().copied().filter(is_former));
    let unclaimed = records.keys().copied().filter(|it| !claims.contains_key(*it));
    let only_seen = seen.keys().filter(|it| !claims.contains_key(*it) && !records.contains_key(it));
    let only_seen = Vec::from_iter(only_seen.cloned());
    let subjects = claims.keys().chain(unclaimed).cloned().chain(only_seen);

    let task = |subject: Subject, mut seen: History| {
        let present = claims.get(&subject).and_then(|claim| claim.holding());
        present.iter().cloned().for_each(|holding| seen.merge(holding));
        Task { is_surplus: surplus.contains(&subject), subject, seen, present }
    };
    let (mut turns, mut waiting) = (HashMap::<String, usize>::new(), Vec::new());
    for subject in subjects {
        let (record, sighted) = (records.get(&subject), seen.get(&subject).cloned());
        let Task { subject, seen: news, present, is_surplus } =
            task(subject, sighted.unwrap_or_default());
        let known = record.and_then(|it| it.last.as_ref());
        let stand_in = known.map(Outline::stand_in);
        let mut next: History = stand_in.iter().chain(news.holdings()).cloned().collect();
        next.forget_older_than(retention, now);
        let first_end = record.and_then(|it| it.first_end);
        if !Vec::from_iter(next.holdings().iter().map(Outline::of)).iter().eq(known)
            || next.has_loose_end(present.as_ref())
            || first_end.is_some_and(|end| now.duration_since(end) > retention)
            || is_surplus
        {
            let turn = turns.entry(subject.0.clone()).or_default();
            *turn += 1;
            waiting.push((*turn, subject));
        } else {
            seen.remove(&subject);
        }
    }
    waiting.sort_by_key(|(turn, _)| *turn);
    let first = waiting.into_iter().take(most);
    first.map(|(_, it)| task(it.clone(), seen.remove(&it).unwrap_or_default())).collect()
}

/// The records of ended reservations that are beyond the bound. The namespaces that have the most
/// lose their oldest, so that a busy one cannot push out a quiet one's.
fn surplus<'a>(former: impl Iterator<Item = &'a Summary>) -> HashSet<&'a Subject> {
    let mut by_namespace = HashMap::<&str, Vec<_>>::new();
    for Summary { subject, last, .. } in former {
        let end = last.as_ref().and_then(|it| it.end.time());
        by_namespace.entry(&subject.0).or_default().push((Reverse(end), subject));
    }
    let ranked = by_namespace.into_values().flat_map(|mut newest_first| {
        newest_first.sort_unstable();
        newest_first.into_iter().enumerate()
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable();
    ranked.into_iter().skip(MAX_FORMER_ADDRESSES).map(|(_, (_, subject))| subject).collect()
}

#[cfg(test)]
mod tests {
    use std::{net::Ipv4Addr, sync::Arc};

    use super::*;

    /// A record whose last holder let go at this second, which also numbers its address.
    fn ended(namespace: &str, second: u32) -> Summary {
        let time = Timestamp::from_second(second.into()).unwrap();
        let last = Holding {
            take: Take { claim_created: time, epoch: 1 },
            namespace: namespace.to_owned(),
            owner: String::new(),
            pod_name: "db".to_owned(),
            pod_uid: "1".to_owned(),
            node: "node1".to_owned(),
            from: time,
            end: End::At(time),
        };
        let subject = (namespace.to_owned(), Ipv4Addr::from_bits(second).into());
        Summary { subject, last: Some(Outline::of(&last)), first_end: Some(time) }
    }

    fn due_among(records: impl Iterator<Item = Summary>, retention: i64) -> Vec<Task> {
        let keyed = |it: Summary| ((it.subject.0.clone(), it.subject.1.to_string()), Arc::new(it));
        let (records, now) = (records.map(keyed).collect(), Timestamp::UNIX_EPOCH);
        let [age, retention] = [20_000, retention].map(SignedDuration::from_secs);
        due(&mut BTreeMap::new(), (&Table::default(), &records), (retention, now + age), 500)
    }

    #[test]
    fn a_namespace_with_too_many_records_loses_only_its_own_oldest() {
        let busy = (2..).take(MAX_FORMER_ADDRESSES - 1).map(|second| ended("busy", second));
        let tasks = due_among(busy.chain([ended("quiet", 1), ended("quiet", 2)]), 20_000);
        let found: Vec<_> = tasks.iter().map(|it| (&it.subject, it.is_surplus)).collect();
        assert_eq!(found, [(&ended("busy", 2).subject, true)]);
    }

    #[test]
    fn short_lived_namespaces_are_bounded_together() {
        let each = (1..).take(MAX_FORMER_ADDRESSES + 1).map(|n| ended(&format!("ci-{n}"), n));
        let tasks = due_among(each, 20_000);
        assert!(tasks.iter().map(|it| &it.subject).eq([&ended("ci-1", 1).subject]));
    }

    #[test]
    fn namespaces_take_turns() {
        let busy = (1..=100).map(|second| ended("busy", second));
        let tasks = due_among(busy.chain([ended("quiet", 200)]), 1);
        assert_eq!(tasks.len(), 101);
        assert!(tasks[..2].iter().any(|task| task.subject.0 == "quiet"));
    }
}
