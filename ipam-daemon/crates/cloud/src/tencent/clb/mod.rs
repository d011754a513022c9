//! A Cloud Load Balancer for each LoadBalancer Service.

mod annotations;
mod balancer;
mod health;
mod listeners;
mod order;
mod protocol;
mod spec;
mod targets;

use async_trait::async_trait;
use ipkeeper_model::{Diagnosis, Reason};

use self::balancer::{Balancer, CLUSTER_TAG, Force, SERVICE_TAG};
use self::listeners::ClbEditor;
use self::spec::ClbSpec;
use self::targets::ChosenInstances;
use super::api::retry_if_unsure;
use super::connection::Tencent;
use super::instances;
use crate::{
    Adoption, BalancerNode, BalancerRequest, BalancerStatus, LoadBalancers, MarkedBalancer,
    Outcome, Result, ServiceRef,
};

#[async_trait]
impl LoadBalancers for Tencent {
    async fn ensure(
        &self,
        service: &BalancerRequest,
        backends: &[BalancerNode],
    ) -> Result<BalancerStatus> {
        let spec = ClbSpec::of(service)?;
        retry_if_unsure(|| self.sync(service, &spec, backends)).await
    }

    async fn delete(&self, service: &ServiceRef) -> Result<()> {
        retry_if_unsure(|| async {
            for balancer in self.balancers_of(service).await? {
                self.delete_balancer(&balancer.id, Force::Yes).await?;
            }
            Ok(())
        })
        .await
    }

    async fn marked(&self) -> Result<Vec<MarkedBalancer>> {
        let describe = |balancer: Balancer| {
            Some(MarkedBalancer {
                service_uid: balancer.tag(SERVICE_TAG)?.to_owned(),
                is_ours: self.mark.uid.covers(balancer.cluster_uid()),
                id: balancer.id,
            })
        };
        Ok(self.marked_balancers().await?.into_iter().filter_map(describe).collect())
    }

    async fn delete_unless_in_use(&self, id: &str) -> Result<()> {
        self.delete_balancer(id, Force::No).await
    }
}

fn warning(cause: impl Into<String>, fix: impl Into<String>) -> Diagnosis {
    Diagnosis::new(Reason::LoadBalancerNeedsAttention, cause, fix)
}

impl Tencent {
    async fn sync(
        &self,
        request: &BalancerRequest,
        spec: &ClbSpec,
        backends: &[BalancerNode],
    ) -> Result<BalancerStatus> {
        let (service, mut warnings) = (&request.id, spec.warnings.clone());
        let mut found = self.balancers_of(service).await?.into_iter();
        let balancer = match found.next() {
            Some(balancer) => balancer,
            None => self.buy(service, spec).await?,
        };
        let balancer = self.wait_until_running(balancer).await?;
        balancer.refuse_immutable_changes(spec)?;
        let id = &balancer.id;
        warnings.extend(found.map(|extra| {
            warning(
                format!("{} is tagged for this Service too, but {id} serves it", extra.id),
                "delete it",
            )
        }));
        if let Err(error) = self.add_missing_tags(&balancer, service).await {
            let error =
                error.context(format_args!("{id} works, but cannot be tagged as this cluster's"));
            warnings.push(warning(error.cause, error.fix));
        }
        let chosen = self.choose_instances(request, spec, backends, &mut warnings).await?;
        let editor = ClbEditor { client: &self.client, id, spec };
        editor.sync_listeners().await?;
        editor.sync_targets(&chosen).await?;
        Ok(BalancerStatus {
            ingress: balancer.ingress(),
            id: balancer.id,
            proxied: !spec.hosts.is_empty(),
            warnings,
        })
    }

    async fn choose_instances(
        &self,
        service: &BalancerRequest,
        spec: &ClbSpec,
        backends: &[BalancerNode],
        warnings: &mut Vec<Diagnosis>,
    ) -> Result<ChosenInstances> {
        let (key, value) = &spec.node_label;
        let mut nodes: Vec<_> =
            backends.iter().filter(|backend| backend.labels.get(key) == Some(value)).collect();
        if nodes.is_empty() {
            warnings.push(warning(
                "the CLB has no backends",
                format!("add one with `kubectl label node NODE {key}={value}`"),
            ));
        }
        // If no node is ready, the control plane is more likely down than every pod, so all stay.
        if nodes.iter().any(|backend| backend.ready) {
            nodes.retain(|backend| backend.ready);
        }
        let refs: Vec<_> = nodes.iter().map(|backend| backend.node.clone()).collect();
        let cvms = self.instances_by_address(&refs).await?;
        let cvm_of = instances::by_address(&cvms);
        let mut chosen = ChosenInstances::default();
        for BalancerNode { node, .. } in nodes {
            let serves_udp =
                service.health_check_node_port.is_none() || service.udp_nodes.contains(&node.name);
            let by_address = || cvm_of(node).map(|cvm| cvm.instance_id.as_str());
            match instances::instance_id(node).or_else(by_address) {
                Some(id) => {
                    chosen.instances.insert(id.to_owned());
                    chosen.udp_instances.extend(serves_udp.then(|| id.to_owned()));
                }
                None => {
                    chosen.unresolved.extend(&node.addresses);
                    warnings.push(warning(
                        format!("no instance is known for the node {}", node.name),
                        "see its events",
                    ));
                }
            }
        }
        Ok(chosen)
    }

    async fn own_balancers(&self) -> Result<Vec<Balancer>> {
        let mut balancers = self.marked_balancers().await?;
        balancers.retain(|balancer| self.mark.uid.covers(balancer.cluster_uid()));
        Ok(balancers)
    }

    /// A CLB gets a cluster's UID only from its Service. With that UID and no Service, it would be
    /// deleted while it may still serve.
    pub(super) async fn balancers_left_alone(
        &self,
        adoption: &Adoption,
    ) -> Result<Vec<(String, Outcome)>> {
        if adoption.matching.is_some() {
            return Ok(Vec::new());
        }
        let why =
            format!("to hand it to a Service, set its tag {SERVICE_TAG} to the Service's UID");
        let kept = |balancer: &Balancer| (balancer.label(), Outcome::Kept(why.clone()));
        Ok(self.own_balancers().await?.iter().map(kept).collect())
    }

    pub(super) async fn clean_balancers(&self, dry_run: bool) -> Result<Vec<(String, Outcome)>> {
        let mut outcomes = Vec::new();
        for balancer in self.own_balancers().await? {
            let outcome = Outcome::of(
                dry_run,
                retry_if_unsure(|| self.delete_balancer(&balancer.id, Force::Yes)),
            )
            .await;
            outcomes.push((balancer.label(), outcome));
        }
        let Some(key) = &self.cluster.clb_tag_key else { return Ok(outcomes) };
        for balancer in self.balancers_tagged(key, &self.cluster.clb_name_prefix).await? {
            if balancer.tag(CLUSTER_TAG) != Some(self.mark.stem()) {
                let why = format!(
                    "it has this name prefix, but not the tag {CLUSTER_TAG}={}",
                    self.mark.stem()
                );
                outcomes.push((balancer.label(), Outcome::Kept(why)));
            }
        }
        Ok(outcomes)
    }
}
