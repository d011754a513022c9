//! Steady traffic that notices a single lost packet.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::Machine;
use crate::probe::host;

const INTERVAL: Duration = Duration::from_millis(2);
const LOSS_AFTER: Duration = Duration::from_secs(5);

/// Datagrams to an address and back, one at a time, so that no queue can overflow.
pub struct Traffic {
    route: String,
    stop: Sender<()>,
    exchanges: JoinHandle<Result<usize, String>>,
}

impl Traffic {
    /// `address` must be one of `server`'s.
    #[track_caller]
    pub fn start(client: &Machine, server: &Machine, address: impl Display) -> Self {
        let address = host(address);
        let any: IpAddr = if address.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let near = client.enter(|| UdpSocket::bind((any, 0))).unwrap();
        let far = server.enter(|| UdpSocket::bind((address, 0))).unwrap();
        near.connect(far.local_addr().unwrap()).unwrap();
        for socket in [&near, &far] {
            socket.set_read_timeout(Some(LOSS_AFTER)).unwrap();
        }
        let (stop, stopped) = mpsc::channel();
        let exchanges = thread::spawn(move || {
            let mut count = 0;
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                exchange(&near, &far)
                    .map_err(|error| format!("after {count} exchanges: {error}"))?;
                count += 1;
            }
            Ok(count)
        });
        Self { route: format!("{} to {address}", client.name()), stop, exchanges }
    }

    #[track_caller]
    pub fn assert_lossless(self) {
        drop(self.stop);
        match self.exchanges.join().unwrap() {
            Ok(count) => assert!(count > 0, "nothing was sent from {}", self.route),
            Err(when) => panic!("a packet from {} was lost {when}", self.route),
        }
    }
}

fn exchange(near: &UdpSocket, far: &UdpSocket) -> std::io::Result<()> {
    let mut byte = [0];
    near.send(&byte)?;
    let (_, source) = far.recv_from(&mut byte)?;
    far.send_to(&byte, source)?;
    near.recv(&mut byte).map(drop)
}
