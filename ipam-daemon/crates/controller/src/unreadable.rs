//! The objects of a snapshot that cannot be decoded. None of them counts as gone.

use std::collections::BTreeMap;

use ipkeeper_kube::{Table, key};
use ipkeeper_model::{Owner, PoolRef};
use ipkeeper_store::Unreadable;

/// By kind, each with the API version of that kind.
#[derive(Clone, Default)]
pub struct UnreadableObjects(BTreeMap<String, (String, Table<Unreadable>)>);

impl UnreadableObjects {
    pub fn add(&mut self, api_version: &str, kind: &str, objects: Table<Unreadable>) {
        self.0.insert(kind.to_owned(), (api_version.to_owned(), objects));
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.all().eq(other.all())
    }

    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<&Unreadable> {
        Some(self.0.get(kind)?.1.get(&key(namespace, name))?)
    }

    pub fn pool(&self, pool: &PoolRef) -> Option<&Unreadable> {
        match pool {
            PoolRef::StaticIp { namespace, name } => self.get("StaticIP", namespace, name),
            PoolRef::Subnet(name) => self.get("IPSubnet", "", name),
            PoolRef::Requested => None,
        }
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Unreadable> + use<'_> {
        self.0.get(kind).into_iter().flat_map(|(_, table)| table.values().map(AsRef::as_ref))
    }

    /// Each object, with a reference by which an event can name it.
    pub fn all(&self) -> impl Iterator<Item = (Owner, &Unreadable)> {
        self.0.iter().flat_map(|(kind, (api_version, table))| {
            table.values().map(|object| {
                let reference = Owner {
                    api_version: api_version.clone(),
                    kind: kind.clone(),
                    namespace: object.namespace.clone(),
                    name: object.name.clone(),
                    uid: object.uid.clone(),
                    ..Owner::default()
                };
                (reference, object.as_ref())
            })
        })
    }
}
