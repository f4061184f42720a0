//! What a report says of a removal, against what is then on the cluster.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, condition, items, mentions, merged, name_of, text};
use unmoor_e2e::fleet::{Fleet, follow, outcomes, residue};
use unmoor_e2e::sandbox::proxy::{Faults, Plan, Proxy};

use crate::kit::{
    API_SERVICE, BINDING, entry, failing_hook, guarded, hook, impatient, keep, kept, kit, kit_with_crds, map,
    object, register_api, register_webhook, service, stands, widget, widget_crd, with_finalizer,
};

crate::harness::scenarios! {
    together: [
        case_30_an_object_that_only_an_earlier_revision_has_is_residue,
        case_31_a_crd_that_hangs_is_residue_with_what_holds_it,
        case_32_a_failed_post_delete_hook_is_not_clean,
        case_33_a_chart_that_never_rendered_was_never_installed,
        case_34_a_webhook_whose_service_went_is_residue,
        case_35_a_hooks_object_is_listed_as_kept,
        case_36_an_offboard_lists_what_its_charts_leave,
        case_37_a_large_release_is_checked_once_despite_throttling,
        case_38_a_release_stuck_uninstalling_has_a_remedy_that_works,
        case_39_why_names_the_object_that_helm_waits_for,
        case_40_what_is_no_crd_in_the_crds_directory_is_not_ours,
        case_41_a_plugin_restored_without_its_status_asks_the_cluster,
        an_api_and_a_conversion_whose_service_went_are_residue,
    ]
}

async fn case_30_an_object_that_only_an_earlier_revision_has_is_residue(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let maps = cluster.objects(api::CONFIG_MAP);
    fleet.install("dns", "edge", impatient(kit(&[map("a"), map("b")]))).await?;
    fleet.edit("dns", kit(&[map("a"), failing_hook("pre-upgrade")])).await?;
    fleet.not_ready("dns", "ReleaseFailed").await?;
    let has_forgotten_b = |release: &Value| {
        let status = &release["status"];
        status["history"][0]["status"] == "failed" && items(&status["inventory"]["entries"]).len() == 1
    };
    fleet.releases.until("dns", "follow the failed revision", has_forgotten_b).await?;
    fleet.remove("dns", "Incomplete").await?;
    assert!(!maps.exists("a").await? && maps.exists("b").await?);

    let report = fleet.report("dns", "Residue").await?;
    assert_eq!(residue(&report), ["ConfigMap/b=Present"]);
    follow(&report["status"]["residue"][0]["remedy"], cluster.plane.kubeconfig("admin")?).await?;
    fleet.report("dns", "Clean").await.map(drop)
}

async fn case_31_a_crd_that_hangs_is_residue_with_what_holds_it(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let spec = merged(kit(&[widget_crd(fleet)]), json!({ "onCollateral": "Delete" }));
    fleet.install("operator", "edge", impatient(spec)).await?;
    cluster.objects(widget(fleet)).create("database", with_finalizer()).await?;
    fleet.remove("operator", "Incomplete").await?;

    let (crds, crd) = (cluster.plane.objects(api::CRD, ""), widget(fleet).crd_name());
    assert!(api::is_terminating(&crds.get(&crd).await?));
    let report = fleet.report("operator", "Residue").await?;
    let left = &report["status"]["residue"];
    assert_eq!(entry(left, api::CRD.1)["name"], crd);
    let database = entry(left, "Widget");
    assert_eq!(
        [&database["name"], &database["heldBy"]],
        [&json!("database"), &json!(["example.org/operator"])]
    );
    follow(&database["remedy"], cluster.plane.kubeconfig("admin")?).await?;
    crds.until_gone(&crd).await?;
    fleet.report("operator", "Clean").await.map(drop)
}

