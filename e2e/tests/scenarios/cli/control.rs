//! `suspend`, `resume`, `reconcile`, `approve` and `disengage`.

use anyhow::Result;
use serde_json::json;
use unmoor_e2e::api::{self, items, mentions, name_of};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::Traffic;

use super::pin;
use crate::presets::{prod, waiting};

crate::harness::scenarios! {
    together: [suspend_resume_and_reconcile_do_as_in_flux, approve_lets_exactly_the_held_removals_go],
    alone: [disengage_leaves_every_addon_to_plain_flux]
}

async fn suspend_resume_and_reconcile_do_as_in_flux(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.preset("dns", json!({})).await?;
    fleet.rolled_out("dns", 1).await?;
    for object in ["cluster edge", "plugin/dns-edge", "preset dns"] {
        fleet.unmoor(&format!("suspend {object}")).await?.exits(0)?;
        fleet.until_suspended("dns-edge", true).await?;
        fleet.unmoor(&format!("resume {object}")).await?.exits(0)?;
        fleet.until_suspended("dns-edge", false).await?;
        fleet.installed("dns-edge").await?;
    }

    let handled =
        async || anyhow::Ok(fleet.releases.get("dns-edge").await?["status"]["lastHandledReconcileAt"].take());
    let before = handled().await?;
    fleet.unmoor("reconcile plugin dns-edge").await?.exits(0)?;
    assert_ne!(handled().await?, before);
    fleet.unmoor("reconcile preset dns").await?.exits(0)?;
    // Its next probe is an hour away.
    cluster.network.set(Traffic::Cut);
    pin("reconcile", &fleet.unmoor("reconcile cluster edge").await?);
    Ok(())
}

async fn approve_lets_exactly_the_held_removals_go(fleet: &Fleet) -> Result<()> {
    fleet.preset("dns", json!({ "removal": { "maxUnapproved": 0 } })).await?;
    for name in ["a", "b", "c"] {
        fleet.cluster_without_secret(name, json!({ "env": "prod" })).await?;
        waiting(fleet, &format!("dns-{name}")).await?;
    }
    mentions(&fleet.unmoor("approve dns").await?.exits(0)?.stdout, &["holds no removal"]);
    for name in ["a", "b"] {
        fleet.clusters.label(name, json!({ "env": null })).await?;
    }
    fleet.held("dns", 2).await?;
    fleet.unmoor("approve dns").await?.exits(2)?;
    mentions(fleet.unmoor("why preset dns").await?.command()?, &["approve dns"]);
    pin("approve", &fleet.unmoor("approve preset/dns --yes").await?);
    tokio::try_join!(fleet.plugins.until_gone("dns-a"), fleet.plugins.until_gone("dns-b"))?;
    fleet.clusters.label("c", json!({ "env": null })).await?;
    fleet.held("dns", 1).await.map(drop)
}

async fn disengage_leaves_every_addon_to_plain_flux(fleet: &Fleet) -> Result<()> {
    let (dead, leaving) = tokio::try_join!(
        fleet.cluster("dead", json!({})),
        fleet.cluster("leaving", json!({ "deletionPolicy": "Offboard" }))
    )?;
    tokio::try_join!(
        fleet.install("parked", "dead", json!({})),
        fleet.install("going", "leaving", json!({}))
    )?;
    dead.network.set(Traffic::Cut);
    fleet.edit_cluster("dead", json!({ "probeInterval": "1s" })).await?;
    fleet.edit_cluster("leaving", json!({ "suspend": true })).await?;
    tokio::try_join!(fleet.until_suspended("parked", true), fleet.until_suspended("going", true))?;
    mentions(&fleet.unmoor("disengage --yes").await?.exits(1)?.stderr, &["stop it first"]);

    fleet.sandbox.terminate_controller().await?;
    fleet.clusters.delete("leaving").await?;
    fleet.unmoor("disengage").await?.exits(2)?;
    pin("disengage", &fleet.unmoor("disengage --yes").await?);
    fleet.clusters.until_gone("leaving").await?;
    for release in fleet.releases.list("").await? {
        assert!(
            !release["metadata"]["labels"].to_string().contains("unmoor") && !api::is_terminating(&release)
        );
        assert_eq!(release["spec"]["suspend"], name_of(&release) == "going");
    }
    for object in [fleet.plugins.list("").await?, fleet.clusters.list("").await?].concat() {
        assert_eq!(items(&object["metadata"]["finalizers"]).len(), 0);
    }
    fleet.plugins.delete_all().await?;
    fleet.clusters.delete_all().await?;
    dead.network.set(Traffic::Forward);
    fleet.releases.patch("parked", json!({ "spec": { "values": { "greeting": "plain" } } })).await?;
    dead.objects(api::CONFIG_MAP)
        .until("parked", "be upgraded by Flux", |map| map["data"]["greeting"] == "plain")
        .await?;
    leaving.has("going").await?;
    fleet.releases.delete_all().await?;
    fleet.releases.until_none("").await
}
