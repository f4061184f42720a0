//! Removals and upgrades that would destroy what is not the addon's: what holds them, and what frees them.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, Objects, is_terminating, mentions, merged};
use unmoor_e2e::fleet::{Cluster, Fleet, outcomes};
use unmoor_e2e::sandbox::charts::PASSWORD;

use crate::kit::{
    API_SERVICE, BINDING, approve, at_stake, held, impatient, kept, kit, map, object, register_api,
    second_namespace, stands, widget, widget_crd, with_finalizer,
};
use crate::presets::prod;

crate::harness::scenarios! {
    together: [
        case_25_a_users_custom_resource_holds_the_removal_of_its_crd,
        case_26_a_users_secret_holds_the_removal_of_its_namespace,
        case_27_an_upgrade_leaves_the_namespace_that_it_drops,
        case_28_an_object_that_two_releases_have_stays_with_the_other,
        case_29_an_object_that_someone_marked_to_keep_stays,
        what_a_release_owns_and_what_kubernetes_adds_hold_nothing,
        a_hold_ends_when_the_objects_go,
        approved_resources_go_while_their_operator_runs,
        an_approval_covers_nothing_that_is_made_later,
        on_collateral_delete_frees_a_terminating_plugin,
        another_plugins_resources_go_first_without_depends_on,
        two_plugins_with_one_object_can_go_together,
        an_offboard_is_held_until_its_cluster_is_approved,
        a_lost_match_is_held_until_its_preset_is_approved,
        a_destroy_is_not_held,
        an_install_over_a_terminating_crd_is_not_ready,
        an_upgrade_leaves_the_crd_that_it_drops,
        a_record_that_does_not_decode_holds_and_is_not_quoted,
        an_aggregated_api_that_is_down_holds_a_namespace,
        credentials_that_may_not_list_a_kind_are_named,
    ]
}

/// Installs the Plugin `operator` on `edge`, with a CRD among its templates. Returns the Widgets too.
async fn operator(fleet: &Fleet, cluster: Value, spec: Value) -> Result<(Arc<Cluster>, Objects)> {
    let cluster = fleet.cluster("edge", cluster).await?;
    fleet.install("operator", "edge", merged(kit(&[widget_crd(fleet), map("operator")]), spec)).await?;
    let widgets = cluster.objects(widget(fleet));
    Ok((cluster, widgets))
}

async fn has_crd(fleet: &Fleet, cluster: &Cluster) -> Result<bool> {
    cluster.plane.objects(api::CRD, "").exists(&widget(fleet).crd_name()).await
}

async fn case_25_a_users_custom_resource_holds_the_removal_of_its_crd(fleet: &Fleet) -> Result<()> {
    let (cluster, widgets) = operator(fleet, json!({}), json!({})).await?;
    let precious = widgets.create("precious", json!({})).await?;
    fleet.plugins.delete("operator").await?;
    let (message, collateral) = held(fleet, "operator").await?;
    let (crd, place) = (widget(fleet).crd_name(), format!("{}/precious", fleet.namespace));
    mentions(&message, &["Widget", &place, &crd]);
    assert_eq!(at_stake(&collateral), ["Crd:Widget/precious"]);
    assert_eq!([&collateral[0]["source"], &collateral[0]["count"]], [&json!(crd), &json!(1)]);
    assert_eq!(collateral[0]["objects"][0]["uid"], precious["metadata"]["uid"]);

    // With no terminal to ask on, nothing is approved.
    fleet.unmoor("approve plugin operator").await?.exits(2)?;
    fleet.plugins.reconcile("operator").await?;
    held(fleet, "operator").await?;
    assert!(stands(&widgets, "precious").await?);
    assert!(stands(&cluster.objects(api::CONFIG_MAP), "operator").await?);

    mentions(&approve(fleet, "plugin operator").await?, &["Widget", &place]);
    fleet.removed("operator", "Uninstalled").await?;
    assert!(!has_crd(fleet, &cluster).await?);
    let report = fleet.report("operator", "Clean").await?;
    assert_eq!(at_stake(&report["status"]["plugins"][0]["approved"]), ["Crd:Widget/precious"]);
    Ok(())
}

