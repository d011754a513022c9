//! Allocation reads by name, and the controller keeps the indexes that make that possible.

use ipkeeper_tests::audit::{CONTROLLER, DAEMON, Mark};
use ipkeeper_tests::*;

use super::Stage;

/// More than are read one by one.
const REPLICAS: usize = 12;

#[test]
fn no_allocation_scans_and_lost_indexes_cost_no_address() {
    let stage = Stage::start("lookups");
    let (cluster, shop) = (&stage.cluster, stage.cluster.namespace("shop"));
    cluster.apply(json!({"apiVersion": "ipkeeper.generals.space/v1", "kind": "IPSubnet",
        "metadata": {"name": "lan"}, "spec": {"cidr": "10.200.8.0/24", "namespaceLimit": 50}}));
    shop.apply(json!({"apiVersion": "ipkeeper.generals.space/v1", "kind": "StaticIP",
        "metadata": {"name": "kept"}, "spec": {"ipPool": "10.200.8.1-10.200.8.200"}}));
    eventually("the subnet to leave that pool out", || {
        cluster.objects("IPSubnet").get("lan").unwrap()["status"]["free"]
            == "10.200.8.201-10.200.8.254"
    });
    eventually("the controller to vouch for the limit", || {
        cluster.objects("IPIndex").get("cluster").unwrap()["spec"]["cluster"]["limitsListed"] != 0
    });
    plain_pods_cost_one_cached_read(&stage, &shop);

    let mark = stage.audit.mark();
    let web = Workload::deployment("web").on_node("node1").annotate("subnet", "lan");
    shop.apply(web.clone().replicas(REPLICAS as u32));
    let addresses = stage.await_held(&shop, REPLICAS);
    assert!(
        addresses.iter().all(|it| it.as_str() > "10.200.8.200" && it.len() == 12),
        "{addresses:?}"
    );
    replace_a_replica(&stage, &shop);
    assert_eq!(stage.await_held(&shop, REPLICAS), addresses);

    let db = |node| {
        let pod = Workload::pod("db").on_node(node).annotate("pool", "kept");
        stage.attachment(&shop.apply(pod.annotate("release", "never")))
    };
    let stop = |attachment: Cni| {
        attachment.del();
        shop.objects("Pod").force_delete("db");
    };
    let first = db("node1");
    let address = first.add();
    stop(first);
    let second = db("node2");
    assert_eq!(second.add(), address);
    stop(second);
    assert_no_scans(&mark);
    assert_lists_were_streamed(&stage.start);
    let name = address[0].split('/').next().unwrap();
    let metadata = cluster.objects("IPClaim").get(name).unwrap()["metadata"].take();
    assert!(metadata["managedFields"].is_null(), "{metadata}");

    // A restore may bring the claims back without their indexes.
    stage.controller.terminate();
    cluster.kubectl("delete ipindexes --all");
    let third = db("node1");
    assert_eq!(third.add(), address);
    stop(third);
    let _controller = cluster.machine("control").spawn(&mut cluster.controller_command());
    stage.await_fact("claimsListed", true);
    let mark = stage.audit.mark();
    replace_a_replica(&stage, &shop);
    assert_eq!(stage.await_held(&shop, REPLICAS).len(), REPLICAS + 1);
    assert_no_scans(&mark);

    shop.objects("Deployment").delete("web");
    cluster.objects("IPClaim").delete(name);
    eventually("the indexes to go with their claims", || {
        shop.objects("Pod").list().iter().for_each(|pod| delete(&shop, pod));
        let left = cluster.objects("IPIndex").list();
        if left.len() == 1 { Ok(()) } else { Err(left) }
    });
}

fn delete(namespace: &Namespace, pod: &Value) {
    namespace.objects("Pod").force_delete(pod["metadata"]["name"].as_str().unwrap());
}

fn plain_pods_cost_one_cached_read(stage: &Stage, shop: &Namespace) {
    let mark = stage.audit.mark();
    shop.apply(Workload::deployment("plain").on_node("node1"));
    let pod = eventually("its pod", || shop.objects("Pod").labelled("app%3Dplain").pop());
    assert!(stage.attachment(&pod).add()[0].starts_with("10.244.1."));
    let mut requests = mark.requests(DAEMON);
    requests.retain(|it| it.resource != "ipnodes" && it.name != "ipkeeper-version-check");
    // An ADD that comes before the watch has shown its pod reads the pod too.
    requests.retain(|it| it.resource != "pods");
    let is_cached =
        |uri: &str| uri.contains("/deployments/plain?") && uri.contains("resourceVersion=0");
    assert!(matches!(&requests[..], [only] if is_cached(&only.uri)), "{requests:?}");
}

/// The new pod's ADD waits until the old one has let go, and has no address of its own to fall back on.
fn replace_a_replica(stage: &Stage, shop: &Namespace) {
    let pods = || shop.objects("Pod").labelled("app%3Dweb");
    let before = pods();
    let old = stage.attachment(&before[3]);
    let address = old.add();
    delete(shop, &before[3]);
    let is_new =
        |pod: &Value| before.iter().all(|it| it["metadata"]["uid"] != pod["metadata"]["uid"]);
    let new = eventually("a replacement", || pods().into_iter().find(is_new));
    let attachment = stage.attachment(&new);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| attachment.add());
        shop.await_event(new["metadata"]["name"].as_str().unwrap(), "AddressHeld");
        old.del();
        assert_eq!(waiting.join().unwrap(), address);
    });
    attachment.del();
}

#[track_caller]
fn assert_no_scans(mark: &Mark) {
    let scans = Vec::from_iter(
        mark.requests(DAEMON)
            .into_iter()
            .filter(|it| it.is_scan() && !it.uri.contains("/namespaces/")),
    );
    assert!(scans.is_empty(), "{scans:#?}");
}

/// With no version, a stream starts from the latest state.
fn assert_lists_were_streamed(start: &Mark) {
    let mut requests = start.requests(CONTROLLER);
    requests.extend(start.open_watches(CONTROLLER));
    for resource in ["pods", "ipclaims", "ipindexes", "iphistories"] {
        let uris = requests.iter().filter(|it| it.resource == resource).map(|it| &it.uri);
        let lists = uris.filter(|uri| uri.contains("limit=") || uri.contains("sendInitialEvents"));
        let lists = Vec::from_iter(lists);
        let is_latest = |uri: &str| !uri.contains("limit=") && !uri.contains("resourceVersion=");
        assert!(matches!(&lists[..], [only] if is_latest(only)), "{resource}: {lists:?}");
    }
}
