//! Gives one machine its floating IP.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::marked::{AttachedTo, MarkedIp, Origin};
use super::pass::FloatingIpPass;
use crate::openstack::marks::TagEdit;
use crate::openstack::neutron::{FixedIp, FloatingIp};
use crate::openstack::topology::NO_GATEWAY;
use crate::{Error, ErrorKind, FloatingIpRequest, Machine, MachineState, Result};

impl FloatingIpPass<'_> {
    pub async fn serve(&mut self, machine: &Machine, server: &Result<String>) -> MachineState {
        let result = match (machine.request, server) {
            (FloatingIpRequest::Nothing | FloatingIpRequest::Unknown, _) => Ok(()),
            (_, Err(error)) => Err(error.clone()),
            // Two Nodes can name one server. The more specific request wins.
            (request, Ok(server)) if self.requests.by_server.get(server) > Some(&request) => Ok(()),
            (FloatingIpRequest::Any, Ok(server)) => self.give_any(machine, server).await,
            (FloatingIpRequest::Address(address), Ok(server)) => {
                self.give_named(address, machine, server).await
            }
        };
        let addresses = server.as_ref().map(|server| self.addresses_at(server)).unwrap_or_default();
        MachineState { addresses, error: result.err() }
    }

    /// Any floating IP on the server will do, even one that we did not attach.
    async fn give_any(&mut self, machine: &Machine, server: &str) -> Result<()> {
        let mut ours = self.marked_for(server);
        ours.sort_by_key(|marked_ip| {
            (marked_ip.attached_to != AttachedTo::ItsServer, marked_ip.address())
        });
        let has_one = !self.addresses_at(server).is_empty();
        let kept =
            ours.first().filter(|first| first.attached_to == AttachedTo::ItsServer || !has_one);
        self.release_others(server, kept.map(MarkedIp::address)).await?;
        match kept {
            _ if has_one => Ok(()),
            Some(moved) if moved.attached_to == AttachedTo::AnotherPort => {
                Err(in_use(&moved.floating_ip)
                    .with_fix("or clear its description, and the machine gets a new one"))
            }
            Some(detached) => self.attach(Some(&detached.floating_ip), machine, server).await,
            None => self.attach(None, machine, server).await,
        }
    }

    async fn give_named(&mut self, address: IpAddr, machine: &Machine, server: &str) -> Result<()> {
        if self.addresses_at(server).contains(&address) {
            return self.release_others(server, Some(address)).await;
        }
        self.candidates(machine, server)?;
        let existing = self.with_address(address);
        let floating_ip = match existing.cloned() {
            Some(attached) if attached.port_id.is_some() => return Err(in_use(&attached)),
            Some(free) if self.marked_ip(&free).is_some_and(|h| h.origin == Origin::Allocated) => {
                free
            }
            Some(free) => self.borrow(&free, server).await?,
            None => self.allocate_named(address, machine, server).await?,
        };
        self.record(&floating_ip.id, Some(floating_ip.clone()));
        self.release_others(server, Some(address)).await?;
        self.attach(Some(&floating_ip), machine, server).await
    }

    async fn release_others(&mut self, server: &str, kept: Option<IpAddr>) -> Result<()> {
        for marked_ip in self.marked_for(server) {
            let is_extra = Some(marked_ip.address()) != kept;
            if is_extra && marked_ip.attached_to != AttachedTo::AnotherPort {
                self.release(&marked_ip).await?;
            }
        }
        Ok(())
    }

    fn mark(&self, server: &str) -> String {
        self.cloud.marks.write(&format!("server={server}"))
    }

    async fn borrow(&self, free: &FloatingIp, server: &str) -> Result<FloatingIp> {
        let (session, mark) = (&self.cloud.session, self.mark(server));
        if !free.tags.contains(&mark) {
            let mut edits = self.cloud.tag_removals(free);
            edits.push(TagEdit::Add(mark));
            session.edit_tags(free, edits).await?;
        }
        let marked: FloatingIp = session.read(&free.id).await?;
        if marked.port_id.is_some() { Err(in_use(&marked)) } else { Ok(marked) }
    }

    /// Allocates it unattached, so that the machine keeps its old address if this fails.
    async fn allocate_named(
        &self,
        address: IpAddr,
        machine: &Machine,
        server: &str,
    ) -> Result<FloatingIp> {
        let allocate = |_: Value, fixed: FixedIp| async move {
            let fields = json!({
                "floating_network_id": self.cloud.external_network(machine.external_network.as_deref(), &fixed.subnet_id).await?,
                "floating_ip_address": address,
                "description": self.mark(server),
            });
            self.cloud.session.create(fields).await
        };
        self.try_ports(machine, server, allocate).await.map_err(|error| match error.code.as_str() {
            "PolicyNotAuthorized" => error.with_fix(format_args!(
                "this project has no floating IP {address}, and only an administrator may choose a \
                 new one: allocate one first, and name that"
            )),
            _ => error,
        })
    }

    /// Attaches an address, or allocates one that is attached from the start.
    async fn attach(
        &mut self,
        existing: Option<&FloatingIp>,
        machine: &Machine,
        server: &str,
    ) -> Result<()> {
        let (cloud, mark) = (self.cloud, &self.mark(server));
        let origin = existing.and_then(|ip| self.marked_ip(ip)).map(|marked_ip| marked_ip.origin);
        let write = |mut fields: Value, fixed: FixedIp| async move {
            if origin != Some(Origin::Borrowed) {
                fields["description"] = mark.as_str().into();
            }
            let Some(existing) = existing else {
                fields["floating_network_id"] = cloud
                    .external_network(machine.external_network.as_deref(), &fixed.subnet_id)
                    .await?
                    .into();
                return cloud.session.create(fields).await;
            };
            cloud.session.update(existing, fields).await
        };
        let attached = self.try_ports(machine, server, write).await?;
        tracing::info!(address = %attached.floating_ip_address, server, "attached a floating IP");
        self.record(&attached.id.clone(), Some(attached));
        Ok(())
    }

    /// The server's IPv4 addresses, best first, each with the fields that attach to it.
    fn candidates(&self, machine: &Machine, server: &str) -> Result<Vec<(Value, FixedIp)>> {
        let addresses = self.ports.addresses_of(server, &machine.id).into_iter();
        let candidates: Vec<_> = addresses
            .filter(|(_, fixed)| fixed.ip_address.is_ipv4())
            .map(|(port, fixed)| {
                (json!({"port_id": port.id, "fixed_ip_address": fixed.ip_address}), fixed.clone())
            })
            .collect();
        if candidates.is_empty() {
            let message =
                format!("server {server} has no port with an IPv4 address in this project");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(candidates)
    }

    /// Tries the server's next address only if this one has no external gateway, so that a server
    /// with two NICs gets one floating IP.
    async fn try_ports<F: Future<Output = Result<FloatingIp>>>(
        &self,
        machine: &Machine,
        server: &str,
        write: impl Fn(Value, FixedIp) -> F,
    ) -> Result<FloatingIp> {
        let mut refusals = Vec::new();
        for (fields, fixed) in self.candidates(machine, server)? {
            match write(fields, fixed).await {
                Err(error) if error.code == NO_GATEWAY => refusals.push(error),
                result => return result,
            }
        }
        let causes: Vec<_> = refusals.iter().map(|error| error.cause.as_str()).collect();
        let error = Error::new(ErrorKind::Config, causes.join("; ")).with_code(NO_GATEWAY);
        let fix = refusals.iter().map(|error| &error.fix).find(|fix| !fix.is_empty());
        Err(fix.into_iter().fold(error, Error::with_fix))
    }
}

fn in_use(floating_ip: &FloatingIp) -> Error {
    let message = format!(
        "floating IP {} is attached to port {}, which is not this machine's",
        floating_ip.floating_ip_address,
        floating_ip.port_id.as_deref().unwrap_or_default()
    );
    Error::new(ErrorKind::NotOurs, message).with_fix("detach it there")
}
