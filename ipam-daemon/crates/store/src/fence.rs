//! The one way in which another node's holders are cleared.

use futures::{StreamExt, stream};
use ipkeeper_model::steps::{FenceRequest, Fencing, Lapse, Next, Reply, StoreRequest};
use jiff::Timestamp;

use crate::{Error, Store, Stored, perform};

const WRITES_AT_ONCE: usize = 16;

/// Clears the holders on a machine that is off, and returns those claims as they were before.
/// With a `lapse`, it clears only those that the machine's kernel has silenced.
///
/// `is_off` must ask its source, never a cache. [`Fencing`] decides when it is called.
pub async fn fence_node<E, Answer>(
    store: &dyn Store,
    node: &str,
    lapse: Option<Lapse>,
    mut is_off: impl FnMut() -> Answer,
) -> Result<Vec<Stored>, E>
where
    E: From<Error>,
    Answer: Future<Output = Result<bool, E>>,
{
    let mut fenced = Vec::new();
    let (mut fencing, mut next) = Fencing::start_for(node, lapse);
    while let Next::Request(request) = next {
        next = match request {
            FenceRequest::IsOff => fencing.resume(is_off().await?.into(), Timestamp::now()),
            FenceRequest::Store(first @ StoreRequest::Replace(..)) => {
                let (now, mut after_all) = (Timestamp::now(), Next::Done(()));
                let writes = [first].into_iter().chain(fencing.further_writes(now));
                let attempt = |write| async { (perform(store, &write).await, write) };
                let mut attempts = stream::iter(writes).map(attempt).buffered(WRITES_AT_ONCE);
                while let Some((reply, write)) = attempts.next().await {
                    let reply = reply?;
                    if let (StoreRequest::Replace(claim, _), Reply::Written(_)) = (write, &reply) {
                        tracing::info!(address = %claim.address, node, "fenced");
                        fenced.push(claim);
                    }
                    after_all = fencing.resume(reply, now);
                }
                after_all
            }
            FenceRequest::Store(read) => {
                fencing.resume(perform(store, &read).await?, Timestamp::now())
            }
        };
    }
    Ok(fenced)
}
