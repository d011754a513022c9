//! The reason that a pod is given while a sibling has its address.

use super::*;

/// A Deployment in its second revision, with one replica and a pool of one. The pod `waiting` is
/// of that revision, and `holder` is of the first.
#[derive(Clone)]
struct Scene {
    chain: [Workload; 2],
    holder: Option<Pod>,
    claim: Claim,
    broken: Vec<BrokenRevision>,
    node_ready: bool,
}

fn reference(kind: Kind, name: &str) -> Reference {
    let [api_version, kind, name, uid] = [kind.api_version(), kind.name(), name, name];
    Reference {
        api_version: api_version.into(),
        kind: kind.into(),
        name: name.into(),
        uid: uid.into(),
    }
}

fn pod(name: &str, replica_set: &str) -> Pod {
    let controller = Some(reference(Kind::ReplicaSet, replica_set));
    Pod {
        namespace: "ns".into(),
        name: name.into(),
        uid: name.into(),
        controller,
        ..Pod::default()
    }
}

impl Scene {
    fn new() -> Self {
        let web = Workload {
            reference: reference(Kind::Deployment, "web"),
            annotations: Annotations::from_iter([("ip_pool".into(), "10.0.0.1/24".into())]),
            replicas: Some(1),
            revision: 2,
            surge: Some(Surge { max_surge: 1, ..Surge::default() }),
            ..Workload::default()
        };
        let replica_set = Workload {
            reference: reference(Kind::ReplicaSet, "web-2"),
            controller: Some(web.reference.clone()),
            revision: 2,
            ..Workload::default()
        };
        Self {
            chain: [replica_set, web],
            holder: Some(pod("holder", "web-1")),
            claim: Claim::fresh(
                ip("10.0.0.1"),
                &claimant(&owner("Deployment", "web"), "holder", "a"),
            ),
            broken: Vec::new(),
            node_ready: true,
        }
    }

    fn web(&mut self) -> &mut Workload {
        &mut self.chain[1]
    }

    fn annotate(&mut self, key: &str, value: &str) {
        self.web().annotations.insert(key.into(), value.into());
    }

    fn end_rollout(&mut self) {
        self.holder = Some(pod("holder", "web-2"));
    }

    fn promise(&mut self, pod: &str) {
        let successor = Successor { pod_uid: pod.into(), pod_name: pod.into() };
        self.claim = self.claim.promised_to(&successor).unwrap();
    }

    fn record_broken(&mut self, revision: u64) {
        self.broken = vec![BrokenRevision::new(&self.chain[1], revision, "no image".into())];
    }

    fn explain(&self) -> Diagnosis {
        let waiting = pod("waiting", "web-2");
        let request = waiting.request(&self.chain).unwrap().unwrap();
        let resolved = Resolved::new(request, None, Site::default()).unwrap();
        let obstacle = Obstacle::of(&self.claim, &resolved.request.owner);
        let wait = Wait::new((&waiting, &self.chain), &resolved, &obstacle, [&self.claim]).unwrap();
        wait.explain(&Vec::from_iter(&self.holder), &self.broken, |_| self.node_ready)
    }
}

#[test]
fn each_wait_has_one_reason_and_only_an_unready_node_is_to_be_fenced() {
    use Reason::*;
    type Row = (&'static str, &'static [fn(&mut Scene)], Reason);
    let rows: [Row; 16] = [
        ("a rollout", &[], Handover),
        ("promised", &[|s| s.promise("waiting"), |s| s.holder = None], Handover),
        ("promised to another", &[|s| s.promise("other"), |s| s.holder = None], Handover),
        ("superseded", &[|s| s.web().revision = 3, |s| s.holder = None], Handover),
        ("a replacement", &[Scene::end_rollout], AddressHeld),
        ("force-deleted", &[|s| s.holder = None], AddressHeld),
        ("scaled up", &[Scene::end_rollout, |s| s.web().replicas = Some(2)], PoolExhausted),
        ("any number of pods", &[Scene::end_rollout, |s| s.web().replicas = None], PoolExhausted),
        ("rollout: wait", &[|s| s.annotate("rollout", "wait")], RolloutBlocked),
        ("rollout: surge", &[|s| s.annotate("rollout", "surge")], RolloutBlocked),
        ("maxUnavailable: 0", &[|s| s.web().forbids_downtime = true], RolloutBlocked),
        ("paused", &[|s| s.web().surge.as_mut().unwrap().paused = true], RolloutBlocked),
        ("another list", &[|s| s.annotate("ip_pool", "10.0.0.2/24")], RolloutBlocked),
        ("broken", &[|s| s.record_broken(2)], RevisionBroken),
        ("an earlier one was broken", &[|s| s.record_broken(1)], Handover),
        ("retried", &[|s| s.record_broken(2), |s| s.annotate("retry", "1")], Handover),
    ];
    for (what, changes, reason) in rows {
        let mut scene = Scene::new();
        changes.iter().for_each(|change| change(&mut scene));
        let diagnosis = scene.explain();
        assert_eq!(diagnosis.reason, reason, "{what}");
        assert!(!["taint", "--force"].iter().any(|it| diagnosis.fix.contains(it)), "{what}");

        scene.node_ready = false;
        if reason != RevisionBroken {
            let diagnosis = scene.explain();
            assert_eq!(diagnosis.reason, AddressHeld, "{what}");
            assert!(diagnosis.fix.contains("kubectl taint node a "), "{what}");
        }
    }
}

#[test]
fn a_surge_adds_its_extra_pods_to_the_share_of_a_pool() {
    for (rollout, limit) in [("handover", Some(4)), ("surge", Some(5)), ("wait", None)] {
        let mut scene = Scene::new();
        scene.web().replicas = Some(4);
        scene.web().annotations = Annotations::from_iter([("rollout".into(), rollout.into())]);
        let (pod, source) = (pod("waiting", "web-2"), Source::Pool("team".into()));
        let by_network = pod.network_request("lan/net1".into(), source, &scene.chain).unwrap();
        assert_eq!(by_network.limit, limit, "{rollout}");
        scene.annotate("pool", "team");
        assert_eq!(pod.request(&scene.chain).unwrap().unwrap().limit, limit, "{rollout}");
    }
}