async fn case_32_a_failed_post_delete_hook_is_not_clean(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", impatient(kit(&[map("dns"), failing_hook("post-delete")]))).await?;
    fleet.remove("dns", "Incomplete").await?;
    assert!(!cluster.objects(api::CONFIG_MAP).exists("dns").await?);

    let report = fleet.report("dns", "Residue").await?;
    let hook = entry(&report["status"]["residue"], "Hook");
    assert_eq!(hook["apiGroup"], "helm.sh");
    mentions(text(&hook["reason"]), &["backups-that-do-not-exist"]);
    Ok(())
}

async fn case_33_a_chart_that_never_rendered_was_never_installed(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.add("dns", "edge", impatient(json!({ "values": { "broken": true } }))).await?;
    mentions(&fleet.not_ready("dns", "ReleaseFailed").await?, &["the values are broken"]);
    fleet.remove("dns", "NeverInstalled").await?;
    assert_eq!(outcomes(&fleet.report("dns", "Clean").await?), ["dns=NeverInstalled"]);
    cluster.lacks("dns").await
}

async fn case_34_a_webhook_whose_service_went_is_residue(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("policy", "edge", impatient(kit(&[service("guard")]))).await?;
    register_webhook(fleet, &cluster, "guard").await?;
    fleet.remove("policy", "Incomplete").await?;
    let maps = cluster.objects(api::CONFIG_MAP);
    assert!(maps.create("refused", guarded(fleet)).await.is_err());

    let report = fleet.report("policy", "Residue").await?;
    assert_eq!(residue(&report), [format!("ValidatingWebhookConfiguration/{}=Present", fleet.namespace)]);
    let webhook = &report["status"]["residue"][0];
    assert_eq!(webhook["service"], format!("{}/guard", fleet.namespace));
    mentions(text(&webhook["reason"]), &["configmaps"]);
    follow(&webhook["remedy"], cluster.plane.kubeconfig("admin")?).await?;
    api::eventually("writes to pass", async || Ok(maps.create("accepted", guarded(fleet)).await.is_ok()))
        .await?;
    fleet.report("policy", "Clean").await.map(drop)
}

async fn an_api_and_a_conversion_whose_service_went_are_residue(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let to = json!({ "service": { "namespace": fleet.namespace, "name": "server" } });
    let conversion = json!({ "strategy": "Webhook", "webhook": { "clientConfig": to, "conversionReviewVersions": ["v1"] } });
    let crd = keep(merged(widget_crd(fleet), json!({ "spec": { "conversion": conversion } })));
    fleet.install("metrics", "edge", impatient(kit(&[service("server"), crd]))).await?;
    let down = register_api(fleet, &cluster, "server").await?;
    fleet.remove("metrics", "Incomplete").await?;

    let report = fleet.report("metrics", "Residue").await?;
    for kind in [API_SERVICE, api::CRD] {
        let left = entry(&report["status"]["residue"], kind.1);
        assert_eq!(left["service"], format!("{}/server", fleet.namespace));
        follow(&left["remedy"], cluster.plane.kubeconfig("admin")?).await?;
    }
    assert!(!cluster.plane.objects(API_SERVICE, "").exists(&down).await?);
    fleet.report("metrics", "Clean").await.map(drop)
}

async fn case_35_a_hooks_object_is_listed_as_kept(fleet: &Fleet) -> Result<()> {
    let (cluster, name) = (fleet.cluster("edge", json!({})).await?, &fleet.namespace);
    let binding = object(BINDING, name, json!({ "roleRef": { "kind": "ClusterRole", "name": "view" } }));
    let cleaned =
        json!({ "metadata": { "annotations": { "helm.sh/hook-delete-policy": "hook-succeeded" } } });
    let hooks = [binding, merged(map("fleeting"), cleaned)].map(|object| hook("post-install", object));
    fleet.install("dns", "edge", kit(&[&hooks[..], &[map("dns")]].concat())).await?;
    fleet.remove("dns", "Uninstalled").await?;
    assert_eq!(
        kept(&fleet.report("dns", "Clean").await?),
        [format!("Hook:ClusterRoleBinding/{name}"), format!("Namespace:Namespace/{name}")]
    );
    assert!(stands(&cluster.plane.objects(BINDING, ""), name).await?);
    Ok(())
}

