//! Finding out who answers at an address, and from where they see the caller come.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::socket::{Shutdown, shutdown};

use crate::Machine;

/// Where every [`Workload`](crate::Workload)'s pods and every [`Server`] listen.
pub const PORT: u16 = 8080;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// The pod or machine that answered.
    pub name: String,
    /// The source address that it saw.
    pub client: String,
}

/// Answers as a pod does, until dropped. It keeps its network namespace alive for that long.
pub struct Server {
    listener: Arc<TcpListener>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Server {
    fn drop(&mut self) {
        shutdown(self.listener.as_raw_fd(), Shutdown::Both).ok();
        self.thread.take().map(JoinHandle::join);
    }
}

fn answer(mut stream: TcpStream, name: &str) -> io::Result<()> {
    stream.set_read_timeout(Some(READ_TIMEOUT))?;
    BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
    let client = stream.peer_addr()?.ip();
    stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{name} {client}\n").as_bytes())
}

/// Parses an address, dropping its prefix length if it has one.
#[track_caller]
pub(crate) fn host(address: impl Display) -> IpAddr {
    let text = address.to_string();
    let bare = text.split('/').next().unwrap().trim_matches(['[', ']']);
    bare.parse::<IpAddr>().unwrap_or_else(|_| panic!("{text:?} is not an address")).to_canonical()
}

impl Machine {
    /// Listens on `port` in both families.
    #[track_caller]
    pub fn serve_on(&self, port: u16) -> Server {
        let listener =
            Arc::new(self.enter(|| TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))).unwrap());
        let (accepting, name) = (Arc::clone(&listener), self.name().to_owned());
        let thread = thread::spawn(move || {
            for stream in accepting.incoming().map_while(Result::ok) {
                answer(stream, &name).ok();
            }
        });
        Server { listener, thread: Some(thread) }
    }

    #[track_caller]
    pub fn serve(&self) -> Server {
        self.serve_on(PORT)
    }

    /// Makes one HTTP request, and returns the status and the body.
    #[track_caller]
    pub fn http_get(
        &self,
        address: impl Display,
        port: u16,
        path: &str,
    ) -> io::Result<(u16, String)> {
        let target = SocketAddr::new(host(address), port);
        let mut stream = self.enter(|| TcpStream::connect_timeout(&target, CONNECT_TIMEOUT))?;
        stream.set_read_timeout(Some(READ_TIMEOUT))?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut text = String::new();
        stream.read_to_string(&mut text)?;
        let parsed = text.split_once("\r\n\r\n").and_then(|(head, body)| {
            Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
        });
        parsed.ok_or_else(|| io::Error::other(format!("not HTTP: {text:?}")))
    }

    /// Asks the pod or [`Server`] at an address, once.
    #[track_caller]
    pub fn fetch(&self, address: impl Display) -> io::Result<Reply> {
        self.fetch_from(address, PORT)
    }

    #[track_caller]
    pub fn fetch_from(&self, address: impl Display, port: u16) -> io::Result<Reply> {
        let (_, body) = self.http_get(address, port, "/")?;
        let (name, client) =
            body.trim().split_once(' ').ok_or_else(|| io::Error::other(body.clone()))?;
        Ok(Reply { name: name.to_owned(), client: host(client).to_string() })
    }

    /// Whether one echo request is answered within a second.
    #[track_caller]
    pub fn ping(&self, address: impl Display) -> bool {
        self.try_run(&format!("ping -nq -c1 -W1 {}", host(address))).success()
    }
}
