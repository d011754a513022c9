//! Gets a grant for an interface: ahead of the kubelet's call where possible, and else during it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ipkeeper_model::{Owner, Pod, Reason};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::allocate::{Acquirer, PodCidrs, Resolver, Taken, Wanted};
use crate::attach::Journal;
use crate::environment::Environment;
use crate::failure::{Failure, Retry};
use crate::grant::Grant;
use crate::interface::Interface;
use crate::locks::{PodLock, PodLocks};
use crate::reclaim::Schedule;
use crate::this_node::ThisNode;
use crate::waiting::Waiting;

const READINESS_POLL: Duration = Duration::from_millis(100);

/// What an interface gets if it asks for no fixed address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    /// Nothing, because another plugin serves it or its ADD is still to come.
    None,
    PodCidr {
        with_network: bool,
    },
}

/// What the attempts for one interface have found out and taken so far.
#[derive(Default)]
pub struct Progress {
    pub owner: Option<Owner>,
    /// These are undone if the interface cannot be wired.
    pub taken: Vec<Taken>,
}

pub struct Preparer {
    environment: Arc<dyn Environment>,
    resolver: Resolver,
    acquirer: Acquirer,
    pod_cidrs: PodCidrs,
    journal: Journal,
    node: ThisNode,
    wait_for_cloud: bool,
}

impl Preparer {
    pub fn new(
        environment: Arc<dyn Environment>,
        (resolver, acquirer, pod_cidrs): (Resolver, Acquirer, PodCidrs),
        journal: Journal,
        node: ThisNode,
        wait_for_cloud: bool,
    ) -> Self {
        Self { environment, resolver, acquirer, pod_cidrs, journal, node, wait_for_cloud }
    }

    /// Makes one attempt. `None` means that the interface is left to the fallback.
    pub(super) async fn prepare(
        &self,
        pod: &PodLock,
        interface: &Interface,
        fallback: Fallback,
        progress: &mut Progress,
    ) -> Result<Option<Grant>, Failure> {
        if let Some((grant, had_sandbox)) = self.journal.get(pod.key(), &interface.name) {
            if grant.boot_id == self.node.boot_id && interface.network.suits(&grant) {
                if !had_sandbox {
                    self.check_delivered(&grant).await?;
                }
                return Ok(Some(grant));
            }
            self.journal.end(pod, &grant).await?;
        }
        if let Some(failure) = self.environment.not_ready() {
            return Err(failure);
        }
        let Wanted { resolved, mac } =
            self.resolver.resolve(interface, fallback == Fallback::None).await?;
        let addresses = match (resolved, fallback) {
            (None, Fallback::None) => return Ok(None),
            // It would be in the same network as the first, which is never what was meant.
            (None, _) if !interface.is_primary() => {
                let Interface { name, network, .. } = interface;
                let cause = format!("the network {} names no addresses for {name}", network.name);
                return Err(Failure::invalid(
                    cause,
                    "give it a \"pool\", a \"subnet\" or a \"range\"",
                ));
            }
            (None, Fallback::PodCidr { with_network }) => self.pod_cidrs.allocate(with_network)?,
            (Some(_), _) if !interface.pod.is_live() => {
                let (cause, fix) = ("the pod is being stopped", "nothing needs doing");
                return Err(Failure::transient(Reason::PodStopping, cause, fix).retry(Retry::Never));
            }
            (Some(resolved), _) => {
                progress.owner = Some(resolved.request.owner.clone());
                let (addresses, taken) =
                    self.acquirer.acquire(pod, interface, &resolved, mac).await?;
                progress.taken = taken;
                addresses
            }
        };
        let grant = Grant {
            pod: interface.id.clone(),
            ifname: interface.name.clone(),
            boot_id: self.node.boot_id.clone(),
            since: Timestamp::now(),
            addresses,
            mac: mac.map(|mac| mac.0),
            for_guest: interface.pod.owner(&[]).is_virtual_machine(),
            attachment: None,
        };
        self.journal.prepare(pod, grant.clone());
        self.check_delivered(&grant).await?;
        Ok(Some(grant))
    }

    /// Takes back a grant that could not be wired, if this ADD made it. A grant from before stays,
    /// so that the pod's next sandbox gets the same addresses.
    pub(super) async fn undo(&self, pod: &PodLock, grant: &Grant, progress: Progress) {
        let is_new = !progress.taken.is_empty() || grant.claims().next().is_none();
        if is_new && self.journal.end(pod, grant).await.is_ok() {
            self.acquirer.untake(pod, progress.taken).await;
        }
    }

    /// In a cloud, an address works only once the controller has had it sent to this node.
    async fn check_delivered(&self, grant: &Grant) -> Result<(), Failure> {
        if !self.wait_for_cloud {
            return Ok(());
        }
        let (held, node) = (self.environment.claims().held().await, &self.node.name);
        for (address, terms) in grant.claims() {
            let claim = held.iter().find(|claim| claim.address == address);
            let delivery = claim.and_then(|claim| claim.delivery());
            let current = delivery.filter(|it| it.node == *node && it.epoch == terms.epoch);
            let failure = match current.map(|delivery| &delivery.error) {
                Some(None) => continue,
                Some(Some(error)) => Failure::transient(
                    Reason::CloudRefused,
                    format!("the cloud does not deliver {address}: {error}"),
                    "the controller goes on trying",
                ),
                None => Failure::transient(
                    Reason::CloudPending,
                    format!("the cloud does not deliver {address} to node {node} yet"),
                    "wait; if this lasts, check that the ipkeeper controller runs with --cloud-provider",
                ),
            };
            return Err(failure.retry(Retry::UntilDeadline));
        }
        Ok(())
    }

    /// Prepares each pod once, as soon as it is bound, so that its ADD finds nothing left to ask.
    pub async fn prepare_bound_pods(
        self: &Arc<Self>,
        locks: &PodLocks,
        waiting: &Arc<Waiting>,
        schedule: &Arc<Schedule>,
    ) -> Infallible {
        let mut changes = self.environment.pods().changes();
        while self.environment.not_ready().is_some() {
            sleep(READINESS_POLL).await;
        }
        let mut seen = HashSet::new();
        loop {
            for pod in self.newly_bound(&mut seen) {
                let Some(lock) = locks.try_lock(&pod.uid) else { continue };
                let (preparer, waiting, schedule) =
                    (self.clone(), waiting.clone(), schedule.clone());
                tokio::spawn(async move {
                    let (interface, progress) = (Interface::primary(pod), &mut Progress::default());
                    let prepared = preparer.prepare(&lock, &interface, Fallback::None, progress);
                    if let Err(failure) = prepared.await {
                        waiting.report(&interface, &failure);
                    }
                    schedule.soon();
                });
            }
            changes.changed().await;
        }
    }

    fn newly_bound(&self, seen: &mut HashSet<String>) -> Vec<Pod> {
        let pods = self.environment.pods().bound().unwrap_or_default();
        let uids: HashSet<_> = pods.iter().map(|pod| pod.uid.as_str()).collect();
        seen.retain(|uid| uids.contains(uid.as_str()));
        self.resolver.retain(|uid| uids.contains(uid));
        let unseen =
            pods.iter().filter(|pod| !seen.contains(&pod.uid) && seen.insert(pod.uid.clone()));
        // A pod with an address is running already, perhaps under another plugin.
        unseen
            .filter(|pod| pod.addresses.is_empty() && pod.is_live() && !pod.is_static)
            .cloned()
            .collect()
    }
}
