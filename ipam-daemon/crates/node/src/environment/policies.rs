//! The cluster's NetworkPolicies, and the pods and namespaces that they can name.
//!
//! Those are followed only while a policy exists. A daemon that enforces nothing follows just its
//! own node's pods, to warn them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ipkeeper_kube::{Cache, Changes, Labels, Table, key, list_pages, numerous};
use ipkeeper_policy::{Member, Policy, Profile};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time::timeout;

/// Listing every pod is dear, so a policy that is deleted and made again does not repeat it.
const LINGER: Duration = Duration::from_secs(30);
/// The longest that an ADD waits for the API server, which may be away.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Policies {
    client: Client,
    node: String,
    pub are_enforced: bool,
    policies: Cache<Policy>,
    pods: Cache<Member>,
    namespaces: Cache<Labels>,
}

/// What the watches show at one moment.
#[derive(Default)]
pub struct PolicyView {
    pub policies: Table<Policy>,
    pub pods: Table<Member>,
    pub namespaces: Table<Labels>,
}

impl Policies {
    pub(super) fn new(client: Client, node: &str, are_enforced: bool) -> Self {
        let (policies, pods, namespaces) = Default::default();
        Self { client, node: node.to_owned(), are_enforced, policies, pods, namespaces }
    }

    pub(super) async fn follow(&self) {
        let (api, config) = (Api::all(self.client.clone()), numerous());
        tokio::join!(self.policies.follow(api, config, |it| Some(Policy::new(it))), async {
            loop {
                self.until_any(true).await;
                tokio::select! {
                    () = self.follow_pods_and_namespaces() => return,
                    () = self.until_long_unused() => {}
                }
                self.pods.forget();
                self.namespaces.forget();
            }
        });
    }

    async fn until_any(&self, wanted: bool) {
        let mut changes = self.policies.changes();
        while self.table().is_none_or(|table| table.is_empty() == wanted) {
            changes.changed().await;
        }
    }

    async fn until_long_unused(&self) {
        self.until_any(false).await;
        while timeout(LINGER, self.until_any(true)).await.is_ok() {
            self.until_any(false).await;
        }
    }

    async fn follow_pods_and_namespaces(&self) {
        let profiles = Mutex::new(Profiles::default());
        let member = |pod: Pod| {
            let is_here = pod.spec.as_ref()?.node_name.as_ref() == Some(&self.node);
            let mut member = Member::of(pod).filter(|it| is_here || !it.addresses.is_empty())?;
            member.profile = profiles.lock().shared(member.profile);
            Some(member)
        };
        let pods = Api::all(self.client.clone());
        if !self.are_enforced {
            let here =
                Config::default().any_semantic().fields(&format!("spec.nodeName={}", self.node));
            return self.pods.follow(pods, here, member).await;
        }
        let labels =
            |it: PartialObjectMeta<Namespace>| Some(it.metadata.labels.unwrap_or_default());
        tokio::join!(
            self.namespaces.follow(Api::all(self.client.clone()), numerous(), labels),
            self.pods.follow(pods, numerous(), member),
        );
    }

    /// A policy that has never been readable isolates its whole namespace.
    fn table(&self) -> Option<Table<Policy>> {
        let mut table = self.policies.table()?;
        for (key, object) in self.policies.unreadable().iter() {
            if !table.contains_key(key) {
                let stand_in = Policy::unreadable(&key.0, &key.1, object.cause.clone());
                table.insert_mut(key.clone(), Arc::new(stand_in));
            }
        }
        Some(table)
    }

    /// `None` until all that the policies need has been read.
    pub fn view(&self) -> Option<PolicyView> {
        let policies = self.table()?;
        if policies.is_empty() {
            return Some(PolicyView::default());
        }
        let namespaces =
            if self.are_enforced { self.namespaces.table()? } else { Table::default() };
        Some(PolicyView { policies, pods: self.pods.table()?, namespaces })
    }

    pub fn changes(&self) -> Changes {
        self.policies.changes().and(self.pods.changes()).and(self.namespaces.changes())
    }

    /// The watch without which no pod may start.
    pub(super) fn required(&self) -> Changes {
        if self.are_enforced { self.policies.changes() } else { Changes::default() }
    }

    /// Gives the watch of all pods a moment to show one that another watch has shown.
    pub async fn await_pod(&self, namespace: &str, name: &str, uid: &str) {
        let mut changes = self.pods.changes();
        let shown = async {
            while self.pods.get(namespace, name).is_none_or(|member| member.uid != uid) {
                changes.changed().await;
            }
        };
        let _ = timeout(PATIENCE, shown).await;
    }

    /// Whether the API server is known to have other policies for a namespace than the watch has
    /// shown. After an outage, a new pod may be read seconds before this watch has resumed.
    pub async fn lag_behind(&self, namespace: &str) -> bool {
        if self.policies.changes().statuses().iter().all(|watch| watch.fault.is_none()) {
            return false;
        }
        let api = Api::namespaced(self.client.clone(), namespace);
        let list = list_pages(&api, ListParams::default(), |it| Some(Policy::new(it)));
        let Ok(Ok(listed)) = timeout(PATIENCE, list).await else { return false };
        let shown = self.policies.table().unwrap_or_default();
        let is_shown =
            |it: &Policy| shown.get(&key(namespace, &it.name)).is_some_and(|s| **s == *it);
        !listed.items.iter().all(is_shown)
            || in_namespace(&shown, namespace).count()
                > listed.items.len() + listed.unreadable.len()
    }
}

/// The objects of one namespace, in the order of their names.
pub fn in_namespace<'a, T>(
    table: &'a Table<T>,
    namespace: &'a str,
) -> impl Iterator<Item = &'a Arc<T>> {
    let from_first = table.range(key(namespace, "")..);
    from_first.take_while(move |(key, _)| key.0 == namespace).map(|(_, object)| object)
}

/// Lets replicas share one copy of their labels, which take most of a pod's memory.
#[derive(Default)]
struct Profiles {
    known: HashSet<Arc<Profile>>,
    used_at_last_sweep: usize,
}

impl Profiles {
    fn shared(&mut self, profile: Arc<Profile>) -> Arc<Profile> {
        if let Some(known) = self.known.get(&profile) {
            return Arc::clone(known);
        }
        if self.known.len() > 2 * self.used_at_last_sweep {
            self.known.retain(|known| Arc::strong_count(known) > 1);
            self.used_at_last_sweep = self.known.len();
        }
        self.known.insert(Arc::clone(&profile));
        profile
    }
}
