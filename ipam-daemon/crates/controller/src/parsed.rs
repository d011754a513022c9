//! Keeps parsed address lists from one pass to the next, so that each version is parsed once.

use std::{collections::BTreeMap, sync::Arc};

use ipkeeper_api::{StaticIp, StaticIpSpec};
use ipkeeper_kube::{Key, key_of};
use ipkeeper_model::{AddressRequest, AddressSet, Annotations, InputError, Pool};
use parking_lot::Mutex;

/// Clones are cheap.
#[derive(Clone)]
pub struct ParsedStaticIp {
    pub pool: Result<Pool, InputError>,
    /// See [`StaticIp::listed`].
    pub listed: AddressSet,
}

type ParsedRequest = Result<Option<AddressRequest>, InputError>;

/// Every answer is the one that parsing anew would give.
#[derive(Default)]
pub struct Parsed {
    pools: Mutex<Recent<Key, (Arc<StaticIp>, ParsedStaticIp)>>,
    requests: Mutex<Recent<[Annotations; 2], ParsedRequest>>,
}

impl Parsed {
    pub fn static_ip(&self, object: &Arc<StaticIp>) -> ParsedStaticIp {
        let fresh = || (Arc::clone(object), parse(object));
        let mut pools = self.pools.lock();
        let (source, parsed) = pools.get_or_insert_with(key_of(&**object), fresh);
        if !Arc::ptr_eq(source, object) {
            if !differs_only_in_usage(source, object) {
                *parsed = parse(object);
            }
            *source = Arc::clone(object);
        }
        parsed.clone()
    }

    /// See [`AddressRequest::parse`].
    pub fn request(&self, pod: &Annotations, workload: &Annotations) -> ParsedRequest {
        let (key, parse) =
            ([pod.clone(), workload.clone()], || AddressRequest::parse(pod, workload));
        self.requests.lock().get_or_insert_with(key, parse).clone()
    }

    /// Forgets what nobody has asked for since the last call.
    pub fn forget_unused(&self) {
        self.pools.lock().forget_unused();
        self.requests.lock().forget_unused();
    }
}

fn parse(object: &StaticIp) -> ParsedStaticIp {
    let pool = object.pool();
    let listed = match &pool {
        Ok(pool) if !object.awaits_migration() => pool.list.addresses().clone(),
        _ => object.listed(),
    };
    ParsedStaticIp { pool, listed }
}

pub fn differs_only_in_usage(one: &StaticIp, other: &StaticIp) -> bool {
    StaticIpSpec { ratio: other.spec.ratio.clone(), ..one.spec.clone() } == other.spec
}

/// A map that marks the entries which are used.
struct Recent<K, V>(BTreeMap<K, (V, bool)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V> Recent<K, V> {
    fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let (value, is_used) = self.0.entry(key).or_insert_with(|| (make(), true));
        *is_used = true;
        value
    }

    fn forget_unused(&mut self) {
        self.0.retain(|_, (_, is_used)| std::mem::take(is_used));
    }
}
