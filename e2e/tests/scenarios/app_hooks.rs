//! The eleven cases that Cozystack tests its applications' post-delete hooks with.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, CLAIM, Kind, mentions, name_of};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::fleet::tenant::{policy, shipped};
use unmoor_e2e::sandbox::crds::{CERTIFICATE, CHALLENGE};

use crate::hook::{Hook, Ran};

crate::harness::scenarios! {
    together: [
        app_01_an_empty_render_is_refused,
        app_02_a_sibling_that_shares_the_prefix_is_spared,
        app_03_no_match_or_a_lost_race_succeeds,
        app_04_a_failed_delete_names_the_claim,
        app_05_a_failed_list_is_not_empty,
        app_06_and_07_every_kind_goes_and_a_second_run_succeeds,
        app_08_later_steps_run_after_a_failed_one,
        app_09_each_failed_delete_is_named,
        app_10_challenges_go_when_ingresses_cannot_be_listed,
        app_11_ingresses_go_when_challenges_cannot_be_listed,
    ]
}

const INGRESS: Kind = Kind("networking.k8s.io/v1", "Ingress", "ingresses");

async fn claim(fleet: &Fleet, name: &str, labels: Value) -> Result<()> {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    fleet
        .objects(CLAIM)
        .create(name, json!({ "metadata": { "labels": labels }, "spec": spec }))
        .await
        .map(drop)
}

async fn names(fleet: &Fleet, kind: Kind) -> Result<Vec<String>> {
    Ok(fleet.objects(kind).list("").await?.iter().map(|object| name_of(object).to_owned()).collect())
}

async fn qdrant<'a>(fleet: &'a Fleet, claims: &[&str]) -> Result<Hook<'a>> {
    futures::future::try_join_all(claims.iter().map(|name| claim(fleet, name, json!({})))).await?;
    let matches =
        json!({ "kind": "PersistentVolumeClaim", "namePattern": "qdrant-storage-{{ cluster.name }}-[0-9]+" });
    Hook::new(fleet, "a.b", &policy(json!([{ "name": "claims", "match": matches }])), &["--fail-on-residue"])
        .await
}

async fn app_01_an_empty_render_is_refused(fleet: &Fleet) -> Result<()> {
    let hook = qdrant(fleet, &["qdrant-storage-a.b-0"]).await?;
    for (contents, words) in [
        ("", "no TeardownPolicy"),
        ("# nothing\n---\n", "no TeardownPolicy"),
        (&*policy(json!([])).to_string(), "0 steps"),
    ] {
        std::fs::write(&hook.file, contents)?;
        let ran = hook.run(&[]).await?;
        assert_eq!((ran.code, &*ran.stdout), (2, ""));
        mentions(&ran.stderr, &[words]);
    }
    assert_eq!(hook.requests()?, Vec::<Value>::new());
    Ok(())
}

async fn app_02_a_sibling_that_shares_the_prefix_is_spared(fleet: &Fleet) -> Result<()> {
    let spared = [
        "old-qdrant-storage-a.b-0",
        "qdrant-storage-a.b-0-copy",
        "qdrant-storage-a.b-eu-0",
        "qdrant-storage-axb-0",
    ];
    let hook =
        qdrant(fleet, &[&spared[..], &["qdrant-storage-a.b-0", "qdrant-storage-a.b-12"]].concat()).await?;
    hook.run(&[]).await?.ended(0, "Clean", &[]);
    assert_eq!(names(fleet, CLAIM).await?, spared);
    Ok(())
}

async fn app_03_no_match_or_a_lost_race_succeeds(fleet: &Fleet) -> Result<()> {
    let hook = qdrant(fleet, &[]).await?;
    hook.run(&[]).await?.ended(0, "Clean", &[]);
    // Two runs list the same claims, so each finds some of them gone when it comes to delete.
    let claims: Vec<String> = (0..40).map(|index| format!("qdrant-storage-a.b-{index}")).collect();
    futures::future::try_join_all(claims.iter().map(|name| claim(fleet, name, json!({})))).await?;
    let (first, second) = (hook.start(&["-o", "json"])?, hook.start(&["-o", "json"])?);
    Ran::of(first).await?.ended(0, "Clean", &[]);
    Ran::of(second).await?.ended(0, "Clean", &[]);
    assert!(names(fleet, CLAIM).await?.is_empty());
    Ok(())
}

