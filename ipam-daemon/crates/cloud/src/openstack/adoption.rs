//! Writes this cluster's UID into marks that have another, or none.

use std::collections::HashSet;

use serde_json::json;

use super::floating_ips::{MarkedIp, Origin};
use super::marks::{Marks, TagEdit};
use super::neutron::{FloatingIp, NeutronObject, Port, Router};
use super::project::OpenStack;
use super::routes::{OurRoute, RoutePurpose};
use crate::{Adoption, Belongings, Leftover, Outcome, Result};

impl OpenStack {
    pub(super) async fn adopt_marks(&self, adoption: &Adoption) -> Result<Vec<Leftover>> {
        let Adoption { from, matching, dry_run } = adoption;
        let former = self.with_uid(from.clone());
        let (routers, ports) = self.routers_and_ports().await?;
        let nodes = matching.as_ref().map(|own| &own.nodes[..]).unwrap_or_default();
        let servers = ports.nodes_by_server(nodes);
        let is_of_node = |port: &Port| servers.contains_key(port.device_id.as_str());
        let networks = ports.iter().filter(|port| is_of_node(port)).map(|port| &port.network_id);
        let networks: HashSet<_> = networks.collect();
        let in_use = self.routers_in_use(nodes, &ports).await?;
        let mut adopted = Vec::new();
        let mut report = |kind, name, outcome| adopted.push(Leftover { kind, name, outcome });

        for reservation in former.reserving_ports(&ports) {
            // A namesake may use the same address on a network of its own.
            let matches = |own: &Belongings| {
                let is_claimed = own.claimed.contains(&reservation.address);
                ports.with_id(&reservation.target).is_some_and(is_of_node)
                    || (is_claimed && networks.contains(&reservation.port.network_id))
            };
            if matching.as_ref().is_none_or(matches) {
                let id = &reservation.port.id;
                let edit = self.adopt_description(&former.marks, id, |it: &Port| &it.description);
                let outcome = Outcome::of(*dry_run, edit).await;
                report("reserved address", reservation.address.to_string(), outcome);
            }
        }
        for router in &routers {
            for our @ OurRoute { purpose, route } in former.our_routes(router) {
                let matches = |own: &Belongings| {
                    let is_claimed = purpose == RoutePurpose::FixedAddress
                        && own.claimed.contains(&route.destination.ip());
                    let to_node = ports.with_address(route.next_hop).any(is_of_node);
                    in_use.contains(&router.id) && (is_claimed || to_node)
                };
                if matching.as_ref().is_none_or(matches) {
                    let edit = self.adopt_route(&former.marks, &router.id, our);
                    let outcome = Outcome::of(*dry_run, edit).await;
                    report("route", format!("{route} on router {}", router.id), outcome);
                }
            }
        }
        if matching.is_none() {
            let floating_ips: Vec<FloatingIp> = self.session.owned(&[]).await?;
            for ip in floating_ips.iter().filter_map(|it| MarkedIp::of(it, &ports, &former.marks)) {
                let edit = self.adopt_floating_ip(&former.marks, &ip);
                report(ip.kind(), ip.address().to_string(), Outcome::of(*dry_run, edit).await);
            }
        }
        Ok(adopted)
    }

    async fn adopt_description<T: NeutronObject>(
        &self,
        former: &Marks,
        id: &str,
        description: impl Fn(&T) -> &String,
    ) -> Result<()> {
        let change = |object: &T| {
            let adopted = self.marks.adopted(former, description(object));
            Ok(adopted.map(|text| json!({"description": text})))
        };
        self.session.edit(id, change).await.map(drop)
    }

    /// The new mark comes first, so that a crash cannot leave the route with none.
    async fn adopt_route(&self, former: &Marks, router_id: &str, our: OurRoute) -> Result<()> {
        let _guard = self.router_edits.lock().await;
        let router: Router = self.session.read(router_id).await?;
        let mut edits = self.marks.adding(&router.tags, &our.word());
        edits.extend(former.removing(&router.tags, &our.word()));
        self.session.edit_tags(&router, edits).await
    }

    async fn adopt_floating_ip(&self, former: &Marks, marked_ip: &MarkedIp) -> Result<()> {
        let ip = &marked_ip.floating_ip;
        if marked_ip.origin == Origin::Allocated {
            return self.adopt_description(former, &ip.id, |it: &FloatingIp| &it.description).await;
        }
        let replace = |tag: &String| {
            Some([TagEdit::Add(self.marks.adopted(former, tag)?), TagEdit::Remove(tag.clone())])
        };
        self.session.edit_tags(ip, ip.tags.iter().filter_map(replace).flatten().collect()).await
    }
}
