use std::time::Duration;

use super::*;

fn after(text: &str) -> Option<Failover> {
    text.parse::<FailoverPolicy>().unwrap().failover()
}

#[test]
fn a_duration_has_bounds_and_a_margin() {
    for (text, shown, wait) in [("10s", "10s", 13), (" 30s\n", "30s", 35), ("1m30s", "90s", 101)] {
        let failover = after(text).unwrap();
        assert_eq!(
            (failover.to_string().as_str(), failover.fence_after().as_secs()),
            (shown, wait)
        );
    }
    assert_eq!(after("Off"), None);
    for text in ["9s", "0", "30", "25h", "1M", "never", "true", "", "999999999999y"] {
        assert_eq!(
            text.parse::<FailoverPolicy>().unwrap_err().fault,
            InputFault::BadFailover,
            "{text}"
        );
    }
}

#[test]
fn the_annotation_wins_over_the_pool_and_that_over_the_subnets() {
    let mut resolved = resolved(&owner("Pod", "db"), "10.0.0.5, fd00::5");
    assert_eq!(resolved.failover(), None);
    for (cidr, failover) in [("10.0.0.0/24", "20s"), ("fd00::/64", "40s"), ("10.9.0.0/24", "1h")] {
        let subnet = Subnet::parse("lan", cidr, "", "").unwrap();
        resolved
            .site
            .subnets
            .push((Subnet { failover: failover.parse().ok(), ..subnet }, Access::Open));
    }
    assert_eq!(resolved.failover(), after("40s"));
    resolved.pool.failover = "15s".parse().ok();
    assert_eq!(resolved.failover(), after("15s"));
    for text in ["1m", "off"] {
        let annotations = [("pool", "pool"), ("failover", text)].map(|(k, v)| (k.into(), v.into()));
        resolved.request.request =
            AddressRequest::parse(&Annotations::from_iter(annotations), &Annotations::new())
                .unwrap()
                .unwrap();
        assert_eq!(resolved.failover(), after(text));
    }
}

#[test]
fn time_clears_only_a_leased_holder_and_only_after_the_margin() {
    let plain = claimant(&owner("Pod", "db"), "db", "node1");
    let mut leased = plain.clone();
    leased.holder.leased = after("10s").map(Leased::from);
    let cleared = |claimant, node, millis| {
        let claim = Claim::fresh(ip("10.0.0.5"), claimant);
        claim.failed_over(node, Duration::from_millis(millis), at(1)).is_some_and(|it| it.is_idle())
    };
    assert!(cleared(&leased, "node1", 13_000));
    assert!(!cleared(&leased, "node1", 12_999) && !cleared(&leased, "node2", 13_000));
    assert!(!cleared(&plain, "node1", u64::MAX));
    // A confirmation puts a lost mark back, but never marks a later take of the same pod.
    let unmarked = Claim::fresh(ip("10.0.0.5"), &plain);
    assert!(unmarked.confirmed(&leased.holder, 1, "term").unwrap().has_lapsed(Duration::MAX));
    assert_eq!(unmarked.taken_by(&plain).unwrap().confirmed(&leased.holder, 1, "term"), None);
}

#[test]
fn each_renewal_differs_even_if_the_clock_goes_back() {
    let first = NodeLease::renewal_of(None, "one".into(), at(100));
    let second = NodeLease::renewal_of(Some(&first), "two".into(), at(50));
    assert!(second.renewed > first.renewed && second.term == first.term);
    assert_eq!(second.revoked(first.renewed), None);
}
