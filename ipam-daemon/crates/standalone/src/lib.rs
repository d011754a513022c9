//! The store of a daemon that has no cluster: claims in one file, and pools in YAML files.

mod pool_files;
mod pool_yaml;

use std::net::IpAddr;
use std::path::Path;

use async_trait::async_trait;
use ipkeeper_model::{AddressSet, Claim, claim_name, parse_claim_name};
use parking_lot::Mutex;
use pool_files::PoolFiles;
pub use pool_yaml::{Pools, parse_pools};
use serde::{Deserialize, Serialize};

use ipkeeper_api::{IpClaimSpec, IpSubnet, StaticIp};
use ipkeeper_store::{DurableMap, Error, Filter, Freshness, Store, Stored};

const FORMAT_VERSION: u32 = 1;

pub struct EmbeddedStore {
    claims: Mutex<Claims>,
    pools: Mutex<PoolFiles>,
}

struct Claims {
    records: DurableMap<Record>,
    /// No reader outlives the process, so versions need only be unique within it.
    last_version: u64,
}

#[derive(Serialize, Deserialize)]
struct Record {
    spec: IpClaimSpec,
    #[serde(skip)]
    version: u64,
}

fn stored(address: IpAddr, record: &Record) -> Stored {
    Stored {
        claim: record.spec.clone().into_claim(address, false),
        version: record.version.to_string(),
        created: None,
        other_finalizers: Box::default(),
        status: None,
        lacks_namespace_label: false,
    }
}

impl EmbeddedStore {
    /// `pools` is a YAML file or a folder of them.
    pub fn open(claims_file: &Path, pools: &Path) -> Result<Self, Error> {
        let records = DurableMap::open(claims_file, "claims", FORMAT_VERSION)?;
        Ok(Self {
            claims: Mutex::new(Claims { records, last_version: 0 }),
            pools: Mutex::new(PoolFiles::open(pools)?),
        })
    }

    /// Why the latest edit of the pool files was not taken. The pools from before it stay in use.
    pub fn rejected_edit(&self) -> Option<Error> {
        self.pools.lock().refresh().err()
    }

    pub fn subnets(&self) -> Vec<IpSubnet> {
        self.pools.lock().current().subnets.values().cloned().collect()
    }

    /// Writes the claims file again if somebody has removed it.
    pub fn restore_file(&self) -> Result<bool, Error> {
        Ok(self.claims.lock().records.restore_file()?)
    }

    /// Returns the new version.
    async fn write(
        &self,
        address: IpAddr,
        expected: Option<&str>,
        next: Option<&Claim>,
    ) -> Result<u64, Error> {
        let name = claim_name(address);
        let (commit, version) = {
            let mut claims = self.claims.lock();
            let found =
                claims.records.entries().get(&name).map(|record| record.version.to_string());
            if found.as_deref() != expected {
                return Err(Error::Conflict);
            }
            claims.last_version += 1;
            let version = claims.last_version;
            let record = next.map(|claim| Record { spec: claim.into(), version });
            (claims.records.apply(vec![(name, record)])?, version)
        };
        commit.durable().await.inspect_err(|_| self.claims.lock().records.distrust_file())?;
        Ok(version)
    }

    async fn put(&self, expected: Option<&str>, claim: &Claim) -> Result<Stored, Error> {
        let version = self.write(claim.address, expected, Some(claim)).await?;
        Ok(stored(claim.address, &Record { spec: claim.into(), version }))
    }
}

/// Looks at the record as it is kept, so that a list converts only what it returns.
fn passes(filter: Filter<'_>, pool: &str, spec: &IpClaimSpec) -> bool {
    match filter {
        Filter::All => true,
        Filter::Owner(owner) => spec.owner.name == owner.name,
        Filter::Vacant(owner) => spec.owner.name == owner.name && spec.holder.is_none(),
        Filter::Namespace(namespace) => spec.owner.namespace == namespace,
        Filter::Pool(_) => spec.pool == pool,
        Filter::Node(node) => spec.holder.as_ref().is_some_and(|holder| holder.node == node),
        Filter::Mac(mac) => {
            spec.holder.as_ref().is_some_and(|holder| holder.mac.parse() == Ok(mac))
        }
        Filter::Routed => spec.holder.as_ref().is_some_and(|holder| holder.routed),
    }
}

impl Claims {
    fn matching(&self, filter: Filter<'_>) -> impl Iterator<Item = (IpAddr, &Record)> {
        let pool = if let Filter::Pool(pool) = filter { pool.to_string() } else { String::new() };
        let records = self
            .records
            .entries()
            .iter()
            .filter(move |(_, record)| passes(filter, &pool, &record.spec));
        records.filter_map(|(name, record)| Some((parse_claim_name(name)?, record)))
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn claim(&self, address: IpAddr) -> Result<Option<Stored>, Error> {
        Ok(self
            .claims
            .lock()
            .records
            .entries()
            .get(&claim_name(address))
            .map(|record| stored(address, record)))
    }

    async fn claims(&self, filter: Filter<'_>, _: Freshness<'_>) -> Result<Vec<Stored>, Error> {
        Ok(self
            .claims
            .lock()
            .matching(filter)
            .map(|(address, record)| stored(address, record))
            .collect())
    }

    async fn claimed(&self, filter: Filter<'_>) -> Result<AddressSet, Error> {
        Ok(self.claims.lock().matching(filter).map(|(address, _)| address).collect())
    }

    async fn create(&self, claim: &Claim) -> Result<Stored, Error> {
        self.put(None, claim).await
    }

    async fn replace(&self, current: &Stored, next: &Claim) -> Result<Stored, Error> {
        self.put(Some(&current.version), next).await
    }

    async fn delete(&self, current: &Stored) -> Result<(), Error> {
        if !current.is_idle() {
            return Err(Error::Conflict);
        }
        self.write(current.address, Some(&current.version), None).await.map(drop)
    }

    /// Containers have no namespace, so the name alone picks the pool.
    async fn static_ip(&self, _: &str, name: &str) -> Result<Option<StaticIp>, Error> {
        Ok(self.pools.lock().current().static_ips.get(name).cloned())
    }

    async fn static_ips(&self) -> Result<Vec<StaticIp>, Error> {
        Ok(self.pools.lock().current().static_ips.values().cloned().collect())
    }
}
