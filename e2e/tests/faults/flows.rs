//! The removals that faults are injected into: how each begins, and the one state that it may end in.

use anyhow::Result;
use serde_json::json;
use unmoor_e2e::api::{self, Kind, condition, is_hooked, is_terminating, items, name_of, text};
use unmoor_e2e::fleet::cloud::add_machine;
use unmoor_e2e::promises::Record;
use unmoor_e2e::sandbox::providers::CLUSTER_API;

use crate::rig::Site;

/// This is the version that the controller writes, so that a list and the log show the same fields.
const EVENT: Kind = Kind("events.k8s.io/v1", "Event", "events");
const OBJECTS: [Kind; 7] =
    [api::CLUSTER, api::PRESET, api::PLUGIN, api::RELEASE, api::CHART, api::REPOSITORY, api::CONFIG_MAP];
/// A HelmRelease may be suspended for a drain, for a cluster that does not answer, and for its deletion.
const MOST_SUSPENSIONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Uninstall,
    /// A hook fails, until the owner disables hooks.
    FailedUninstall,
    Detach,
    Offboard,
    Destroy,
    /// Cluster API's Cluster is deleted, and its Machine is held for a drain and an uninstall.
    Hold,
    PresetDeleted,
    MatchLost,
    Handover,
    /// An uninstall, of a Plugin of manifests.
    UninstallManifests,
    /// An Offboard, with a Plugin of manifests.
    OffboardManifests,
}

impl Flow {
    pub const ALL: [Self; 11] = [
        Self::Uninstall,
        Self::FailedUninstall,
        Self::Detach,
        Self::Offboard,
        Self::Destroy,
        Self::Hold,
        Self::PresetDeleted,
        Self::MatchLost,
        Self::Handover,
        Self::UninstallManifests,
        Self::OffboardManifests,
    ];

    /// Returns how many Plugins are to be installed.
    pub async fn set_up(self, site: &mut Site<'_>) -> Result<usize> {
        let is_teardown = matches!(self, Self::Detach | Self::Offboard | Self::Destroy);
        site.defaults["releaseName"] = json!(site.release_name("dns"));
        site.connect(site.rig.workload_proxy.port).await?;
        if self == Self::Hold {
            return set_up_a_hold(site).await;
        }
        site.register(json!({ "deletionPolicy": if is_teardown { format!("{self:?}") } else { "Offboard".to_owned() } })).await?;
        match self {
            Self::PresetDeleted | Self::MatchLost => site.add_preset().await?,
            Self::UninstallManifests | Self::OffboardManifests => {
                let inline = format!(
                    "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {}}}}}",
                    site.release_name("dns")
                );
                site.add_plugin("dns", json!({ "chart": null, "manifests": [{ "inline": inline }] })).await?
            }
            _ => {
                site.add_plugin("dns", json!({ "values": { "failingHook": self == Self::FailedUninstall } }))
                    .await?
            }
        }
        match self {
            Self::Detach => {
                let spec =
                    json!({ "releaseName": site.release_name("shop"), "dependsOn": [{ "plugin": "dns" }] });
                return site.add_plugin("shop", spec).await.map(|()| 2);
            }
            Self::Handover => site.add_plugin("heir", json!({})).await?,
            Self::Destroy => {
                let maps = site.objects(api::CONFIG_MAP);
                maps.create("plane", json!({})).await?;
                maps.create("data", json!({ "metadata": { "finalizers": ["example.org/stuck"] } })).await?;
            }
            _ => {}
        }
        Ok(1)
    }

    pub async fn begin(self, site: &Site<'_>) -> Result<()> {
        match self {
            Self::Uninstall | Self::UninstallManifests | Self::FailedUninstall | Self::Handover => {
                site.objects(api::PLUGIN).delete("dns").await
            }
            Self::Detach | Self::Offboard | Self::OffboardManifests | Self::Destroy => {
                site.objects(api::CLUSTER).delete("edge").await
            }
            Self::Hold => {
                site.objects(CLUSTER_API.kind).delete("edge").await?;
                site.objects(api::MACHINE).delete("worker").await
            }
            Self::PresetDeleted => site.objects(api::PRESET).delete("dns").await,
            Self::MatchLost => {
                site.objects(api::CLUSTER).label("edge", json!({ "env": null })).await.map(drop)
            }
        }
    }

