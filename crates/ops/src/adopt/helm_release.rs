//! Adopting a HelmRelease. The Plugin takes over the object itself, so Flux sees no deletion and no move.

use std::collections::BTreeMap;

use unmoor_api::flux::Source as FluxSource;
use unmoor_controllers::flux::placement::{ReleaseId, placement, target_namespace};
use unmoor_controllers::prelude::*;
use unmoor_controllers::propagation::is_tracking;
use unmoor_engine::json::{items, text};

use super::{Adoption, Source, describe, exists, plugin};
use crate::error::fail;
use crate::lease::Controller;
use crate::named::{Named, find};
use crate::unread::Unread;

/// HelmReleases to adopt together.
pub struct HelmReleaseQuery {
    pub namespace: String,
    pub names: Vec<String>,
    /// Their WorkloadCluster, if their kubeconfig Secret does not identify it.
    pub cluster: Option<String>,
}

/// Plans the adoptions, except those that an earlier run has made. Fails if a HelmRelease has a setting that a Plugin
/// cannot express.
pub fn plan_helm_releases(cx: &Context, query: &HelmReleaseQuery) -> Decision<Vec<Adoption>> {
    let is_first = |(index, name): &(usize, &String)| !query.names.iter().take(*index).any(|it| it == *name);
    let keys =
        query.names.iter().enumerate().filter(is_first).map(|(_, name)| Key::new(&query.namespace, name));
    let open = Batch::all(keys.map(|key| Ok((!is_adopted(cx, &key)?).then_some(key.name))))?;
    Batch::all(open.iter().flatten().map(|name| adoption(cx, query, name)))
}

fn is_adopted(cx: &Context, key: &Key) -> Decision<bool> {
    let living = |kind| Ok(cx.observed.object(kind, key)?.filter(|it| !it.is_terminating()));
    Ok(living(Kind::HelmRelease)?.is_some_and(|it| it.managed_for().is_some())
        && living(Kind::Plugin)?.is_some())
}

fn adoption(cx: &Context, query: &HelmReleaseQuery, name: &str) -> Decision<Adoption> {
    let key = Key::new(&query.namespace, name);
    let object = find(cx, &Named { kind: Kind::HelmRelease, key: key.clone() })?;
    let release: &HelmRelease = object.typed().map_err(Yield::failed)?;
    let plugin = catch(spec(cx, query, release).and_then(|spec| plugin(&key, &spec).or_else(fail)))?
        .or_else(|cause| fail(cause.context(format!("HelmRelease {key} cannot be adopted"))))?;
    exists(cx, &plugin)?;

    let meta = release.meta();
    let marks = meta.labels.iter().chain(&meta.annotations).flatten().map(|(key, _)| key);
    let marks =
        unmoor_engine::text::some_of(marks.filter(|key| is_tracking(key) && !key.starts_with("kubectl.")));
    let gitops = (!marks.is_empty()).then(|| {
        format!(
            "A GitOps tool or a chart applies HelmRelease {key} (it has {marks}), and would apply it again. Suspend that tool, \
             adopt, and then replace the HelmRelease in its source with the Plugin that --export prints."
        )
    });
    let (install, upgrade) =
        (&release.spec["install"]["remediation"], &release.spec["upgrade"]["remediation"]);
    let uninstalls = install["retries"].as_i64().is_some_and(|retries| retries != 0)
        || install["remediateLastFailure"] == true
        || upgrade["strategy"] == "uninstall";
    let remediation = uninstalls.then(|| {
        format!(
            "HelmRelease {key} lets Flux uninstall after a failure. Under a Plugin a failed install is tried again in place, \
             and a failed upgrade is rolled back."
        )
    });
    let in_place = "Its HelmRelease stays the same object, and unmoor keeps it from now on.".to_owned();
    Ok(Adoption {
        summary: vec![describe(&plugin), in_place],
        warnings: gitops.into_iter().chain(remediation).collect(),
        source: Source::HelmRelease(object.clone()),
        plugin,
    })
}

