//! Traffic from a pod to a machine on the LAN, beside that of a `macvlan` container on the same node.
//!
//! One thread plays both ends. The kernel then carries each packet all the way within the call that
//! sends it, so the figures show the path's cost and no scheduling.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use ipkeeper_tests::{Cni, Container, Machine, eventually, json};

use crate::report::{Table, figure};
use crate::rig::Rig;
use crate::timing::percentile;

const NODE: &str = "node1";
const NEIGHBOUR: &str = "10.200.0.3";
const TURNS: usize = 41;
const TURN: Duration = Duration::from_millis(50);
const DATAGRAMS_PER_STEP: usize = 32;
const BLOCK: usize = 64 * 1024;

struct Ends {
    datagrams: [UdpSocket; 2],
    stream: [TcpStream; 2],
}

impl Ends {
    fn between(near: &Container, far: &Machine) -> Self {
        eventually("the LAN to answer", || near.ping(NEIGHBOUR));
        let (receiver, listener) = far.enter(|| {
            (UdpSocket::bind((NEIGHBOUR, 0)).unwrap(), TcpListener::bind((NEIGHBOUR, 0)).unwrap())
        });
        let (sender, caller) = near.enter(|| {
            (
                UdpSocket::bind("0.0.0.0:0").unwrap(),
                TcpStream::connect(listener.local_addr().unwrap()).unwrap(),
            )
        });
        sender.connect(receiver.local_addr().unwrap()).unwrap();
        receiver.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
        let stream = [caller, listener.accept().unwrap().0];
        stream.iter().for_each(|end| end.set_nodelay(true).unwrap());
        Self { datagrams: [sender, receiver], stream }
    }

    fn send_datagrams(&mut self, buffer: &mut [u8]) {
        (0..DATAGRAMS_PER_STEP).for_each(|_| _ = self.datagrams[0].send(&buffer[..64]).unwrap());
        (0..DATAGRAMS_PER_STEP).for_each(|_| _ = self.datagrams[1].recv(buffer).unwrap());
    }

    fn pass(&mut self, from: usize, bytes: &mut [u8]) {
        self.stream[from].write_all(bytes).unwrap();
        self.stream[1 - from].read_exact(bytes).unwrap();
    }

    /// How often a second a step can be taken.
    fn rate(&mut self, step: Step) -> f64 {
        let (mut buffer, started, mut steps) = (vec![0; BLOCK], Instant::now(), 0.0);
        while started.elapsed() < TURN {
            step(self, &mut buffer);
            steps += 1.0;
        }
        steps / started.elapsed().as_secs_f64()
    }
}

type Step = fn(&mut Ends, &mut [u8]);

pub fn measure() -> Vec<Table> {
    let rig = Rig::start("bench-datapath", 1);
    let (node, daemon) = (rig.cluster.machine(NODE), rig.cluster.node_daemon(NODE, &[]));
    rig.pool("lan", "10.200.1.1", "pod");
    let containers = [(); 2].map(|()| node.container());
    rig.bind(&containers[0], Rig::pod(NODE, Some("lan"))).1.add();
    let ipam = json!({"type": "static", "addresses": [{"address": "10.200.1.2/16"}]});
    let config = json!({"cniVersion": "1.0.0", "name": "reference", "type": "macvlan", "master": "eth0", "ipam": ipam});
    Cni::new(&containers[1], config).add();
    let mut ends =
        containers.each_ref().map(|it| Ends::between(it, &rig.cluster.machine("neighbour")));

    let steps: [(_, Step, _); 3] = [
        (
            "64-byte datagrams, thousands a second",
            Ends::send_datagrams,
            DATAGRAMS_PER_STEP as f64 / 1e3,
        ),
        ("A TCP stream, Gbit/s", |ends, buffer| ends.pass(0, buffer), 8.0 * BLOCK as f64 / 1e9),
        (
            "Round trips of one byte, thousands a second",
            |ends, buffer| (0..2).for_each(|from| ends.pass(from, &mut buffer[..1])),
            1e-3,
        ),
    ];
    let mut row = |(what, step, unit): (&str, Step, f64), is_targeted: bool| {
        let turns =
            Vec::from_iter((0..TURNS).map(|_| ends.each_mut().map(|ends| ends.rate(step) * unit)));
        let median =
            |of: fn(&[f64; 2]) -> f64| percentile(&Vec::from_iter(turns.iter().map(of)), 50);
        let ratio = median(|[ours, theirs]| ours / theirs);
        let outcome = if ratio >= 0.9 { "0.9x: met" } else { "0.9x: **missed**" };
        let target = if is_targeted { outcome } else { "" };
        vec![
            what.to_owned(),
            figure(median(|it| it[0])),
            figure(median(|it| it[1])),
            format!("{ratio:.2}x"),
            target.to_owned(),
        ]
    };
    let header = &["Pod to LAN", "ipkeeper", "macvlan", "Ratio", "Target, at least"];
    let [datagrams, stream, round_trips] = steps;
    let mut rows = vec![row(datagrams, true), row(stream, false), row(round_trips, false)];
    // Taking the rules away one by one shows what each costs. The daemon would put them back.
    daemon.terminate();
    for (what, command) in [
        ("Datagrams with no connection tracking", "nft delete chain inet ipkeeper masq"),
        ("Datagrams with no rule at all", "nft flush ruleset"),
    ] {
        node.run(command);
        rows.push(row((what, datagrams.1, datagrams.2), false));
    }
    vec![Table { name: "datapath", header, rows }]
}
