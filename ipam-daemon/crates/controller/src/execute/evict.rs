//! Evictions, which go through the Eviction API so that disruption budgets hold.

use ipkeeper_kube::{Subject, existing};
use ipkeeper_model::steps::{EvictOutcome, EvictRequest, Evicting, Next, Reply};
use ipkeeper_model::{Diagnosis, Reason, Successor};
use ipkeeper_store::{Error, Stored, perform};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, EvictParams, PostParams, Preconditions},
    core::Status,
};
use tracing::info;

use super::executor::Executor;
use crate::action::Eviction;

impl Executor {
    pub(super) async fn evict(&self, eviction: &Eviction) -> Result<(), Error> {
        let handover = eviction.handover.as_ref().map(|handover| {
            let claims = handover.claims.iter().map(|claim| Stored::clone(claim));
            (handover.successor.clone(), claims.collect())
        });
        let (mut evicting, mut next) = Evicting::start(handover);
        loop {
            next = match next {
                Next::Request(request) => evicting.resume(self.answer(eviction, request).await?),
                Next::Done(EvictOutcome::Evicted) => break,
                Next::Done(EvictOutcome::Refused(refusal)) => return Err(Error::Refused(refusal)),
                Next::Done(EvictOutcome::Outdated) => return Err(Error::Conflict),
            };
        }
        info!(owner = %eviction.owner, "evicted: {}", eviction.message);
        let message = format!("evicted: {}", eviction.message);
        for subject in subjects(eviction) {
            self.events.note(subject, eviction.reason.clone(), &message);
        }
        Ok(())
    }

    async fn answer(
        &self,
        eviction: &Eviction,
        request: EvictRequest<Stored>,
    ) -> Result<Reply<Stored>, Error> {
        match request {
            EvictRequest::Store(request) => perform(&self.store, &request).await,
            EvictRequest::Confirm => {
                self.confirm(&eviction.preconditions).await.map(|()| Reply::Done)
            }
            EvictRequest::Evict { dry_run } => match self.request(eviction, dry_run).await {
                Err(Error::Refused(refusal)) => Ok(Reply::Refused(refusal)),
                other => other.map(|()| Reply::Done),
            },
            EvictRequest::ReportRefusal(refusal) => {
                let diagnosis = Diagnosis::new(
                    Reason::EvictionRefused,
                    format!("{}, but it cannot be evicted ({refusal})", eviction.message),
                    "relax its PodDisruptionBudget or delete the pod",
                );
                for subject in subjects(eviction).chain(waiting_successor(eviction)) {
                    self.events.warn(subject, &diagnosis);
                }
                Ok(Reply::Done)
            }
        }
    }

    async fn request(&self, eviction: &Eviction, dry_run: bool) -> Result<(), Error> {
        let pod = &eviction.pod;
        let this_pod =
            Preconditions { uid: Some(pod.object_uid().to_owned()), resource_version: None };
        let params = EvictParams {
            delete_options: Some(DeleteParams::default().preconditions(this_pod)),
            post_options: PostParams { dry_run, field_manager: None },
        };
        let api = Api::<Pod>::namespaced(self.evicting.clone(), &pod.namespace);
        let refusal = async {
            match api.evict(&pod.name, &params).await {
                Err(kube::Error::Api(status)) if is_about_a_budget(&status) => {
                    Ok(Some(status.message))
                }
                other => other.map(|_| None),
            }
        };
        existing(refusal).await?.map_or(Ok(()), |message| Err(Error::Refused(message)))
    }
}

/// An eviction's events go on the pod, and on its workload if it has one.
fn subjects(eviction: &Eviction) -> impl Iterator<Item = Subject> {
    let workload = (eviction.owner.uid != eviction.pod.uid).then(|| Subject::from(&eviction.owner));
    [Subject::from(&eviction.pod.facts)].into_iter().chain(workload)
}

/// The pod that a refusal keeps waiting. Its own daemon cannot know of the refusal.
fn waiting_successor(eviction: &Eviction) -> Option<Subject> {
    let Successor { pod_uid: uid, pod_name: name } = eviction.handover.as_ref()?.successor.clone();
    Some(Subject::from(&ipkeeper_model::Pod { uid, name, ..eviction.pod.facts.clone() }))
}

/// The API server answers 429 when it is overloaded too.
fn is_about_a_budget(status: &Status) -> bool {
    status.message.to_lowercase().replace(' ', "").contains("disruptionbudget")
}
