//! What `adopt` makes of a HelmRelease or a Helm release, and what it refuses.

use serde_json::{Value, json};
use unmoor_controllers::Kind;
use unmoor_ops::adopt::{self, Adoption, HelmReleaseQuery, ReleaseQuery};

use crate::model::{CLUSTER, NAMESPACE, World, key, merge};
use crate::plugin::takeovers::with_release;

fn plan(extra: Value, repository: Value) -> Result<Adoption, String> {
    let mut world = World::empty();
    let mut source =
        json!({ "spec": { "url": "https://charts.example.org", "interval": "1h", "provider": "generic" } });
    merge(&mut source["spec"], repository);
    world.create(Kind::HelmRepository, "charts", source);
    let chart = json!({ "chart": "addon", "version": "*", "reconcileStrategy": "ChartVersion", "sourceRef": { "kind": "HelmRepository", "name": "charts" } });
    let mut release = json!({ "spec": { "interval": "1h", "chart": { "spec": chart }, "kubeConfig": { "secretRef": { "name": "kubeconfig" } } } });
    merge(&mut release, extra);
    world.create(Kind::HelmRelease, "dns", release);
    let query = HelmReleaseQuery { namespace: NAMESPACE.into(), names: vec!["dns".into()], cluster: None };
    world.ask(|cx| adopt::plan_helm_releases(cx, &query)).map(|mut all| all.remove(0))
}

#[test]
fn the_plugin_says_what_flux_left_to_its_defaults() {
    let spec = json!({ "targetNamespace": "addons", "maxHistory": 3, "values": { "a": null }, "suspend": true, "upgrade": { "remediation": { "strategy": "uninstall" } } });
    let labels = json!({ "kustomize.toolkit.fluxcd.io/name": "apps" });
    let adoption =
        plan(json!({ "metadata": { "labels": labels }, "spec": spec }), json!({ "insecure": false }))
            .unwrap();
    let spec = &adoption.manifest()["spec"];
    let fields =
        ["clusterName", "chart", "releaseName", "storageNamespace", "install", "maxHistory", "values"];
    assert_eq!(
        json!(fields.map(|field| &spec[field])),
        json!([
            CLUSTER, { "repository": "https://charts.example.org", "name": "addon" }, "addons-dns", NAMESPACE,
            { "createNamespace": false }, 3, { "a": null },
        ])
    );
    assert!(adoption.warnings[0].contains("kustomize.toolkit.fluxcd.io/name"));
    assert!(adoption.warnings[1].contains("lets Flux uninstall"));
}

#[test]
fn what_a_plugin_cannot_say_is_refused_by_name() {
    let plain = json!({ "insecure": false });
    for (spec, repository, words) in [
        (json!({ "newField": 1 }), &plain, "no spec.newField"),
        (json!({ "install": { "newField": "x" } }), &plain, "no spec.install.newField"),
        (
            json!({ "chart": null, "chartRef": { "kind": "HelmChart", "name": "a", "namespace": "flux" } }),
            &plain,
            "--allow-cross-namespace-refs",
        ),
        (json!({ "maxHistory": 0 }), &plain, "from 1 to 20"),
        (json!({ "chart": { "spec": { "valuesFiles": ["prod.yaml"] } } }), &plain, "chart.spec.valuesFiles"),
        (
            json!({ "chart": { "spec": { "sourceRef": { "kind": "GitRepository" } } } }),
            &plain,
            "a GitRepository",
        ),
        (json!({ "interval": "1h" }), &json!({ "certSecretRef": { "name": "ca" } }), "certSecretRef"),
        (json!({ "dependsOn": [{ "name": "cni" }] }), &plain, "name both"),
        (json!({ "kubeConfig": null }), &plain, "Flux's own rights"),
        (json!({ "kubeConfig": { "secretRef": { "key": "other" } } }), &plain, "no WorkloadCluster"),
        (json!({ "kubeConfig": { "configMapRef": { "name": "a" } } }), &plain, "configMapRef"),
    ] {
        let error = plan(json!({ "spec": spec }), repository.clone()).err().unwrap_or_default();
        assert!(error.contains(words), "{spec}: {error}");
    }
}

