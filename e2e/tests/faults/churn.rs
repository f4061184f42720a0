//! Users who never wait, and a controller that is killed again and again and then left to run.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use unmoor_e2e::api::{self, eventually, items, name_of, text};
use unmoor_e2e::sandbox::{Launch, Network, Traffic};

use crate::flows::{has_settled, summary};
use crate::leak_metrics::LeakMetrics;
use crate::rig::{Rig, Site};

/// The controller is killed this many times in the first half.
const KILLS: u32 = 15;

/// The user who manages one cluster.
struct User<'a> {
    site: Site<'a>,
    random: fastrand::Rng,
    /// How often the uninstall of each Helm release has been asked for.
    uninstalls_asked: BTreeMap<String, usize>,
    actions: usize,
}

pub async fn run(rig: &Rig) -> Result<String> {
    let (clusters, length, kills, pause) = match rig.is_soak {
        true => (100, Duration::from_mins(30), KILLS, Duration::from_secs(80)),
        false => (4, Duration::from_secs(6), 2, Duration::from_millis(600)),
    };
    let launch =
        || rig.sandbox.replace_controller(Launch { flags: &["--report-ttl=1m"], ..Launch::default() });
    let (mut process, dead) = (launch().await?, Network::to(rig.workload.port).await?);
    dead.set(Traffic::Cut);
    let mut users = try_join_all((0..clusters).map(|number| User::start(rig, rig.seed + number))).await?;

    let start = Instant::now();
    let monitor = async {
        for kill in 1..=kills {
            sleep_until(start + length / 2 * kill / kills).await;
            process = launch().await?;
        }
        let mut samples = Vec::new();
        for sample in 1..=kills * 6 {
            sleep_until(start + length / 2 + length / 2 * sample / (kills * 6)).await;
            samples.push(LeakMetrics::of(process, rig.sandbox.metrics_port).await?);
        }
        Ok(samples)
    };
    let work = try_join_all(users.iter_mut().map(|user| user.work(start + length, pause, dead.port)));
    let (samples, _) = tokio::try_join!(monitor, work)?;

    try_join_all(users.iter_mut().map(User::finish)).await?;
    let count = |each: fn(&User) -> usize| users.iter().map(each).sum::<usize>();
    let tally = format!(
        "{} actions on {clusters} clusters, with {} Plugins and {} reports",
        count(|it| it.actions),
        count(|it| it.site.record.management.lives(api::PLUGIN).count()),
        count(|it| it.site.record.management.lives(api::REPORT).count()),
    );
    rig.restart_controller(&[]).await?;
    Ok(format!("{tally}; {}", LeakMetrics::check_growth(&samples, rig.is_soak).context(tally.clone())?))
}

fn cluster_spec() -> Value {
    json!({ "probeInterval": "30s", "teardownTimeout": "1m" })
}

impl<'a> User<'a> {
    async fn start(rig: &'a Rig, seed: u64) -> Result<Self> {
        let site = Site { defaults: json!({ "timeout": "30s" }), ..rig.site().await? };
        site.connect(rig.workload.port).await?;
        site.register(cluster_spec()).await?;
        site.add_preset().await?;
        Ok(Self {
            site,
            random: fastrand::Rng::with_seed(seed),
            uninstalls_asked: BTreeMap::new(),
            actions: 0,
        })
    }

