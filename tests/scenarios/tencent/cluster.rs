//! Real kubelets and pods, installed from the chart. The nodes have no routes to each other's pods,
//! and the router forwards only what the simulator was told, so traffic proves our cloud calls.

use std::fs;

use ipkeeper_tests::tencent::{Fault, SUBNET, Simulator, VPC_TABLES, ZONE};
use ipkeeper_tests::*;

use super::site::{address, clb_annotation};

const EXAMPLES: &str = "manifests/examples/tencent-cloud";
/// One in the nodes' subnet, and one outside the VPC.
const FIXED: [(&str, &str); 2] = [("inside", "10.200.5.5"), ("outside", "192.0.2.5")];

struct Scene {
    namespace: Namespace,
    cloud: Simulator,
    cluster: Cluster,
}

#[test]
fn pods_addresses_and_services_work_through_the_cloud() {
    let scene = Scene::install();
    scene.pod_cidrs_are_routed();
    scene.fixed_addresses_follow_their_pods();
    scene.a_pod_waits_for_the_cloud_and_is_told_why();
    scene.the_example_service_is_served_by_its_backends();
    scene.a_stopped_instance_gives_up_its_addresses();
}

impl Scene {
    fn install() -> Self {
        let cluster =
            Cluster::options("tencent").external_cloud_provider().install(Install::Nothing).start();
        let router = cluster.machine("router");
        // A VPC neither redirects nor finds a secondary address by ARP.
        router.run(
            "sysctl -qw net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.br0.send_redirects=0",
        );
        router.run("ip route replace unreachable 10.200.5.0/24");
        let cloud = Simulator::start(&router, "10.200.0.1");
        cloud.edit(|world| [1, 2].map(|n| world.add_instance(&address(n)).state = "RUNNING"));
        cloud.program(router);

        // The example's keys and this simulator's endpoint are in place before any controller starts.
        cluster.kubectl(&format!("apply -f {EXAMPLES}/secret.yaml"));
        let variables: Value = cloud.environment().into_iter().collect();
        let secrets = cluster.api().objects("Secret", Some("kube-system"));
        secrets.patch("tencent-cloud-controller-manager-config", &json!({"stringData": variables}));
        let tables = format!("cloud.tencent.vpcRouteTables={{{}}}", VPC_TABLES[0]);
        let quick = "controller.extraArgs={--node-monitor-period=1s}";
        // The one controller stays clear of node2, which loses its power.
        let placed = r"controller.replicas=1,controller.nodeSelector.kubernetes\.io/hostname=node1";
        cluster.install_chart(&format!(
            "-f {EXAMPLES}/values.yaml --set '{tables}' --set '{quick}' --set '{placed}'"
        ));
        eventually("the nodes to be initialized and routed", || {
            let nodes = cluster.objects("Node").list();
            let usable = |node: &Value| {
                node["spec"]["taints"].is_null()
                    && node["metadata"]["labels"]["topology.kubernetes.io/zone"] == ZONE
            };
            nodes.iter().all(usable) && cloud.world().pod_routes().len() == 2
        });
        Self { namespace: cluster.namespace("tencent"), cloud, cluster }
    }

    fn pod_cidrs_are_routed(&self) {
        for node in ["node1", "node2"] {
            self.namespace.apply(Workload::pod(node).on_node(node));
        }
        let [first, second] = ["node1", "node2"].map(|name| self.namespace.ready_pod(name));
        let from = self.cluster.inside(&first);
        let reply = eventually("traffic between the nodes", || from.fetch(&second.ips[0]));
        assert_eq!((reply.name, &reply.client), (second.name, &first.ips[0]));

        self.cloud.inject("CreateClusterRoute", usize::MAX, Fault::Refuse("LimitExceeded"));
        let routes = self.cloud.edit(|world| std::mem::take(world.pod_routes()));
        assert!(from.fetch(&second.ips[0]).is_err(), "pods reach each other without the cloud");
        self.cloud.edit(|world| *world.pod_routes() = routes);
        self.cloud.clear_faults();
    }

