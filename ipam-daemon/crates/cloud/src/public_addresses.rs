//! Floating IPs and EIPs for fixed addresses. The rules are the same for every cloud.
//!
//! Each step reads the cloud and makes one write, so a crash leaves nothing that the next read
//! cannot see.

use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use ipkeeper_model::PublicAddress;
use tokio::sync::Mutex;

use crate::public_selections::{Selection, Selections};
use crate::{Adoption, Error, ErrorKind, Leftover, Outcome, Result};

/// Replacing one address by another takes five.
const MOST_STEPS: usize = 12;
const KIND: &str = "public address";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// We allocated it, and we delete it.
    Allocated,
    /// It is the user's, and we only detach it.
    Borrowed,
}

/// What the cloud records of our use of a public address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PublicMark {
    pub fixed: IpAddr,
    /// The digest of the reservation's owner. The next owner of the fixed address must not inherit
    /// what firewalls allow this one.
    pub owner: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BoundTo {
    Nothing,
    Fixed(IpAddr),
    /// Where this fixed address was before it moved.
    FormerPlace(IpAddr),
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct PublicIp {
    pub id: String,
    pub revision: u64,
    /// `None` while the cloud is still choosing it.
    pub address: Option<IpAddr>,
    pub bound_to: BoundTo,
    pub marks: Vec<PublicMark>,
    /// A machine or another cluster has marked it.
    pub has_other_mark: bool,
    pub is_busy: bool,
}

/// A provider's calls. Each write may assume what the last `read` showed.
#[async_trait]
pub(crate) trait PublicIps: Send + Sync {
    /// The selected ones, or else those of the whole account, with only our marks.
    async fn read(&self, selection: Option<&Selection>) -> Result<Vec<PublicIp>>;
    /// Makes one that has the mark from the start. It fails if the fixed address cannot have one.
    async fn allocate(&self, mark: &PublicMark) -> Result<()>;
    /// An address has at most one mark of [`Origin::Allocated`], so such a mark replaces the last.
    async fn mark(&self, ip: &PublicIp, mark: &PublicMark) -> Result<()>;
    async fn unmark(&self, ip: &PublicIp, mark: &PublicMark) -> Result<()>;
    async fn bind(&self, ip: &PublicIp, fixed: IpAddr) -> Result<()>;
    async fn unbind(&self, ip: &PublicIp) -> Result<()>;
    async fn delete(&self, ip: &PublicIp) -> Result<()>;
}

/// What the holder of a fixed address asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicRequest {
    pub address: PublicAddress,
    /// The digest of the claim's owner, in hex.
    pub owner: String,
}

/// A public address that has our mark for a fixed one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MarkedPublic {
    pub fixed: IpAddr,
    /// `None` unless it is bound to that.
    pub bound: Option<IpAddr>,
}

/// Calls for different fixed addresses may run concurrently; calls for one never do.
#[derive(Clone)]
pub struct PublicAddresses {
    ips: Arc<dyn PublicIps>,
    /// Two claims that name one address at once would each find the other's mark.
    borrowing: Arc<Mutex<()>>,
    selections: Arc<Mutex<Selections>>,
}