    /// The state that the flow must end in, as lines of [`summary`].
    pub fn end(self) -> &'static [&'static str] {
        match self {
            Self::Uninstall | Self::UninstallManifests => &[
                "WorkloadCluster edge: Connected",
                "dns ended Uninstalled",
                "dns announced Uninstalled",
                "report on dns: Clean dns=Uninstalled",
            ],
            Self::FailedUninstall => &[
                "WorkloadCluster edge: Connected",
                "dns showed HelmUninstallFailed",
                "dns ended Uninstalled",
                "dns announced Uninstalled",
                "report on dns: Clean dns=Uninstalled",
            ],
            Self::Detach => &[
                "edge announced Clean",
                "report on edge: Detach Clean dns=Retained shop=Retained",
                "release dns",
                "release shop",
            ],
            Self::Offboard | Self::OffboardManifests => {
                &["edge announced Clean", "report on edge: Offboard Clean dns=Uninstalled"]
            }
            Self::Destroy => &[
                "edge announced Clean",
                "report on edge: Destroy Clean dns=Skipped took example.org/stuck",
                "release dns",
            ],
            Self::Hold => &["edge announced Clean", "report on edge: Destroy Clean dns=Uninstalled"],
            Self::PresetDeleted => &[
                "WorkloadCluster edge: Connected",
                "dns-edge ended Uninstalled",
                "dns-edge announced Uninstalled",
                "report on dns-edge: Clean dns-edge=Uninstalled",
            ],
            Self::MatchLost => &[
                "WorkloadCluster edge: Connected",
                "PluginPreset dns: Installed",
                "dns-edge ended Uninstalled",
                "dns-edge announced Uninstalled",
                "report on dns-edge: Clean dns-edge=Uninstalled",
            ],
            Self::Handover => &[
                "WorkloadCluster edge: Connected",
                "Plugin heir: Installed",
                "HelmRelease heir",
                "HelmChart",
                "HelmRepository",
                "dns ended HandedOver",
                "dns announced HandedOver",
                "report on dns: Clean dns=HandedOver",
                "release dns",
            ],
        }
    }
}

async fn set_up_a_hold(site: &Site<'_>) -> Result<usize> {
    let (origins, machines) = (site.objects(CLUSTER_API.kind), site.objects(api::MACHINE));
    let metadata = json!({ "finalizers": ["example.org/provider"] });
    origins.create("edge", json!({ "metadata": metadata, "spec": (CLUSTER_API.spec)() })).await?;
    origins.patch_status("edge", (CLUSTER_API.ready_status)()).await?;
    site.register(json!({ "clusterRef": CLUSTER_API.reference("edge"), "drain": ["LoadBalancers"] })).await?;
    site.add_plugin("dns", json!({ "onClusterDestroy": "Uninstall" })).await?;
    add_machine(&machines, "worker", "edge").await?;
    machines.until("worker", "be hooked", is_hooked).await.map(|_| 1)
}

/// The kinds that [`summary`] reads on the management cluster.
pub fn summarised() -> Vec<Kind> {
    [&OBJECTS[..], &[api::REPORT, api::MACHINE, api::SECRET, EVENT]].concat()
}