async fn case_36_an_offboard_lists_what_its_charts_leave(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    let operator = kit_with_crds(fleet, &[widget_crd(fleet)], &[map("operator")]).await?;
    fleet.install("operator", "edge", operator).await?;
    fleet.install("dns", "edge", json!({ "values": { "keep": true } })).await?;
    let widgets = cluster.objects(widget(fleet));
    for name in ["one", "two", "three"] {
        widgets.create(name, json!({})).await?;
    }
    let report = fleet.tear_down("edge", "Clean").await?;
    assert_eq!(outcomes(&report), ["dns=Uninstalled", "operator=Uninstalled"]);
    let mut listed = kept(&report);
    listed.dedup();
    assert_eq!(
        listed,
        [
            format!("CrdsDirectory:CustomResourceDefinition/{}", widget(fleet).crd_name()),
            "Keep:ServiceAccount/dns".into(),
            format!("Namespace:Namespace/{}", fleet.namespace),
        ]
    );
    let crd = entry(&report["status"]["kept"], api::CRD.1);
    assert_eq!([&crd["plugin"], &crd["count"]], [&json!("operator"), &json!(3)]);
    assert_eq!(widgets.list("").await?.len(), 3);
    assert_eq!(cluster.parts("dns").await?, ["ServiceAccount"]);
    Ok(())
}

async fn case_37_a_large_release_is_checked_once_despite_throttling(fleet: &Fleet) -> Result<()> {
    const OBJECTS: usize = 300;
    let (cluster, faults) = (fleet.workload("edge").await?, Arc::new(Faults::default()));
    let proxy = Proxy::to(&cluster.plane, "the workload cluster", fleet.sandbox.pki(), &faults).await?;
    fleet.set_kubeconfig("edge", fleet.sandbox.pki().kubeconfig(proxy.port, "fleet")).await?;
    fleet.register("edge", json!({})).await?;
    let maps: Vec<Value> = (0..OBJECTS).map(|number| map(&format!("part-{number}"))).collect();
    let no_waits = json!({ "install": { "disableWait": true }, "uninstall": { "disableWait": true } });
    fleet.install("large", "edge", merged(kit(&maps), no_waits)).await?;

    // The injector sees only unmoor's requests. They are few if all is well, so a large share is refused.
    let injector = faults.inject_into_requests(&fleet.namespace, Plan::Throttle(5));
    fleet.remove("large", "Uninstalled").await?;
    assert!(injector.has_injected());
    let reads = injector.calls().iter().filter(|call| call.label.contains("/configmaps")).count();
    assert!(reads <= OBJECTS, "{reads} requests were made for {OBJECTS} objects");
    assert_eq!(cluster.objects(api::CONFIG_MAP).list("").await?.len(), 0);
    let report = fleet.report("large", "Clean").await?;
    assert_eq!(entry(&report["status"]["plugins"][0]["removed"], "ConfigMap")["count"], OBJECTS);
    Ok(())
}

