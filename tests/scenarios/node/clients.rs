//! Real CNI clients other than Kubernetes.

use ipkeeper_tests::*;

use super::rig::*;

/// Installs the plugin, and a network `lan` in /var/lib/net.d.
fn rig() -> Rig {
    let rig = Rig::on(sandbox(), &["--cni-bin-dir=/var/lib/bin"]);
    let plugin = json!({"type": "ipkeeper", "pool": "lan"});
    let conflist = json!({"cniVersion": "1.0.0", "name": "lan", "plugins": [plugin]});
    rig.node.run(&format!("mkdir /var/lib/net.d; echo '{conflist}' >/var/lib/net.d/lan.conflist"));
    rig
}

#[test]
fn cnitool_adds_checks_and_deletes() {
    let rig = rig();
    let cnitool = |verb: &str, name: &str, container: &Container| {
        rig.node.run(&format!(
            "NETCONFPATH=/var/lib/net.d CNI_PATH=/var/lib/bin CNI_ARGS=K8S_POD_NAME={name} \
             cnitool {verb} lan {}",
            container.netns().display()
        ))
    };
    let [db, web, db_again] = ["db", "web", "db"].map(|name| {
        let container = rig.node.container();
        let result: Value = serde_json::from_str(&cnitool("add", name, &container)).unwrap();
        let address = result["ips"][0]["address"].as_str().unwrap().to_owned();
        cnitool("check", name, &container);
        assert!(rig.neighbour.ping(&address));
        cnitool("del", name, &container);
        address
    });
    assert!(db == db_again && db != web, "{db}, {web}, {db_again}");
    rig.assert_unwired();
}

const CONTAINERS_CONF: &str = r#"
[containers]
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
runtime = "crun"
[network]
network_backend = "cni"
cni_plugin_dirs = ["/var/lib/bin"]
network_config_dir = "/var/lib/net.d"
"#;

#[test]
fn a_named_podman_container_keeps_its_address() {
    let rig = rig();
    let settings = rig.write("containers.conf", CONTAINERS_CONF);
    rig.node.run(
        "mkdir /var/lib/rootfs; cp $(command -v busybox) /var/lib/rootfs
         mount -t cgroup2 none /sys/fs/cgroup",
    );
    let run = |flags: &str| {
        rig.node.run(&format!(
            "CONTAINERS_CONF={} podman --storage-driver vfs run --rm --cgroups disabled --network lan \
             {flags} --rootfs /var/lib/rootfs \
             /busybox sh -ec '/busybox ping -c1 10.201.0.2; /busybox ip address show eth0'",
            settings.display()
        ))
    };
    let [db, web, db_again] = ["--name db", "--name web", "--name db"].map(|flags| {
        run(flags).split_whitespace().find(|word| word.ends_with("/16")).unwrap().to_owned()
    });
    assert!(db == db_again && db != web, "{db}, {web}, {db_again}");
    rig.assert_unwired();
}
