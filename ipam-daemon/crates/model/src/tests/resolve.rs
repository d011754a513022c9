use super::*;

fn shared() -> PoolEntry {
    let reference = PoolRef::StaticIp { namespace: "ns".into(), name: "shared".into() };
    let pool = Pool::parse(reference.clone(), ["10.0.0.1-10.0.0.9/24", "", "", "1h"]);
    PoolEntry { reference, pool, generated: false, deleting: false, hint: None }
}

fn resolve(annotations: &[(&str, &str)], found: Option<PoolEntry>) -> Result<Resolved, Reason> {
    let annotations = annotations.iter().map(|(key, value)| (key.to_string(), value.to_string()));
    let pod = Pod { namespace: "ns".into(), annotations: annotations.collect(), ..Pod::default() };
    let request = PodRequest { limit: Some(3), ..pod.request(&[]).unwrap().unwrap() };
    Resolved::new(request, found.as_ref(), Site::default()).map_err(|error| error.reason())
}

#[test]
fn only_a_sound_hand_written_pool_serves_new_pods() {
    let unreadable = Pool::parse(PoolRef::Requested, ["nonsense", "", "", ""]);
    for (found, expected) in [
        (Some(shared()), None),
        (None, Some(Reason::PoolNotFound)),
        (Some(PoolEntry { generated: true, ..shared() }), Some(Reason::PoolNotFound)),
        (Some(PoolEntry { deleting: true, ..shared() }), Some(Reason::PoolNotFound)),
        (Some(PoolEntry { pool: unreadable, ..shared() }), Some(Reason::InvalidPool)),
    ] {
        assert_eq!(resolve(&[("pool", "shared")], found).err(), expected);
    }
}

#[test]
fn the_request_completes_and_overrides_the_pool() {
    let plain = resolve(&[("pool", "shared")], Some(shared())).unwrap();
    assert_eq!((plain.release.to_string().as_str(), plain.request.limit), ("1h", Some(3)));

    let annotations = [("pool", "shared"), ("gateway", "10.0.0.1"), ("release", "pod")];
    let own = resolve(&annotations, Some(shared())).unwrap();
    assert_eq!((own.release, own.request.limit), (ReleasePolicy::Pod, None));
    assert_eq!(own.candidates().unwrap()[0].usable, set("10.0.0.2-10.0.0.9"));
}

#[test]
fn a_subnet_counts_neither_claimed_nor_set_aside_addresses_as_free() {
    let subnet = Pool::of_subnet(&Subnet::parse("lan", "10.0.0.0/28", "", "").unwrap());
    let holder = claimant(&owner("Pod", "db"), "db", "node1");
    let drawn = Claim::fresh(
        ip("10.0.0.12"),
        &Claimant { pool: subnet.reference.clone(), ..holder.clone() },
    );
    let anothers = Claim::fresh(ip("10.0.0.13"), &holder);
    let lists = SetAside::new(vec![(holder.pool.clone(), set("10.0.0.1-10.0.0.9/24"))]);
    let occupancy = Occupancy::new([&drawn, &anothers], lists);
    let usage = occupancy.usage(&subnet, &subnet.usable(&Site::default()));
    let free = set("10.0.0.10,10.0.0.11,10.0.0.14");
    assert_eq!(usage, Usage { size: 14, held: 2, reserved: 0, free: free.count(), hint: free });
}

#[test]
fn a_claim_outside_every_subnet_stays_usable_and_one_in_a_closed_subnet_does_not() {
    let closed = Subnet::parse("theirs", "10.0.1.0/24", "", "").unwrap();
    let subnets = vec![(closed, Access::ClosedToNamespace)];
    let mut site = Site { restricted: true, subnets, ..Site::default() };
    site.grandfather(&set("10.0.0.5,10.0.1.5"));
    assert_eq!(site.allowed(&set("10.0.0.5,10.0.0.6,10.0.1.5")), set("10.0.0.5"));
    assert_eq!(site.refusal(ip("10.0.0.5")), None);
    assert_eq!(site.refusal(ip("10.0.0.6")), Some(Refusal::OutsideSubnets(ip("10.0.0.6"))));
}