async fn app_04_a_failed_delete_names_the_claim(fleet: &Fleet) -> Result<()> {
    let hook = qdrant(fleet, &["qdrant-storage-a.b-0"]).await?;
    hook.forbid(&[("delete", "persistentvolumeclaims")]).await?;
    let ran = hook.run(&[]).await?;
    ran.ended(1, "Residue", &["PersistentVolumeClaim/qdrant-storage-a.b-0=Present"]);
    mentions(&ran.stderr, &["cannot delete PersistentVolumeClaim"]);
    Ok(())
}

async fn app_05_a_failed_list_is_not_empty(fleet: &Fleet) -> Result<()> {
    let hook = qdrant(fleet, &[]).await?;
    hook.forbid(&[("list", "persistentvolumeclaims")]).await?;
    hook.run(&[]).await?.ended(1, "Unknown", &["PersistentVolumeClaim/*=Unknown"]);
    Ok(())
}

/// The leftovers of the Helm release `harbor`, and the same again for `other`.
async fn harbor(fleet: &Fleet) -> Result<Hook<'_>> {
    for name in ["harbor", "other"] {
        let (labels, host) = (json!({ "app.kubernetes.io/instance": name }), format!("{name}.example.org"));
        claim(fleet, name, labels.clone()).await?;
        fleet.secrets.create(name, json!({ "metadata": { "labels": labels } })).await?;
        fleet.objects(CERTIFICATE).create(&format!("{name}-ingress-tls"), json!({})).await?;
        fleet.objects(CHALLENGE).create(name, json!({ "spec": { "dnsName": host } })).await?;
        let solver = json!({ "labels": { "acme.cert-manager.io/http01-solver": "true" } });
        let rules = json!([{ "host": host }, { "host": "harbor.example.org" }]);
        fleet
            .objects(INGRESS)
            .create(name, json!({ "metadata": solver, "spec": { "rules": rules } }))
            .await?;
    }
    let mut both = [shipped("release-data")?, shipped("cert-manager-host")?];
    both[0]["metadata"]["name"] = json!("a-release-data");
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": both });
    Hook::new(fleet, "harbor", &list, &["--fail-on-residue", "--var", "host=harbor.example.org"]).await
}

async fn app_06_and_07_every_kind_goes_and_a_second_run_succeeds(fleet: &Fleet) -> Result<()> {
    let hook = harbor(fleet).await?;
    for _ in 0..2 {
        hook.run(&[]).await?.ended(0, "Clean", &[]);
        for kind in [CLAIM, api::SECRET, CHALLENGE, INGRESS] {
            assert_eq!(names(fleet, kind).await?, ["other"]);
        }
        assert_eq!(names(fleet, CERTIFICATE).await?, ["other-ingress-tls"]);
    }
    Ok(())
}

/// The residue is exactly what is forbidden, so every other step has done its work.
async fn harbor_without(fleet: &Fleet, grants: &[(&str, &str)], verdict: &str, left: &[&str]) -> Result<()> {
    let hook = harbor(fleet).await?;
    hook.forbid(grants).await?;
    hook.run(&[]).await?.ended(1, verdict, left);
    for kind in [CLAIM, CHALLENGE, INGRESS] {
        let is_forbidden = grants.iter().any(|(_, resource)| *resource == kind.2);
        assert_eq!(fleet.objects(kind).exists("harbor").await?, is_forbidden, "{}", kind.1);
    }
    Ok(())
}

async fn app_08_later_steps_run_after_a_failed_one(fleet: &Fleet) -> Result<()> {
    harbor_without(
        fleet,
        &[("delete", "persistentvolumeclaims")],
        "Residue",
        &["PersistentVolumeClaim/harbor=Present"],
    )
    .await
}

async fn app_09_each_failed_delete_is_named(fleet: &Fleet) -> Result<()> {
    let left =
        ["Certificate/harbor-ingress-tls=Present", "Challenge/harbor=Present", "Ingress/harbor=Present"];
    harbor_without(
        fleet,
        &["certificates", "challenges", "ingresses"].map(|resource| ("delete", resource)),
        "Residue",
        &left,
    )
    .await
}

async fn app_10_challenges_go_when_ingresses_cannot_be_listed(fleet: &Fleet) -> Result<()> {
    harbor_without(fleet, &[("list", "ingresses")], "Unknown", &["Ingress/*=Unknown"]).await
}

async fn app_11_ingresses_go_when_challenges_cannot_be_listed(fleet: &Fleet) -> Result<()> {
    harbor_without(fleet, &[("list", "challenges")], "Unknown", &["Challenge/*=Unknown"]).await
}
