//! A way from one lab into another, whose networks do not meet.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::{io, thread};

use crate::Machine;

/// Returns a loopback port on `from` that leads to `address` as `to` sees it.
pub fn relay(from: &Machine, to: &Machine, address: &'static str) -> u16 {
    let listener = from.enter(|| TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    let serve = move || {
        for client in listener.incoming().flatten() {
            if let Ok(server) = TcpStream::connect(address) {
                pump(client.try_clone().unwrap(), server.try_clone().unwrap());
                pump(server, client);
            }
        }
    };
    to.enter(|| thread::spawn(serve));
    port
}

fn pump(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    });
}
