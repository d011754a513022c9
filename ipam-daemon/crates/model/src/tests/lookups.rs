//! What lets a node search a pool and count a namespace's claims with no list.

use super::*;

#[test]
fn a_block_gives_back_what_was_claimed_in_it() {
    let claimed = "10.0.16.0,10.0.16.127-10.0.16.128,10.0.31.255,10.0.32.0,fd00::1:1fff";
    let (claimed, mut rows) = (set(claimed), ClaimedRows::default());
    for address in std::iter::successors(claimed.first(), |it| claimed.next_after(*it)) {
        rows.set(address, true);
    }
    let unclaimed = |rows: &ClaimedRows, address| {
        let block = Block::parse(&Block::of(ip(address)).to_string()).unwrap();
        block.unclaimed(&rows.of(block)).to_string()
    };
    assert_eq!(unclaimed(&rows, "10.0.20.1"), "10.0.16.1-10.0.16.126,10.0.16.129-10.0.31.254");
    assert_eq!(unclaimed(&rows, "fd00::1:1000"), "fd00::1:1000-fd00::1:1ffe");
    rows.set(ip("10.0.32.0"), false);
    assert!(rows.of(Block::of(ip("10.0.32.0"))).is_empty());
    assert_eq!(Block::parse("block-10.0.16.1"), None);
}

#[test]
fn a_block_that_was_edited_by_hand_hides_no_other_address() {
    let rows = [("10.0.0.0", "no number"), ("no address", "f"), ("255.255.255.255", "f")];
    let rows = rows.map(|(first, bits)| (first.to_owned(), bits.to_owned())).into();
    assert_eq!(Block::of(ip("10.0.0.1")).unclaimed(&rows).count(), 4096);
}

#[test]
fn every_claim_that_a_limit_counts_is_in_a_part_that_is_read() {
    let limited = |cidr, limit| Subnet {
        namespace_limit: Some(limit),
        ..Subnet::parse("lan", cidr, "", "").unwrap()
    };
    let subnets = [
        (limited("10.0.0.0/23", 3), 64),
        (limited("10.0.0.0/9", u32::MAX), 64),
        (limited("10.128.0.0/19", 4001), 3),
        (limited("10.129.0.0/24", 1_000_000), 1),
        (limited("10.130.0.0/24", 0), 1),
    ];
    let limits = IndexedLimits::of(subnets.iter().map(|(subnet, _)| subnet));
    for (subnet, parts) in &subnets {
        let addresses = subnet.addresses();
        let read = limits.indexes_for("shop", &Allowance::new([subnet], &addresses));
        assert_eq!(read.len(), *parts);
        let all = std::iter::successors(addresses.first(), |it| addresses.next_after(*it));
        for address in all.take(512) {
            let name = limits.index_of("shop", address).unwrap().to_string();
            assert!(read.contains(&IndexName::parse(&name).unwrap()), "{address}");
        }
    }
    assert_eq!(limits.index_of("shop", ip("10.131.0.1")), None);
    let fingerprint = |limit| IndexedLimits::of([&limited("10.0.0.0/16", limit)]).fingerprint();
    assert_eq!(fingerprint(1), fingerprint(2000));
    assert_ne!(fingerprint(2000), fingerprint(2001));
}

#[test]
fn a_subnets_status_stands_for_the_lists_of_other_namespaces() {
    let own = PoolRef::StaticIp { namespace: "shop".into(), name: "kept".into() };
    let set_aside = |list: &str, unlisted: &str, free: &str| {
        let lists = vec![(own.clone(), set(list))];
        SetAside::in_subnet(&set("10.0.0.0/22"), lists, [&set(unlisted), &set(free)])
    };
    let told = |it: SetAside| it.withholders(&set("10.0.0.0/22")).unwrap().to_string();
    // The namespace's own list is too new for the status.
    let new = set_aside("10.0.3.9", "10.0.1.0-10.0.3.255", "10.0.3.9");
    assert_eq!(new.addresses().to_string(), "10.0.0.0-10.0.0.255,10.0.3.9");
    assert_eq!(told(new), "StaticIP kept in namespace shop and StaticIPs of other namespaces");
    assert_eq!(
        told(set_aside("10.0.0.0/23", "10.0.2.0/23", "")),
        "StaticIP kept in namespace shop"
    );

    let widest = Vec::from_iter((0..128).map(|it| format!("10.0.0.{}", 2 * it))).join(",");
    let rough = set_aside("10.0.0.1", &widest, "10.0.2.2");
    assert!(!rough.addresses().contains(ip("10.0.2.2")));
    assert!(rough.addresses().contains(ip("10.0.2.4")));
    assert_eq!(told(rough), "StaticIP kept in namespace shop");
}
