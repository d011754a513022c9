//! Which pod has each address of the cluster, and which had it a moment ago.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{iter, mem};

use ipkeeper_kube::{Key, Labels, Table, key};
use ipkeeper_policy::{Member, Profile};

use crate::environment::{PolicyView, in_namespace};

/// The time that every other node is given to learn that a pod has left its address.
const GRACE: Duration = Duration::from_secs(2);

/// The addresses that are attached on this node. One whose pod the cluster does not list has no
/// profile, and so no rights.
pub type LocalAddresses = BTreeMap<IpAddr, Option<Arc<Profile>>>;

#[derive(Default)]
pub struct Directory {
    pods: Table<Member>,
    namespaces: Table<Labels>,
    /// The pods whose status lists an address. There is more than one while it moves.
    listers: BTreeMap<IpAddr, Vec<Arc<Member>>>,
    /// The pods whose status lists none. The view has only those that are bound to this node.
    starting: BTreeMap<Key, Arc<Member>>,
    /// It overrules any status.
    local: LocalAddresses,
    /// The states of pods that were replaced or deleted within the grace, oldest first.
    departed: VecDeque<(Instant, Arc<Member>)>,
}

impl Directory {
    /// Returns the addresses whose pod may look different now.
    pub fn refresh(&mut self, view: &PolicyView, local: LocalAddresses) -> BTreeSet<IpAddr> {
        let (mut changed, now) = (BTreeSet::new(), Instant::now());
        self.departed.retain(|(since, _)| now - *since < GRACE);
        let before = mem::replace(&mut self.pods, view.pods.clone());
        for (key, old, new) in differences(&before, &view.pods) {
            self.starting.remove(key);
            let starting = new.filter(|member| member.addresses.is_empty());
            self.starting.extend(starting.map(|member| (key.clone(), Arc::clone(member))));
            changed.extend(old.iter().chain(&new).flat_map(|member| &member.addresses));
            if let Some(old) = old {
                self.unlist(old);
                self.departed.push_back((now, Arc::clone(old)));
            }
            for (member, address) in new.iter().flat_map(|it| iter::repeat(*it).zip(&it.addresses))
            {
                self.listers.entry(*address).or_default().push(Arc::clone(member));
            }
        }
        let before = mem::replace(&mut self.namespaces, view.namespaces.clone());
        for ((_, name), ..) in differences(&before, &view.namespaces) {
            changed.extend(self.addresses_in(name));
            let is_in_it = |pod: &Arc<Profile>| pod.namespace == *name;
            let here = local.iter().filter(|(_, pod)| pod.as_ref().is_some_and(is_in_it));
            changed.extend(here.map(|(address, _)| address));
        }
        for (own, other) in [(&self.local, &local), (&local, &self.local)] {
            changed.extend(own.iter().filter(|it| other.get(it.0) != Some(it.1)).map(|it| it.0));
        }
        self.local = local;
        changed
    }

    pub fn starting_pods(&self) -> impl Iterator<Item = &Member> {
        self.starting.values().map(Arc::as_ref)
    }

    pub fn local(&self) -> &LocalAddresses {
        &self.local
    }

    fn unlist(&mut self, member: &Member) {
        for address in &member.addresses {
            let Some(listers) = self.listers.get_mut(address) else { continue };
            listers.retain(|other| **other != *member);
            if listers.is_empty() {
                self.listers.remove(address);
            }
        }
    }

    pub fn pod_at(&self, address: IpAddr) -> Option<&Profile> {
        if let Some(local) = self.local.get(&address) {
            return local.as_deref();
        }
        let highest = self.listers.get(&address)?.iter().max_by(|a, b| a.rank().cmp(&b.rank()))?;
        Some(&highest.profile)
    }

    pub fn is_local(&self, address: IpAddr) -> bool {
        self.local.contains_key(&address)
    }

    pub fn local_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.local.keys().copied()
    }

    /// The addresses in the status of a namespace's pods.
    pub fn addresses_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = IpAddr> {
        in_namespace(&self.pods, namespace).flat_map(|member| member.addresses.iter().copied())
    }

    /// The namespaces that have pods.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let first_from = |name: &str| Some(self.pods.range(key(name, "")..).next()?.0.0.as_str());
        iter::successors(first_from(""), move |last| first_from(&format!("{last}\0")))
    }

    pub fn labels_of(&self, namespace: &str) -> Option<&Labels> {
        self.namespaces.get(&key("", namespace)).map(Arc::as_ref)
    }

    /// The pods that some node may still take an address for.
    pub fn recent_listers(&self, address: IpAddr) -> impl Iterator<Item = &Member> {
        let departed = self.departed.iter().filter(move |(since, member)| {
            member.addresses.contains(&address) && since.elapsed() < GRACE
        });
        let present = self.listers.get(&address).into_iter().flatten();
        present.chain(departed.map(|(_, member)| member)).map(Arc::as_ref)
    }
}

type Difference<'a, T> = (&'a Key, Option<&'a Arc<T>>, Option<&'a Arc<T>>);

/// Each key whose object differs, with the old object and the new. Objects that the tables share
/// are not read.
fn differences<'a, T: Eq>(old: &'a Table<T>, new: &'a Table<T>) -> Vec<Difference<'a, T>> {
    let mut found = Vec::new();
    if old.ptr_eq(new) {
        return found;
    }
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    loop {
        let order = match (old.peek(), new.peek()) {
            (Some(a), Some(b)) if Arc::ptr_eq(a.1, b.1) => Ordering::Equal,
            (Some(a), Some(b)) => a.0.cmp(b.0),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let (gone, come) = (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge()));
        let Some((key, _)) = gone.or(come) else { return found };
        let [gone, come] = [gone, come].map(|entry| entry.map(|(_, object)| object));
        if gone != come {
            found.push((key, gone, come));
        }
    }
}
