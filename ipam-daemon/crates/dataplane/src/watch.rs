//! Decides when to repair.

use std::{convert::Infallible, io, time::Duration};

use futures::{FutureExt, StreamExt};
use ipnetwork::IpNetwork;
use rtnetlink::{
    MulticastGroup::{Ipv4Ifaddr, Ipv4Route, Ipv6Ifaddr, Ipv6Route, Link},
    packet_core::NetlinkPayload,
    packet_route::{
        RouteNetlinkMessage::{self, DelAddress, DelLink, DelRoute, NewAddress, NewLink, NewRoute},
        address::AddressScope,
        link::{LinkAttribute, LinkFlags, LinkMessage},
    },
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Host, LINK_PREFIX,
    kernel::route::{MAIN_TABLE, Route},
    state::{POD_METRIC, State},
};

/// How often to look at what changes without an event.
const TICK: Duration = Duration::from_secs(2);
/// How often to look at everything, in case an event went unnoticed.
const FULL_REPAIR: Duration = Duration::from_secs(120);
/// Events come in bursts, and each burst gets one repair.
const BURST: Duration = Duration::from_millis(50);

type Event = NetlinkPayload<RouteNetlinkMessage>;

impl Host {
    /// Puts back whatever of ours is removed, and follows the uplinks. It never ends.
    pub async fn keep_repaired(&self) -> Infallible {
        loop {
            if let Err(error) = self.repair_on_events().await {
                tracing::warn!(%error, "cannot follow netlink events");
            }
            sleep(TICK).await;
        }
    }

    async fn repair_on_events(&self) -> io::Result<()> {
        let subscription = rtnetlink::new_multicast_connection(&[
            Link, Ipv4Ifaddr, Ipv6Ifaddr, Ipv4Route, Ipv6Route,
        ]);
        self.run(State::repair).await;
        let (connection, _handle, events) = subscription?;
        let mut events = events.map(|(message, _)| message.payload);
        let repairs = async {
            let mut full_repair = Instant::now() + FULL_REPAIR;
            loop {
                let mut burst = Vec::new();
                if let Ok(first) = timeout(TICK, events.next()).await {
                    let Some(first) = first else { return };
                    burst.push(first);
                    sleep(BURST).await;
                    burst.extend(std::iter::from_fn(|| events.next().now_or_never().flatten()));
                }
                let is_due = Instant::now() >= full_repair;
                if is_due {
                    full_repair = Instant::now() + FULL_REPAIR;
                }
                self.run(move |state| state.react(&burst, is_due)).await;
            }
        };
        tokio::select! { () = connection => {}, () = repairs => {} }
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

impl State {
    fn react(&mut self, burst: &[Event], is_due: bool) {
        if is_due || burst.iter().any(|event| self.is_disturbed_by(event)) {
            self.repair();
        } else if self.last_repair.elapsed() >= TICK {
            self.repair_unsignalled();
        }
    }

    /// False for the echoes of our own work, which would otherwise cost a repair for each pod.
    fn is_disturbed_by(&self, event: &Event) -> bool {
        // Anything else is an overrun: events were lost.
        let NetlinkPayload::InnerMessage(message) = event else { return true };
        let is_attached = |link| self.attached.values().any(|held| held.link == link);
        match message {
            NewLink(link) if is_pod_link(link) => {
                // A new link is announced while still down, with every flag marked as changed.
                let went_down = !link.header.flags.contains(LinkFlags::Up)
                    && link.header.change_mask == LinkFlags::Up;
                went_down && is_attached(link.header.index)
            }
            DelLink(link) if is_pod_link(link) => is_attached(link.header.index),
            NewAddress(address) => address.header.scope != AddressScope::Link,
            DelAddress(address) => {
                address.header.scope != AddressScope::Link || is_attached(address.header.index)
            }
            NewRoute(route) => Route::from_message(route).is_some_and(|r| shapes_topology(&r)),
            DelRoute(route) => Route::from_message(route).is_some_and(|route| match route.ours {
                true => route.metric != POD_METRIC || route.link.is_some_and(is_attached),
                false => shapes_topology(&route),
            }),
            _ => true,
        }
    }
}

fn is_pod_link(link: &LinkMessage) -> bool {
    link.attributes.iter().any(
        |attribute| matches!(attribute, LinkAttribute::IfName(name) if name.starts_with(LINK_PREFIX)),
    )
}

fn shapes_topology(route: &Route) -> bool {
    let link_local =
        matches!(route.destination, IpNetwork::V6(network) if network.ip().is_unicast_link_local());
    let on_link = route.gateway.is_none() && !link_local;
    !route.ours && route.table == MAIN_TABLE && (route.is_default() || on_link)
}
