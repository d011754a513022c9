use ipkeeper_tests::*;

use super::Host;

const DOCTOR: &str = "doctor --cni-bin-dir /run/cni-bin";

fn installed() -> Host {
    Host::start(&["--cni-bin-dir", "/run/cni-bin", "--cni-conf-dir", "/run/cni-conf"])
}

/// Waits for a finding, which must come with a fix, and returns its level.
#[track_caller]
fn await_finding(host: &Host, doctor: &str, reason: &str) -> Value {
    let finding = eventually(reason, || {
        let report = host.json(doctor);
        let mut findings = report["findings"].as_array().unwrap().iter();
        findings.find(|finding| finding["reason"] == reason).cloned().ok_or(report.clone())
    });
    assert_ne!(finding["fix"], "");
    finding["level"].clone()
}

#[test]
fn a_sound_node_passes_and_a_shadowed_conflist_fails_until_it_is_mended() {
    let host = installed();
    assert!(host.text(DOCTOR).ends_with("Errors: 0. Warnings: 0.\n"), "{}", host.text(DOCTOR));
    let other = r#"{"cniVersion": "1.0.0", "name": "other", "type": "bridge"}"#;
    host.sandbox.node.run(&format!("echo '{other}' >/run/cni-conf/00-a.conf"));
    assert_eq!(await_finding(&host, DOCTOR, "ConflistNotFirst"), "error");
    let failed = host.ctl(DOCTOR);
    assert!(
        failed.code == Some(1) && failed.stdout.contains("fix: rename 00-a.conf"),
        "{failed:?}"
    );
    host.sandbox.node.run("mv /run/cni-conf/00-a.conf /run/cni-conf/10-a.conf");
    eventually("the doctor to pass", || host.ctl(DOCTOR).success());
}

#[test]
fn a_dropping_firewall_overlaps_and_a_wrong_plugin_are_each_found() {
    let host = installed();
    let node = &host.sandbox.node;
    node.run("nft 'add table inet other; add chain inet other drops { type filter hook forward priority 0; policy drop; }'");
    await_finding(&host, DOCTOR, "ForwardPolicyDrop");

    let twin = super::POOLS.replace("name: lan", "name: twin");
    host.sandbox.write("pools.yaml", format!("{}---{twin}", super::POOLS));
    assert_eq!(await_finding(&host, DOCTOR, "Overlapping"), "warning");

    let elsewhere = "doctor --cni-bin-dir /var/lib/old";
    await_finding(&host, elsewhere, "PluginMissing");
    // A stand-in for another release's plugin, of which doctor reads only this line.
    node.run(
        "mkdir /var/lib/old; cd /var/lib/old
         printf '#!/bin/sh\\necho CNI ipkeeper plugin 0.0.1 >&2\\n' >ipkeeper",
    );
    await_finding(&host, elsewhere, "PluginUnusable");
    node.run("chmod +x /var/lib/old/ipkeeper");
    await_finding(&host, elsewhere, "VersionSkew");
}

#[test]
fn cloud_access_is_tried_with_the_controllers_flags() {
    let host = installed();
    let cloud = tencent::Simulator::start(&host.sandbox.node, "127.0.0.1");
    let examine = |secret: Option<&str>| {
        let mut doctor = command("ipkeeperctl");
        doctor
            .args(DOCTOR.split(' '))
            .arg("--cloud-provider=tencentcloud")
            .envs(cloud.environment());
        doctor.envs(secret.map(|key| ("TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_SECRET_KEY", key)));
        host.sandbox.node.output(&mut doctor, "")
    };
    assert!(examine(None).expect_success("doctor").contains("ok       cloud"));
    let refused = examine(Some("wrong"));
    assert!(refused.code == Some(1) && refused.stdout.contains("error    cloud"), "{refused:?}");
    assert_eq!(cloud.writes(), Vec::<String>::new());
}
