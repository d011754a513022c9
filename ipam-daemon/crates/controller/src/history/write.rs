//! Brings one IPHistory up to date, and logs each change of holder that it adds.

use std::net::IpAddr;

use ipkeeper_api::IpHistory;
use ipkeeper_kube::{KubeStore, existing, read_object, untracked, within_deadline};
use ipkeeper_model::history::{End, History, Holding};
use ipkeeper_store::{Error, Store};
use jiff::{SignedDuration, Timestamp};
use kube::{
    Api,
    api::{DeleteParams, PostParams, Preconditions},
};
use tracing::info;

use super::due::Task;

pub struct Writer<'a> {
    pub store: &'a KubeStore,
    pub retention: SignedDuration,
}

impl Writer<'_> {
    pub async fn write(&self, task: &Task) -> Result<(), Error> {
        let (namespace, address) = (task.subject.0.as_str(), task.subject.1);
        let client = || self.store.client().clone();
        let name = IpHistory::name_of(address, namespace);
        let found = read_object::<IpHistory>(&Api::all(client()), &name).await?;
        let before: History = found.iter().flat_map(IpHistory::holdings).collect();
        let mut after: History =
            before.holdings().iter().chain(task.seen.holdings()).cloned().collect();
        if after.has_loose_end(task.present.as_ref()) {
            // The cache may be behind the sightings, so it is no proof that a holder has gone.
            let present = self.store.claim(address).await?.and_then(|claim| claim.holding());
            let present = present.filter(|it| it.namespace == namespace);
            present.iter().cloned().for_each(|holding| after.merge(holding));
            after.tie_loose_ends(present.as_ref(), Timestamp::now());
        }
        after.forget_older_than(self.retention, Timestamp::now());
        after.keep_latest();
        if task.is_surplus {
            after = History::default();
        }
        if after == before {
            return Ok(());
        }

        let api = Api::<IpHistory>::all(client());
        let mut object = found.unwrap_or_else(|| IpHistory::empty(address, namespace));
        object.set_holdings(&after);
        object.spec.retention = in_words(self.retention);
        object.metadata.managed_fields = Some(untracked());
        let params = PostParams::default();
        let outcome = match object.metadata.resource_version.clone() {
            None => within_deadline(api.create(&params, &object)).await.map(drop),
            resource_version if after.holdings().is_empty() => {
                let unchanged = Preconditions { resource_version, uid: None };
                let params = DeleteParams::default().preconditions(unchanged);
                existing(api.delete(&name, &params)).await.map(drop)
            }
            Some(_) => existing(api.replace(&name, &params, &object)).await.map(drop),
        };
        // A write whose answer was lost may have been applied, and a line twice is better than none.
        if matches!(outcome, Ok(()) | Err(Error::Timeout | Error::Unavailable(_))) {
            after.holdings().iter().for_each(|holding| log_news(address, &before, holding));
        }
        outcome
    }
}

/// humantime would give 31 days as a month and some hours.
fn in_words(retention: SignedDuration) -> String {
    match retention.as_secs() {
        seconds if seconds >= 86_400 && seconds % 86_400 == 0 => format!("{}d", seconds / 86_400),
        _ => humantime::format_duration(retention.unsigned_abs()).to_string(),
    }
}

fn log_news(address: IpAddr, before: &History, holding: &Holding) {
    let log = |change: &str, at: Timestamp| {
        let Holding { namespace, pod_name, pod_uid, node, owner, take, .. } = holding;
        info!(
            %address, change, %at, namespace, pod = pod_name, pod_uid, node, owner,
            epoch = take.epoch, "holder changed"
        );
    };
    let known = before.holdings().iter().find(|it| it.is_same(holding));
    if known.is_none() && !holding.is_unseen() {
        log("taken", holding.from);
    }
    match holding.end {
        _ if known.is_some_and(|known| !known.is_open()) => {}
        End::Open => {}
        End::At(time) => log(if holding.is_unseen() { "missed" } else { "left" }, time),
        End::By(time) => log("gone", time),
    }
}
