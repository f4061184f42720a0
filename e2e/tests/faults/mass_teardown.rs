//! Many healthy clusters are destroyed at once, under the chart's own flags.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, items, name_of};
use unmoor_e2e::fleet::{outcomes, tenant};
use unmoor_e2e::sandbox::proxy::with_identity;

use crate::rig::{Rig, Site};

const AT_ONCE: usize = 8;

/// Each cluster has a drain, an uninstall and three steps. Only the soak has a deadline that a slow machine could miss.
pub async fn destroy(rig: &Rig) -> Result<String> {
    let (count, timeout) = if rig.is_soak { (300, "30s") } else { (24, "4m30s") };
    rig.sandbox.start_controller(&[]).await?;
    let mut policy =
        tenant::policy(json!([{ "name": "extra", "match": { "kind": "ConfigMap", "name": "extra" } }]));
    (policy["metadata"]["name"], policy["spec"]["clusterSelector"]) = (json!("mass"), json!({}));
    let policies = rig.sandbox.management.objects(api::POLICY, "");
    policies.create("mass", policy).await?;
    let sites: Vec<Site> =
        stream::iter(0..count).map(|_| set_up(rig, timeout)).buffered(AT_ONCE).try_collect().await?;

    let began = Instant::now();
    let delete = async |site: &Site<'_>| site.objects(api::CLUSTER).delete("edge").await;
    stream::iter(&sites).map(delete).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    for site in &sites {
        site.objects(api::CLUSTER).until_gone("edge").await?;
    }
    let took = began.elapsed();
    let mut reports = rig.sandbox.management.objects(api::REPORT, "").list("").await?;
    reports.retain(|report| {
        sites.iter().any(|site| report["spec"]["subject"]["namespace"] == site.record.namespace)
    });
    let is_complete = |report: &&Value| {
        let status = &report["status"];
        status["verdict"] == "Clean"
            && outcomes(report) == ["dns=Uninstalled"]
            && items(&status["steps"]).len() == 3
    };
    let incomplete: Vec<&str> = reports.iter().filter(|report| !is_complete(report)).map(name_of).collect();
    ensure!(
        reports.len() == count && incomplete.is_empty(),
        "{} reports, and these are not complete: {incomplete:?}",
        reports.len()
    );
    ensure!(rig.workload.objects(api::SERVICE, "").list("mass").await?.is_empty(), "a load balancer is left");
    policies.delete("mass").await?;
    rig.restart_controller(&[]).await?;
    Ok(format!("{count} clusters in {took:.0?}"))
}

async fn set_up<'a>(rig: &'a Rig, timeout: &str) -> Result<Site<'a>> {
    let site = rig.site().await?;
    let namespace = &site.record.namespace;
    let kubeconfig = with_identity(rig.sandbox.pki().kubeconfig(rig.workload_proxy.port, "fleet"), namespace);
    site.objects(api::SECRET)
        .create("kubeconfig", json!({ "stringData": { "value": kubeconfig.to_string() } }))
        .await?;
    for name in ["extra", "plane", "data"] {
        site.objects(api::CONFIG_MAP).create(name, json!({})).await?;
    }
    let spec =
        json!({ "type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{ "port": 443 }] });
    let service = json!({ "metadata": { "labels": { "mass": "" } }, "spec": spec });
    site.register(
        json!({ "deletionPolicy": "Destroy", "drain": ["LoadBalancers"], "teardownTimeout": timeout }),
    )
    .await?;
    site.add_plugin(
        "dns",
        json!({ "releaseName": site.release_name("dns"), "onClusterDestroy": "Uninstall" }),
    )
    .await?;
    // Every drain sees all of the one server's Services, so a few of them are enough.
    if namespace.ends_with('0') {
        rig.workload.objects(api::SERVICE, namespace).create("public", service).await?;
    }
    site.objects(api::PLUGIN).until_condition("dns", "Ready", true, "Installed").await?;
    Ok(site)
}