async fn case_26_a_users_secret_holds_the_removal_of_its_namespace(fleet: &Fleet) -> Result<()> {
    let (cluster, (name, namespace)) = (fleet.cluster("edge", json!({})).await?, second_namespace(fleet));
    fleet.install("store", "edge", kit(&[namespace])).await?;
    let secrets = cluster.plane.objects(api::SECRET, &name);
    secrets.create("precious", json!({ "stringData": { "password": PASSWORD } })).await?;
    fleet.plugins.delete("store").await?;
    let (message, collateral) = held(fleet, "store").await?;
    mentions(&message, &["Secret", &format!("{name}/precious")]);
    assert_eq!(at_stake(&collateral), ["Namespace:Secret/precious"]);
    assert_eq!(collateral[0]["source"], name);
    assert!(stands(&secrets, "precious").await?);

    approve(fleet, "plugin store").await?;
    fleet.removed("store", "Uninstalled").await?;
    assert!(!cluster.plane.objects(api::NAMESPACE, "").exists(&name).await?);
    Ok(())
}

async fn case_27_an_upgrade_leaves_the_namespace_that_it_drops(fleet: &Fleet) -> Result<()> {
    let (cluster, (name, namespace)) = (fleet.cluster("edge", json!({})).await?, second_namespace(fleet));
    fleet.install("store", "edge", kit(&[namespace, map("old")])).await?;
    let (namespaces, secrets) =
        (cluster.plane.objects(api::NAMESPACE, ""), cluster.plane.objects(api::SECRET, &name));
    secrets.create("precious", json!({})).await?;
    fleet.edit("store", kit(&[map("new")])).await?;
    fleet.installed("store").await?;
    assert!(!cluster.objects(api::CONFIG_MAP).exists("old").await?);
    assert!(stands(&namespaces, &name).await?, "the upgrade deleted the namespace");

    fleet.remove("store", "Uninstalled").await?;
    mentions(&kept(&fleet.report("store", "Clean").await?).join(" "), &[&format!(":Namespace/{name}")]);
    assert!(stands(&namespaces, &name).await? && stands(&secrets, "precious").await?);
    Ok(())
}

/// The Plugins `first` and `second`, which both have the ConfigMap `shared`.
async fn share(fleet: &Fleet) -> Result<Objects> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("first", "edge", kit(&[map("shared"), map("first")])).await?;
    fleet.add("second", "edge", kit(&[map("shared"), map("second")])).await?;
    mentions(&fleet.not_ready("second", "Conflict").await?, &["shared", "first"]);
    Ok(cluster.objects(api::CONFIG_MAP))
}

async fn case_28_an_object_that_two_releases_have_stays_with_the_other(fleet: &Fleet) -> Result<()> {
    let maps = share(fleet).await?;
    fleet.plugins.delete("second").await?;
    let (message, collateral) = held(fleet, "second").await?;
    mentions(&message, &["shared", "first"]);
    assert_eq!(at_stake(&collateral), ["Shared:ConfigMap/shared"]);
    assert!(stands(&maps, "shared").await?);

    // This is the remedy that the message gives.
    let spec = fleet.plugins.get("second").await?["spec"].take();
    fleet.edit("second", json!({ "deletionPolicy": "Retain" })).await?;
    fleet.plugins.until_gone("second").await?;
    // Manifests are values, and a takeover drops none unless it is told to.
    let spec = merged(spec, json!({ "takeOver": fleet.uses_manifests() }));
    fleet.install("second", "edge", merged(spec, kit(&[map("second")]))).await?;
    fleet.plugins.delete("second").await?;
    fleet.plugins.until_gone("second").await?;
    assert!(stands(&maps, "shared").await? && !maps.exists("second").await?);
    fleet.installed("first").await
}

