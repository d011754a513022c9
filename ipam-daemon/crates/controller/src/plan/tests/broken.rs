use std::sync::Arc;

use ipkeeper_kube::{StartFailure, key};
use ipkeeper_model::{Kind, Successor, Surge, claim_name};
use jiff::SignedDuration;

use super::fixture::{Fixture, ip};
use crate::action::Action;

const RECORD: &str = "record 10.0.0.1 broken";

/// After a handover: `new` has had the only address for an hour, and `old` waits.
fn handed_over() -> Fixture {
    let mut cluster = Fixture::new();
    cluster.deployment(&[("ip_pool", "10.0.0.1/24")]);
    cluster.replica("old", 1, None);
    cluster.replica("new", 2, Some(1)).ready_since = None;
    cluster
}

fn lack_image(cluster: &mut Fixture) {
    cluster.pod("new").start_failure = Some(StartFailure::ImagePull);
}

fn set_deadline(cluster: &mut Fixture, seconds: i64) {
    let progress_deadline = Some(SignedDuration::from_secs(seconds));
    cluster.web().facts.surge = Some(Surge { progress_deadline, ..Surge::default() });
}

fn annotate(cluster: &mut Fixture, key: &str, value: &str) {
    cluster.web().facts.annotations.insert(key.into(), value.into());
}

fn promise(cluster: &mut Fixture, pod: &str) {
    cluster.claim(1).successor = Some(Successor { pod_uid: pod.into(), pod_name: pod.into() });
}

/// Writes the records that the plan calls for.
fn record(cluster: &mut Fixture) {
    for action in cluster.plan().actions {
        if let Action::RecordBrokenRevision { claim, broken, .. } = action {
            let stored = cluster.0.claims.get_mut(&key("", &claim_name(claim.address))).unwrap();
            Arc::make_mut(stored).status.get_or_insert_default().broken_revision =
                broken.map(Into::into);
        }
    }
}

/// The address is back with `old`, and the broken revision's next pod, `again`, waits.
fn given_back() -> Fixture {
    let mut cluster = handed_over();
    lack_image(&mut cluster);
    record(&mut cluster);
    cluster.finish("new");
    let since = cluster.ago(10);
    let old = cluster.pod("old");
    (old.facts.addresses, old.ready_since) = (vec![ip(1)], Some(since));
    cluster.claim(1).holder = Some(cluster.pod("old").as_holder());
    cluster.replica("again", 2, None);
    cluster
}

#[test]
fn a_revision_is_broken_by_its_image_its_crashes_or_its_deadline() {
    handed_over().check(&[
        ("only slow", |_| {}, &[]),
        ("no image", lack_image, &[RECORD]),
        ("crashes", |s| s.pod("new").start_failure = Some(StartFailure::CrashLoop), &[RECORD]),
        ("past the deadline", |s| set_deadline(s, 600), &[RECORD]),
        ("within the deadline", |s| set_deadline(s, 3601), &[]),
        (
            "ready until a moment ago",
            |s| {
                set_deadline(s, 600);
                s.pod("new").unready_since = Some(s.ago(5));
            },
            &[],
        ),
    ]);
    let mut cluster = handed_over();
    set_deadline(&mut cluster, 3700);
    assert_eq!(cluster.plan().requeue_at, Some(cluster.ago(-100)));
}

#[test]
fn a_failing_pod_that_keeps_nobody_waiting_is_left_to_kubernetes() {
    let mut cluster = handed_over();
    lack_image(&mut cluster);
    cluster.check(&[
        ("a spare address", |s| annotate(s, "ip_pool", "10.0.0.1-10.0.0.2/24"), &[]),
        ("no old pod", |s| s.finish("old"), &[]),
        ("rollout: surge", |s| annotate(s, "rollout", "surge"), &[]),
        ("rollout: wait", |s| annotate(s, "rollout", "wait"), &[]),
    ]);
}

#[test]
fn the_address_goes_back_once_the_record_is_written() {
    let mut cluster = handed_over();
    lack_image(&mut cluster);
    record(&mut cluster);
    assert_eq!(cluster.warnings(), ["RevisionBroken"]);
    cluster.check(&[
        ("as it is", |_| {}, &["new to old"]),
        ("between two pulls", |s| s.pod("new").start_failure = None, &["new to old"]),
        ("the leader died before evicting", |s| promise(s, "old"), &["new to old"]),
        ("it became ready after all", |s| s.pod("new").ready_since = Some(s.0.now), &[]),
    ]);
}

#[test]
fn nothing_more_is_handed_over_until_the_template_changes_or_the_user_asks() {
    let retried: &[&str] = &["record 10.0.0.1 sound", "old to again"];
    given_back().check(&[
        ("as it is", |_| {}, &[]),
        ("a promise from before", |s| promise(s, "again"), &["amend 10.0.0.1"]),
        ("retry", |s| annotate(s, "retry", "1"), retried),
        ("a new template", |s| s.workload(Kind::ReplicaSet, "web-2").facts.revision = 3, retried),
        ("the old pod is deleted and not yet replaced", |s| s.terminate("old"), &[]),
    ]);
}

#[test]
fn an_old_pod_that_stops_leaves_its_address_to_its_own_replacement() {
    let mut cluster = given_back();
    cluster.terminate("old");
    cluster.replica("replacement", 1, None);
    assert!(cluster.amended().is_promised_to("replacement"));
    promise(&mut cluster, "replacement");
    assert!(cluster.actions().is_empty());
}

#[test]
fn a_promise_that_is_never_taken_up_ends_at_the_deadline() {
    let mut cluster = handed_over();
    cluster.finish("new");
    cluster.replica("stuck", 2, None);
    promise(&mut cluster, "stuck");
    set_deadline(&mut cluster, 61);
    assert!(cluster.actions().is_empty());
    set_deadline(&mut cluster, 60);
    assert_eq!(cluster.actions(), [RECORD, "amend 10.0.0.1"]);
}

#[test]
fn every_claim_carries_the_record() {
    let mut cluster = given_back();
    annotate(&mut cluster, "ip_pool", "10.0.0.1-10.0.0.2/24");
    cluster.replica("later", 1, Some(2));
    assert_eq!(cluster.actions(), ["record 10.0.0.2 broken"]);
}