    fn place(&self, node: &str) {
        for (name, ip) in FIXED {
            self.namespace.apply(Workload::deployment(name).annotate("ip_pool", ip).on_node(node));
        }
    }

    #[track_caller]
    fn expect_on(&self, node: &str) {
        for (name, ip) in FIXED {
            let pod = eventually(&format!("{name} on {node}"), || {
                self.namespace
                    .pods(name)
                    .into_iter()
                    .find(|pod| pod.ready && !pod.terminating && pod.node == node)
            });
            assert_eq!(pod.ips, [ip]);
            let outside = self.cluster.machine("outside");
            assert_eq!(eventually("an answer from outside", || outside.fetch(ip)).name, pod.name);
        }
    }

    fn fixed_addresses_follow_their_pods(&self) {
        for node in ["node1", "node2"] {
            self.place(node);
            self.expect_on(node);
        }
        assert_eq!(
            [self.cloud.count("MigratePrivateIpAddress"), self.cloud.count("ReplaceRoutes")],
            [1, 1]
        );
        let peer = self.cluster.inside(&self.namespace.ready_pod("node1"));
        for (_, ip) in FIXED {
            eventually("an answer across nodes", || peer.fetch(ip));
        }
    }

    fn a_pod_waits_for_the_cloud_and_is_told_why(&self) {
        self.cloud.edit(|world| world.addresses_per_nic = 1);
        self.namespace
            .apply(Workload::pod("late").annotate("ip_address", "10.200.5.6").on_node("node1"));
        assert!(
            self.namespace
                .await_event("late", "AddressNotDelivered")
                .message
                .contains("a quota is used up")
        );
        assert!(self.namespace.pods("late")[0].ips.is_empty());
        self.cloud.edit(|world| world.addresses_per_nic = 10);
        assert_eq!(self.namespace.ready_pod("late").ips, ["10.200.5.6"]);
    }

    fn the_example_service_is_served_by_its_backends(&self) {
        self.cluster.kubectl("label nodes --all kubernetes.io/role=node");
        self.namespace.apply(Workload::deployment("web").on_node("node2"));
        let example =
            fs::read_to_string(repository().join(EXAMPLES).join("services.yaml")).unwrap();
        assert!(example.contains(&clb_annotation("type-internal-subnet-id")));
        let apply = format!("kubectl -n {} apply -f -", self.namespace.name);
        self.cluster
            .admin(&apply, &example.replace("subnet-0a1b2c3d", SUBNET))
            .expect_success(&apply);
        eventually("every example to have an address", || {
            let services = self.namespace.objects("Service").list();
            services.iter().all(|service| service["status"]["loadBalancer"]["ingress"].is_array())
        });

        // Do as the CLB would: check each backend, and send a request to those that pass.
        let world = self.cloud.world();
        let listener = &world
            .balancers
            .iter()
            .find(|clb| clb.name.ends_with("_web-public"))
            .unwrap()
            .listeners[0];
        let (outside, pod) = (self.cluster.machine("outside"), self.namespace.ready_pod("web"));
        let port = |number: u64| u16::try_from(number).unwrap();
        let (check_port, path) = (
            port(listener.health["CheckPort"].as_u64().unwrap()),
            &listener.health["HttpCheckPath"],
        );
        for ((id, node_port), status) in listener.targets.iter().zip([503, 200]) {
            let node = &world.instances.iter().find(|instance| instance.id == *id).unwrap().primary;
            eventually("the health check", || {
                outside
                    .http_get(node, check_port, path.as_str().unwrap())
                    .is_ok_and(|reply| reply.0 == status)
            });
            if status == 200 {
                let reply =
                    eventually("the Service", || outside.fetch_from(node, port(*node_port)));
                assert_eq!((&reply.name, reply.client.as_str()), (&pod.name, "10.201.0.2"));
            }
        }
        assert_eq!(listener.targets.len(), 2);
    }

    fn a_stopped_instance_gives_up_its_addresses(&self) {
        self.cluster.lab("power-off node2");
        self.cloud.edit(|world| world.instance(&address(2)).state = "STOPPED");
        self.place("node1");
        self.expect_on("node1");
    }
}
