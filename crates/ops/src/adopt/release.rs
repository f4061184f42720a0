//! Adopting a Helm release that Flux does not manage. Its values may be secret, so they go into a Secret.

use unmoor_controllers::contents::HelmHistory;
use unmoor_controllers::fleet::{ClusterPlugins, ContactableCluster, View};
use unmoor_controllers::flux::placement::ReleaseId;
use unmoor_controllers::plugin::takeover::{self, Objection};
use unmoor_controllers::prelude::*;
use unmoor_engine::text::quoted;

use super::{Adoption, Source, describe, exists, plugin};
use crate::edit::ensure_secret;
use crate::error::fail;
use crate::named::{Named, find};

const VALUES_KEY: &str = "values.yaml";

/// A Helm release to adopt.
pub struct ReleaseQuery {
    pub cluster: Key,
    pub name: String,
    /// Its storage namespace, if several have a Helm release of that name.
    pub namespace: Option<String>,
    /// Where its chart comes from, which Helm does not record.
    pub repository: String,
    /// The Secret with that repository's credentials.
    pub repository_secret: Option<String>,
    pub plugin: String,
}

/// Plans the adoption. It reads the workload cluster with the user's own right to its Secret.
pub fn plan_release(cx: &Context, query: &ReleaseQuery) -> Decision<Adoption> {
    let (name, key) = (&query.name, Key::new(&query.cluster.namespace, &query.plugin));
    let cluster: &WorkloadCluster = find(cx, &Named { kind: Kind::Cluster, key: query.cluster.clone() })?
        .typed()
        .map_err(Yield::failed)?;
    if cluster.is_terminating() || cluster.spec.suspend {
        return fail(format!(
            "cluster {} is suspended or being deleted, so it is not contacted",
            query.cluster
        ));
    }
    if !text::is_dns_subdomain(name) {
        return fail(format!("{name:?} cannot be the name of a Helm release"));
    }
    let permit =
        ContactableCluster { cluster, until: None }.confirm(cx)?.or_else(|error| fail(error.message))?;
    let view = View::of_workload(cx, permit);
    let id =
        ReleaseId { storage_namespace: storage(&view, query)?, name: name.clone(), service_account: None };
    let history = HelmHistory::read(&view, &id)?;
    let latest = match (history.0.first(), history.status()) {
        (Some(latest), Some("deployed")) => latest,
        (_, Some(status)) => {
            return fail(format!("release {id} is {status}; roll it back or upgrade it with Helm first"));
        }
        _ => return fail(format!("cluster {} has no release {id}", query.cluster)),
    };
    let revision = view
        .revision(latest.key())?
        .or_else(|cause| fail(format!("Helm's record of {id} is of no use: {cause}")))?;

    let (values, secret) = (revision.values.for_a_secret(), secret_key(&key));
    let values_from = values.iter().map(|_| json!({ "kind": "Secret", "name": secret.name }));
    let spec = json!({
        "clusterName": cluster.name(),
        "chart": { "repository": query.repository, "name": revision.chart, "version": revision.chart_version,
            "secretRef": query.repository_secret.as_ref().map(|name| json!({ "name": name })) },
        "releaseName": name,
        "targetNamespace": revision.namespace,
        "storageNamespace": (id.storage_namespace != revision.namespace).then_some(&id.storage_namespace),
        "valuesFrom": values_from.collect::<Vec<_>>(),
    });
    let plugin = plugin(&key, &spec).or_else(|cause| fail(format!("{cause}; name it with --plugin")))?;
    if !exists(cx, &plugin)? {
        refuse_if_managed(cx, &view, &plugin, cluster)?;
    }

    let stored = values.iter().map(|_| {
        format!(
            "Its values go into the key {VALUES_KEY} of Secret {secret}. To see them, run on the cluster: helm -n {} get values {}",
            quoted(&id.storage_namespace),
            quoted(name)
        )
    });
    let upgrade = format!(
        "Flux upgrades it once, to the same chart {} {} from {}. That adds Flux's two labels to its objects, and runs the chart's \
         upgrade hooks.",
        revision.chart, revision.chart_version, query.repository
    );
    let summary = [describe(&plugin), upgrade].into_iter().chain(stored).collect();
    Ok(Adoption { plugin, source: Source::Values(values), summary, warnings: Vec::new() })
}

fn storage(view: &View, query: &ReleaseQuery) -> Decision<String> {
    if let Some(namespace) = &query.namespace {
        return Ok(namespace.clone());
    }
    match HelmHistory::deployed_anywhere(view, &query.name)? {
        [only] => Ok(only.namespace().to_owned()),
        [] => fail(format!(
            "cluster {} has no deployed release {}; see: helm list -A",
            query.cluster, query.name
        )),
        several => fail(format!(
            "several namespaces have a release {}; give --release-namespace one of: {}",
            query.name,
            text::some_of(several.iter().map(Meta::namespace))
        )),
    }
}

fn refuse_if_managed(cx: &Context, view: &View, plugin: &Plugin, cluster: &WorkloadCluster) -> Decision<()> {
    if let Some(other) = ClusterPlugins::read(cx, &cluster.key())?.plugins.contenders(cx, plugin)?.first() {
        return fail(format!(
            "plugin {} wants release {} already. If it is in conflict, take it away, which uninstalls nothing, and run this \
             again: kubectl -n {} delete plugins.unmoor.dev {} --cascade=orphan",
            other.key(),
            ReleaseId::of(plugin),
            other.namespace(),
            other.name()
        ));
    }
    // The chart and the values are the Helm release's own, so the only objection left is another manager.
    let mut willing = plugin.clone();
    willing.spec.take_over = true;
    match takeover::objection(cx, view, &willing, cluster, false)? {
        Some(Objection::Conflict(message) | Objection::ValuesMissing(message)) => fail(message),
        None => Ok(()),
    }
}

fn secret_key(plugin: &Key) -> Key {
    Key::new(&plugin.namespace, format!("{}-values", plugin.name))
}

/// Returns once the Secret holds the values. One that holds anything else is never replaced.
pub(crate) fn store(cx: &Context, plugin: &Plugin, values: Option<&str>) -> Decision<()> {
    let key = secret_key(&plugin.key());
    if let Some(values) = values
        && !ensure_secret(cx, &key, VALUES_KEY, values)?
    {
        return fail(format!(
            "Secret {key} exists and holds something else; give the Plugin another name with --plugin"
        ));
    }
    Ok(())
}
