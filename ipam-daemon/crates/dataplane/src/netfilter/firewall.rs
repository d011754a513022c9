//! Keeps our nftables table in place, and notices other tables that drop pod traffic.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
};

use nix::{errno::Errno, libc};
use rtnetlink::packet_core::NLM_F_ACK;

use super::{
    Ruleset,
    message::{Message, parts, text},
    ruleset::{INET, TABLE},
};
use crate::{
    LINK_PREFIX, Problem,
    kernel::{
        socket::{Reply, Socket, attribute, text_attribute},
        unless,
    },
};

/// The attribute that names the table, in a table, a chain, a rule and a list of elements.
const TABLE_NAME: u16 = 1;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const CHAIN_POLICY: u16 = 5;

pub struct Firewall {
    socket: Socket,
    /// What we last wrote, and a digest of how the kernel listed it.
    written: Option<(Ruleset, u64)>,
    /// It changes with any table, so a quiet node is checked with one small request.
    generation: Option<Vec<u8>>,
    pub problems: Vec<Problem>,
}

impl Firewall {
    pub fn open() -> io::Result<Self> {
        Ok(Self { socket: Socket::netfilter()?, written: None, generation: None, problems: vec![] })
    }

    /// Until the ruleset is known, a table left by the previous run keeps working.
    pub fn ensure(&mut self, wanted: Option<&Ruleset>) -> io::Result<()> {
        let request = Message::nftables(libc::NFT_MSG_GETGEN, 0, Vec::new());
        let read = |reply: Reply| Some(attribute(parts(reply)?.1, 1)?.to_vec());
        let generation = Some(self.socket.get(request, read)?);
        let written = self.written.as_ref();
        let outdated =
            wanted.is_some_and(|wanted| written.is_none_or(|(rules, _)| rules != wanted));
        if generation == self.generation && !outdated {
            return Ok(());
        }
        let expected = written.map(|(_, digest)| *digest);
        let found = self.digest()?;
        let damaged = found.is_none() || expected.is_some_and(|digest| Some(digest) != found);
        if outdated || damaged {
            if damaged && expected.is_some() {
                tracing::warn!("restoring the nftables table, which something else changed");
            }
            let ruleset = wanted.cloned().unwrap_or_default();
            self.commit(ruleset.messages())?;
            self.written = Some((ruleset, self.digest()?.unwrap_or_default()));
        }
        self.problems = self.dropping_chains()?;
        self.generation = generation;
        Ok(())
    }

    pub fn remove(&mut self) -> io::Result<()> {
        self.commit(Ruleset::removal())
    }

    /// The kernel applies all of a transaction or none, and reports errors ahead of the last word.
    fn commit(&mut self, mut messages: Vec<(Message, u16)>) -> io::Result<()> {
        if let Some((_, flags)) = messages.last_mut() {
            *flags |= NLM_F_ACK;
        }
        let [begin, end] = Message::brackets();
        messages.insert(0, (begin, 0));
        messages.push((end, 0));
        self.socket.batch(messages)
    }

    /// `None` if our table is absent.
    fn digest(&mut self) -> io::Result<Option<u64>> {
        let mut objects = self.list(libc::NFT_MSG_GETTABLE, INET, TABLE, None)?;
        if objects.is_empty() {
            return Ok(None);
        }
        objects.extend(self.list(libc::NFT_MSG_GETCHAIN, INET, TABLE, None)?);
        objects.extend(self.list(libc::NFT_MSG_GETRULE, INET, TABLE, None)?);
        for set in Ruleset::set_names() {
            objects.extend(self.list(libc::NFT_MSG_GETSETELEM, INET, TABLE, Some(set))?);
        }
        let mut hasher = DefaultHasher::new();
        objects.hash(&mut hasher);
        Ok(Some(hasher.finish()))
    }

    /// The undecoded objects of one kind in a table, or in one of its sets.
    fn list(
        &mut self,
        operation: i32,
        family: u8,
        table: &str,
        set: Option<&str>,
    ) -> io::Result<Vec<Vec<u8>>> {
        let mut filter = vec![text(TABLE_NAME, table)];
        filter.extend(set.map(|set| text(2, set)));
        let objects = self.socket.dump(Message::nftables(operation, family, filter), |reply| {
            let (_, object) = parts(reply)?;
            (text_attribute(object, TABLE_NAME)? == table).then(|| object.to_vec())
        });
        Ok(unless(&[Errno::ENOENT], objects)?.unwrap_or_default())
    }

    /// Forward chains that drop by default, in tables where no rule names our links.
    fn dropping_chains(&mut self) -> io::Result<Vec<Problem>> {
        let request = Message::nftables(libc::NFT_MSG_GETCHAIN, 0, Vec::new());
        let mut problems = Vec::new();
        for (family, table, chain) in self.socket.dump(request, dropping_forward_chain)? {
            let rules = self.list(libc::NFT_MSG_GETRULE, family, &table, None)?;
            let prefix = LINK_PREFIX.as_bytes();
            if !rules.iter().any(|rule| rule.windows(prefix.len()).any(|bytes| bytes == prefix)) {
                problems.extend(forward_drop(family, &table, &chain));
            }
        }
        Ok(problems)
    }
}

fn dropping_forward_chain(reply: Reply) -> Option<(u8, String, String)> {
    let (family, chain) = parts(reply)?;
    let hook = attribute(attribute(chain, CHAIN_HOOK)?, 1)?;
    let drops = attribute(chain, CHAIN_POLICY)? == libc::NF_DROP.to_be_bytes();
    if hook != libc::NF_INET_FORWARD.to_be_bytes() || !drops {
        return None;
    }
    Some((family, text_attribute(chain, TABLE_NAME)?, text_attribute(chain, CHAIN_NAME)?))
}

fn forward_drop(family: u8, table: &str, chain: &str) -> Option<Problem> {
    let (family, iptables) = match i32::from(family) {
        libc::NFPROTO_INET => ("inet", None),
        libc::NFPROTO_IPV4 => ("ip", Some("iptables")),
        libc::NFPROTO_IPV6 => ("ip6", Some("ip6tables")),
        _ => return None,
    };
    let commands = match iptables.filter(|_| (table, chain) == ("filter", "FORWARD")) {
        Some(tool) => ["-i", "-o"].map(|way| format!("{tool} -A FORWARD {way} ipk+ -j ACCEPT")),
        None => ["iifname", "oifname"]
            .map(|way| format!("nft add rule {family} {table} {chain} {way} '\"ipk*\"' accept")),
    };
    Some(Problem {
        reason: "ForwardPolicyDrop",
        cause: format!(
            "the chain {chain} of the table {family} {table} drops forwarded packets by default, \
             which cuts pods off"
        ),
        fix: format!("run `{}` on this node, and at every boot", commands.join(" && ")),
    })
}
