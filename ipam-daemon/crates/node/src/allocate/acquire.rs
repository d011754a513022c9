//! Performs the requests of an [`Acquisition`], which decides their order.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use ipkeeper_model::steps::{
    self, AcquireInput, AcquireOutcome, AcquireRequest, Acquisition, AddressInUse, Denial, Next,
    Occupant, Reply, StoreRequest, Undo,
};
use ipkeeper_model::{
    AddressSet, Candidates, Claim, Holder, Leased, Mac, Obstacle, Reason, Resolved, SetAside,
    pod_in_sentence,
};
use ipkeeper_store::{Error, Store, Stored, conflict_as_reply, perform, send};
use jiff::Timestamp;

use super::connections::connections;
use super::failover::{check_recorded, enforceable};
use super::free_addresses::believed_free;
use super::limit::LimitCheck;
use super::machine::Machine;
use super::public_address;
use crate::environment::Environment;
use crate::failure::{CniCode, Failure};
use crate::grant::GrantedAddress;
use crate::interface::Interface;
use crate::locks::{KeyedLocks, PodLock};
use crate::metrics::ClaimWrites;
use crate::this_node::ThisNode;

pub type Taken = steps::Taken<Stored>;

pub struct Acquirer {
    environment: Arc<dyn Environment>,
    machine: Arc<dyn Machine>,
    node: ThisNode,
    writes: ClaimWrites,
    namespace_turns: KeyedLocks<String>,
}

/// What the answers to one acquisition depend on.
struct Notes<'a> {
    candidates: &'a [Candidates],
    created: Vec<IpAddr>,
    /// The owner's claims that a search came across. A restored one may be in no index yet.
    owned: Vec<IpAddr>,
}

impl Acquirer {
    pub fn new(
        environment: Arc<dyn Environment>,
        machine: Arc<dyn Machine>,
        node: ThisNode,
        writes: ClaimWrites,
    ) -> Self {
        Self { environment, machine, node, writes, namespace_turns: KeyedLocks::default() }
    }

    fn store(&self) -> &dyn Store {
        self.environment.claims().store()
    }

    /// A failure keeps nothing, as far as the store can be reached.
    pub async fn acquire(
        &self,
        _: &PodLock,
        interface: &Interface,
        resolved: &Resolved,
        mac: Option<Mac>,
    ) -> Result<(Vec<GrantedAddress>, Vec<Taken>), Failure> {
        self.environment.claims().check_may_hold()?;
        let candidates = resolved.candidates();
        let candidates =
            &candidates.map_err(|it| Failure::refusing(it, &resolved.request.owner))?;
        let is_ours = !interface.network.ipam_only;
        // Only the node sees a routed pod's MAC, so any number of them may have the same.
        let mac = mac.filter(|_| is_ours && resolved.may_be_bridged());
        let failover = enforceable(self.environment.as_ref(), &interface.network, resolved)?;
        let by_default = resolved.request.request.by_default;
        let public_address = public_address::wanted(self.machine.as_ref(), interface, resolved)?;
        let lookup = self.environment.claims().lookup();
        let input = || {
            let leased = failover.map(Leased::from);
            let holder = Holder {
                routed: is_ours,
                mac,
                by_default,
                leased,
                public_address,
                ..self.node.holder(&interface.id)
            };
            AcquireInput { resolved, candidates, holder, lookup }
        };
        let (mut acquisition, mut next) = Acquisition::start(&input());
        let mut notes = Notes { candidates, created: Vec::new(), owned: Vec::new() };
        let mut limit = LimitCheck::new(self.environment.claims(), &self.namespace_turns, resolved);
        let taken = loop {
            next = match next {
                Next::Request(request) => {
                    if let AcquireRequest::Take(StoreRequest::Create(claim)) = &request {
                        notes.created.push(claim.address);
                    }
                    let reply = match limit.take_veto() {
                        Some(veto) => veto,
                        None => {
                            let reply = self.answer(&request, interface, resolved, &notes).await;
                            limit.review(&request, reply).await
                        }
                    };
                    if let Ok(Reply::Claim(Some(claim))) = &reply
                        && claim.owner.is(&resolved.request.owner)
                    {
                        notes.owned.push(claim.address);
                    }
                    acquisition.resume(&input(), reply)
                }
                Next::Done(AcquireOutcome::Won(taken)) => break taken,
                Next::Done(AcquireOutcome::Denied(denial)) => {
                    let allowance = limit.finish();
                    let failure = self.explain(denial, interface, resolved).await?;
                    return Err(Failure {
                        diagnosis: allowance.explain(failure.diagnosis),
                        ..failure
                    });
                }
                Next::Done(AcquireOutcome::Failed(failure)) => return Err(failure),
            };
        };
        taken.iter().try_for_each(|taken| check_recorded(failover, &taken.written))?;
        public_address::check_recorded(public_address, &taken)?;
        let granted = taken.iter().map(|taken| granted(resolved, &taken.written));
        Ok((granted.collect::<Result<_, _>>()?, taken))
    }