/// A line for each object that exists, and for each outcome of one that has gone.
pub fn summary(record: &Record) -> Vec<String> {
    let (history, mut lines) = (&record.management, Vec::new());
    for kind in OBJECTS {
        lines.extend(history.present(kind).map(|object| {
            let (name, ready) = (name_of(object), condition(object, "Ready"));
            let words = match kind {
                api::CHART | api::REPOSITORY => String::new(),
                api::RELEASE if object["spec"]["suspend"] == true => format!(" {name}, suspended"),
                api::RELEASE | api::CONFIG_MAP => format!(" {name}"),
                _ => format!(" {name}: {}", text(&ready["reason"])),
            };
            format!("{}{words}{}", kind.1, if is_terminating(object) { ", terminating" } else { "" })
        }));
    }
    lines.extend(
        history
            .present(api::MACHINE)
            .filter(|it| is_hooked(it))
            .map(|it| format!("{} is hooked", name_of(it))),
    );
    let secrets = history.present(api::SECRET).filter(|it| name_of(it).starts_with("unmoor-manifests"));
    lines.extend(secrets.map(|_| "a Secret of manifests".to_owned()));
    for life in history.lives(api::RELEASE) {
        let mut states: Vec<bool> =
            life.versions.iter().map(|it| it.object["spec"]["suspend"] == true).collect();
        states.dedup();
        let has_flapped = states.iter().filter(|is_suspended| **is_suspended).count() > MOST_SUSPENSIONS;
        lines
            .extend(has_flapped.then(|| format!("{} was suspended again and again", name_of(life.latest()))));
    }
    for life in history.lives(api::PLUGIN) {
        let name = name_of(life.latest());
        for reason in ["HelmUninstallFailed", "Timeout"] {
            let has_shown =
                life.versions.iter().any(|it| condition(&it.object, "UninstallFailed")["reason"] == reason);
            lines.extend(has_shown.then(|| format!("{name} showed {reason}")));
        }
        // A teardown records the outcome in its report, and copies it to the Plugin only if there is a wait.
        let is_alone =
            history.lives(api::REPORT).all(|it| it.latest()["spec"]["subject"]["kind"] == api::PLUGIN.1);
        lines.extend(
            life.latest()["status"]["ending"]["outcome"]
                .as_str()
                .filter(|_| is_alone)
                .map(|outcome| format!("{name} ended {outcome}")),
        );
    }
    let endings = [
        "Uninstalled",
        "Skipped",
        "Retained",
        "HandedOver",
        "NeverInstalled",
        "Incomplete",
        "Abandoned",
        "Unverified",
        "Clean",
        "Residue",
        "Unknown",
    ];
    for event in history.present(EVENT).filter(|event| endings.contains(&text(&event["reason"]))) {
        lines.push(format!("{} announced {}", text(&event["regarding"]["name"]), text(&event["reason"])));
    }
    lines.extend(history.present(api::REPORT).map(|report| {
        let status = &report["status"];
        let taken = items(&status["steps"]).iter().flat_map(|step| items(&step["removedFinalizers"]));
        let mut words: Vec<String> =
            ["mode", "verdict"].iter().filter_map(|field| status[field].as_str()).map(Into::into).collect();
        words.extend(
            unmoor_e2e::fleet::outcomes(report)
                .into_iter()
                .chain(taken.map(|it| format!("took {}", text(it)))),
        );
        format!("report on {}: {}", text(&report["spec"]["subject"]["name"]), words.join(" "))
    }));
    for workload in &record.workloads {
        let was_removed = |name: &str| {
            workload.lives(api::CONFIG_MAP).any(|life| life.ended.is_some() && name_of(life.latest()) == name)
        };
        let names = workload.present(api::CONFIG_MAP).map(name_of);
        lines.extend(names.map(|name| {
            let again = if was_removed(name) { ", installed again" } else { "" };
            format!("release {}{again}", name.trim_end_matches(&format!("-{}", record.namespace)))
        }));
    }
    lines.sort();
    lines
}

/// Whether nothing is being installed or removed, and each Plugin that says so is installed.
pub fn has_settled(record: &Record) -> bool {
    let has_arrived = |object: &serde_json::Value| {
        let release = text(&object["status"]["releaseName"]);
        match text(&condition(object, "Ready")["reason"]) {
            _ if is_terminating(object) => false,
            "Installed" if object["kind"] == api::PLUGIN.1 => record
                .workloads
                .iter()
                .any(|workload| workload.present(api::CONFIG_MAP).any(|map| name_of(map) == release)),
            reason => ["Connected", "Installed", "Conflict", "ClusterNotFound"].contains(&reason),
        }
    };
    [api::CLUSTER, api::PRESET, api::PLUGIN]
        .into_iter()
        .all(|kind| record.management.present(kind).all(has_arrived))
        && !record.management.present(api::RELEASE).any(is_terminating)
}
