//! Warns a Namespace whose default cannot serve its pods.

use ipkeeper_kube::Subject;
use ipkeeper_model::{Annotations, Owner};

use super::output::Plan;
use crate::{index::PoolCache, snapshot::Snapshot};

pub fn plan(snapshot: &Snapshot, pools: &mut PoolCache<'_>, plan: &mut Plan) {
    // A namespace that is being deleted loses its pools, and takes no more events.
    let annotated =
        snapshot.namespaces.iter().filter(|(_, it)| !it.default.is_empty() && !it.terminating);
    for ((_, name), view) in annotated {
        let (owner, none) =
            (Owner { namespace: name.clone(), ..Owner::default() }, Annotations::new());
        let request = pools.resolve(&owner, &none, &none, &view.default);
        for diagnosis in request.any_fault().cloned().into_iter().chain(view.default.ignored()) {
            plan.warn(Subject::namespace(name), diagnosis);
        }
    }
}
