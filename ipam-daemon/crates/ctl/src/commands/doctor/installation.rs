//! Whether ipkeeper's own parts run, and what they report of their nodes.

use std::collections::{BTreeSet, HashMap, HashSet};

use ipkeeper_kube::read_workload;
use ipkeeper_model::{Diagnosis, Kind, Reason};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;

use super::report::{DoctorReport, Faults, Level, graded};
use crate::connection::events::WarningEvent;
use crate::connection::own_pods::{OwnPod, daemon_fault};
use crate::connection::{ClusterClient, Observations};
use crate::output::age;

/// Several times the Lease's duration, to allow for this machine's clock.
const LEASE_SILENCE: SignedDuration = SignedDuration::from_secs(60);

pub async fn examine(report: &mut DoctorReport, cluster: &ClusterClient, observed: &Observations) {
    let Observations { state, own_pods, warnings, .. } = observed;
    let faults = state.nodes.iter().filter_map(|it| daemon_fault(own_pods, &it.name));
    let in_order = format!("ready on all {} nodes", state.nodes.len());
    report.add("daemons", faults.map(|why| (Level::Error, why)).collect(), in_order);
    examine_versions(report, own_pods);
    examine_controller(report, cluster).await;
    let in_order = "none has lately reported a fault in conflist, sysctls, routes or firewall";
    report.add("nodes", recent(warnings, |kind, _| kind == "Node"), in_order);
    let unreachable = state.nodes.iter().flat_map(|node| {
        state.problems_on(&node.name).map(|(address, problem)| {
            graded(problem.clone().about(format_args!("{address} on node {}", node.name)))
        })
    });
    report.add("reach", unreachable.collect(), "no daemon reports a pod that cannot be reached");
    // A pod's other warnings are about waiting for an address, which the check `pods` covers.
    let is_other = |kind: &str, reason: &Reason| {
        !matches!(kind, "Node" | "Pod")
            || matches!(
                reason,
                Reason::AddressNotApplied
                    | Reason::AddressLost
                    | Reason::AnnotationIgnored
                    | Reason::OutsideSubnets
                    | Reason::PredatesDelegate
            )
    };
    let current = about_what_exists(cluster, observed).await;
    report.add("events", recent(current, is_other), "no recent warning on workloads or Services");
}

fn examine_versions(report: &mut DoctorReport, own_pods: &[OwnPod]) {
    let images: BTreeSet<_> = own_pods.iter().map(|it| it.image.as_str()).collect();
    let listed = images.iter().copied().collect::<Vec<_>>().join(" and ");
    let skew = Diagnosis::new(
        Reason::VersionSkew,
        format!("ipkeeper's pods run different images: {listed}"),
        "let the upgrade finish: `kubectl rollout status daemonset/ipkeeper-node`",
    );
    match images.len() {
        0 => {}
        1 => report.add("versions", Faults::new(), format!("every part runs {listed}")),
        _ => report.push("versions", Level::Warning, skew),
    }
}

async fn examine_controller(report: &mut DoctorReport, cluster: &ClusterClient) {
    let leader = |lease: Lease| {
        let spec = lease.spec?;
        let silence = Timestamp::now().duration_since(spec.renew_time?.0);
        spec.holder_identity.filter(|name| !name.is_empty() && silence < LEASE_SILENCE)
    };
    let params = ListParams::default().fields("metadata.name=ipkeeper-controller");
    let leaders = cluster.list(cluster.all(), params, leader).await;
    let Some(leaders) = report.accept("controller", leaders) else { return };
    let leaderless = Diagnosis::new(
        Reason::NoController,
        "no controller leads, so nothing is reclaimed, fenced, handed over or routed in a cloud",
        "see `kubectl get pods -A -l app.kubernetes.io/name=ipkeeper` and the controller's log",
    );
    match leaders.first() {
        Some(name) => report.add("controller", Faults::new(), format!("{name} leads")),
        None => report.push("controller", Level::Error, leaderless),
    }
}

/// Events outlive their objects. A workload that cannot be read may still exist.
async fn about_what_exists<'a>(
    cluster: &ClusterClient,
    observed: &'a Observations,
) -> Vec<&'a WarningEvent> {
    let pods: HashSet<_> = observed.pods.iter().map(|pod| pod.object_uid()).collect();
    let (mut exists, mut kept) = (HashMap::new(), Vec::new());
    for warning in observed.warnings.iter().filter(|it| it.is_recent()) {
        let about = &warning.about;
        let [version, kind, namespace, name] =
            [&about.api_version, &about.kind, &about.namespace, &about.name]
                .map(|it| it.as_deref().unwrap_or_default());
        let is_there = match (Kind::of(version, kind), exists.get(&(kind, namespace, name))) {
            (_, Some(known)) => *known,
            (Some(kind), _) => {
                !matches!(read_workload(cluster.client(), kind, namespace, name).await, Ok(None))
            }
            // A pod that lost its address is evicted at once, and that is still worth knowing.
            (None, _) if kind == "Pod" && warning.why.reason != Reason::AddressLost => {
                kept.extend(
                    about.uid.iter().any(|uid| pods.contains(uid.as_str())).then_some(warning),
                );
                continue;
            }
            (None, _) => true,
        };
        exists.insert((kind, namespace, name), is_there);
        kept.extend(is_there.then_some(warning));
    }
    kept
}

/// The newest warning for each object and reason. The fault may be gone by now, so it is no error.
fn recent<'a>(
    warnings: impl IntoIterator<Item = &'a WarningEvent>,
    is_wanted: impl Fn(&str, &Reason) -> bool,
) -> Faults {
    let mut seen = HashSet::new();
    let fresh = warnings.into_iter().filter(|it| it.is_recent());
    let faults = fresh.filter_map(|WarningEvent { about, at, why, .. }| {
        let kind = about.kind.as_deref().filter(|kind| is_wanted(kind, &why.reason))?;
        let namespace = about.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        let subject = format!("{kind} {namespace}{}", about.name.as_deref()?);
        let cause = format!("{subject}, {} ago: {}", age(*at), why.cause);
        seen.insert((subject, &why.reason))
            .then(|| (Level::Warning, Diagnosis { cause, ..why.clone() }))
    });
    faults.collect()
}
