//! A node of a Kubernetes cluster. It follows its own pods and claims, and what is small or needed
//! for routes. Only NetworkPolicy makes it follow the pods of other nodes.

mod blocks;
mod claims;
mod defaults;
mod ip_node;
mod lists;
mod other_pods;
mod owned;
mod pods;
mod pools;
mod relay;
mod waits;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blocks::Blocks;
use claims::ClusterClaims;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use ip_node::OwnIpNode;
use ipkeeper_kube::{Changes, Credentials, Events, IpNodeView, NodeLeases, Subject};
use ipkeeper_model::{Diagnosis, Reason};
use other_pods::OtherPods;
use pods::ClusterPods;
use pools::ClusterPools;

use super::peers::Peers;
use super::policies::Policies;
use super::routers::Routers;
use super::traits::{Claims, Environment, NodeReport, Pods, Pools};
use super::vouched::Vouched;
use crate::args::Args;
use crate::failure::{Failure, Retry};
use crate::this_node::ThisNode;

/// A watch that fails for this long is more than a restart of the API server.
const LASTING_FAULT: Duration = Duration::from_secs(30);

pub struct Cluster {
    node: String,
    credentials: Credentials,
    events: Events,
    pods: ClusterPods,
    pools: ClusterPools,
    claims: ClusterClaims,
    peers: Arc<Peers>,
    vouched: Arc<Vouched>,
    ip_node: OwnIpNode,
    policies: Policies,
    leases: NodeLeases,
    routers: Routers,
    /// The watches that an ADD depends on.
    watches: Changes,
    has_service_cidr_flag: bool,
}

impl Cluster {
    pub fn new(credentials: Credentials, this_node: &ThisNode, args: &Args) -> Self {
        let (client, node) = (credentials.client(), this_node.name.as_str());
        let events = Events::new(client.clone(), "ipkeeper", Some(node));
        let peers = Arc::new(Peers::new(node, args.keeps_routes()));
        let leases = NodeLeases::new(client.clone(), &args.lease_namespace);
        let vouched = Arc::new(Vouched::new(leases.clone()));
        let others =
            OtherPods::new(client.clone(), Blocks::new(client.clone(), Arc::clone(&vouched)));
        let pods = ClusterPods::new(
            client.clone(),
            node,
            events.clone(),
            (Arc::clone(&peers), others),
            args,
        );
        let pools = ClusterPools::new(client.clone(), Arc::clone(&peers), Arc::clone(&vouched));
        let claims = ClusterClaims::new(
            client.clone(),
            this_node.clone(),
            Arc::clone(&peers),
            Arc::clone(&vouched),
        );
        let policies = Policies::new(client.clone(), node, args.network_policy);
        Self {
            node: node.to_owned(),
            watches: pods
                .changes()
                .and(vouched.changes())
                .and(claims.changes())
                .and(policies.required())
                .and(peers.node_changes())
                .and(pools.changes()),
            has_service_cidr_flag: !args.service_cidr.is_empty(),
            leases,
            vouched,
            routers: Routers::new(client.clone()),
            ip_node: OwnIpNode::new(client, Arc::clone(&peers)),
            credentials,
            events,
            pods,
            pools,
            policies,
            claims,
            peers,
        }
    }
}

#[async_trait]
impl Environment for Cluster {
    fn pods(&self) -> &dyn Pods {
        &self.pods
    }

    fn pools(&self) -> &dyn Pools {
        &self.pools
    }

    fn claims(&self) -> &dyn Claims {
        &self.claims
    }

    fn peers(&self) -> Option<&Peers> {
        Some(&self.peers)
    }

    fn policies(&self) -> Option<&Policies> {
        Some(&self.policies)
    }

    fn leases(&self) -> Option<&NodeLeases> {
        Some(&self.leases)
    }

    fn routers(&self) -> Option<&Routers> {
        Some(&self.routers)
    }

    fn node_name(&self) -> &str {
        &self.node
    }

    fn not_ready(&self) -> Option<Failure> {
        if self.watches.all_synced() {
            return None;
        }
        let unread = self.watches.statuses().into_iter().find(|watch| !watch.synced)?;
        Some(match unread.fault {
            Some((diagnosis, _)) => Failure::waiting(diagnosis),
            None => {
                let cause = "the daemon has not read the cluster yet";
                Failure::transient(Reason::Starting, cause, "wait a moment")
                    .retry(Retry::UntilDeadline)
            }
        })
    }

    fn locked_out(&self) -> Option<Failure> {
        self.credentials.is_rejected().then(|| ipkeeper_store::Error::Unauthorized.into())
    }

    fn is_leaving(&self) -> bool {
        self.pods.is_leaving()
    }

    fn problems(&self) -> Vec<Diagnosis> {
        let synced = self.watches.statuses().into_iter().filter(|watch| watch.synced);
        let of_policies = self.policies.changes().statuses().into_iter();
        let lasting = synced
            .chain(of_policies.filter(|_| self.policies.are_enforced))
            .chain(self.routers.changes().statuses())
            .filter_map(|watch| watch.fault)
            .chain(self.ip_node.fault())
            .find(|(_, since)| since.elapsed() > LASTING_FAULT);
        let mut problems = Vec::from_iter(lasting.map(|(fault, _)| fault));
        if self.pools.lacks_service_cidrs() && !self.has_service_cidr_flag {
            problems.push(Diagnosis::new(
                Reason::ServiceCidrUnknown,
                "this cluster does not publish its Service CIDR, so a pod could ask for an address in it",
                "give the daemon --service-cidr",
            ));
        }
        if self.peers.nodes().is_some() {
            problems.extend(self.claims.check_may_hold().err().map(|failure| failure.diagnosis));
        }
        problems.extend(self.claims.held_by_namesakes());
        problems
    }

    fn publish(&self, problem: &Diagnosis) {
        self.events.warn(Subject::node(&self.node), problem);
    }

    async fn report(&self, report: NodeReport) {
        let Some(node) = self.peers.own_node().filter(|_| self.watches.all_synced()) else {
            return;
        };
        let NodeReport { site, addresses, delegates, serving, problems, sessions } = report;
        let sessions = sessions.unwrap_or_else(|| self.ip_node.sessions(&node.name));
        let wanted = IpNodeView {
            addresses,
            lans: site.lans.iter().map(|lan| lan.network).collect(),
            gateways: site.lans.iter().filter_map(|lan| lan.gateway).collect(),
            subnets: self.pools.served(&site, &node),
            delegates,
            serving,
            problems,
            ..IpNodeView::of_node(&node)
        };
        self.ip_node.update(wanted.with_sessions(sessions)).await;
    }

    async fn run(&self) {
        let client = self.credentials.client();
        let peers = self.peers.follow(&client, &self.vouched);
        // This way an event of one watch polls no other.
        let watches = FuturesUnordered::from_iter([
            self.vouched.follow(&client).boxed(),
            self.pods.follow().boxed(),
            self.claims.follow().boxed(),
            self.pools.follow().boxed(),
            peers.boxed(),
            self.routers.follow().boxed(),
            self.policies.follow().boxed(),
        ]);
        watches.collect().await
    }
}