    /// Undoes takes that were never wired. What fails is given up when the pod goes.
    pub async fn untake(&self, _: &PodLock, taken: Vec<Taken>) {
        let (mut undo, mut next) = Undo::start(taken, Timestamp::now());
        while let Next::Request(request) = next {
            next = undo.resume(self.answer_undo(&request).await, Timestamp::now());
        }
    }

    async fn answer(
        &self,
        request: &AcquireRequest<Stored>,
        interface: &Interface,
        resolved: &Resolved,
        notes: &Notes<'_>,
    ) -> Result<Reply<Stored>, Failure> {
        let (claims, store) = (self.environment.claims(), self.store());
        Ok(match request {
            AcquireRequest::Store(request) => match (request, perform(store, request).await) {
                // The search goes on to the next address.
                (StoreRequest::Get(address), Err(Error::Unreadable(_))) => {
                    Reply::Unreadable(*address)
                }
                (_, reply) => reply?,
            },
            AcquireRequest::Take(write) => {
                conflict_as_reply(self.writes.count(send(store, write).await))?
            }
            AcquireRequest::Undo(request) => self.answer_undo(request).await?,
            AcquireRequest::HoldsClaims => {
                let pod = self.node.holder(&interface.id);
                claims.held().await.iter().any(|claim| claim.is_held_by(&pod)).into()
            }
            AcquireRequest::SampleOwned => {
                let (pod, held) = (self.node.holder(&interface.id), claims.held().await);
                let held = held.iter().filter(|claim| claim.is_held_by(&pod));
                let known = Vec::from_iter(held.map(|it| it.address).chain(notes.owned.clone()));
                let usable = Vec::from_iter(notes.candidates.iter().map(|it| it.usable.clone()));
                let (owner, usable) = (&resolved.request.owner, AddressSet::union_of(&usable));
                let sample = claims.of_owner(owner, &usable, &known).await?;
                Reply::Sample(sample.claims, sample.unread)
            }
            AcquireRequest::CheckMigration => self
                .environment
                .pools()
                .check_may_create(&resolved.pool, &resolved.request.owner)
                .await
                .map(|()| Reply::Done)?,
            AcquireRequest::ListSetAside => {
                let mut withheld = self.set_aside(resolved).await?.addresses().clone();
                if interface.network.has_ranges() {
                    let (pods, range) = (self.environment.pods(), resolved.pool.addresses());
                    withheld.add_all(&pods.unclaimed_in(&range).await?);
                }
                Reply::Addresses(withheld)
            }
            AcquireRequest::Survey(source, untried) => {
                let untried = untried.difference(&self.machine.granted());
                let free = believed_free(claims, resolved, *source, &untried).await?;
                free.map_or(Reply::No, Reply::Addresses)
            }
            AcquireRequest::MayBeWired(claim) => self.machine.may_be_wired(claim).await.into(),
            AcquireRequest::Probe(addresses) => {
                let new = addresses.iter().filter(|address| notes.created.contains(address));
                let by_pods = try_join_all(new.map(|it| self.other_pod_with(*it, interface)));
                let (by_machines, by_pods) =
                    tokio::try_join!(self.probe(addresses, interface, resolved), by_pods)?;
                Reply::InUse(by_machines.into_iter().chain(by_pods.into_iter().flatten()).collect())
            }
            AcquireRequest::Pause { round } => {
                let pause = Duration::from_millis(fastrand::u64(0..=10 * u64::from(*round)));
                tokio::time::sleep(pause).await;
                Reply::Done
            }
        })
    }

