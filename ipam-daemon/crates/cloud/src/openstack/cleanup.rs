//! Removes what carries this cluster's mark, once the cluster is gone.

use futures::TryFutureExt;

use super::floating_ips::{AttachedTo, MarkedIp, Origin};
use super::neutron::{FloatingIp, Port};
use super::project::OpenStack;
use super::routes::routes_on;
use crate::{Leftover, Outcome, Result};

impl OpenStack {
    pub(super) async fn remove_leftovers(&self, dry_run: bool) -> Result<Vec<Leftover>> {
        let floating_ips: Vec<FloatingIp> = self.session.owned(&[]).await?;
        let ports = self.session.owned::<Port>(&[]).await?.into();
        let routers = self.routers().await?;
        let mut leftovers = Vec::new();
        let mut report = |kind, name, outcome| leftovers.push(Leftover { kind, name, outcome });

        for marked_ip in floating_ips.iter().filter_map(|ip| MarkedIp::of(ip, &ports, &self.marks))
        {
            let borrowed = marked_ip.origin == Origin::Borrowed;
            let outcome = if marked_ip.attached_to == AttachedTo::AnotherPort && !borrowed {
                Outcome::Kept("someone has attached it to another port".into())
            } else {
                Outcome::of(dry_run, self.release(&marked_ip).map_ok(drop)).await
            };
            report(marked_ip.kind(), marked_ip.address().to_string(), outcome);
        }
        for reservation in self.reserving_ports(&ports) {
            let outcome = Outcome::of(dry_run, self.unreserve(&reservation)).await;
            report("reserved address", reservation.address.to_string(), outcome);
        }
        for router in &routers {
            let (ours, mut others) = (self.our_routes(router), routes_on(router));
            let name = |route| format!("{route} on router {}", router.id);
            for &our in &ours {
                others.remove(&our.route);
                let outcome = Outcome::of(dry_run, self.remove_route(router, our)).await;
                report("route", name(our.route), outcome);
            }
            // Other people's routes are listed too, because they block deleting the router.
            for route in others.into_iter().filter(|_| !ours.is_empty()) {
                report("route", name(route), Outcome::Kept("it lacks this cluster's mark".into()));
            }
        }
        Ok(leftovers)
    }
}
