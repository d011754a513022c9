//! The gRPC service.

use std::sync::Arc;

use ipkeeper_proto::v1::{self, node_server::Node};
use tokio::sync::oneshot;
use tonic::{Request, Response, Status};

use super::daemon::Daemon;
use super::failure::Failure;
use super::request::{AddCall, attachment_id};

type Reply<T> = Result<Response<T>, Status>;

pub struct Service(pub Arc<Daemon>);

impl Service {
    /// A runtime kills a plugin that takes too long. The call then goes on to a clean end, and
    /// holds its locks until it gets there.
    async fn to_the_end<T, Call>(
        &self,
        verb: &'static str,
        call: impl FnOnce(Arc<Daemon>) -> Call,
    ) -> Reply<T>
    where
        T: Send + 'static,
        Call: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let (daemon, call) = (Arc::clone(&self.0), Box::pin(call(Arc::clone(&self.0))));
        let outcome = tokio::spawn(async move {
            let outcome = daemon.metrics.call(verb, call).await;
            daemon.schedule.soon();
            outcome
        });
        let outcome = outcome
            .await
            .map_err(|panic| Status::internal(format!("{verb} failed in the daemon: {panic}")))?;
        Ok(Response::new(outcome?))
    }
}

#[tonic::async_trait]
impl Node for Service {
    async fn add(&self, request: Request<v1::AddRequest>) -> Reply<v1::AddResponse> {
        let (_caller, gone) = oneshot::channel::<()>();
        let add = async move |daemon: Arc<Daemon>| {
            daemon.add(AddCall::try_from(request.into_inner())?, async { drop(gone.await) }).await
        };
        self.to_the_end("ADD", add).await
    }

    async fn del(&self, request: Request<v1::DelRequest>) -> Reply<v1::DelResponse> {
        let del = async move |daemon: Arc<Daemon>| {
            // What ADD refuses as a name was never added.
            if let Ok(id) = attachment_id(request.into_inner().attachment) {
                daemon.del(&id).await?;
            }
            Ok(v1::DelResponse {})
        };
        self.to_the_end("DEL", del).await
    }

    async fn check(&self, request: Request<v1::CheckRequest>) -> Reply<v1::CheckResponse> {
        let v1::CheckRequest { attachment, netns, addresses } = request.into_inner();
        let check = async move |daemon: Arc<Daemon>| {
            Ok(v1::CheckResponse {
                known: daemon.check(&attachment_id(attachment)?, &netns, &addresses).await?,
            })
        };
        self.to_the_end("CHECK", check).await
    }

    async fn gc(&self, request: Request<v1::GcRequest>) -> Reply<v1::GcResponse> {
        let v1::GcRequest { network, valid } = request.into_inner();
        let valid: Vec<_> =
            valid.into_iter().filter_map(|id| attachment_id(Some(id)).ok()).collect();
        let gc = async move |daemon: Arc<Daemon>| {
            daemon.gc(&network, &valid).await.map(|()| v1::GcResponse {})
        };
        self.to_the_end("GC", gc).await
    }

    async fn status(&self, _: Request<v1::StatusRequest>) -> Reply<v1::StatusResponse> {
        let daemon = &self.0;
        Ok(Response::new(v1::StatusResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            node: daemon.node.clone(),
            standalone: daemon.view().is_none(),
            not_ready: daemon.not_ready().map(Into::into),
            problems: daemon.problems().into_iter().map(Into::into).collect(),
        }))
    }

    async fn list(&self, _: Request<v1::ListRequest>) -> Reply<v1::ListResponse> {
        Ok(Response::new(self.0.list().await?))
    }

    async fn list_pools(&self, _: Request<v1::ListPoolsRequest>) -> Reply<v1::ListPoolsResponse> {
        Ok(Response::new(self.0.list_pools().await?))
    }

    async fn release(&self, request: Request<v1::ReleaseRequest>) -> Reply<v1::ReleaseResponse> {
        let v1::ReleaseRequest { address, force } = request.into_inner();
        let outcome = self.0.release(&address, force).await?;
        tracing::info!(force, "an operator's release: {outcome}");
        Ok(Response::new(v1::ReleaseResponse { outcome }))
    }

    async fn reserve(&self, request: Request<v1::ReserveRequest>) -> Reply<v1::ReserveResponse> {
        let created = self.0.reserve(request.into_inner().allocation.unwrap_or_default()).await?;
        Ok(Response::new(v1::ReserveResponse { created }))
    }
}
