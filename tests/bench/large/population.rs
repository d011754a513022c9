//! Pods that run on the simulated nodes, each with its claim, its index and its history.
//!
//! They are copies of one pod that the real daemon and the controller have served. They are put
//! straight into etcd, since the API server would take ten minutes over them.

use std::net::Ipv4Addr;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipkeeper_model::Owner;
use ipkeeper_tests::{Value, eventually, json};

use crate::allocations::NODE;
use crate::rig::Rig;
use crate::seed;

/// etcd's limit.
const PUTS_PER_TRANSACTION: usize = 128;

pub struct Population {
    namespace: String,
    /// The pod, its claim, its index and its history, each with its folder in etcd.
    originals: [(String, String); 4],
    /// What differs in a copy.
    traits: [String; 5],
}

/// Every hundredth address is left free.
pub fn address(number: usize) -> Ipv4Addr {
    seed::address(number + number / 99)
}

pub fn pod_name(number: usize) -> String {
    format!("resident-{number}")
}

pub fn owner_label(namespace: &str, pod: &str) -> String {
    let (namespace, kind, name) = (namespace.to_owned(), "Pod".to_owned(), pod.to_owned());
    Owner { namespace, kind, name, ..Owner::default() }.label()
}

fn uid(kind: usize, number: usize) -> String {
    format!("{kind:08x}-0000-4000-8000-{number:012x}")
}

impl Population {
    pub fn modelled_on_a_pod(rig: &Rig, pool: &str) -> Self {
        let (container, namespace) =
            (rig.cluster.machine(NODE).container(), rig.namespace.name.clone());
        let (pod, cni) = rig.bind(&container, Rig::pod(NODE, Some(pool)));
        let address = cni.add()[0].split('/').next().unwrap().to_owned();
        let [name, pod_uid] =
            ["name", "uid"].map(|it| pod["metadata"][it].as_str().unwrap().to_owned());
        let label = owner_label(&namespace, &name);
        let ours = |kind: &str, name: &str| rig.cluster.objects(kind).get(name).unwrap();
        let history = eventually("a history", || rig.cluster.objects("IPHistory").list().pop());
        let objects = [
            (format!("pods/{namespace}"), pod.clone()),
            ("ipkeeper.generals.space/ipclaims".to_owned(), ours("IPClaim", &address)),
            (
                "ipkeeper.generals.space/ipindexes".to_owned(),
                ours("IPIndex", &format!("owner-{label}")),
            ),
            ("ipkeeper.generals.space/iphistories".to_owned(), history),
        ];
        cni.del();
        rig.delete(&pod);
        rig.await_counted(pool, 0);
        let originals = objects.map(|(folder, mut object)| {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.remove("resourceVersion");
            metadata.insert("uid".to_owned(), "OWN-UID".into());
            (folder, object.to_string())
        });
        Self { namespace, originals, traits: [address, name, pod_uid, label, NODE.to_owned()] }
    }

    /// The keys and values of one resident's objects.
    fn copies(
        &self,
        number: usize,
        node: &str,
    ) -> impl Iterator<Item = (String, String)> + use<'_> {
        let name = pod_name(number);
        let label = owner_label(&self.namespace, &name);
        let own = [address(number).to_string(), name, uid(0, number), label, node.to_owned()];
        self.originals.iter().enumerate().map(move |(kind, (folder, original))| {
            let text = original.replace("OWN-UID", &uid(kind, number));
            let text =
                self.traits.iter().zip(&own).fold(text, |text, (old, new)| text.replace(old, new));
            let metadata = text.split_once("\"metadata\":").unwrap().1;
            let mut values = serde_json::Deserializer::from_str(metadata).into_iter::<Value>();
            let name = values.next().unwrap().unwrap()["name"].take();
            (format!("/registry/{folder}/{}", name.as_str().unwrap()), text)
        })
    }

    /// Without `pods`, the claims wait for pods of those names.
    pub fn add(
        &self,
        rig: &Rig,
        numbers: Range<usize>,
        node: impl Fn(usize) -> String,
        pods: bool,
    ) {
        let client = || reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let etcd = rig.cluster.machine("control").enter(client);
        let mut objects =
            numbers.flat_map(|it| self.copies(it, &node(it)).skip(usize::from(!pods)));
        loop {
            let put = |(key, value): (String, String)| {
                format!(
                    r#"{{"requestPut":{{"key":"{}","value":"{}"}}}}"#,
                    STANDARD.encode(key),
                    STANDARD.encode(value)
                )
            };
            let puts = Vec::from_iter(objects.by_ref().take(PUTS_PER_TRANSACTION).map(put));
            if puts.is_empty() {
                break;
            }
            let request = etcd.post("http://127.0.0.1:2379/v3/kv/txn");
            let reply = request.body(format!(r#"{{"success":[{}]}}"#, puts.join(","))).send();
            reply.unwrap().error_for_status().unwrap();
        }
    }

    /// The holder that a daemon would write for a resident.
    pub fn holder(number: usize, node: &str) -> Value {
        let since = jiff::Timestamp::now().to_string();
        json!({"node": node, "bootId": "1", "podUid": uid(0, number), "podName": pod_name(number), "since": since})
    }
}
