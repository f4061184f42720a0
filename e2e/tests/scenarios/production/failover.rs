//! Two replicas. `LEASE` sets the Lease's duration, which is short unless a time is being measured.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, is_terminating, text};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::fleet::tenant::policy;
use unmoor_e2e::process::http_get;
use unmoor_e2e::sandbox::{Controller, Launch, Network, Traffic};

use super::is_write;

crate::harness::scenarios! {
    alone: [a_standby_finishes_a_killed_leaders_teardown, a_leader_that_is_cut_off_stops_before_another_starts]
}

async fn replica(fleet: &Fleet, lease: &str, port: Option<u16>) -> Result<Controller> {
    let flag = format!("--leader-election-lease-duration={lease}");
    fleet.sandbox.launch(Launch { flags: &[&flag], port, ..Launch::default() }).await
}

async fn a_standby_finishes_a_killed_leaders_teardown(fleet: &Fleet) -> Result<()> {
    let lease = std::env::var("LEASE").unwrap_or("5s".to_owned());
    fleet.sandbox.kill_controller().await?;
    let (leader, standby) = (replica(fleet, &lease, None).await?, replica(fleet, "1h", None).await?);
    let maps = fleet.objects(api::CONFIG_MAP);
    maps.create("slow", json!({ "metadata": { "finalizers": ["example.org/slow"] } })).await?;
    maps.create("next", json!({})).await?;
    fleet.let_controller_clean(&[]).await?;
    fleet
        .apply_policy(policy(json!(
            ["slow", "next"]
                .map(|name| json!({ "name": name, "match": { "kind": "ConfigMap", "name": name } }))
        )))
        .await?;
    crate::policies::register(fleet, "edge", json!({})).await?;
    fleet.clusters.delete("edge").await?;
    maps.until("slow", "be deleted", is_terminating).await?;
    assert_eq!(fleet.audit()?.iter().find(|request| standby.made(request) && is_write(request)), None);

    leader.process.kill().await?;
    let killed = Instant::now();
    maps.set_finalizers("slow", &[]).await?;
    fleet.torn_down("edge", "Clean").await?;
    let finished = killed.elapsed();
    assert!(!maps.exists("next").await?);

    // This leader's Lease lasts an hour, so only a handover lets the third replica lead.
    let third = replica(fleet, "1h", None).await?;
    third.until_leading(false).await?;
    let signalled = Instant::now();
    assert!(standby.process.terminate().await?.success());
    third.until_leading(true).await?;
    println!(
        "With a Lease of {lease}, the teardown ended {finished:.1?} after the kill. The handover took {:.1?}.",
        signalled.elapsed()
    );
    third.process.kill().await?;

    // A controller that is run by hand holds no election, and so does not wait for that hour.
    let by_hand = fleet.sandbox.launch(Launch { without: &["--leader-elect"], ..Launch::default() }).await?;
    crate::policies::register(fleet, "later", json!({})).await?;
    assert!(by_hand.process.terminate().await?.success());
    unmoor_e2e::api::mentions(&fleet.unmoor("status").await?.stderr, &["not running"]);
    fleet.sandbox.start_controller(&[]).await
}

async fn a_leader_that_is_cut_off_stops_before_another_starts(fleet: &Fleet) -> Result<()> {
    fleet.sandbox.kill_controller().await?;
    let network = Network::to(fleet.sandbox.management.port).await?;
    let (old, new) = (replica(fleet, "5s", Some(network.port)).await?, replica(fleet, "1h", None).await?);
    let serve = async |name: &str| {
        fleet.cluster_without_secret(name, json!({})).await?;
        fleet.clusters.until_condition(name, "Ready", false, "KubeConfigMissing").await
    };
    serve("before").await?;
    network.set(Traffic::Swallow);
    fleet.cluster_without_secret("tempting", json!({})).await?;
    new.until_leading(true).await?;
    let metrics = http_get(old.metrics_port, "/metrics").await?;
    assert!(metrics.contains("unmoor_leader{shard=\"\"} 0"), "both lead");

    // The old leader comes back with work in its queue, and sees more arrive.
    network.set(Traffic::Forward);
    serve("after").await?;
    let has_caught_up = async || {
        Ok(http_get(old.metrics_port, "/metrics").await?.contains("objects{kind=\"WorkloadCluster\"} 3\n"))
    };
    api::eventually("the old leader's watch", has_caught_up).await?;
    serve("last").await?;
    let audit = fleet.audit()?;
    let times = |writer: &Controller| -> Vec<&str> {
        audit
            .iter()
            .filter(|request| writer.made(request) && is_write(request))
            .map(|request: &Value| text(&request["requestReceivedTimestamp"]))
            .collect()
    };
    let (last, first) = (times(&old).into_iter().max(), times(&new).into_iter().min());
    assert!(last.is_some() && last < first, "the old leader wrote at {last:?}, and the new one at {first:?}");
    tokio::try_join!(old.process.kill(), new.process.kill())?;
    fleet.sandbox.start_controller(&[]).await
}
