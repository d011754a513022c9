//! The demo and the release tarball, as a new user meets them.

use std::os::unix::fs::symlink;

use ipkeeper_tests::{Output, Sandbox, binaries, binary, command, repository};

const POOL: &str = "{apiVersion: ipkeeper.generals.space/v1, kind: StaticIP, metadata: {name: lan}, \
    spec: {ipPool: 10.200.1.1-10.200.1.9/16, gateway: 10.200.0.1}}";

#[test]
fn the_demo_keeps_an_address_and_leaves_its_host_alone() {
    let host = Sandbox::start();
    let state = || host.node.run("ip -br link; ip -4 route; ls -A /run /var/lib");
    let before = state();
    let mut demo = command(repository().join("hack/demo"));
    let shown =
        host.node.output(demo.env("IPKEEPER_BINARIES", binaries()), "").expect_success("hack/demo");
    let db: Vec<_> = shown.lines().filter(|line| line.starts_with("db has 192.0.2.")).collect();
    assert!(db.len() == 2 && db[0] == db[1], "{shown}");
    assert!(shown.to_lowercase().matches("reserved").count() >= 2, "{shown}");
    assert_eq!(state(), before);
}

/// Packs the binaries under test, and unpacks them over the sandbox's own copy of the system.
fn install_tarball(sandbox: &Sandbox) {
    let dir = sandbox.node.dir();
    for name in ["ipkeeper", "ipkeeperd", "ipkeeperctl"] {
        symlink(binary(name), dir.join(name)).unwrap();
    }
    Output::of(command(repository().join("hack/package")).env("IPKEEPER_BINARIES", dir))
        .expect_success("hack/package");
    sandbox.node.run(&format!(
        "cd {}
         for path in etc opt usr/local; do
             mkdir -p upper/$path work/$path
             mount -t overlay overlay /$path -o lowerdir=/$path,upperdir=$PWD/upper/$path,workdir=$PWD/work/$path
         done
         sha256sum -c ipkeeper-*.tar.gz.sha256
         tar -xzf ipkeeper-*.tar.gz -C / --strip-components=1
         mkdir -p /etc/ipkeeper/pools
         echo '{POOL}' >/etc/ipkeeper/pools/lan.yaml",
        dir.display()
    ));
}

#[test]
fn the_tarballs_service_keeps_an_address() {
    let sandbox = Sandbox::start();
    install_tarball(&sandbox);
    let node = &sandbox.node;
    let start =
        node.run("sed -n 's/^ExecStart=//p' /usr/local/lib/systemd/system/ipkeeper.service");
    let daemon = node.spawn(command("sh").args(["-c", &format!("exec {start}")]));
    daemon.await_ready("the socket", || node.path("/run/ipkeeper/ipkeeper.sock").exists());

    let run_once = |name| {
        let (container, cni) = sandbox.container(name);
        let call = |verb| {
            let mut plugin = command("/opt/cni/bin/ipkeeper");
            plugin.envs(
                cni.command(verb).get_envs().filter_map(|(name, value)| Some((name, value?))),
            );
            node.output(&mut plugin, cni.config.to_string()).expect_success(verb)
        };
        call("ADD");
        let address =
            container.json("ip -j -4 address show eth0")[0]["addr_info"][0]["local"].take();
        assert!(sandbox.neighbour.ping(address.as_str().unwrap()));
        call("DEL");
        address
    };
    let [db, web, db_again] = ["db", "web", "db"].map(run_once);
    assert!(db == db_again && db != web, "{db} {web} {db_again}");
    assert!(node.run("/usr/local/bin/ipkeeperctl list").contains(db.as_str().unwrap()));
}
