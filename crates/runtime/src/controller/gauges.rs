//! The gauges. They are read from the cache at each scrape, so that an object's series ends with the object.

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry::{KeyValue, global};
use unmoor_api::condition::{self, REACHABLE, UNINSTALL_FAILED};
use unmoor_api::{LossState, ResidueState, Verdict};
use unmoor_controllers::{CacheView, Kind, Object, RECONCILED, Scope, ShardScope};

use super::shared::Shared;
use crate::clock;

type Samples = Vec<(Vec<(&'static str, String)>, usize)>;

pub(crate) fn observe(shared: &Arc<Shared>) {
    let gauge = |name: &'static str, help: &'static str, read: fn(&Shared) -> Samples| {
        let shared = Arc::clone(shared);
        let callback = move |gauge: &dyn opentelemetry::metrics::AsyncInstrument<u64>| {
            for (labels, value) in read(&shared) {
                let labels: Vec<KeyValue> =
                    labels.into_iter().map(|(name, value)| KeyValue::new(name, value)).collect();
                gauge.observe(value as u64, &labels);
            }
        };
        global::meter("unmoor")
            .u64_observable_gauge(name)
            .with_description(help)
            .with_callback(callback)
            .build();
    };
    gauge("unmoor_leader", "1 if this process leads its shard, and 0 if it stands by.", |shared| {
        let shard = shared.settings.shard.name().unwrap_or_default().to_owned();
        vec![(vec![("shard", shard)], usize::from(shared.is_ready() && shared.lease.is_leading()))]
    });
    gauge("unmoor_queue_depth", "Reconciles that wait for a worker, or for their cluster.", |shared| {
        vec![(Vec::new(), shared.limiter.queue_depth())]
    });
    gauge("unmoor_queued_teardowns", "Teardowns that wait for others before they begin.", |shared| {
        vec![(Vec::new(), shared.teardown_queue.queue_depth())]
    });
    gauge(
        "unmoor_hooked_machines",
        "Machines that have the pre-terminate hook, by whether they are deleted.",
        machines,
    );
    let runtime = tokio::runtime::Handle::current();
    global::meter("unmoor")
        .u64_observable_gauge("unmoor_tasks")
        .with_description("Tasks that are alive in this process.")
        .with_callback(move |gauge| gauge.observe(runtime.metrics().num_alive_tasks() as u64, &[]))
        .build();
    gauge("unmoor_cached_objects", "Objects in this process's caches, by kind.", |shared| {
        RECONCILED
            .map(|kind| {
                (vec![("kind", kind.name().to_owned())], shared.cache.keys(kind, &Scope::Everywhere).len())
            })
            .into()
    });
    gauge("unmoor_shard_namespaces", "Namespaces that are labelled for each shard.", shards);
    gauge(
        "unmoor_cluster_reachable",
        "1 if the last probe of the WorkloadCluster succeeded, and 0 if it failed.",
        reachable,
    );
    gauge("unmoor_teardown_reports", "TeardownReports, by verdict.", reports);
    gauge("unmoor_residue", "What the reports name as left, by whether it was seen.", residue);
    gauge("unmoor_held_removals", "Removals that a preset holds for approval.", held_removals);
    gauge(
        "unmoor_uninstall_oldest_seconds",
        "Since when the oldest pending, or failed, removal of a Plugin has been asked for.",
        oldest,
    );
}

fn own(shared: &Shared, kind: Kind) -> impl Iterator<Item = Object> {
    own_among(shared, shared.cache.each(kind, &Scope::Everywhere))
}

/// Only a leader reports its objects, so that a sum over all Pods counts each once.
fn own_among(shared: &Shared, objects: impl Iterator<Item = Object>) -> impl Iterator<Item = Object> {
    let objects = shared.lease.is_leading().then_some(objects);
    objects.into_iter().flatten().filter(|object| shared.shard().owns(object))
}

fn shards(shared: &Shared) -> Samples {
    let mut counts = BTreeMap::<String, usize>::new();
    for namespace in own(shared, Kind::Namespace) {
        if let ShardScope::Shard(shard) = ShardScope::of(Some(&namespace)) {
            *counts.entry(shard).or_default() += 1;
        }
    }
    counts.into_iter().map(|(shard, count)| (vec![("shard", shard)], count)).collect()
}

fn machines(shared: &Shared) -> Samples {
    let (deleted, running): (Vec<Object>, Vec<Object>) = own(shared, Kind::Machine)
        .filter(Object::is_hooked)
        .partition(|machine| machine.metadata().deletion_timestamp.is_some());
    [("deleted", deleted), ("running", running)]
        .map(|(state, all)| (vec![("state", state.to_owned())], all.len()))
        .into()
}

fn reachable(shared: &Shared) -> Samples {
    let sample = |object: Object| {
        let reachable = condition::find(&object.as_cluster()?.status.as_ref()?.conditions, REACHABLE)?;
        let labels = vec![("namespace", object.key().namespace), ("cluster", object.key().name)];
        (reachable.status != "Unknown").then(|| (labels, usize::from(reachable.status == "True")))
    };
    own(shared, Kind::Cluster).filter_map(sample).collect()
}

fn reports(shared: &Shared) -> Samples {
    let reports: Vec<Object> = own(shared, Kind::Report).collect();
    let verdicts = reports.iter().filter_map(|report| Some(report.as_report()?.status.as_ref()?.verdict));
    let sample = |verdict: Verdict| {
        (vec![("verdict", verdict.to_string())], verdicts.clone().filter(|found| *found == verdict).count())
    };
    [Verdict::Running, Verdict::Blocked, Verdict::Clean, Verdict::Residue, Verdict::Unknown]
        .map(sample)
        .into()
}

fn residue(shared: &Shared) -> Samples {
    let reports: Vec<Object> = own(shared, Kind::Report).collect();
    let items = reports
        .iter()
        .filter_map(|report| report.as_report()?.status.as_ref())
        .flat_map(|status| &status.residue);
    let sample = |state: ResidueState| {
        let count = unmoor_controllers::residue::count(items.clone().filter(|item| item.state == state));
        (vec![("state", format!("{state:?}"))], usize::try_from(count).unwrap_or_default())
    };
    [ResidueState::Present, ResidueState::Unknown].map(sample).into()
}

fn held_removals(shared: &Shared) -> Samples {
    let sample = |object: Object| {
        let pending = &object.as_preset()?.status.as_ref()?.removal.pending;
        let held = pending.iter().filter(|loss| matches!(loss.state, LossState::Held | LossState::Needed));
        Some((vec![("namespace", object.key().namespace), ("preset", object.key().name)], held.count()))
    };
    own(shared, Kind::Preset).filter_map(sample).collect()
}

fn oldest(shared: &Shared) -> Samples {
    let (now, mut ages) = (clock::now(), BTreeMap::new());
    for object in own_among(shared, shared.cache.terminating(Kind::Plugin)) {
        let Some(deleted) = &object.metadata().deletion_timestamp else { continue };
        let status = object.as_plugin().and_then(|plugin| plugin.status.as_ref());
        let state = if status.is_some_and(|status| condition::is_true(&status.conditions, UNINSTALL_FAILED)) {
            "failed"
        } else {
            "pending"
        };
        let age: &mut usize = ages.entry((object.key().namespace, state)).or_default();
        *age = usize::try_from(now.duration_since(deleted.0).as_secs()).unwrap_or(0).max(*age);
    }
    ages.into_iter()
        .map(|((namespace, state), age)| (vec![("namespace", namespace), ("state", state.to_owned())], age))
        .collect()
}
