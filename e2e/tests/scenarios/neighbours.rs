//! Transient faults, kubeconfigs as providers write them, and a management cluster with rules of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use unmoor_e2e::api::{self, Kind, mentions, merged};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::{ACCOUNT, Launch};

use crate::kit::{self, BINDING};
use crate::presets::prod;

crate::harness::scenarios! {
    together: [
        case_55_a_failed_install_is_retried_by_itself,
        case_55_a_halted_rollout_goes_on_after_a_request,
        case_56_and_57_a_kubeconfig_that_flux_takes_works,
        case_58_a_plugin_names_its_account_on_the_workload_cluster,
        case_59_what_admission_adds_is_left_alone,
    ],
    alone: [case_57_the_controller_honours_https_proxy, case_58_check_knows_of_a_default_service_account]
}

/// A chart that fails after Helm has stored its revision, until the namespace of its second object exists.
fn needing(namespace: &str) -> Value {
    kit::kit(&[
        kit::map("first"),
        merged(kit::map("second"), json!({ "metadata": { "namespace": namespace } })),
    ])
}

async fn case_55_a_failed_install_is_retried_by_itself(fleet: &Fleet) -> Result<()> {
    let (cluster, (late, _)) = (fleet.cluster("edge", json!({})).await?, kit::second_namespace(fleet));
    let spec = merged(
        needing(&late),
        json!({ "install": { "remediation": { "retries": 2, "remediateLastFailure": true } } }),
    );
    fleet.add("dns", "edge", spec).await?;
    fleet.not_ready("dns", "ReleaseFailed").await?;
    fleet.releases.until("dns", "stall", |it| api::condition(it, "Stalled")["status"] == "True").await?;
    let first = cluster.objects(api::CONFIG_MAP).get("first").await?;
    cluster.plane.objects(api::NAMESPACE, "").create(&late, json!({})).await?;
    fleet.installed("dns").await?;
    assert_eq!(
        cluster.objects(api::CONFIG_MAP).get("first").await?["metadata"]["uid"],
        first["metadata"]["uid"]
    );
    Ok(())
}

async fn case_55_a_halted_rollout_goes_on_after_a_request(fleet: &Fleet) -> Result<()> {
    let (a, b) = tokio::try_join!(prod(fleet, "a"), prod(fleet, "b"))?;
    let (late, _) = kit::second_namespace(fleet);
    b.plane.objects(api::NAMESPACE, "").create(&late, json!({})).await?;
    let template = json!({ "spec": kit::kit(&[kit::map("first")]) });
    fleet.preset("dns", json!({ "template": template, "rollout": { "maxUnavailable": 1 } })).await?;
    fleet.rolled_out("dns", 2).await?;
    fleet.edit_preset("dns", json!({ "template": { "spec": needing(&late) } })).await?;
    fleet.presets.until_condition("dns", "Stalled", true, "RolloutHalted").await?;
    // The backoff is at its longest, so only the reconcile request can cause the next try.
    fleet.releases.annotate("dns-a", json!({ "unmoor.dev/retries": "20" })).await?;
    a.plane.objects(api::NAMESPACE, "").create(&late, json!({})).await?;
    fleet.unmoor("reconcile plugin dns-a").await?.exits(0)?;
    fleet.rolled_out("dns", 2).await
}

/// An HTTP proxy that connects every tunnel to this port, whichever host is asked for. Returns its URL and a count of them.
async fn proxy_to(port: u16) -> Result<(String, Arc<AtomicUsize>, AbortOnDropHandle<()>)> {
    let (listener, tunnels) = (TcpListener::bind(("127.0.0.1", 0)).await?, Arc::new(AtomicUsize::new(0)));
    let (url, counter) = (format!("http://{}", listener.local_addr()?), Arc::clone(&tunnels));
    let tunnel = move |client: TcpStream| async move {
        let (mut client, mut line) = (BufReader::new(client), String::new());
        while client.read_line(&mut line).await? > 0 && !line.ends_with("\r\n\r\n") {}
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?).await
    };
    let task = tokio::spawn(async move {
        let mut open = tokio::task::JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            counter.fetch_add(1, Ordering::SeqCst);
            open.spawn(tunnel(client));
        }
    });
    Ok((url, tunnels, AbortOnDropHandle::new(task)))
}

