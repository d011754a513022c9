//! Which replica a pod is, and which of its workload's addresses it takes.

use super::*;

const JOB: (&str, &str) = ("batch/v1", "Job");
const DEPLOYMENT: (&str, &str) = ("apps/v1", "Deployment");
const OPERATED: (&str, &str) = ("example.test/v1", "Database");
const MAC: &str = "02:00:0a:00:00:05";

/// The pod `db-7` with one annotation, below an owner that runs one pod if it is a built-in one.
fn below((api_version, kind): (&str, &str), (key, value): (&str, &str)) -> (Pod, Vec<Workload>) {
    let [api_version, kind, name, uid] = [api_version, kind, "db", "uid"].map(str::to_owned);
    let reference = Reference { api_version, kind, name, uid };
    let workload =
        Workload { reference: reference.clone(), replicas: Some(1), ..Workload::default() };
    let chain = Vec::from_iter(reference.built_in().map(|_| workload));
    let pod = Pod {
        name: "db-7".into(),
        node: "node1".into(),
        annotations: Annotations::from_iter([(key.to_owned(), value.to_owned())]),
        marks: Marks {
            identity: Some("blue".into()),
            job_index: Some("3".into()),
            ..Marks::default()
        },
        controller: Some(reference),
        ..Pod::default()
    };
    (pod, chain)
}

fn replica((pod, chain): &(Pod, Vec<Workload>)) -> Result<String, InputFault> {
    pod.replica(chain).map_err(|error| error.fault)
}

#[test]
fn replicas_are_told_apart_by_kind_or_by_annotation() {
    use InputFault::*;
    let none = ("release", "never");
    for (kind, annotation, expected) in [
        (("postgresql.cnpg.io/v1", "Cluster"), none, Ok("db-7")),
        (("core.strimzi.io/v1beta2", "StrimziPodSet"), none, Ok("db-7")),
        (("apps.kruise.io/v1beta1", "StatefulSet"), none, Ok("db-7")),
        (("cluster.x-k8s.io/v1beta1", "Cluster"), none, Ok("")),
        (JOB, none, Ok("3")),
        (DEPLOYMENT, none, Ok("")),
        (OPERATED, ("identity", " Pod-Name "), Ok("db-7")),
        (OPERATED, ("identity", "label:example.test/colour"), Ok("blue")),
        (OPERATED, ("identity", "annotation:colour"), Ok("blue")),
        (OPERATED, ("identity", "label:"), Err(BadIdentity)),
        (OPERATED, ("identity", "ordinal"), Err(BadIdentity)),
        (DEPLOYMENT, ("identity", "pod-name"), Err(RandomNames)),
        (("apps/v1", "StatefulSet"), ("identity", "pod-name"), Ok("")),
        (("apps/v1", "StatefulSet"), ("identity", "label:colour"), Err(AlreadySingle)),
        (DEPLOYMENT, ("mac_address", MAC), Ok("only")),
        (OPERATED, ("mac_address", MAC), Ok("")),
    ] {
        let found = replica(&below(kind, annotation));
        assert_eq!(found, expected.map(str::to_owned), "{kind:?} with {annotation:?}");
    }
}

#[test]
fn a_replica_that_cannot_be_told_is_refused() {
    let mut unlabelled = below(OPERATED, ("identity", "label:colour"));
    unlabelled.0.marks.identity = None;
    assert_eq!(replica(&unlabelled), Err(InputFault::NoIdentityValue));

    let mut job = below(JOB, ("identity", "label:colour"));
    job.1[0].annotations = std::mem::take(&mut job.0.annotations);
    assert_eq!(replica(&job), Err(InputFault::IdentityOnWorkload));
    job.1[0].annotations.insert("identity".into(), format!("annotation:{JOB_INDEX_KEY}"));
    assert_eq!(replica(&job), Ok("3".to_owned()));
}

#[test]
fn runs_that_may_overlap_share_their_addresses() {
    let mut cron = below(("batch/v1", "CronJob"), ("release", "never"));
    assert_eq!(replica(&cron), Ok("3".to_owned()));
    cron.1[0].replicas = None;
    assert_eq!(replica(&cron), Ok(String::new()));
}

#[test]
fn a_mac_is_unicast_and_for_one_pod() {
    use InputFault::*;
    for (text, replicas, forbids_downtime, expected) in [
        ("02-00-0A-00-00-05", Some(1), false, Ok(MAC)),
        ("01:00:5e:00:00:01", Some(1), false, Err(BadMac)),
        ("00:00:00:00:00:00", Some(1), false, Err(BadMac)),
        ("+2:00:00:00:00:01", Some(1), false, Err(BadMac)),
        ("02:00", Some(1), false, Err(BadMac)),
        ("", Some(1), false, Err(BadMac)),
        ("0e:69:0a:00:00:05", Some(1), false, Err(DerivedMac)),
        (MAC, Some(2), false, Err(MacForSeveral)),
        (MAC, None, false, Err(MacForSeveral)),
        (MAC, Some(1), true, Err(MacInRollout)),
    ] {
        let (pod, mut chain) = below(DEPLOYMENT, ("mac_address", text));
        (chain[0].replicas, chain[0].forbids_downtime) = (replicas, forbids_downtime);
        let found = pod.mac(&chain).map(|mac| mac.unwrap().to_string()).map_err(|it| it.fault);
        assert_eq!(found, expected.map(str::to_owned), "{text:?}");
    }
}