enum Step<'a> {
    Done(Option<IpAddr>),
    Allocate(PublicMark),
    Mark(&'a PublicIp, PublicMark),
    Unmark(&'a PublicIp, &'a PublicMark),
    Bind(&'a PublicIp),
    Unbind(&'a PublicIp),
    Delete(&'a PublicIp),
}

impl PublicRequest {
    fn mark_for(&self, fixed: IpAddr) -> PublicMark {
        let origin = match self.address {
            PublicAddress::Allocate => Origin::Allocated,
            PublicAddress::Named(_) => Origin::Borrowed,
        };
        PublicMark { fixed, owner: self.owner.clone(), origin }
    }
}

impl PublicIp {
    fn name(&self) -> String {
        self.address.map_or_else(|| self.id.clone(), |address| address.to_string())
    }

    fn is_for(&self, fixed: IpAddr) -> bool {
        [BoundTo::Fixed(fixed), BoundTo::FormerPlace(fixed)].contains(&self.bound_to)
    }

    fn in_use(&self) -> Error {
        Error::new(ErrorKind::NotOurs, format!("something else uses {}", self.name()))
            .with_fix("detach it there, or name another in public_address")
    }
}

impl PublicAddresses {
    pub(crate) fn new(ips: Arc<dyn PublicIps>) -> Self {
        Self { ips, borrowing: Arc::default(), selections: Arc::default() }
    }

    async fn all(&self) -> Result<Vec<PublicIp>> {
        let all = self.ips.read(None).await?;
        let mut selections = self.selections.lock().await;
        selections.add_marked(&all);
        selections.has_listed = true;
        Ok(all)
    }

    /// Those that have a mark for the fixed address, and the one that is wanted for it.
    async fn near(&self, fixed: IpAddr, wanted: Option<&PublicRequest>) -> Result<Vec<PublicIp>> {
        if !self.selections.lock().await.has_listed {
            self.all().await?;
        }
        let wanted = wanted.map(|request| match request.address {
            PublicAddress::Named(address) => Selection::Address(address),
            PublicAddress::Allocate => Selection::Allocated(request.mark_for(fixed)),
        });
        let (selections, mut found) =
            (self.selections.lock().await.with(fixed, wanted), Vec::new());
        for selection in &selections {
            let mut ips = self.ips.read(Some(selection)).await?;
            ips.retain(|ip| found.iter().all(|earlier: &PublicIp| earlier.id != ip.id));
            found.append(&mut ips);
        }
        Ok(found)
    }

    pub async fn list(&self) -> Result<Vec<MarkedPublic>> {
        let all = self.all().await?;
        let marked = |(ip, &PublicMark { fixed, .. }): (&PublicIp, &_)| MarkedPublic {
            fixed,
            bound: ip.address.filter(|_| ip.bound_to == BoundTo::Fixed(fixed)),
        };
        Ok(marks(&all).map(marked).collect())
    }

    /// Binds what is wanted, and lets go of every other. Returns the address that is bound.
    pub async fn set(
        &self,
        fixed: IpAddr,
        wanted: Option<&PublicRequest>,
    ) -> Result<Option<IpAddr>> {
        let is_named = wanted.is_some_and(|it| it.address != PublicAddress::Allocate);
        let _turn = if is_named { Some(self.borrowing.lock().await) } else { None };
        let mut has_allocated = false;
        for _ in 0..MOST_STEPS {
            let near = self.near(fixed, wanted).await?;
            match next_step(&near, fixed, wanted)? {
                Step::Done(address) => {
                    self.selections.lock().await.settle(fixed, &near);
                    return Ok(address);
                }
                // The first is not listed yet.
                Step::Allocate(_) if has_allocated => break,
                Step::Allocate(mark) => {
                    self.ips.allocate(&mark).await?;
                    has_allocated = true;
                }
                Step::Mark(ip, mark) => self.ips.mark(ip, &mark).await?,
                Step::Unmark(ip, mark) => self.ips.unmark(ip, mark).await?,
                Step::Bind(ip) => self.ips.bind(ip, fixed).await?,
                Step::Unbind(ip) => self.ips.unbind(ip).await?,
                Step::Delete(ip) => {
                    self.ips.delete(ip).await?;
                    tracing::info!(address = ip.name(), %fixed, "released a public address");
                }
            }
        }
        Err(unsettled(fixed))
    }

    pub(crate) async fn cleanup(&self, dry_run: bool) -> Result<Vec<Leftover>> {
        let mut leftovers = Vec::new();
        for (ip, mark) in marks(&self.all().await?) {
            let is_ours_to_delete = mark.origin == Origin::Allocated;
            let removal = async { self.set(mark.fixed, None).await.map(drop) };
            let outcome =
                if is_ours_to_delete && !ip.is_for(mark.fixed) && ip.bound_to != BoundTo::Nothing {
                    Outcome::Kept("someone has bound it to something else".into())
                } else {
                    Outcome::of(dry_run, removal).await
                };
            let kind = if is_ours_to_delete { KIND } else { "public address binding" };
            leftovers.push(Leftover { kind, name: ip.name(), outcome });
        }
        Ok(leftovers)
    }

    /// No release has made a public address with no cluster UID, so only a take-over finds any.
    pub(crate) async fn adopt(&self, former: &Self, adoption: &Adoption) -> Result<Vec<Leftover>> {
        let mut adopted = Vec::new();
        if adoption.matching.is_some() {
            return Ok(adopted);
        }
        for (ip, mark) in marks(&former.all().await?) {
            let edit = async {
                self.ips.mark(ip, mark).await?;
                if mark.origin == Origin::Borrowed {
                    former.ips.unmark(ip, mark).await?;
                }
                Ok(())
            };
            let outcome = Outcome::of(adoption.dry_run, edit).await;
            adopted.push(Leftover { kind: KIND, name: ip.name(), outcome });
        }
        Ok(adopted)
    }
}

pub(crate) fn marks(all: &[PublicIp]) -> impl Iterator<Item = (&PublicIp, &PublicMark)> + Clone {
    all.iter().flat_map(|ip| ip.marks.iter().map(move |mark| (ip, mark)))
}

fn unsettled(fixed: IpAddr) -> Error {
    let cause = format!("the cloud is still working on the public address of {fixed}");
    Error::new(ErrorKind::Unavailable, cause)
}

fn next_step<'a>(
    all: &'a [PublicIp],
    fixed: IpAddr,
    wanted: Option<&PublicRequest>,
) -> Result<Step<'a>> {
    let mut ours = marks(all).filter(|(_, mark)| mark.fixed == fixed);
    if ours.clone().any(|(ip, _)| ip.is_busy) {
        return Err(unsettled(fixed));
    }
    let wanted_mark = wanted.map(|request| request.mark_for(fixed));
    // A named address is checked before the one that it replaces goes, in case of a typo.
    let chosen = match wanted.map(|it| it.address) {
        None => None,
        Some(PublicAddress::Named(address)) => Some(named(all, address, fixed)?),
        Some(PublicAddress::Allocate) => {
            let allocated = ours.clone().filter(|(_, mark)| Some(*mark) == wanted_mark.as_ref());
            allocated.map(|(ip, _)| ip).min_by_key(|ip| (!ip.is_for(fixed), &ip.id))
        }
    };
    if let Some((ip, mark)) =
        chosen.zip(wanted_mark.clone()).filter(|it| !it.0.marks.contains(&it.1))
    {
        return Ok(Step::Mark(ip, mark));
    }
    let is_chosen = |ip: &PublicIp| chosen.is_some_and(|chosen| chosen.id == ip.id);
    if let Some((ip, mark)) =
        ours.find(|(ip, mark)| !is_chosen(ip) || Some(*mark) != wanted_mark.as_ref())
    {
        let is_only_allocated = ip.marks.iter().all(|mark| mark.origin == Origin::Allocated);
        return Ok(match ip.bound_to {
            _ if is_chosen(ip) => Step::Unmark(ip, mark),
            _ if ip.is_for(fixed) => Step::Unbind(ip),
            BoundTo::Nothing if is_only_allocated => Step::Delete(ip),
            _ => Step::Unmark(ip, mark),
        });
    }
    let Some(ip) = chosen else { return Ok(wanted_mark.map_or(Step::Done(None), Step::Allocate)) };
    match ip.bound_to {
        BoundTo::Nothing => Ok(Step::Bind(ip)),
        BoundTo::Fixed(at) if at == fixed => Ok(Step::Done(ip.address)),
        BoundTo::FormerPlace(of) if of == fixed => Ok(Step::Unbind(ip)),
        _ => Err(ip.in_use()),
    }
}

fn named(all: &[PublicIp], address: IpAddr, fixed: IpAddr) -> Result<&PublicIp> {
    let Some(ip) = all.iter().find(|ip| ip.address == Some(address)) else {
        let cause = format!("the cloud account has no public address {address}");
        return Err(Error::new(ErrorKind::NotFound, cause)
            .with_fix("correct public_address, or write allocate"));
    };
    let is_free = ip.bound_to == BoundTo::Nothing
        && !ip.has_other_mark
        && ip.marks.iter().all(|mark| mark.fixed == fixed);
    if is_free || ip.is_for(fixed) { Ok(ip) } else { Err(ip.in_use()) }
}
