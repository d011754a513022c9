use std::time::Duration;

use ipkeeper_kube::{Change, OUT_OF_SERVICE_TAINT, key};
use tokio::time::Instant;

use super::fixture::{Fixture, ip};
use crate::{absence::Absences, action::Action};

fn holding() -> Fixture {
    let mut cluster = Fixture::new();
    cluster.run("pod", ip(1)).owner.network = "lan/eth0".into();
    cluster
}

fn delete_node(cluster: &mut Fixture) {
    cluster.0.nodes.remove_mut(&key("", "a"));
}

#[test]
fn fences_only_a_node_that_is_known_to_be_off() {
    fn lose(cluster: &mut Fixture) {
        delete_node(cluster);
        cluster.0.lost_nodes.insert("a".into());
    }
    holding().check(&[
        ("not ready", |s| s.node("a").ready = false, &[]),
        ("its pod was force-deleted", |s| s.0.pods = Default::default(), &[]),
        ("tainted", |s| s.node("a").taints.push(OUT_OF_SERVICE_TAINT.into()), &["fence a"]),
        ("another is tainted", |s| s.node("b").taints.push(OUT_OF_SERVICE_TAINT.into()), &[]),
        ("held on no node", |s| s.claim(1).holder.as_mut().unwrap().node.clear(), &["fence "]),
        ("just deleted", delete_node, &[]),
        ("long absent, with a pod", lose, &[]),
        (
            "long absent and empty",
            |s| {
                lose(s);
                s.0.pods = Default::default();
            },
            &["fence a"],
        ),
    ]);
}

#[test]
fn a_node_that_returns_starts_its_grace_afresh() {
    let (present, mut absent) = (holding(), holding());
    delete_node(&mut absent);
    let start = Instant::now();
    let at = |seconds| start + Duration::from_secs(seconds);
    let (mut absences, mut earlier) = (Absences::new(Duration::from_secs(120)), Fixture::new().0);
    for (cluster, seconds, lost) in [
        (&absent, 0, 0),
        (&present, 100, 0),
        (&absent, 110, 0),
        (&absent, 229, 0),
        (&absent, 230, 1),
    ] {
        let claims = Change::between(&earlier.claims, &cluster.0.claims);
        let nodes = Change::between(&earlier.nodes, &cluster.0.nodes);
        let found = absences.observe(&cluster.0, (&claims, &nodes), at(seconds));
        assert_eq!(found.len(), lost, "at {seconds} s");
        earlier = cluster.0.clone();
    }
    assert_eq!(absences.next_deadline(at(200)), Some(at(230)));
}

#[test]
fn labels_follow_what_each_node_can_serve() {
    let label = |name: &str| format!("subnet.ipkeeper.generals.space/{name}");
    let mut cluster = Fixture::new();
    cluster.node("b").addresses = vec![[10, 1, 0, 1].into()];
    cluster
        .node("b")
        .labels
        .extend(["lan", "typo", "deleted"].map(|it| (label(it), "true".into())));
    cluster.subnet("lan", "10.0.0.0/24");
    cluster.subnet("routed", "10.9.0.0/24");
    cluster.subnet("typo", "10.8.0.0/99");
    cluster
        .subnet("zoned", "10.7.0.0/24")
        .spec
        .node_selector
        .match_labels
        .insert("zone".into(), "1".into());
    let mut changes = Vec::new();
    for action in cluster.plan().actions {
        if let Action::LabelNode { name, labels } = action {
            changes.extend(
                labels.into_iter().map(|(key, value)| (name.clone(), key, value.is_some())),
            );
        }
    }
    let expected = [
        ("a", "lan", true),
        ("a", "routed", true),
        ("b", "deleted", false),
        ("b", "lan", false),
        ("b", "routed", true),
    ];
    assert_eq!(changes, expected.map(|(node, name, set)| (node.to_owned(), label(name), set)));
}

/// The nodes that get the label of the only IPSubnet.
fn labelled(cluster: &Fixture) -> Vec<String> {
    let name = |action| if let Action::LabelNode { name, .. } = action { Some(name) } else { None };
    cluster.plan().actions.into_iter().filter_map(name).collect()
}

#[test]
fn a_subnet_on_a_second_card_is_served_by_nodes_with_the_card_and_by_older_daemons() {
    let mut cluster = Fixture::new();
    cluster.node("old");
    cluster.ip_node("a").lans = vec!["10.50.0.0/16".parse().unwrap()];
    cluster.ip_node("b");
    cluster.ip_node("gone").lans = vec!["10.60.0.0/16".parse().unwrap()];
    for (cidr, expected) in [
        ("10.50.0.0/16", &["a", "old"][..]),
        ("10.50.7.0/24", &["a", "old"]),
        ("10.48.0.0/12", &["a", "b", "old"]),
        ("10.60.0.0/16", &["a", "b", "old"]),
    ] {
        cluster.subnet("storage", cidr);
        assert_eq!(labelled(&cluster), expected, "{cidr}");
    }
}

#[test]
fn a_subnet_with_a_link_is_served_only_by_the_nodes_that_say_so() {
    let mut cluster = Fixture::new();
    cluster.node("old");
    cluster.ip_node("a").subnets.insert("vlan".into());
    cluster.ip_node("b");
    cluster.subnet("vlan", "10.100.0.0/24").spec.link = "eth1".into();
    assert_eq!(labelled(&cluster), ["a"]);
}
