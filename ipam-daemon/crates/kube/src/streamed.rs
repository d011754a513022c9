//! Lists that come as one stream. For each page of a list the API server walks through all the
//! objects after it, so paging costs the square of their number.

use std::fmt::Debug;
use std::future::ready;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::Uri;
use kube::runtime::watcher::{self, Config, Error, Event, InitialListStrategy, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::PAGE_SIZE;

/// Watches a kind that can have very many objects, starting from the latest state.
pub fn numerous() -> Config {
    Config::default().streaming_lists().page_size(PAGE_SIZE)
}

/// kube's `watcher`, which goes over to pages if a streamed list is refused or breaks off. Before
/// Kubernetes 1.34 streams are mostly off, and the API server ends one that falls far behind.
pub(crate) fn watcher_with_fallback<K>(
    api: Api<K>,
    config: Config,
) -> BoxStream<'static, watcher::Result<Event<K>>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let paged = Config { initial_list_strategy: InitialListStrategy::ListWatch, ..config.clone() };
    let paged = watcher(api.clone(), paged);
    if config.initial_list_strategy == InitialListStrategy::ListWatch {
        return paged.boxed();
    }
    let mut is_listing = false;
    let streamed = watcher(api, config).take_while(move |it| ready(goes_on(it, &mut is_listing)));
    streamed.chain(paged).boxed()
}

fn goes_on<K>(event: &watcher::Result<Event<K>>, is_listing: &mut bool) -> bool {
    match event {
        Ok(Event::Init) => !std::mem::replace(is_listing, true),
        Ok(Event::InitDone) => std::mem::take(is_listing),
        Ok(_) => true,
        Err(Error::WatchStartFailed(kube::Error::Api(status)))
            if [400, 404, 422].contains(&status.code) =>
        {
            false
        }
        // The stream would carry on without the object that it failed on.
        Err(_) => !*is_listing,
    }
}

/// kube lets a streamed list start from any state, however old. With no version it gets the latest.
pub(crate) fn ask_for_latest_state(uri: &mut Uri) {
    if uri.query().is_some_and(|query| query.contains("&sendInitialEvents=true"))
        && let Some(Ok(latest)) = uri.to_string().strip_suffix("&resourceVersion=0").map(str::parse)
    {
        *uri = latest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_given_up_only_if_its_list_does_not_come_whole() {
        let passed = |events: Vec<watcher::Result<Event<()>>>| {
            let mut is_listing = false;
            events.iter().take_while(|event| goes_on(event, &mut is_listing)).count()
        };
        let (start, end) = (|| Ok(Event::Init), || Ok(Event::InitDone));
        let fault = || Err(Error::NoResourceVersion);
        assert_eq!(passed(vec![fault(), start(), end(), fault(), start(), end()]), 6);
        assert_eq!(passed(vec![start(), Ok(Event::InitApply(())), start(), end()]), 2);
        assert_eq!(passed(vec![start(), fault(), end()]), 1);
    }
}