/// Only a proxy can reach this server.
fn behind_a_proxy() -> Value {
    json!({ "server": "https://edge.invalid:6443", "tls-server-name": "127.0.0.1" })
}

fn with(mut kubeconfig: Value, cluster: Value, user: Value) -> Value {
    for (list, field, extra) in [("clusters", "cluster", cluster), ("users", "user", user)] {
        kubeconfig[list][0][field] = merged(kubeconfig[list][0][field].take(), extra);
    }
    kubeconfig
}

async fn case_56_and_57_a_kubeconfig_that_flux_takes_works(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.workload("edge").await?;
    let (url, _, _proxy) = proxy_to(cluster.network.port).await?;
    let proxied = merged(behind_a_proxy(), json!({ "proxy-url": url }));
    let kubeconfig = with(fleet.kubeconfig(&cluster, "fleet"), proxied, json!({ "as-user-extra": {} }));
    fleet
        .secrets
        .create("edge-kubeconfig", json!({ "stringData": { "value.yaml": kubeconfig.to_string() } }))
        .await?;
    fleet.register("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    cluster.has("dns").await?;
    fleet.remove("dns", "Uninstalled").await?;

    let (kubeconfig, users) = (
        fleet.kubeconfig(&cluster, "fleet"),
        [(); 2].map(|()| fleet.sandbox.pki().certificate_user("fleet")),
    );
    let [one, another] = users;
    let mismatched = merged(one?, json!({ "token": null, "client-key-data": another?["client-key-data"] }));
    for (name, kubeconfig, reason, words) in [
        (
            "name",
            with(kubeconfig.clone(), json!({ "tls-server-name": "other.example" }), json!({})),
            "ClusterUnreachable",
            "for another name",
        ),
        (
            "key",
            with(kubeconfig, json!({}), mismatched),
            "KubeConfigInvalid",
            "is not the key of its client-certificate-data",
        ),
    ] {
        fleet.set_kubeconfig(name, kubeconfig).await?;
        fleet.register(name, json!({})).await?;
        mentions(&fleet.clusters.until_condition(name, "Ready", false, reason).await?, &[words]);
    }
    Ok(())
}

async fn case_57_the_controller_honours_https_proxy(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.workload("edge").await?;
    let (url, tunnels, _proxy) = proxy_to(cluster.network.port).await?;
    let env = [("HTTPS_PROXY", &*url), ("NO_PROXY", "127.0.0.1")];
    fleet.sandbox.replace_controller(Launch { env: &env, ..Launch::default() }).await?;
    fleet
        .set_kubeconfig("edge", with(fleet.kubeconfig(&cluster, "fleet"), behind_a_proxy(), json!({})))
        .await?;
    fleet.register("edge", json!({})).await?;
    fleet.connected("edge").await?;
    assert!(tunnels.load(Ordering::SeqCst) > 0);
    Ok(())
}

async fn case_58_a_plugin_names_its_account_on_the_workload_cluster(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.add("dns", "edge", json!({ "serviceAccountName": "installer" })).await?;
    mentions(&fleet.not_ready("dns", "RequestFailed").await?, &["may not list secrets"]);
    let subject = json!({ "kind": "ServiceAccount", "namespace": fleet.namespace, "name": "installer" });
    let binding =
        json!({ "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" }, "subjects": [subject] });
    cluster.plane.objects(BINDING, "").create(&fleet.namespace, binding).await?;
    fleet.installed("dns").await?;
    fleet.remove("dns", "Uninstalled").await?;

    let lines = cluster.plane.log.about(&fleet.namespace, 0)?;
    let audit: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line)).collect::<Result<_, _>>()?;
    // Only the audit entry of a response names the impersonated user, and reads have no such entry.
    let mut ours = audit
        .iter()
        .filter(|it| it["stage"] == "ResponseComplete")
        .filter(|it| it["objectRef"]["namespace"] == *fleet.namespace && it["user"]["username"] == "fleet")
        .peekable();
    let account = format!("system:serviceaccount:{}:installer", fleet.namespace);
    assert!(ours.peek().is_some() && ours.all(|request| request["impersonatedUser"]["username"] == account));
    Ok(())
}

