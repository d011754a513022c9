//! A workload with its pods and its claims.

use std::{rc::Rc, sync::Arc};

use ipkeeper_model::{Kind, Owner, PoolRef};
use ipkeeper_store::Stored;

use super::Asked;
use crate::{
    snapshot::Chain,
    views::{PodView, WorkloadView},
};

pub struct Group<'a> {
    /// With no slot or network, and with the UID of the newest object of that name.
    pub owner: Owner,
    pub head: Head<'a>,
    /// What its next pod will ask for. `None` where the owner is gone or is never read.
    pub declared: Option<Rc<Asked>>,
    /// Its pods that have not finished, oldest first.
    pub members: Vec<Member<'a>>,
    pub claims: Vec<&'a Arc<Stored>>,
}

/// The object that owns a group.
#[derive(Clone, Copy)]
pub enum Head<'a> {
    Workload(Kind, Option<&'a Arc<WorkloadView>>),
    Pod(Option<&'a Arc<PodView>>),
    /// A kind that is never read.
    Unknown,
}

pub struct Member<'a> {
    pub pod: &'a Arc<PodView>,
    pub owner: Owner,
    pub chain: Rc<Chain>,
    pub asked: Rc<Asked>,
    /// The claims that name the pod as their holder, on any of its interfaces.
    pub held: Vec<&'a Arc<Stored>>,
}

/// False for a claim that a network's configuration or the runtime asked for.
pub fn is_by_annotation(claim: &Stored) -> bool {
    claim.owner.network.is_empty() && claim.pool != PoolRef::Requested
}

impl<'a> Group<'a> {
    pub fn workload(&self) -> Option<&'a Arc<WorkloadView>> {
        if let Head::Workload(_, view) = self.head { view } else { None }
    }

    pub fn live(&self) -> impl DoubleEndedIterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| member.pod.is_live())
    }

    pub fn member(&self, uid: &str) -> Option<&Member<'a>> {
        self.members.iter().find(|member| member.pod.uid == uid)
    }
}

impl<'a> Member<'a> {
    pub fn revision(&self) -> u64 {
        self.pod.revision.unwrap_or(self.chain.revision)
    }

    pub fn held_by_annotation(&self) -> impl Iterator<Item = &'a Arc<Stored>> {
        self.held.iter().copied().filter(|claim| is_by_annotation(claim))
    }
}