async fn case_38_a_release_stuck_uninstalling_has_a_remedy_that_works(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("backups", "edge", json!({ "values": { "failingHook": true } })).await?;
    let installed = cluster.addon("backups").await?;
    fleet.plugins.delete("backups").await?;
    fleet.failing("backups", "HelmUninstallFailed").await?;
    fleet.edit("backups", json!({ "deletionPolicy": "Retain" })).await?;
    fleet.removed("backups", "Abandoned").await?;
    let advises_uninstall = |report: &Value| {
        let mut remedies = items(&report["status"]["residue"]).iter().map(|left| text(&left["remedy"]));
        remedies.any(|remedy| remedy.contains("helm ") && remedy.contains(" uninstall "))
    };
    let report = fleet.report("backups", "Residue").await?;
    assert!(advises_uninstall(&report));

    fleet.add("backups", "edge", json!({ "values": { "failingHook": false } })).await?;
    let has_remedy = |plugin: &Value| text(&condition(plugin, "Ready")["message"]).contains("rollback");
    let plugin = fleet.plugins.until("backups", "advise a rollback", has_remedy).await?;
    mentions(&fleet.unmoor("why plugin backups").await?.exits(0)?.stdout, &["rollback"]);
    let message = text(&condition(&plugin, "Ready")["message"]);
    let command = &message[message.rfind("helm ").context("the message has no command")?..];
    follow(&json!(format!(": {command}")), cluster.plane.kubeconfig("admin")?).await?;
    fleet.unmoor("reconcile plugin backups").await?;
    fleet.installed("backups").await?;
    assert_eq!(cluster.addon("backups").await?["metadata"]["uid"], installed["metadata"]["uid"]);

    let is_harmless = |report: &Value| !advises_uninstall(report);
    fleet.reports().until(name_of(&report), "stop advising an uninstall", is_harmless).await?;
    cluster.has("backups").await
}

async fn case_39_why_names_the_object_that_helm_waits_for(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("ingress", "edge", kit(&[service("front-door"), map("ingress")])).await?;
    let services = cluster.objects(api::SERVICE);
    services.set_finalizers("front-door", &["example.org/balancer"]).await?;
    fleet.plugins.delete("ingress").await?;
    let names_it = |plugin: &Value| {
        let remaining = plugin["status"]["uninstall"]["remaining"].to_string();
        remaining.contains("front-door") && remaining.contains("example.org/balancer")
    };
    fleet.plugins.until("ingress", "name the Service and its finalizer", names_it).await?;
    let said = fleet.unmoor("why plugin ingress").await?.exits(0)?;
    mentions(&said.stdout, &["Service", "front-door", "example.org/balancer"]);

    services.set_finalizers("front-door", &[]).await?;
    fleet.removed("ingress", "Uninstalled").await.map(drop)
}

async fn case_40_what_is_no_crd_in_the_crds_directory_is_not_ours(fleet: &Fleet) -> Result<()> {
    let (cluster, name) = (fleet.cluster("edge", json!({})).await?, &fleet.namespace);
    let roles = cluster.plane.objects(api::CLUSTER_ROLE, "");
    let theirs = roles.create(name, json!({})).await?;
    let directory = [widget_crd(fleet), object(api::CLUSTER_ROLE, name, json!({}))];
    let spec = kit_with_crds(fleet, &directory, &[map("gateway")]).await?;
    for (plugin, policy) in [("plain", json!({})), ("purged", json!({ "deletionPolicy": "Purge" }))] {
        fleet.install(plugin, "edge", merged(spec.clone(), policy)).await?;
        mentions(&fleet.releases.get(plugin).await?["status"]["inventory"].to_string(), &["_ClusterRole"]);
        fleet.remove(plugin, "Uninstalled").await?;
        let report = fleet.report(plugin, "Clean").await?;
        assert!(!report["status"].to_string().contains("ClusterRole"), "{report}");
        assert_eq!(
            roles.get(name).await?["metadata"]["resourceVersion"],
            theirs["metadata"]["resourceVersion"]
        );
    }
    roles.delete(name).await
}

async fn case_41_a_plugin_restored_without_its_status_asks_the_cluster(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    // Retain is the quickest way to a running Helm release that the management cluster knows nothing of.
    fleet.install("dns", "edge", json!({ "deletionPolicy": "Retain" })).await?;
    fleet.remove("dns", "Retained").await?;
    fleet.add("dns", "edge", impatient(json!({ "suspend": true }))).await?;
    fleet.plugins.until("dns", "be seen", |plugin| plugin["status"]["conditions"].is_array()).await?;

    fleet.remove("dns", "Incomplete").await?;
    assert_eq!(residue(&fleet.report("dns", "Residue").await?)[0], "Release/dns=Present");
    cluster.has("dns").await
}
