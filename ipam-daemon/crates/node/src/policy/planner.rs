//! Works out what the kernel should enforce. It does no I/O.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipkeeper_dataplane::isolation::{Filter, IsolatedLink, Isolation};
use ipkeeper_kube::Table;
use ipkeeper_model::Family;
use ipkeeper_policy::{Member, Policy, Profile};

use super::directory::Directory;
use super::groups::Groups;
use super::local::{LocalPod, LocalPods};
use super::permits::Permits;
use crate::attach::Journal;
use crate::environment::{PolicyView, in_namespace};

#[derive(Default)]
pub struct Planner {
    pub local: LocalPods,
    policies: Table<Policy>,
    directory: Directory,
    groups: Groups,
    permits: Permits,
    /// The links that the dataplane has been told to isolate.
    isolated_links: HashSet<String>,
}

impl Planner {
    pub fn refresh(&mut self, view: &PolicyView, journal: &Journal) {
        if view.policies.is_empty() {
            *self = Self::default();
            return;
        }
        self.policies = view.policies.clone();
        let addresses = self.local.refresh(view, journal);
        let changed = self.directory.refresh(view, addresses);
        self.groups.update(&changed, &self.directory);
    }

    /// Takes in the cluster's changes, and the attachments of just one pod, which keeps its ADD short.
    pub fn refresh_for(&mut self, uid: &str, view: &PolicyView, journal: &Journal) {
        if !self.policies.ptr_eq(&view.policies) {
            return self.refresh(view, journal);
        }
        let mut addresses = self.directory.local().clone();
        addresses.extend(self.local.refresh_pod(view, journal, uid));
        let changed = self.directory.refresh(view, addresses);
        self.groups.update(&changed, &self.directory);
    }

    pub fn isolation(&mut self) -> Isolation {
        let families = self.families();
        let Self { local, directory, groups, permits, .. } = self;
        permits.begin_pass(&families);
        let mut filters_of = |pod| permits.filters(pod, |it| groups.id_of(it, directory));
        let links = local.by_uid.values().flat_map(|pod| links_of(pod, || filters_of(pod)));
        let links = Vec::from_iter(links);
        let expected = local.expected(directory.starting_pods());
        let expected = expected.iter().flat_map(filters_of).collect();
        self.isolated_links = links.iter().map(|link| link.name.clone()).collect();
        Isolation { links, expected, groups: groups.take_used(&permits.end_pass()), families }
    }

    /// What a pod adds to the last isolation. `None` if it changes more than that.
    pub fn addition(&mut self, uid: &str) -> Option<Isolation> {
        let families = self.families();
        let Self { local, directory, groups, permits, isolated_links, .. } = self;
        let pod = local.by_uid.get(uid)?;
        let is_known = pod.routed_links().any(|link| isolated_links.contains(link));
        if isolated_links.is_empty() || is_known || families != permits.families() {
            return None;
        }
        let links = links_of(pod, || permits.filters(pod, |it| groups.id_of(it, directory)));
        isolated_links.extend(links.iter().map(|link| link.name.clone()));
        Some(Isolation { links, expected: Vec::new(), groups: groups.take_changed(), families })
    }

    /// Those in which the node has pods. No rule is made for another.
    fn families(&self) -> Vec<Family> {
        let families: BTreeSet<_> = self.directory.local_addresses().map(Family::of).collect();
        Vec::from_iter(families)
    }

    /// The addresses of the pods that must see who calls them, among those that `is_hidden_from`
    /// accepts.
    pub fn discerning_pods(&self, is_hidden_from: impl Fn(IpAddr) -> bool) -> BTreeSet<IpAddr> {
        let mut found = BTreeSet::new();
        for namespace in self.directory.namespaces() {
            let policies = in_namespace(&self.policies, namespace);
            let policies: Vec<_> = policies.filter(|it| it.tells_callers_apart()).collect();
            if policies.is_empty() {
                continue;
            }
            let is_selected = |address: &IpAddr| {
                let pod = self.directory.pod_at(*address);
                pod.is_some_and(|pod| policies.iter().any(|policy| policy.selects(pod)))
            };
            let hidden = self.directory.addresses_in(namespace).filter(|it| is_hidden_from(*it));
            found.extend(hidden.filter(is_selected));
        }
        found
    }

    /// Another pod that other nodes may still take the address for, if some peer of a policy covers
    /// that pod and not this one. The next replica of a workload mostly has none.
    pub fn trusted_predecessor(
        &self,
        address: IpAddr,
        (uid, profile): (&str, Option<&Profile>),
    ) -> Option<&Member> {
        let new = profile.map(|pod| (pod, self.directory.labels_of(&pod.namespace)));
        let mut others = self.directory.recent_listers(address).filter(|other| other.uid != uid);
        others.find(|Member { profile: old, .. }| {
            let old_labels = self.directory.labels_of(&old.namespace);
            let peers = self.policies.values().flat_map(|policy| policy.pod_peers());
            let mut trusting = peers.filter(|peer| peer.matches(old, old_labels));
            trusting.any(|peer| !new.is_some_and(|(new, labels)| peer.matches(new, labels)))
        })
    }
}

fn links_of(pod: &LocalPod, mut filters: impl FnMut() -> Vec<Filter>) -> Vec<IsolatedLink> {
    let of_link = |name: &str| {
        let link = |filter| IsolatedLink { name: name.to_owned(), filter };
        Vec::from_iter(filters().into_iter().map(link))
    };
    pod.routed_links().flat_map(of_link).collect()
}