/// The HelmRelease `dns` depends on `cni`, which is on the cluster that has this kubeconfig.
fn with_dependency(kubeconfig: &str) -> World {
    let mut world = World::empty();
    world.add_cluster("other", json!({}));
    world.edit(
        Kind::Cluster,
        "other",
        json!({ "spec": { "kubeConfig": { "secretRef": { "name": "other" } } } }),
    );
    for (name, secret, depends_on) in
        [("cni", kubeconfig, json!([])), ("dns", "kubeconfig", json!([{ "name": "cni" }]))]
    {
        let (chart, kube_config) =
            (json!({ "kind": "HelmChart", "name": "a" }), json!({ "secretRef": { "name": secret } }));
        let spec = json!({ "interval": "1h", "chartRef": chart, "kubeConfig": kube_config, "dependsOn": depends_on });
        world.create(Kind::HelmRelease, name, json!({ "spec": spec }));
    }
    world
}

/// Returns the names of the Plugins that it made.
fn adopt_all(world: &mut World, names: &[&str]) -> Result<Vec<String>, String> {
    let names = names.iter().map(|name| name.to_string()).collect();
    let query = HelmReleaseQuery { namespace: NAMESPACE.into(), names, cluster: None };
    let adoptions = world.ask(|cx| adopt::plan_helm_releases(cx, &query))?;
    adoptions.iter().map(|it| world.ask(|cx| adopt::apply(cx, it)).map(|()| it.key().name)).collect()
}

#[test]
fn a_dependency_on_another_cluster_is_refused_because_no_plugin_would_wait_for_it() {
    let mut world = with_dependency("other");
    assert!(adopt_all(&mut world, &["cni", "dns"]).unwrap_err().contains("on another cluster"));
    adopt_all(&mut world, &["cni"]).unwrap();
    assert!(adopt_all(&mut world, &["dns"]).unwrap_err().contains("on another cluster"));
}

#[test]
fn a_command_that_has_adopted_only_some_can_be_run_again() {
    let mut world = with_dependency("kubeconfig");
    adopt_all(&mut world, &["cni"]).unwrap();
    assert_eq!(adopt_all(&mut world, &["cni", "dns", "dns"]).unwrap(), ["dns"]);
    assert_eq!(adopt_all(&mut world, &["cni", "dns"]), Ok(Vec::new()));

    world.hold(Kind::Plugin, "cni", &["example.org/hold"]);
    world.delete(Kind::Plugin, "cni");
    assert!(adopt_all(&mut world, &["cni", "dns"]).unwrap_err().contains("is being deleted"));
}

fn release_query(plugin: &str) -> ReleaseQuery {
    ReleaseQuery {
        cluster: key(Kind::Cluster, CLUSTER),
        name: "dns".into(),
        namespace: None,
        repository: "https://charts.example.org".into(),
        repository_secret: None,
        plugin: plugin.into(),
    }
}

#[test]
fn a_name_that_no_plugin_can_have_is_refused_with_the_flag_that_changes_it() {
    let plan = |name: &str| with_release(json!({})).ask(|cx| adopt::plan_release(cx, &release_query(name)));
    assert!(plan(&"a".repeat(63)).is_ok());
    for name in [&*"a".repeat(64), "Edge_dns"] {
        let error = plan(name).err().unwrap();
        assert!(error.contains("at most 63") && error.ends_with("name it with --plugin"), "{error}");
    }
}

#[test]
fn the_values_of_a_release_go_into_a_secret_that_is_never_replaced() {
    let mut world = with_release(json!({ "password": "hunter2" }));
    let adoption = world.ask(|cx| adopt::plan_release(cx, &release_query("edge-dns"))).unwrap();
    assert!(!format!("{}{:?}", adoption.manifest(), adoption.summary).contains("hunter2"));
    let mut taken = world.clone();
    taken.add_kubeconfig("edge-dns-values", "values.yaml");
    assert!(taken.ask(|cx| adopt::apply(cx, &adoption)).unwrap_err().contains("holds something else"));
    assert!(taken.all(Kind::Plugin).is_empty());

    world.ask(|cx| adopt::apply(cx, &adoption)).unwrap();
    assert_eq!(
        world.at(Kind::Plugin, "edge-dns")["spec"]["valuesFrom"],
        json!([{ "kind": "Secret", "name": "edge-dns-values" }])
    );
    assert!(world.at(Kind::Secret, "edge-dns-values")["data"]["values.yaml"].is_string());
}
