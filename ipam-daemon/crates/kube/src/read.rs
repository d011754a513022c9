//! Gets and lists. An object that cannot be decoded is named, and never looks absent.

use std::fmt::Debug;

use ipkeeper_store::{Error, Unreadable};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{GetParams, ListParams};
use kube::core::ObjectList;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use crate::client::{existing, within_deadline};
use crate::decode::{Decoded, resource_of};

/// A page is decoded whole before it is cut down, so its size bounds the peak of memory.
pub const PAGE_SIZE: u32 = 250;

/// The answer to a list.
pub struct Listed<T> {
    pub items: Vec<T>,
    pub unreadable: Vec<Unreadable>,
}

impl<T> Listed<T> {
    pub fn of_page<K: Resource + Clone>(
        api: &Api<Decoded<K>>,
        page: ObjectList<Decoded<K>>,
        keep: impl Fn(K) -> Option<T>,
    ) -> Self {
        let mut listed = Self { items: Vec::new(), unreadable: Vec::new() };
        for object in page {
            match object.into_result(resource_of(api)) {
                Ok(object) => listed.items.extend(keep(object)),
                Err(unreadable) => listed.unreadable.push(*unreadable),
            }
        }
        listed
    }

    /// For a caller that can decide nothing without every object.
    pub fn all_readable(mut self) -> Result<Vec<T>, Error> {
        self.unreadable.pop().map_or(Ok(self.items), |it| Err(Error::Unreadable(Box::new(it))))
    }
}

/// Reads the latest state of an object. `None` means that it does not exist.
pub async fn read_object<K>(api: &Api<Decoded<K>>, name: &str) -> Result<Option<K>, Error>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let object = within_deadline(api.get_opt(name)).await?;
    object.map(|it| it.into_result(resource_of(api))).transpose().map_err(Error::Unreadable)
}

/// Reads an object from the API server's cache, which may not have a new one yet.
pub async fn read_cached<K>(api: &Api<Decoded<K>>, name: &str) -> Result<Option<K>, Error>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    match existing(api.get_with(name, &GetParams::any())).await {
        Err(Error::Conflict) => Ok(None),
        object => object?.into_result(resource_of(api)).map(Some).map_err(Error::Unreadable),
    }
}

/// Lists in one request, as the API server's cache demands.
pub async fn list_at_once<K, T>(
    api: &Api<Decoded<K>>,
    params: &ListParams,
    keep: impl Fn(K) -> Option<T>,
) -> Result<Listed<T>, Error>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    Ok(Listed::of_page(api, within_deadline(api.list(params)).await?, keep))
}

/// Lists page by page, so that only what `keep` returns stays in memory.
pub async fn list_pages<K, T>(
    api: &Api<Decoded<K>>,
    params: ListParams,
    keep: impl Fn(K) -> Option<T>,
) -> Result<Listed<T>, Error>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let mut params = params.limit(PAGE_SIZE);
    let mut listed = Listed { items: Vec::new(), unreadable: Vec::new() };
    loop {
        let mut page = within_deadline(api.list(&params)).await?;
        params.continue_token = page.metadata.continue_.take().filter(|token| !token.is_empty());
        let Listed { items, unreadable } = Listed::of_page(api, page, &keep);
        listed.items.extend(items);
        listed.unreadable.extend(unreadable);
        if params.continue_token.is_none() {
            return Ok(listed);
        }
    }
}

/// What tells a cluster from another with the same name. A restore of etcd keeps it.
pub async fn cluster_uid(client: &Client) -> Result<String, Error> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let system = within_deadline(namespaces.get_metadata("kube-system")).await?;
    Ok(system.metadata.uid.unwrap_or_default())
}