/// The Plugin's spec, with Flux's defaults written out where a Plugin's differ.
fn spec(cx: &Context, query: &HelmReleaseQuery, release: &HelmRelease) -> Decision<Value> {
    let (id, mut spec) = (ReleaseId::of_helm_release(release), release.spec.to_json());
    let Some(fields) = spec.as_object_mut() else { return fail("it has no spec") };
    let [chart, depends_on, ..] =
        ["chart", "dependsOn", "kubeConfig", "suspend"].map(|field| fields.remove(field).unwrap_or_default());
    if release.is_terminating() {
        return fail("it is being deleted");
    }
    if let Some(owner) = release.meta().owner_references.iter().flatten().next() {
        return fail(format!("it belongs to {} {}, which would write it again", owner.kind, owner.name));
    }
    if id.service_account.as_deref() == Some("") {
        return fail(
            "it installs on the management cluster with Flux's own rights; give it a serviceAccountName first",
        );
    }
    if spec["chartRef"]["namespace"].as_str().is_some_and(|namespace| namespace != release.namespace())
        && !Controller::read(cx, &mut Unread::default())?.settings.allow_cross_namespace_refs
    {
        return fail(
            "its chartRef names another namespace; use a source in its own, or run the controller with \
             --allow-cross-namespace-refs",
        );
    }
    if !matches!(spec["maxHistory"].as_i64(), None | Some(1..=20)) {
        return fail("a Plugin's maxHistory is from 1 to 20");
    }
    let parts = Batch::all([
        cluster(cx, query, release),
        if chart.is_null() { Ok(Value::Null) } else { self::chart(cx, release, &chart) },
        dependencies(cx, query, release, &depends_on),
    ])?;
    for (field, part) in ["clusterName", "chart", "dependsOn"].into_iter().zip(parts) {
        spec[field] = part;
    }
    spec["target"] = json!(if id.service_account.is_some() { "Management" } else { "Workload" });
    spec["targetNamespace"] = json!(target_namespace(release));
    (spec["releaseName"], spec["storageNamespace"]) = (json!(id.name), json!(id.storage_namespace));
    spec["install"]["createNamespace"] = json!(spec["install"]["createNamespace"] == true);
    Ok(spec)
}

fn cluster(cx: &Context, query: &HelmReleaseQuery, release: &HelmRelease) -> Decision<Value> {
    let kube_config = &release.spec["kubeConfig"];
    let (secret, key) = (text(&kube_config["secretRef"]["name"]), kube_config["secretRef"]["key"].as_str());
    if !kube_config["configMapRef"].is_null() {
        return fail("a WorkloadCluster has no kubeConfig.configMapRef");
    }
    let fits = |cluster: &&WorkloadCluster| {
        let own = &cluster.spec.kube_config.secret_ref;
        let has_the_key = key.map_or(["value", "value.yaml"].contains(&&*own.key), |key| key == own.key);
        let has_the_secret = own.name == secret && has_the_key;
        !cluster.is_terminating()
            && match &query.cluster {
                Some(name) => cluster.name() == name && (has_the_secret || kube_config.is_null()),
                None => has_the_secret,
            }
    };
    let clusters = cx.observed.list(Kind::Cluster, &Scope::of(&query.namespace))?;
    let names: Vec<&str> =
        clusters.into_iter().filter_map(Object::as_cluster).filter(fits).map(Meta::name).collect();
    match (&names[..], &query.cluster) {
        ([only], _) => Ok(json!(only)),
        ([], None) if kube_config.is_null() => fail(
            "it installs on the management cluster; give --cluster the WorkloadCluster that it is to go with",
        ),
        ([], Some(name)) if kube_config.is_null() => {
            fail(format!("there is no WorkloadCluster {name} in its namespace"))
        }
        ([], Some(name)) => fail(format!(
            "there is no WorkloadCluster {name} with its kubeconfig, which is in Secret {secret}"
        )),
        ([], None) => fail(format!(
            "no WorkloadCluster has its kubeconfig; create one that names the Secret {secret} and the same key"
        )),
        _ => fail(format!(
            "several WorkloadClusters have its Secret; give --cluster one of: {}",
            names.join(", ")
        )),
    }
}