#[test]
fn the_children_of_a_pod_share_addresses_that_are_not_the_parents() {
    let (pod, _) = below(("v1", "Pod"), ("ip_pool", "10.0.0.1-10.0.0.8/24"));
    let mut request = pod.request(&[]).unwrap().unwrap();
    assert!(!request.owner.is_single() && request.owner.object_kind() == "Pod");

    let as_released = Owner { kind: "Pod".into(), ..request.owner.clone() };
    let claim = Claim::fresh(ip("10.0.0.1"), &claimant(&as_released, "holder", "node1"));
    request.keep_held_owner("another", [&claim]);
    assert!(!request.owner.is(&as_released));
    request.keep_held_owner("holder", [&claim]);
    assert!(request.owner.is(&as_released));
}

#[test]
fn a_virtual_machine_has_one_address_and_its_migration_target_none() {
    let kind = ("kubevirt.io/v1", "VirtualMachineInstance");
    let (mut pod, _) = below(kind, ("ip_pool", "10.0.0.1-10.0.0.8/24"));
    let resolve =
        |pod: &Pod| Resolved::new(pod.request(&[]).unwrap().unwrap(), None, Site::default());
    assert!(resolve(&pod).unwrap().request.owner.is_single());
    pod.marks.migration_target = true;
    assert_eq!(resolve(&pod).unwrap_err().reason(), Reason::LiveMigrationUnsupported);
}

/// What the pod `me` of the replica `mine` chooses in a pool of three. Each claim is given by its
/// replica and its holder's name, either of which may be empty.
fn choice((api_version, kind): (&str, &str), mine: &str, claims: &[(&str, &str)]) -> String {
    let of = |replica: &str| Owner {
        replica: replica.into(),
        api_version: api_version.into(),
        ..owner(kind, "db")
    };
    let claim = |(host, (replica, pod)): (u8, &(&str, &str))| {
        let mut earlier = claimant(&of(replica), "earlier", "node2");
        earlier.holder.pod_name = (*pod).to_owned();
        let held = Claim::fresh([10, 0, 0, host].into(), &earlier);
        if pod.is_empty() { held.fenced("node2", at(0)).unwrap() } else { held }
    };
    let claims: Vec<_> = (1..).zip(claims).map(claim).collect();
    let (me, pool) = (claimant(&of(mine), "me", "node1"), candidates("10.0.0.1-10.0.0.3/24"));
    match choose(&claims, &me, &pool, None, &AddressSet::default()) {
        Choice::Take(claim) => claim.address.to_string(),
        Choice::Wait(obstacle) => obstacle.reason().to_string(),
        other => format!("{other:?}"),
    }
}

#[test]
fn a_replica_takes_its_own_address_and_leaves_its_siblings_theirs() {
    let full = [("a", "other"), ("b", ""), ("c", "another")];
    for (kind, mine, claims, expected) in [
        (OPERATED, "b", &[("a", ""), ("b", ""), ("", "")][..], "10.0.0.2"),
        (OPERATED, "b", &[("b", "old"), ("", "")], "AddressHeld"),
        (OPERATED, "b", &[("a", "")], "Create"),
        (OPERATED, "d", &full, "PoolExhausted"),
        // These claims are as release 0.1.0 wrote them.
        (OPERATED, "b", &[("a", ""), ("", "")], "10.0.0.2"),
        (OPERATED, "b", &[("", "other")], "Create"),
        (OPERATED, "b", &[("", ""), ("", "me")], "AddressHeld"),
        // A Job's index, and a pod with no identity, take a sibling's only if nothing is free.
        (JOB, "d", &full[..2], "Create"),
        (JOB, "d", &full, "10.0.0.2"),
        (OPERATED, "", &full[..2], "Create"),
        (OPERATED, "", &full, "10.0.0.2"),
    ] {
        assert_eq!(choice(kind, mine, claims), expected, "{kind:?} {mine:?} among {claims:?}");
    }
}

#[test]
fn a_replica_is_stored_under_its_workloads_label() {
    let workload = owner("Cluster", "db");
    let replica = Owner { replica: "db-1".into(), ..workload.clone() };
    assert!(replica.label() == workload.label() && !replica.is(&workload));
}