async fn two_plugins_with_one_object_can_go_together(fleet: &Fleet) -> Result<()> {
    let maps = share(fleet).await?;
    fleet.plugins.delete("first").await?;
    assert_eq!(at_stake(&held(fleet, "first").await?.1), ["Shared:ConfigMap/shared"]);
    assert!(stands(&maps, "shared").await?);

    fleet.plugins.delete("second").await?;
    for name in ["first", "second"] {
        fleet.removed(name, "Uninstalled").await?;
    }
    assert_eq!(maps.list("").await?, Vec::<Value>::new());
    Ok(())
}

async fn case_29_an_object_that_someone_marked_to_keep_stays(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    let maps = cluster.objects(api::CONFIG_MAP);
    maps.annotate("dns", json!({ "helm.sh/resource-policy": "keep" })).await?;
    fleet.plugins.delete("dns").await?;
    assert_eq!(at_stake(&held(fleet, "dns").await?.1), ["MarkedToKeep:ConfigMap/dns"]);
    cluster.has("dns").await?;

    maps.annotate("dns", json!({ "helm.sh/resource-policy": null })).await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn what_a_release_owns_and_what_kubernetes_adds_hold_nothing(fleet: &Fleet) -> Result<()> {
    let (cluster, (name, namespace)) = (fleet.cluster("edge", json!({})).await?, second_namespace(fleet));
    let parent = merged(map("parent"), json!({ "metadata": { "namespace": name } }));
    fleet.install("operator", "edge", kit(&[namespace, widget_crd(fleet), parent])).await?;
    let objects = |kind| cluster.plane.objects(kind, &name);
    let owned_by = |owner: Value| {
        let reference = json!({
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"],
        });
        json!({ "metadata": { "ownerReferences": [reference] } })
    };
    let parent = objects(api::CONFIG_MAP).get("parent").await?;
    let child = objects(widget(fleet)).create("child", owned_by(parent)).await?;
    objects(api::SECRET).create("grandchild", owned_by(child)).await?;
    objects(api::SERVICE_ACCOUNT).until("default", "exist", |_| true).await?;
    // The sandbox does not run the controller that publishes this.
    objects(api::CONFIG_MAP).create("kube-root-ca.crt", json!({})).await?;

    fleet.remove("operator", "Uninstalled").await?;
    assert_eq!(fleet.failures_of("operator"), Vec::<String>::new());
    assert!(!has_crd(fleet, &cluster).await?);
    assert!(!cluster.plane.objects(api::NAMESPACE, "").exists(&name).await?);
    Ok(())
}

async fn a_hold_ends_when_the_objects_go(fleet: &Fleet) -> Result<()> {
    let (cluster, widgets) = operator(fleet, json!({}), json!({})).await?;
    for name in ["one", "two"] {
        widgets.create(name, json!({})).await?;
    }
    fleet.plugins.delete("operator").await?;
    mentions(&held(fleet, "operator").await?.0, &["2 of kind Widget", "/one", "/two"]);
    widgets.delete_all().await?;
    fleet.removed("operator", "Uninstalled").await?;
    assert!(fleet.report("operator", "Clean").await?["status"]["plugins"][0]["approved"].is_null());
    assert!(!has_crd(fleet, &cluster).await?);
    Ok(())
}

async fn approved_resources_go_while_their_operator_runs(fleet: &Fleet) -> Result<()> {
    let (cluster, widgets) = operator(fleet, json!({}), json!({ "onCollateral": "Delete" })).await?;
    widgets.create("database", with_finalizer()).await?;
    fleet.plugins.delete("operator").await?;
    widgets.until("database", "be deleted", is_terminating).await?;
    fleet.pending("operator", "DeletingCollateral").await?;
    let names_it =
        |it: &Value| it["status"]["uninstall"]["remaining"][0]["heldBy"] == json!(["example.org/operator"]);
    fleet.plugins.until("operator", "name the finalizer", names_it).await?;
    assert!(stands(&fleet.releases, "operator").await?);
    assert!(stands(&cluster.objects(api::CONFIG_MAP), "operator").await?);

    widgets.set_finalizers("database", &[]).await?;
    fleet.removed("operator", "Uninstalled").await?;
    assert_eq!(fleet.failures_of("operator"), Vec::<String>::new());
    let report = fleet.report("operator", "Clean").await?;
    assert_eq!(at_stake(&report["status"]["plugins"][0]["approved"]), ["Crd:Widget/database"]);
    assert!(!has_crd(fleet, &cluster).await?);
    Ok(())
}

async fn an_approval_covers_nothing_that_is_made_later(fleet: &Fleet) -> Result<()> {
    let (_, widgets) = operator(fleet, json!({}), json!({})).await?;
    widgets.create("early", with_finalizer()).await?;
    fleet.plugins.delete("operator").await?;
    held(fleet, "operator").await?;
    approve(fleet, "plugin operator").await?;
    widgets.until("early", "be deleted", is_terminating).await?;
    fleet.pending("operator", "DeletingCollateral").await?;

    widgets.create("late", json!({})).await?;
    widgets.set_finalizers("early", &[]).await?;
    let names_only_it =
        |plugin: &Value| at_stake(&plugin["status"]["uninstall"]["collateral"]) == ["Crd:Widget/late"];
    fleet.plugins.until("operator", "name the new Widget", names_only_it).await?;
    held(fleet, "operator").await?;
    assert!(stands(&widgets, "late").await?);

    approve(fleet, "plugin operator").await?;
    fleet.removed("operator", "Uninstalled").await?;
    let report = fleet.report("operator", "Clean").await?;
    assert_eq!(
        at_stake(&report["status"]["plugins"][0]["approved"]),
        ["Crd:Widget/early", "Crd:Widget/late"]
    );
    Ok(())
}

async fn on_collateral_delete_frees_a_terminating_plugin(fleet: &Fleet) -> Result<()> {
    let (cluster, widgets) = operator(fleet, json!({}), json!({})).await?;
    widgets.create("scratch", json!({})).await?;
    fleet.plugins.delete("operator").await?;
    held(fleet, "operator").await?;
    fleet.edit("operator", json!({ "onCollateral": "Delete" })).await?;
    fleet.removed("operator", "Uninstalled").await?;
    assert!(!has_crd(fleet, &cluster).await?);
    Ok(())
}

async fn another_plugins_resources_go_first_without_depends_on(fleet: &Fleet) -> Result<()> {
    let (cluster, widgets) = operator(fleet, json!({}), json!({})).await?;
    fleet.install("widgets", "edge", kit(&[object(widget(fleet), "database", with_finalizer())])).await?;
    fleet.plugins.delete_all().await?;
    mentions(&fleet.pending("operator", "WaitingForDependents").await?, &["widgets"]);
    widgets.until("database", "be deleted", is_terminating).await?;
    assert!(stands(&fleet.releases, "operator").await?);

    widgets.set_finalizers("database", &[]).await?;
    fleet.removed("widgets", "Uninstalled").await?;
    fleet.removed("operator", "Uninstalled").await?;
    assert!(!has_crd(fleet, &cluster).await?);
    Ok(())
}

async fn an_offboard_is_held_until_its_cluster_is_approved(fleet: &Fleet) -> Result<()> {
    let (cluster, widgets) = operator(fleet, json!({ "deletionPolicy": "Offboard" }), json!({})).await?;
    widgets.create("precious", json!({})).await?;
    fleet.clusters.delete("edge").await?;
    held(fleet, "operator").await?;
    assert!(stands(&widgets, "precious").await?);

    mentions(&approve(fleet, "cluster edge").await?, &["operator", "precious"]);
    let report = fleet.torn_down("edge", "Clean").await?;
    assert_eq!(outcomes(&report), ["operator=Uninstalled"]);
    assert_eq!(at_stake(&report["status"]["plugins"][0]["approved"]), ["Crd:Widget/precious"]);
    assert!(!has_crd(fleet, &cluster).await?);
    Ok(())
}

async fn a_lost_match_is_held_until_its_preset_is_approved(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.preset("operator", json!({ "template": { "spec": kit(&[widget_crd(fleet)]) } })).await?;
    fleet.rolled_out("operator", 1).await?;
    let widgets = cluster.objects(widget(fleet));
    widgets.create("precious", json!({})).await?;
    fleet.clusters.label("edge", json!({ "env": null })).await?;
    held(fleet, "operator-edge").await?;
    assert!(stands(&widgets, "precious").await?);

    mentions(&approve(fleet, "preset operator").await?, &["operator-edge", "precious"]);
    fleet.removed("operator-edge", "Uninstalled").await?;
    assert!(!has_crd(fleet, &cluster).await?);
    Ok(())
}

async fn an_install_over_a_terminating_crd_is_not_ready(fleet: &Fleet) -> Result<()> {
    let spec = impatient(json!({ "onCollateral": "Delete" }));
    let (cluster, widgets) = operator(fleet, json!({}), spec).await?;
    widgets.create("stuck", with_finalizer()).await?;
    let spec = fleet.plugins.get("operator").await?["spec"].take();
    fleet.plugins.delete("operator").await?;
    fleet.plugins.until_gone("operator").await?;
    let report = fleet.report("operator", "Residue").await?;
    let kinds: Vec<&Value> = api::items(&report["status"]["residue"]).iter().map(|it| &it["kind"]).collect();
    assert_eq!(kinds, ["Widget", "CustomResourceDefinition"]);

    let spec = merged(spec, json!({ "install": { "disableWait": true } }));
    fleet.plugins.create("operator", json!({ "spec": spec })).await?;
    let is_told = |it: &Value| api::condition(it, "Ready")["reason"] == "ObjectDeleted";
    let plugin = fleet.plugins.until("operator", "say that its CRD is deleted", is_told).await?;
    widgets.set_finalizers("stuck", &[]).await?;
    cluster.plane.objects(api::CRD, "").until_gone(&widget(fleet).crd_name()).await?;
    let message = api::text(&api::condition(&plugin, "Ready")["message"]);
    let remedy: Vec<&str> = message.rsplit(": flux ").take(1).flat_map(str::split_whitespace).collect();
    fleet.sandbox.management.run("flux", &remedy, "").await?;
    fleet.installed("operator").await?;
    assert!(has_crd(fleet, &cluster).await?);
    Ok(())
}

async fn a_destroy_is_not_held(fleet: &Fleet) -> Result<()> {
    let (cluster, widgets) =
        operator(fleet, json!({ "deletionPolicy": "Destroy" }), json!({ "onClusterDestroy": "Uninstall" }))
            .await?;
    widgets.create("doomed", json!({})).await?;
    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["operator=Uninstalled"]);
    assert_eq!(fleet.failures_of("operator"), Vec::<String>::new());
    assert!(!has_crd(fleet, &cluster).await?);
    Ok(())
}

