//! A load balancer for each LoadBalancer Service, under a finalizer.

use std::sync::Arc;
use std::time::Duration;

use futures::join;
use ipkeeper_cloud::{BalancerNode, ErrorKind, LoadBalancers};
use ipkeeper_kube::{Cache, Decoded, existing, numerous, read_object};
use ipkeeper_model::Reason;
use k8s_openapi::api::core::v1::{LoadBalancerIngress, Service};
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;

use crate::args::CloudLoop;
use crate::context::LoopContext;
use crate::error::{Error, Result};
use crate::jobs::Jobs;
use crate::orphaned_balancers::sweep;
use crate::service_view::{
    FINALIZER, ServiceView, UdpEndpoints, backends, shown, status_for, status_of,
};

/// How often a balancer is compared with its Service when neither has changed.
const RESYNC: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
struct BalancerLoop<'a> {
    context: &'a LoopContext,
    balancers: &'a dyn LoadBalancers,
}

pub async fn run(context: Arc<LoopContext>) {
    let Some(balancers) = context.cloud.load_balancers.as_deref() else { return };
    let balancer_loop = BalancerLoop { context: &context, balancers };
    let (services, slices) = (Cache::default(), Cache::default());
    join!(
        services.follow(Api::all(context.client.clone()), numerous(), ServiceView::of),
        slices.follow(Api::all(context.client.clone()), numerous(), UdpEndpoints::of),
        balancer_loop.schedule_jobs(&services, &slices),
        sweep(&context, balancers)
    );
}

impl BalancerLoop<'_> {
    async fn schedule_jobs(self, services: &Cache<ServiceView>, slices: &Cache<UdpEndpoints>) {
        let nodes = &self.context.nodes;
        let mut changes = services.changes().and(slices.changes()).and(nodes.changes());
        let mut jobs = Jobs::new(RESYNC);
        // Goals share one list, which also makes comparing them cheap.
        let mut shared = Arc::new(Vec::new());
        loop {
            changes.mark_seen();
            let fresh = backends(&nodes.synced_table().await);
            if fresh != *shared {
                shared = Arc::new(fresh);
            }
            let endpoints = slices.synced_table().await;
            for view in services.synced_table().await.values() {
                let goal = (view.with_endpoints(&endpoints), Arc::clone(&shared));
                jobs.offer(view.request.id.uid.clone(), goal, |(view, backends)| {
                    self.run_job(view, backends)
                });
            }
            drop(endpoints);
            tokio::select! {
                () = changes.changed() => {}
                _ = jobs.next() => {}
            }
        }
    }

    fn api(self, namespace: &str) -> Api<Decoded<Service>> {
        Api::namespaced(self.context.client.clone(), namespace)
    }

    async fn run_job(self, view: ServiceView, backends: Arc<Vec<BalancerNode>>) -> bool {
        let id = &view.request.id;
        let error = match self.sync(&view, &backends).await {
            Ok(()) => return true,
            Err(Error::Cluster(ipkeeper_store::Error::Conflict)) => return false,
            Err(error) => error,
        };
        self.context.failed(CloudLoop::Service, &format!("{}/{}", id.namespace, id.name), &error);
        // Retrying cannot mend a bad value. An edit of the Service starts a new job at once.
        matches!(error, Error::Cloud(error) if error.kind == ErrorKind::Invalid)
    }

    async fn sync(self, view: &ServiceView, backends: &[BalancerNode]) -> Result<()> {
        let mut request = view.request.clone();
        let fresh = read_object(&self.api(&request.id.namespace), &request.id.name).await?;
        // If the cache is behind, stop here. A new job starts when it catches up.
        let same = |fresh: &Service| {
            ServiceView::of(fresh.clone())
                .is_some_and(|now| (now.wanted, &now.request.id) == (view.wanted, &request.id))
        };
        let Some(service) = fresh.filter(same) else {
            return Err(ipkeeper_store::Error::Conflict.into());
        };
        request.id.shown = shown(&service);
        let subject = service.object_ref(&());
        let warn = |error: &ipkeeper_cloud::Error| {
            self.context
                .events
                .warn(subject.clone(), &error.diagnosis(Reason::SyncLoadBalancerFailed))
        };
        if !view.wanted {
            self.balancers.delete(&request.id).await.inspect_err(warn)?;
            self.set_status(&service, &[]).await?;
            self.set_finalizer(&service, false).await?;
            self.context.announce(
                subject,
                Reason::DeletedLoadBalancer,
                &format!("deleted the load balancer of {}", request.id.name),
            );
            return Ok(());
        }
        self.set_finalizer(&service, true).await?;
        let balanced = self.balancers.ensure(&request, backends).await.inspect_err(warn)?;
        for warning in &balanced.warnings {
            self.context.events.warn(subject.clone(), warning);
        }
        if self.set_status(&service, &status_for(&balanced)).await? {
            self.context.announce(
                subject,
                Reason::EnsuredLoadBalancer,
                &format!("{} serves {}", balanced.id, request.id.name),
            );
        }
        Ok(())
    }

    async fn set_finalizer(self, service: &Service, present: bool) -> Result<()> {
        if service.finalizers().iter().any(|name| name == FINALIZER) == present {
            return Ok(());
        }
        let edit = if present { "finalizers" } else { "$deleteFromPrimitiveList/finalizers" };
        let patch =
            Patch::Strategic(json!({"metadata": {"uid": service.uid(), edit: [FINALIZER]}}));
        let api = self.api(&service.namespace().unwrap_or_default());
        existing(api.patch(&service.name_any(), &PatchParams::default(), &patch)).await?;
        Ok(())
    }

    /// Returns whether it changed.
    async fn set_status(self, service: &Service, ingress: &[LoadBalancerIngress]) -> Result<bool> {
        if status_of(service) == ingress {
            return Ok(false);
        }
        let patch = Patch::Merge(
            json!({"metadata": {"uid": service.uid()}, "status": {"loadBalancer": {"ingress": ingress}}}),
        );
        let api = self.api(&service.namespace().unwrap_or_default());
        existing(api.patch_status(&service.name_any(), &PatchParams::default(), &patch)).await?;
        Ok(true)
    }
}