    async fn work(&mut self, end: Instant, longest_pause: Duration, dead_port: u16) -> Result<()> {
        loop {
            // Half of the actions come while the one before is still being carried out.
            let longest = if self.random.bool() { longest_pause * 2 } else { Duration::from_millis(500) };
            let next = Instant::now() + longest.mul_f64(self.random.f64());
            if next >= end {
                return Ok(());
            }
            sleep_until(next).await;
            match self.act(dead_port).await {
                // The object has gone meanwhile.
                Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) =>
                    {}
                done => done?,
            }
            self.actions += 1;
        }
    }

    async fn act(&mut self, dead_port: u16) -> Result<()> {
        let (site, random) = (&self.site, &mut self.random);
        let (clusters, plugins) = (site.objects(api::CLUSTER), site.objects(api::PLUGIN));
        let Some(cluster) = clusters.find("edge").await? else { return site.register(cluster_spec()).await };
        let present = plugins.list("").await?;
        let mut order = |plugin: &Value| {
            let release = plugin["spec"]["releaseName"].as_str().unwrap_or(name_of(plugin));
            *self.uninstalls_asked.entry(release.to_owned()).or_default() +=
                usize::from(plugin["spec"]["deletionPolicy"] != "Retain");
        };
        let of_the_preset = json!({ "spec": { "releaseName": "dns" } });
        let edit = async |spec: Value| clusters.patch("edge", json!({ "spec": spec })).await.map(drop);
        match (random.u8(0..16), random.choice(&present)) {
            (0..5, _) if present.len() < 4 => {
                let (policy, on_destroy) =
                    [("Uninstall", "Skip"), ("Uninstall", "Uninstall"), ("Retain", "Uninstall")]
                        [random.usize(0..3)];
                let spec = json!({ "deletionPolicy": policy, "onClusterDestroy": on_destroy });
                site.add_plugin(&format!("addon-{}", self.actions), spec).await
            }
            (0..8, Some(plugin)) => {
                order(plugin);
                plugins.delete(name_of(plugin)).await
            }
            (8, Some(plugin)) => plugins
                .patch(name_of(plugin), json!({ "spec": { "values": { "edit": self.actions } } }))
                .await
                .map(drop),
            (9 | 10, _) => {
                let is_matched = cluster["metadata"]["labels"]["env"] == "prod";
                is_matched.then(|| order(&of_the_preset));
                clusters
                    .label("edge", json!({ "env": if is_matched { "test" } else { "prod" } }))
                    .await
                    .map(drop)
            }
            (11, _) => {
                site.connect(if random.u8(0..4) == 0 { dead_port } else { site.rig.workload.port }).await
            }
            (12, _) => edit(json!({ "suspend": random.u8(0..4) == 0 })).await,
            _ => {
                let mode = ["Detach", "Offboard", "Destroy"][random.usize(0..3)];
                let goes = |plugin: &&Value| {
                    mode == "Offboard"
                        || (mode == "Destroy" && plugin["spec"]["onClusterDestroy"] == "Uninstall")
                };
                present.iter().chain([&of_the_preset]).filter(goes).for_each(order);
                edit(json!({ "deletionPolicy": mode, "suspend": false })).await?;
                site.connect(site.rig.workload.port).await.and(clusters.delete("edge").await)
            }
        }
    }

    async fn finish(&mut self) -> Result<()> {
        let (namespace, site) = (self.site.record.namespace.clone(), &mut self.site);
        site.connect(site.rig.workload.port).await?;
        _ = site.objects(api::CLUSTER).patch("edge", json!({ "spec": { "suspend": false } })).await;
        let settles = async || {
            sleep(Duration::from_millis(200)).await;
            site.read_logs()?;
            let kinds = [api::CLUSTER, api::PRESET, api::PLUGIN, api::RELEASE, api::REPORT];
            site.record.resolve_unknown_writes(&site.rig.sandbox.management, &kinds).await?;
            // The brake holds the removal from a cluster that was registered again, and relabelled before the preset saw it.
            let mut presets = site.record.management.present(api::PRESET);
            if let Some(digest) = presets.find_map(|it| it["status"]["removal"]["digest"].as_str()) {
                site.objects(api::PRESET)
                    .annotate("dns", json!({ "unmoor.dev/approve-removal": digest }))
                    .await?;
            }
            Ok(has_settled(&site.record))
        };
        let settled = eventually("everything to settle", settles).await;
        let checked = site.conclude().await.and(settled).and_then(|()| self.check_releases());
        checked.with_context(|| format!("in {namespace}, with {:?}", summary(&self.site.record)))
    }

    /// Checks the uninstalls and the outcomes against the user's own count, independently of the checker.
    fn check_releases(&self) -> Result<()> {
        let (record, mut uninstalls_asked) = (&self.site.record, self.uninstalls_asked.clone());
        let reports =
            record.management.lives(api::REPORT).flat_map(|life| items(&life.latest()["status"]["plugins"]));
        let alone = record
            .management
            .lives(api::PLUGIN)
            .map(|life| (name_of(life.latest()), &life.latest()["status"]["ending"]));
        let endings: Vec<(&str, &Value)> =
            reports.map(|entry| (text(&entry["name"]), entry)).chain(alone).collect();
        for life in record.workloads[0].lives(api::CONFIG_MAP) {
            let (release, is_gone) = (name_of(life.latest()), life.ended.is_some());
            let left = uninstalls_asked.entry(release.to_owned()).or_default();
            *left = left
                .checked_sub(usize::from(is_gone))
                .with_context(|| format!("nobody wanted {release} uninstalled"))?;
            let is_called = |outcome: &str| {
                endings.iter().any(|(name, ending)| *name == release && ending["outcome"] == outcome)
            };
            let untrue = if is_gone { &["Retained"][..] } else { &["Uninstalled", "NeverInstalled"] };
            ensure!(!untrue.iter().any(|outcome| is_called(outcome)), "the outcome of {release} is false");
        }
        Ok(())
    }
}