async fn an_upgrade_leaves_the_crd_that_it_drops(fleet: &Fleet) -> Result<()> {
    let (cluster, widgets) = operator(fleet, json!({}), json!({})).await?;
    widgets.create("precious", json!({})).await?;
    // An upgrade that still has the CRD must not take its protection away.
    for objects in [vec![widget_crd(fleet), map("second")], vec![map("third")]] {
        fleet.edit("operator", kit(&objects)).await?;
        fleet.installed("operator").await?;
    }
    assert!(stands(&cluster.objects(api::CONFIG_MAP), "third").await?);
    assert!(stands(&widgets, "precious").await?, "the upgrade deleted the CRD");

    fleet.remove("operator", "Uninstalled").await?;
    let crd = format!(":CustomResourceDefinition/{}", widget(fleet).crd_name());
    mentions(&kept(&fleet.report("operator", "Clean").await?).join(" "), &[&crd]);
    assert!(stands(&widgets, "precious").await?);
    Ok(())
}

async fn a_record_that_does_not_decode_holds_and_is_not_quoted(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.settle(&cluster).await?;
    let (secrets, name) = (cluster.objects(api::SECRET), "sh.helm.release.v1.dns.v1");
    let sound = secrets.get(name).await?["data"].take();
    // A parser's error often quotes a value of the wrong type. Every scenario's clean-up searches for this one.
    let record =
        json!({ "name": "dns", "version": PASSWORD, "info": PASSWORD, "chart": PASSWORD, "hooks": PASSWORD });
    secrets.patch(name, json!({ "stringData": { "release": STANDARD.encode(record.to_string()) } })).await?;
    fleet.plugins.delete("dns").await?;
    let (message, collateral) = held(fleet, "dns").await?;
    mentions(&message, &[name]);
    assert_eq!(collateral[0]["cause"], "Unreadable");
    for line in ["why plugin dns", "plan plugin dns --live", "plan plugin dns --live -o json"] {
        let said = fleet.unmoor(line).await?;
        assert!(!format!("{said:?}").contains(PASSWORD), "`{line}` shows a secret value");
        mentions(&said.stdout, &[name]);
    }
    cluster.has("dns").await?;

    secrets.patch(name, json!({ "data": sound })).await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn an_aggregated_api_that_is_down_holds_a_namespace(fleet: &Fleet) -> Result<()> {
    let (cluster, (name, namespace)) = (fleet.cluster("edge", json!({})).await?, second_namespace(fleet));
    fleet.install("store", "edge", kit(&[namespace])).await?;
    fleet.install("dns", "edge", json!({})).await?;
    let down = register_api(fleet, &cluster, "absent").await?;
    fleet.plugins.delete_all().await?;
    let (message, collateral) = held(fleet, "store").await?;
    mentions(&message, &[down.trim_start_matches("v1.")]);
    assert_eq!(collateral[0]["cause"], "Unreadable");
    let namespaces = cluster.plane.objects(api::NAMESPACE, "");
    assert!(stands(&namespaces, &name).await?);
    // This does not affect an uninstall that deletes no namespace.
    fleet.removed("dns", "Uninstalled").await?;

    cluster.plane.objects(API_SERVICE, "").delete(&down).await?;
    fleet.removed("store", "Uninstalled").await?;
    assert!(!namespaces.exists(&name).await?);
    Ok(())
}

async fn credentials_that_may_not_list_a_kind_are_named(fleet: &Fleet) -> Result<()> {
    let (cluster, _) = operator(fleet, json!({}), json!({})).await?;
    let (roles, bindings) =
        (cluster.plane.objects(api::CLUSTER_ROLE, ""), cluster.plane.objects(BINDING, ""));
    let allow =
        |groups: &[&str]| json!({ "rules": [{ "apiGroups": groups, "resources": ["*"], "verbs": ["*"] }] });
    roles.create(&fleet.namespace, allow(&["", api::CRD.group_version().0])).await?;
    let binding = json!({
        "roleRef": { "kind": "ClusterRole", "name": fleet.namespace },
        "subjects": [{ "kind": "User", "name": "owner" }],
    });
    bindings.create(&fleet.namespace, binding).await?;
    fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "owner")).await?;
    fleet.clusters.reconcile("edge").await?;
    fleet.plugins.delete("operator").await?;
    let (message, collateral) = held(fleet, "operator").await?;
    mentions(&message, &[&format!("the credentials may not list {}", widget(fleet).crd_name())]);
    assert_eq!(collateral[0]["cause"], "Unreadable");

    roles.patch(&fleet.namespace, allow(&["*"])).await?;
    fleet.removed("operator", "Uninstalled").await?;
    assert!(!has_crd(fleet, &cluster).await?);
    bindings.delete(&fleet.namespace).await?;
    roles.delete(&fleet.namespace).await
}
