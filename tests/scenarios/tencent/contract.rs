//! The contract of every cloud, on the simulator.

use std::collections::BTreeMap;

use ipkeeper_tests::tencent::{Address, Fault, VPC_TABLES};
use ipkeeper_tests::*;

use super::site::{Site, address};
use crate::cloud_contract::{Account, holds_for};

const WRITES: [&str; 5] = [
    "AssignPrivateIpAddresses",
    "AllocateAddresses",
    "AssociateAddress",
    "DisassociateAddress",
    "ReleaseAddresses",
];

impl Account for Site {
    fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    fn controller(&self) -> Process {
        self.controller(&format!(
            "--controllers=fixed-address --vpc-route-tables={}",
            VPC_TABLES[0]
        ))
    }

    fn crash_until(&self, what: &str, done: &dyn Fn() -> bool) {
        WRITES.iter().for_each(|action| self.cloud.inject(action, usize::MAX, Fault::Hang));
        while !done() {
            let (before, _controller) = (self.cloud.writes().len(), Account::controller(self));
            eventually(&format!("a write towards {what}"), || {
                self.cloud.writes().len() > before || done()
            });
        }
        self.cloud.clear_faults();
    }

    fn ctl(&self, arguments: &str) -> Output {
        eventually("the cloud's tasks to end", || self.cloud.is_at_rest());
        self.ctl(&format!(
            "cloud {arguments} --cloud-provider=tencentcloud --cluster-name=kubernetes"
        ))
    }

    fn disown(&self) {
        super::identity::disown(self);
    }

    fn recipients(&self, fixed: &str) -> Vec<&'static str> {
        let holder = self.cloud.world().holder(fixed).map(|instance| instance.primary.clone());
        let nodes = [(1, "node1"), (2, "node2")].into_iter();
        nodes.filter(|(n, _)| holder == Some(address(*n))).map(|(_, name)| name).collect()
    }

    fn public_addresses(&self) -> BTreeMap<String, Option<String>> {
        let world = self.cloud.world();
        world.eips.iter().map(|eip| (eip.ip.clone(), world.behind(eip))).collect()
    }

    fn id_of(&self, public: &str) -> String {
        self.cloud.world().eips.into_iter().find(|eip| eip.ip == public).unwrap().id
    }

    fn allocate_by_hand(&self) -> String {
        self.cloud.edit(|world| world.add_eip("mine").ip.clone())
    }

    fn unbind_by_hand(&self, public: &str) {
        self.cloud
            .edit(|world| world.eips.iter_mut().find(|it| it.ip == public).unwrap().bound = None);
    }

    fn take_by_hand(&self, fixed: &str) {
        let taken = Address { ip: fixed.into(), description: "by hand".into() };
        self.cloud.edit(|world| world.instance(&address(2)).secondary.push(taken));
    }
}

#[test]
fn the_contract_of_every_cloud_holds() {
    let site = Site::new();
    for n in [1, 2] {
        site.add_node(n);
    }
    holds_for(&site);
}

#[test]
fn a_change_to_a_public_address_lists_no_others_and_a_lost_answer_leaks_none() {
    let site = Site::new();
    site.add_node(1);
    let allowed = json!({annotation("allow_public_address"): "allocate"});
    let patch = json!({"metadata": {"annotations": allowed}});
    site.cluster.objects("Namespace").patch(&site.namespace.name, &patch);
    let _controller = site.spawn(&format!(
        "--controllers=fixed-address --vpc-route-tables={} --route-reconciliation-period=1h",
        VPC_TABLES[0]
    ));
    let lead_to = |count: usize| {
        eventually(&format!("{count} public addresses"), || {
            let all = site.public_addresses();
            if all.len() == count && all.values().all(Option::is_some) { Ok(()) } else { Err(all) }
        });
    };
    let ask = |fixed: &str| {
        site.hold(fixed, 1);
        let patch = json!({"spec": {"holder": {"publicAddress": "allocate"}}});
        site.cluster.objects("IPClaim").patch(fixed, &patch);
    };
    let fixed = ["10.200.5.5", "10.200.5.6", "10.200.5.7"];
    ask(fixed[0]);
    lead_to(1);

    let before = site.cloud.calls().len();
    site.cloud.inject("AllocateAddresses", 1, Fault::LoseReply);
    fixed[1..].iter().for_each(|fixed| ask(fixed));
    lead_to(3);
    let unwanted = json!({"spec": {"epoch": 2, "holder": {"publicAddress": ""}}});
    site.cluster.objects("IPClaim").patch(fixed[0], &unwanted);
    lead_to(2);
    for call in &site.cloud.calls()[before..] {
        let filters = call.request["Filters"].as_array().map_or(0, Vec::len);
        match call.action.as_str() {
            "DescribeAddresses" => assert_eq!(filters, 1, "{call:?}"),
            // The first names the VPC.
            "DescribeNetworkInterfaces" => assert_eq!(filters, 2, "{call:?}"),
            _ => {}
        }
    }
}
