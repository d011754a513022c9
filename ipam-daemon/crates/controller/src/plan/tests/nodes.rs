use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::scene::{Scene, ip};
use crate::{absence::Absences, action::Action, cache::key};

fn holding() -> Scene {
    let mut scene = Scene::new();
    scene.run("pod", ip(1)).owner.network = "lan/eth0".into();
    scene
}

fn delete_node(scene: &mut Scene) {
    Arc::make_mut(&mut scene.0.nodes).remove(&key("", "a"));
}

#[test]
fn only_word_that_the_machine_is_off_is_a_fence() {
    fn lose(scene: &mut Scene) {
        delete_node(scene);
        scene.0.lost_nodes.insert("a".into());
    }
    holding().check(&[
        ("not ready", |s| s.node("a").ready = false, &[]),
        ("its pod was force-deleted", |s| s.0.pods = Default::default(), &[]),
        ("tainted", |s| s.node("a").facts.out_of_service = true, &["fence a"]),
        ("another is tainted", |s| s.node("b").facts.out_of_service = true, &[]),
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
    let mut absences = Absences::new(Duration::from_secs(120));
    for (scene, seconds, lost) in [
        (&absent, 0, 0),
        (&present, 100, 0),
        (&absent, 110, 0),
        (&absent, 229, 0),
        (&absent, 230, 1),
    ] {
        assert_eq!(absences.observe(&scene.0, at(seconds)).len(), lost, "at {seconds} s");
    }
    assert_eq!(absences.next_deadline(at(200)), Some(at(230)));
}

#[test]
fn labels_follow_what_each_node_can_serve() {
    let label = |name: &str| format!("subnet.ipkeeper.generals.space/{name}");
    let mut scene = Scene::new();
    scene.node("b").facts.addresses = vec![[10, 1, 0, 1].into()];
    scene.node("b").labels.extend(["lan", "typo", "deleted"].map(|it| (label(it), "true".into())));
    scene.subnet("lan", "10.0.0.0/24");
    scene.subnet("routed", "10.9.0.0/24");
    scene.subnet("typo", "10.8.0.0/99");
    scene
        .subnet("zoned", "10.7.0.0/24")
        .spec
        .node_selector
        .match_labels
        .insert("zone".into(), "1".into());
    let mut changes = Vec::new();
    for action in scene.plan().actions {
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