    /// Only an IPSubnet leaves alone what StaticIPs list.
    async fn set_aside(
        &self,
        Resolved { pool, request, .. }: &Resolved,
    ) -> Result<SetAside, Error> {
        if !pool.reference.is_subnet() {
            return Ok(SetAside::default());
        }
        self.environment.pools().set_aside_in(pool, &request.owner.namespace).await
    }

    async fn answer_undo(&self, request: &StoreRequest<Stored>) -> Result<Reply<Stored>, Error> {
        perform(self.store(), request).await.inspect_err(|error| {
            let address = match request {
                StoreRequest::Replace(claim, _) => claim.address,
                StoreRequest::Get(address) => *address,
                // A claim that is being deleted has no holder any more.
                _ => return,
            };
            tracing::warn!(%address, %error, "a claim stays held for now");
        })
    }

    async fn probe(
        &self,
        addresses: &[IpAddr],
        interface: &Interface,
        resolved: &Resolved,
    ) -> Result<Vec<AddressInUse>, Failure> {
        let connections = connections(addresses, &interface.network, resolved)?;
        let probes = addresses.iter().zip(connections).map(|(it, on)| self.machine.probe(*it, on));
        let answers = addresses.iter().zip(try_join_all(probes).await?);
        let in_use = answers.filter_map(|(&address, mac)| {
            let mac = mac?.to_string();
            tracing::warn!(%address, %mac, "another machine answers for a claimed address");
            Some(AddressInUse { address, by: Occupant::Machine(mac) })
        });
        Ok(in_use.collect())
    }

    /// An address that had no claim may be a delegate's, and such a pod answers no probe.
    async fn other_pod_with(
        &self,
        address: IpAddr,
        interface: &Interface,
    ) -> Result<Option<AddressInUse>, Failure> {
        let name = self.environment.pods().other_with(address, &interface.pod.uid).await?;
        Ok(name.map(|name| AddressInUse { address, by: Occupant::Pod(name) }))
    }

    async fn explain(
        &self,
        denial: Denial,
        interface: &Interface,
        resolved: &Resolved,
    ) -> Result<Failure, Error> {
        let owner = &resolved.request.owner;
        Ok(match denial {
            Denial::Refused(refusal) => Failure::refusing(refusal, owner),
            Denial::Hindered(Obstacle::Exhausted(pool, family)) => {
                let set_aside = self.set_aside(resolved).await?;
                let usable = resolved.pool.usable(&resolved.site);
                set_aside.exhaustion(owner, &pool, family, &usable).into()
            }
            Denial::Hindered(obstacle) => {
                self.environment.claims().explain(obstacle, &interface.pod, resolved).await
            }
            Denial::InUse(AddressInUse { address, by: Occupant::Pod(name) }) => {
                let is_visible = name.split_once('/').is_some_and(|it| owner.may_learn_of(it.0));
                let pod = pod_in_sentence(is_visible.then_some(&name));
                Failure::new(
                    Reason::AddressInUse,
                    CniCode::InUse,
                    format!("{address} is in use by {pod}, which another plugin gave it to"),
                    "ask for an address outside that plugin's ranges",
                )
            }
            Denial::InUse(AddressInUse { address, by: Occupant::Machine(mac) }) => Failure::new(
                Reason::AddressInUse,
                CniCode::InUse,
                format!("{address} is in use by another machine on the LAN, with MAC {mac}"),
                "take the address from that machine, or exclude it from the pool",
            ),
            Denial::Contended => Failure::contended(),
        })
    }
}

fn granted(resolved: &Resolved, claim: &Claim) -> Result<GrantedAddress, Failure> {
    let placement = resolved.pool.place(claim.address, &resolved.site)?;
    Ok(GrantedAddress {
        network: placement.network,
        gateway: placement.gateway,
        claim: Some(claim.into()),
        connection: resolved.pool.connection(claim.address, &resolved.site).into(),
    })
}
