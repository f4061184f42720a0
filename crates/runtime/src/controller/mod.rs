//! `unmoor controller`: the watches, the reconciles and the endpoints.

mod chart;
mod endpoints;
mod events;
mod gauges;
mod inputs;
mod origins;
mod reconcile;
mod shared;
mod startup;
mod watch;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use unmoor_controllers::{Kind, RECONCILED, Settings};

use self::shared::Shared;
use crate::error::Error;
use crate::lease::Lease;
use crate::management::{Management, connect};
use crate::scheduling::queue::Queue;
use crate::signals::Signals;
use crate::telemetry::{LogEncoding, Telemetry};

/// How the controller runs.
#[derive(Debug)]
pub struct Options {
    /// The management cluster's kubeconfig, if it is not to come from the environment.
    pub kubeconfig: Option<PathBuf>,
    /// Where `/metrics` is served.
    pub metrics_addr: SocketAddr,
    /// Where `/healthz`, `/readyz` and the chart for manifests are served.
    pub health_addr: SocketAddr,
    /// How many reconciles of each priority class run at once.
    pub concurrent: NonZeroU16,
    /// The least severe level that is logged.
    pub log_level: tracing::Level,
    /// How log lines are written.
    pub log_encoding: LogEncoding,
    /// Whether it writes only while it holds the Lease.
    pub leader_elect: bool,
    /// How long the Lease lasts without a renewal.
    pub lease_duration: Duration,
    /// The flags that decisions read. An empty namespace stands for that of the kubeconfig's context, and an empty chart
    /// URL for `health_addr` on this host.
    pub settings: Settings,
}

/// Runs until SIGTERM or SIGINT. All state is in the API server, so it stops at once.
pub async fn run(options: Options) -> Result<(), Error> {
    let telemetry = Telemetry::start(options.log_level, options.log_encoding)?;
    let (mut tasks, mut running) = (JoinSet::new(), None);
    let ended = Signals::catch()?.unless(work(options, &telemetry, &mut tasks, &mut running)).await;
    tasks.shutdown().await;
    if let Some(shared) = running {
        shared.lease.release().await;
    }
    telemetry.flush().await;
    if let Some(Err(error)) = ended {
        return Err(error);
    }
    tracing::info!("stopped");
    Ok(())
}

async fn work(
    mut options: Options,
    telemetry: &Telemetry,
    tasks: &mut JoinSet<()>,
    running: &mut Option<Arc<Shared>>,
) -> Result<Infallible, Error> {
    let health = endpoints::listen("--health-addr", options.health_addr).await?;
    let metrics = endpoints::listen("--metrics-addr", options.metrics_addr).await?;
    let management = Management::new(connect::connect(options.kubeconfig.as_deref()).await?);
    let unserved = startup::check_crds(&management).await?;

    if options.settings.namespace.is_empty() {
        management.server.client.default_namespace().clone_into(&mut options.settings.namespace);
    }
    if options.settings.chart_url.is_empty() {
        let mut address = options.health_addr;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        options.settings.chart_url = format!("http://{address}{}", chart::PATH);
    }
    let chart =
        chart::routes().map_err(|error| Error::Internal(format!("cannot package the chart: {error}")))?;
    let (queue, requests) = Queue::new();
    let lease =
        Lease::new(&management.server, &options.settings, options.leader_elect, options.lease_duration);
    let shared =
        Arc::new(Shared::new(management, lease, queue, options.settings, options.concurrent.get().into()));
    *running = Some(Arc::clone(&shared));

    gauges::observe(&shared);
    let probed = Arc::clone(&shared);
    tasks.spawn(endpoints::health(health, chart, move || probed.is_ready()));
    tasks.spawn(endpoints::metrics(metrics, telemetry.registry.clone()));
    fill_cache(&shared, &unserved, tasks).await;

    let (pause, candidate) = (shared.lease.try_acquire().await, Arc::clone(&shared));
    shared.set_ready();
    tasks.spawn(async move {
        tokio::join!(
            candidate.lease.keep_trying(pause),
            candidate
                .teardown_queue
                .admit_queued(|cluster| candidate.enqueue(Kind::Cluster, cluster.clone())),
            candidate.lease.on_each_election(|| candidate.start_reconciling())
        );
    });
    shared.start_reconciling();
    tasks.spawn(async move {
        shared.queue.run(requests, |key, dirty| reconcile::run(Arc::clone(&shared), key, dirty)).await;
    });
    tracing::info!("ready");
    Err(Error::Internal(format!("a task ended: {:?}", tasks.join_next().await)))
}

/// Starts every watch, and returns once those that readiness depends on have listed their kinds.
async fn fill_cache(shared: &Arc<Shared>, unserved: &[Kind], tasks: &mut JoinSet<()>) {
    let mut start_watch = |kind: Kind| {
        let (shared, listed) = (Arc::clone(shared), CancellationToken::new());
        let first_list = (!unserved.contains(&kind)).then(|| listed.clone().cancelled_owned());
        tasks.spawn(async move { watch::run(&shared, kind, &kind.resource(), || listed.cancel()).await });
        first_list
    };
    // The namespaces come first, because they say which of the other objects are this shard's.
    join_all(start_watch(Kind::Namespace)).await;
    let first_lists: Vec<_> =
        RECONCILED.into_iter().chain([Kind::Secret, Kind::Crd]).filter_map(start_watch).collect();
    // Readiness does not wait for origins and Machines: another project's API must not hold up the rest.
    // Machines are always watched, because one may have the hook although no WorkloadCluster is left.
    let discovered = shared.settings.discover.iter().copied().map(Kind::Origin);
    discovered.chain([Kind::Machine]).for_each(|kind| shared.origins.need(kind));
    for kind in origins::kinds() {
        let shared = Arc::clone(shared);
        tasks.spawn(async move { watch::run_on_demand(&shared, kind).await });
    }
    join_all(first_lists).await;
}
