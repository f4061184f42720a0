//! `unmoor drain`, on a cluster that no controller knows.

use anyhow::Result;
use serde_json::json;
use tokio::process::Command;
use unmoor_e2e::api::{CLAIM, SERVICE, is_terminating, mentions};
use unmoor_e2e::fleet::cloud::free;
use unmoor_e2e::fleet::{Cluster, Fleet, Output};

use crate::drain::claim;

crate::harness::scenarios! {
    together: [drain_frees_only_what_was_named_on_the_cluster_that_was_named]
}

fn drain(fleet: &Fleet, cluster: &Cluster, flags: &str) -> Result<Command> {
    let mut kubeconfig = fleet.kubeconfig(cluster, "admin");
    (kubeconfig["contexts"][0]["name"], kubeconfig["current-context"]) = (json!("edge"), json!("edge"));
    let path = fleet.sandbox.directory().join(format!("{}-edge.kubeconfig", fleet.namespace));
    std::fs::write(&path, kubeconfig.to_string())?;
    let mut command = fleet.command(&format!("drain {flags}"))?;
    command.env("KUBECONFIG", path);
    Ok(command)
}

async fn drain_frees_only_what_was_named_on_the_cluster_that_was_named(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.workload("edge").await?;
    fleet.keep(&cluster).await;
    let namespaces = cluster.plane.objects(unmoor_e2e::api::NAMESPACE, "");
    namespaces.create(&fleet.namespace, json!({})).await?;
    cluster.add_load_balancer("public").await?;
    claim(&cluster, "data").await?;
    let (services, run) =
        (cluster.objects(SERVICE), async |flags| Output::of(&mut drain(fleet, &cluster, flags)?).await);

    for (flags, code, words) in [
        ("--yes", 2, "never assumes the current context"),
        ("--context egde --yes", 1, "one of: edge"),
        ("--context edge --only Disks --yes", 2, "expected LoadBalancers"),
        ("--context edge", 2, "pass --yes"),
    ] {
        mentions(&run(flags).await?.exits(code)?.stderr, &[words]);
    }
    let (code, shown) = fleet.on_terminal(drain(fleet, &cluster, "--context edge")?, "yes\n").await?;
    mentions(&shown, &["public.example.org", "type edge:", "nothing was changed"]);
    let plan =
        run("--context edge --only volumes,LoadBalancers --dry-run -o json").await?.exits(0)?.json()?;
    assert_eq!(
        json!([code, plan["actions"][0]["name"], plan["actions"][1]["name"]]),
        json!([1, "public", "data"])
    );
    assert!(!is_terminating(&services.get("public").await?));

    let left = run("--context edge --yes --timeout 2s -o json").await?.exits(1)?.json()?;
    assert_eq!(
        json!([left["verdict"], left["residue"][0]["externalId"]]),
        json!(["Residue", "public.example.org"])
    );

    cluster.add_load_balancer("second").await?;
    let cloud = async { free(&services, "second").await.and(free(&services, "public").await) };
    let ((code, shown), ()) =
        tokio::try_join!(fleet.on_terminal(drain(fleet, &cluster, "--context edge")?, "edge\n"), cloud)?;
    mentions(&shown, &["2 of 2 gone", "second.example.org", "Clean"]);
    assert!(code == Some(0) && !is_terminating(&cluster.objects(CLAIM).get("data").await?));
    Ok(())
}