/// A Plugin's `chart`, from the HelmRelease's chart template and its HelmRepository.
fn chart(cx: &Context, release: &HelmRelease, template: &Value) -> Decision<Value> {
    const WAY_OUT: &str = "give it a chartRef to a HelmChart of your own first, which a Plugin can have too";
    let (wanted, reference) = (&template["spec"], &template["spec"]["sourceRef"]);
    let refuse = |what: String| fail(format!("a Plugin's chart cannot have {what}; {WAY_OUT}"));
    if reference["kind"] != Kind::HelmRepository.name() {
        return refuse(format!("a {} as its source", text(&reference["kind"])));
    }
    let key =
        Key::new(reference["namespace"].as_str().unwrap_or(release.namespace()), text(&reference["name"]));
    let Some(repository) = cx.observed.object(Kind::HelmRepository, &key)? else {
        return fail(format!("its HelmRepository {key} does not exist"));
    };
    let repository = &repository.typed::<FluxSource>().map_err(Yield::failed)?.spec;
    let other_field = |spec: &Value, known: &[&str]| {
        let is_default = |value: &Value| *value == false || value == "ChartVersion" || value == "generic";
        let mut fields = spec.as_object().into_iter().flatten();
        fields
            .find(|(name, value)| !known.contains(&name.as_str()) && !is_default(value))
            .map(|(name, _)| name.clone())
    };
    if let Some(field) = other_field(wanted, &["chart", "version", "sourceRef", "interval"]) {
        return refuse(format!("chart.spec.{field}"));
    }
    if let Some(field) =
        other_field(repository, &["url", "type", "secretRef", "insecure", "interval", "timeout"])
    {
        return refuse(format!("the {field} of HelmRepository {key}"));
    }
    if !repository["secretRef"].is_null() && key.namespace != release.namespace() {
        return refuse(format!("the credentials of HelmRepository {key}, which are in another namespace"));
    }
    Ok(json!({
        "repository": repository["url"],
        "name": wanted["chart"],
        "version": wanted["version"].as_str().filter(|version| *version != "*"),
        "secretRef": repository["secretRef"],
        "insecure": repository["insecure"] == true && text(&repository["url"]).starts_with("oci://"),
    }))
}

fn dependencies(
    cx: &Context,
    query: &HelmReleaseQuery,
    release: &HelmRelease,
    depends_on: &Value,
) -> Decision<Value> {
    let dependency = |wanted: &Value| {
        let name = text(&wanted["name"]);
        if wanted["namespace"].as_str().is_some_and(|it| it != query.namespace)
            || !wanted["readyExpr"].is_null()
        {
            return fail(format!(
                "a Plugin's dependency has no readyExpr and no other namespace, as that on {name} does"
            ));
        }
        let key = Key::new(&query.namespace, name);
        let its_cluster = match cx.observed.get::<Plugin>(&key)? {
            Some(plugin) => json!(plugin.spec.cluster_name),
            None if query.names.contains(&key.name) => {
                let other = find(cx, &Named { kind: Kind::HelmRelease, key })?;
                catch(cluster(cx, query, other.typed().map_err(Yield::failed)?))?
                    .or_else(|cause| fail(cause.context(format!("its dependency {name}"))))?
            }
            None => return fail(format!("it depends on HelmRelease {name}, which has no Plugin; name both")),
        };
        if its_cluster != cluster(cx, query, release)? {
            return fail(format!(
                "it depends on HelmRelease {name}, which is on another cluster; remove that dependency first"
            ));
        }
        Ok(json!({ "plugin": name }))
    };
    Ok(Batch::all(items(depends_on).iter().map(dependency))?.into())
}

/// Labels the HelmRelease as the Plugin's, and removes the metadata by which a GitOps tool would prune it.
pub(crate) fn mark(cx: &Context, read: &Object, plugin: &Plugin) -> Decision<()> {
    let (key, hash) = (read.key(), placement(plugin));
    let Some(release) = cx.observed.get::<HelmRelease>(&key)?.filter(|now| now.uid() == read.uid()) else {
        return fail(format!("HelmRelease {key} has just gone"));
    };
    if release.managed_for() == Some(&plugin.spec.cluster_name)
        && release.annotation(keys::PLACEMENT) == Some(&hash)
    {
        return Ok(());
    }
    if release.generation() != read.generation() {
        return fail(format!("HelmRelease {key} was edited after the plan was made; run the command again"));
    }
    let edited = |entries: &Option<BTreeMap<String, String>>, ours: &[(&str, &str)]| -> Value {
        let others = entries.iter().flatten().map(|(key, value)| (&**key, &**value));
        others.filter(|(key, _)| !is_tracking(key)).chain(ours.iter().copied()).collect()
    };
    let labels = [(keys::PLUGIN, plugin.name()), (keys::CLUSTER, &plugin.spec.cluster_name)];
    let edits = [
        ("/metadata/labels", edited(&release.metadata.labels, &labels)),
        ("/metadata/annotations", edited(&release.metadata.annotations, &[(keys::PLACEMENT, &hash)])),
    ];
    cx.apply(Write::set(release, Edit::Adopt, edits))
}