async fn case_58_check_knows_of_a_default_service_account(fleet: &Fleet) -> Result<()> {
    let labels = json!({ "app.kubernetes.io/component": "helm-controller" });
    let pod = json!({ "containers": [{ "name": "manager", "image": "flux", "args": ["--default-service-account=default"] }] });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } });
    let deployments = fleet.objects(api::DEPLOYMENT);
    deployments.create("helm-controller", json!({ "metadata": { "labels": labels }, "spec": spec })).await?;
    fleet.cluster("edge", json!({})).await?;
    fleet.add("dns", "edge", json!({ "values": { "broken": true } })).await?;
    fleet.not_ready("dns", "ReleaseFailed").await?;
    let said = fleet.unmoor("check -o json").await?.exits(1)?.stdout;
    mentions(
        &said,
        &["--default-service-account", "spec.serviceAccountName", &format!("{}/dns", fleet.namespace)],
    );
    deployments.delete("helm-controller").await
}

/// A webhook of the scenario's own sets two fields in each HelmRelease of this namespace.
async fn case_59_what_admission_adds_is_left_alone(fleet: &Fleet) -> Result<()> {
    const MUTATING: Kind = Kind(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    );
    let cluster = fleet.cluster("edge", json!({})).await?;
    let patch = json!([{ "op": "add", "path": "/spec/timeout", "value": "9m" }, { "op": "add", "path": "/spec/interval", "value": "7m" }]);
    let (client_config, _webhook) = unmoor_e2e::sandbox::webhook::serve(fleet.sandbox.pki(), patch).await?;
    let webhook = json!({
        "name": "defaults.example.org",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": client_config,
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": fleet.namespace } },
        "rules": [{ "apiGroups": ["helm.toolkit.fluxcd.io"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["helmreleases"] }],
    });
    let webhooks = fleet.sandbox.management.objects(MUTATING, "");
    webhooks.create(&fleet.namespace, json!({ "webhooks": [webhook] })).await?;
    let probe = kit::object(
        api::RELEASE,
        "probe",
        json!({ "spec": { "interval": "1h", "chartRef": { "kind": "HelmChart", "name": "a" } } }),
    );
    let dry_run = ["-n", &fleet.namespace, "create", "--dry-run=server", "-o", "json", "-f", "-"];
    api::eventually("the webhook", async || {
        Ok(fleet.sandbox.kubectl(&dry_run, &probe.to_string()).await?.contains("9m"))
    })
    .await?;

    fleet.install("dns", "edge", json!({})).await?;
    fleet.edit("dns", json!({ "values": { "greeting": "again" } })).await?;
    fleet.installed("dns").await?;
    assert_eq!(fleet.releases.get("dns").await?["spec"]["timeout"], "9m");
    fleet.remove("dns", "Uninstalled").await?;
    let is_our_edit = |it: &&Value| {
        let target = &it["objectRef"];
        it["user"]["username"] == ACCOUNT
            && it["verb"] == "patch"
            && target["resource"] == "helmreleases"
            && target["namespace"] == *fleet.namespace
            && it["responseStatus"]["code"] == 200
    };
    assert!(fleet.audit()?.iter().filter(is_our_edit).count() <= 2);
    cluster.lacks("dns").await?;
    webhooks.delete(&fleet.namespace).await
}
