//! Simulated nodes make a daemon's requests for pods that move from one of them to another.

use std::time::Duration;

use ipkeeper_tests::{Value, json};
use reqwest::Method;
use tokio::time::{Instant, sleep_until};

use super::fleet::{Connected, SimulatedNode};
use super::population::{Population, address, owner_label, pod_name};

const OURS: &str = "/apis/ipkeeper.generals.space/v1";
/// Longer than the controller takes over a burst, so that it sees both writes.
const STOPPED_FOR: Duration = Duration::from_millis(300);

/// Moves these residents to the next node, so many a second.
pub fn run(
    fleet: &Connected,
    (namespace, pool): (&str, &str),
    residents: &[(usize, usize)],
    rate: f64,
) {
    let started = Instant::now();
    let moves = residents.iter().enumerate().map(|(turn, &(resident, node))| {
        let [from, to] = [node, node + 1].map(|it| fleet.nodes[it % fleet.nodes.len()].clone());
        let (at, namespace, pool) = (
            started + Duration::from_secs_f64(turn as f64 / rate),
            namespace.to_owned(),
            pool.to_owned(),
        );
        fleet.runtime.spawn(async move {
            sleep_until(at).await;
            give_up(&from, resident).await;
            sleep_until(at + STOPPED_FOR).await;
            take(&to, (&namespace, &pool), resident).await;
        })
    });
    Vec::from_iter(moves).into_iter().for_each(|task| fleet.runtime.block_on(task).unwrap());
}

fn claim_path(resident: usize) -> String {
    format!("{OURS}/ipclaims/{}", address(resident))
}

/// The first request stands for the read by which a daemon confirms that a pod has gone.
async fn give_up(node: &SimulatedNode, resident: usize) {
    let claim = node.request(Method::GET, &claim_path(resident), None).await;
    let patch = json!({
        "metadata": {
            "resourceVersion": claim["metadata"]["resourceVersion"], "finalizers": [],
            "managedFields": [{}],
            "labels": {"ipkeeper.generals.space/node": null},
        },
        "spec": {"holder": null, "idleSince": jiff::Timestamp::now().to_string()},
    });
    node.request(Method::PATCH, &claim_path(resident), Some(patch)).await;
}

/// The last request is the one that the node's own index would cause.
async fn take(node: &SimulatedNode, (namespace, pool): (&str, &str), resident: usize) {
    let get = async |path: &str| -> Value { node.request(Method::GET, path, None).await };
    let index = format!("{OURS}/ipindexes/owner-{}", owner_label(namespace, &pod_name(resident)));
    get(&format!("{OURS}/namespaces/{namespace}/staticips/{pool}")).await;
    get(&index).await;
    let claim = get(&claim_path(resident)).await;
    let patch = json!({
        "metadata": {
            "resourceVersion": claim["metadata"]["resourceVersion"],
            "managedFields": [{}], "finalizers": ["ipkeeper.generals.space/held"],
            "labels": {"ipkeeper.generals.space/node": node.name},
        },
        "spec": {
            "holder": Population::holder(resident, &node.name), "idleSince": null,
            "epoch": claim["spec"]["epoch"].as_u64().unwrap() + 1,
        },
    });
    node.request(Method::PATCH, &claim_path(resident), Some(patch)).await;
    get(&index).await;
    get(&claim_path(resident)).await;
}
