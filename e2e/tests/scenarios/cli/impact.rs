//! What `plan`, `delete` and `report` say of the things that a removal takes and leaves.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, mentions};
use unmoor_e2e::fleet::Fleet;

use crate::kit::{
    approve, at_stake, entry, held, impatient, keep, kept, kit, map, register_webhook, second_namespace,
    service, stands, widget, widget_crd,
};
use crate::purge::{run, untidy};

crate::harness::scenarios! {
    together: [
        a_plan_names_what_goes_and_stays_without_contact,
        a_live_plan_shows_what_then_happens,
        a_report_is_fit_for_an_auditor,
    ]
}

async fn plan(fleet: &Fleet, line: &str) -> Result<Value> {
    Ok(fleet.unmoor(&format!("plan {line} -o json")).await?.exits(0)?.json()?["deletions"][0]["plugins"][0]
        .take())
}

async fn a_plan_names_what_goes_and_stays_without_contact(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("db", "edge", untidy(fleet).await?).await?;
    let before = fleet.settle(&cluster).await?;
    let crd = widget(fleet).crd_name();
    let parts =
        [&format!("CustomResourceDefinition {crd}"), &format!("Namespace {}", fleet.namespace), "data-db-"];
    mentions(&plan(fleet, "plugin db").await?["stays"].to_string(), &parts);
    mentions(&fleet.unmoor("plan plugin db").await?.exits(0)?.stdout, &[&crd]);
    assert_eq!(cluster.contacts()?, before);

    fleet.edit("db", json!({ "deletionPolicy": "Purge" })).await?;
    mentions(&plan(fleet, "plugin db").await?["goes"].to_string(), &parts);
    let refused = fleet.unmoor("delete plugin db").await?.exits(2)?;
    mentions(&(refused.stderr + &refused.stdout), &[&crd]);
    assert!(stands(&fleet.plugins, "db").await?);

    run(fleet, &cluster).await?;
    cluster.plane.objects(api::WEBHOOKS, "").delete(&fleet.namespace).await?;
    fleet.edit("db", json!({ "deletionPolicy": null })).await?;
    fleet.plugins.delete("db").await?;
    fleet.removed("db", "Uninstalled").await?;
    mentions(
        &kept(&fleet.report("db", "Clean").await?).join(" "),
        &["Claim:PersistentVolumeClaim/data-db-0"],
    );
    assert!(stands(&cluster.objects(api::CLAIM), "data-db-0").await?);
    Ok(())
}

async fn a_live_plan_shows_what_then_happens(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let objects = [widget_crd(fleet), service("guard"), keep(map("settings"))];
    fleet.install("operator", "edge", impatient(kit(&objects))).await?;
    let widgets = cluster.objects(widget(fleet));
    widgets.create("precious", json!({})).await?;
    register_webhook(fleet, &cluster, "guard").await?;

    let mark = cluster.plane.log.mark()?;
    let whole = fleet.unmoor("plan plugin operator --live -o json").await?.exits(0)?.json()?;
    let (deletion, planned) = (&whole["deletions"][0], &whole["deletions"][0]["plugins"][0]);
    mentions(
        &planned["goes"].to_string(),
        &[&format!("CustomResourceDefinition {}", widget(fleet).crd_name())],
    );
    assert_eq!(at_stake(&planned["collateral"]), ["Crd:Widget/precious"]);
    assert_eq!(entry(&deletion["residue"], api::WEBHOOKS.1)["name"], fleet.namespace);
    let said = fleet.unmoor("plan plugin operator --live").await?.exits(0)?;
    mentions(&said.stdout, &["precious", "settings", api::WEBHOOKS.1]);
    for request in cluster.plane.log.since(mark)? {
        assert!(matches!(api::text(&request["verb"]), "get" | "list"), "a plan wrote something: {request}");
    }

    fleet.plugins.delete("operator").await?;
    assert_eq!(held(fleet, "operator").await?.1, planned["collateral"]);
    approve(fleet, "plugin operator").await?;
    fleet.removed("operator", "Incomplete").await?;
    let report = fleet.report("operator", "Residue").await?;
    assert_eq!(kept(&report), kept(&json!({ "status": planned })));
    assert_eq!(entry(&report["status"]["residue"], api::WEBHOOKS.1)["name"], fleet.namespace);
    cluster.plane.objects(api::WEBHOOKS, "").delete(&fleet.namespace).await
}

async fn a_report_is_fit_for_an_auditor(fleet: &Fleet) -> Result<()> {
    let (cluster, (name, namespace)) = (fleet.cluster("edge", json!({})).await?, second_namespace(fleet));
    let spec = kit(&[namespace, map("front"), map("back"), keep(map("settings"))]);
    fleet
        .install("store", "edge", api::merged(spec, json!({ "uninstall": { "disableHooks": true } })))
        .await?;
    cluster.plane.objects(api::SECRET, &name).create("precious", json!({})).await?;
    fleet.plugins.delete("store").await?;
    held(fleet, "store").await?;
    let why = fleet.unmoor("why plugin store").await?.exits(0)?;
    mentions(&why.stdout, &["WouldDestroyData", "precious", "approve"]);
    approve(fleet, "plugin store").await?;
    fleet.removed("store", "Uninstalled").await?;

    let report = fleet.report("store", "Clean").await?;
    let plugin = &report["status"]["plugins"][0];
    assert_eq!(
        json!(["release", "chart", "chartVersion", "hooksSkipped"].map(|field| &plugin[field])),
        json!([format!("{}/store", fleet.namespace), "kit", "1.0.0", true])
    );
    assert_eq!(entry(&plugin["removed"], "ConfigMap")["count"], 2);
    assert_eq!(entry(&plugin["removed"], "Namespace")["names"], json!([name]));
    assert_eq!(at_stake(&plugin["approved"]), ["Namespace:Secret/precious"]);
    assert_eq!(
        kept(&report),
        ["Keep:ConfigMap/settings".into(), format!("Namespace:Namespace/{}", fleet.namespace)]
    );
    let said = fleet.unmoor("report store").await?.exits(0)?;
    mentions(&said.stdout, &["kit", "1.0.0", "ConfigMap", "settings", "precious", "hooks"]);
    Ok(())
}
