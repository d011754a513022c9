use jiff::SignedDuration;

use super::fixture::Fixture;
use crate::restored::RestoredClaims;

/// An idle claim whose workload is missing. Its object was made this long after its reservation.
fn ownerless(delay: i64) -> Fixture {
    let mut cluster = Fixture::new();
    cluster.deployment(&[("ip_pool", "10.0.0.1/24")]);
    cluster.replica("gone", 1, Some(1));
    cluster.finish("gone");
    cluster.0.workloads.clear();
    cluster.claim(1).reserved_at = cluster.ago(60 + delay);
    let created = Some(cluster.ago(60));
    cluster.edit_claims(|claim| claim.created = created);
    cluster
}

fn frees(cluster: &mut Fixture, restored: &mut RestoredClaims) -> bool {
    cluster.0.restored = restored.observe(&cluster.0, cluster.0.claims.values());
    cluster.actions().iter().any(|action| action.starts_with("free"))
}

#[test]
fn only_a_restored_claim_waits_and_only_for_an_hour() {
    assert!(frees(&mut ownerless(0), &mut RestoredClaims::default()));

    let (mut cluster, mut restored) = (ownerless(500), RestoredClaims::default());
    cluster.0.namespaces = Default::default();
    assert!(!frees(&mut cluster, &mut restored));
    assert_eq!(cluster.plan().requeue_at, Some(cluster.ago(-3540)));
    cluster.0.now += SignedDuration::from_hours(1);
    assert!(frees(&mut cluster, &mut restored));
}

#[test]
fn the_wait_ends_once_the_workload_and_its_pool_have_both_been_seen() {
    let (mut cluster, mut restored) = (ownerless(500), RestoredClaims::default());
    cluster.claim(1).pool = cluster.hand_written("shared", "10.0.0.1/24");
    let pools = std::mem::take(&mut cluster.0.pools);
    cluster.deployment(&[("pool", "shared")]);
    assert!(!frees(&mut cluster, &mut restored));
    cluster.0.pools = pools;
    assert!(!frees(&mut cluster, &mut restored));
    cluster.0.workloads.clear();
    assert!(frees(&mut cluster, &mut restored));
}
