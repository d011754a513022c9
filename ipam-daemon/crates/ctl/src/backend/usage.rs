//! How full a cluster's pools are. It is counted from the claims, so it holds with no controller.

use anyhow::Result;
use ipkeeper_model::{AddressSet, InputError, Pool, Site};
use kube::ResourceExt;

use super::{Cluster, Inventory};
use crate::view::{PoolUsage, Reason, known};

pub async fn pools(cluster: &Cluster) -> Result<Vec<PoolUsage>> {
    Ok(usage(&Inventory::read(cluster).await?))
}

pub fn usage(inventory: &Inventory) -> Vec<PoolUsage> {
    let claimed = |idle: bool| {
        let claims = inventory.claims.iter().filter(|claim| claim.is_idle() == idle);
        claims.map(|claim| claim.address).collect()
    };
    let counter = Counter { site: inventory.site(None), held: claimed(false), idle: claimed(true) };
    let static_ips = inventory.static_ips.iter().map(|object| PoolUsage {
        kind: "StaticIP".to_owned(),
        namespace: object.namespace(),
        name: object.name_any(),
        addresses: object.spec.ip_pool.clone(),
        gateway: known(object.spec.gateway.clone()),
        exclude: known(object.spec.exclude.clone()),
        release: known(object.spec.release.clone()),
        ..counter.count(object.pool())
    });
    let subnets = inventory.subnets.iter().map(|object| PoolUsage {
        kind: "IPSubnet".to_owned(),
        name: object.name_any(),
        addresses: object.spec.cidr.clone(),
        gateway: known(object.spec.gateway.clone()),
        exclude: known(object.spec.exclude.clone()),
        ..counter.count(object.subnet().map(|subnet| Pool::of_subnet(&subnet)))
    });
    static_ips.chain(subnets).collect()
}

struct Counter {
    site: Site,
    held: AddressSet,
    idle: AddressSet,
}

impl Counter {
    fn count(&self, pool: Result<Pool, InputError>) -> PoolUsage {
        let pool = match pool {
            Ok(pool) => pool,
            Err(error) => {
                let problems = vec![Reason::of(&error).to_string()];
                return PoolUsage { problems, ..PoolUsage::default() };
            }
        };
        let (listed, usable) = (pool.addresses(), pool.usable(&self.site));
        let refusals = pool.offers(&self.site).into_iter().filter_map(|offer| offer.refusal);
        PoolUsage {
            size: usable.count(),
            held: listed.intersection(&self.held).count().try_into().unwrap_or(u64::MAX),
            reserved: listed.intersection(&self.idle).count().try_into().unwrap_or(u64::MAX),
            free: usable.difference(&self.held).difference(&self.idle).count(),
            problems: refusals.map(|refusal| Reason::of(&refusal).to_string()).collect(),
            ..PoolUsage::default()
        }
    }
}
