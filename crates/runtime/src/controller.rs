//! `unmoor controller`: the watches, one kube-runtime Controller for each kind, and the endpoints.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::{StreamExt, stream};
use kube::api::DynamicObject;
use kube_runtime::controller::{Action, Controller};
use kube_runtime::reflector::ObjectRef;
use kube_runtime::reflector::store::Writer;
use kube_runtime::watcher::Event;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use unmoor_core::{ClusterApi, Key, Kind, RECONCILED, Rest, Settings};

use crate::cache::Cache;
use crate::lease::Lease;
use crate::management::Management;
use crate::management::follow::Following;
use crate::origins::{self, Origins};
use crate::pass::{self, Turns};
use crate::retry::{self, Schedule};
use crate::sharding::Gaps;
use crate::startup::{self, Error, Signals};
use crate::telemetry::{self, LogEncoding, Telemetry};
use crate::workload::Workloads;
use crate::{agent, serve, wake, watch};

/// The longest that an object goes without a pass, in case a wake-up was missed.
const RESYNC: Duration = Duration::from_mins(10);

/// Each change to any of its Plugins wakes a preset. Those within this time share one pass.
const PRESET_PAUSE: Duration = Duration::from_millis(250);

/// How the controller runs.
#[derive(Debug)]
pub struct Options {
    /// The management cluster's kubeconfig, if it is not to come from the environment.
    pub kubeconfig: Option<PathBuf>,
    /// Where `/metrics` is served.
    pub metrics_addr: SocketAddr,
    /// Where `/healthz` and `/readyz` are served.
    pub health_addr: SocketAddr,
    /// How many passes run at once.
    pub concurrent: NonZeroU16,
    /// The least severe level that is logged.
    pub log_level: tracing::Level,
    /// How log lines are written.
    pub log_encoding: LogEncoding,
    /// Whether it writes only while it holds the Lease.
    pub leader_elect: bool,
    /// How long the Lease lasts without a renewal.
    pub lease_duration: Duration,
    /// What bears on decisions. An empty namespace stands for that of the kubeconfig's context.
    pub settings: Settings,
}

/// All that the watches and the passes share.
pub(crate) struct Shared {
    pub management: Management,
    pub workloads: Workloads,
    pub cache: Cache,
    pub origins: Origins,
    pub turns: Turns,
    pub settings: Settings,
    pub lease: Lease,
    pub gaps: Gaps,
    queues: BTreeMap<Kind, Queue>,
    retries: DashMap<(Kind, Key), (Schedule, Instant)>,
    following: DashMap<(Kind, Key), Following>,
    ready: AtomicBool,
}

/// The way into one Controller. Its store holds only names: the objects are in the [`Cache`].
struct Queue {
    names: Mutex<Writer<DynamicObject>>,
    wake: UnboundedSender<ObjectRef<DynamicObject>>,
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
    let health = serve::listen("--health-addr", options.health_addr).await?;
    let metrics = serve::listen("--metrics-addr", options.metrics_addr).await?;
    let management = Management::new(startup::connect(options.kubeconfig.as_deref()).await?);
    let unserved = startup::check_crds(&management).await?;

    if options.settings.namespace.is_empty() {
        management.server.client.default_namespace().clone_into(&mut options.settings.namespace);
    }
    let discovered: BTreeSet<Kind> = options.settings.discover.iter().copied().map(Kind::Origin).collect();

    let (mut queues, mut controllers) = (BTreeMap::new(), Vec::new());
    for kind in RECONCILED.into_iter().chain(discovered.iter().copied()) {
        let (wake, woken) = mpsc::unbounded();
        let mut names = Writer::new(watch::api_resource(kind.resource()));
        names.apply_watcher_event(&Event::InitDone);
        controllers.push((kind, controller(kind, &names, woken)));
        queues.insert(kind, Queue { names: Mutex::new(names), wake });
    }
    let shared = Arc::new(Shared {
        lease: Lease::new(&management, &options.settings, options.leader_elect, options.lease_duration),
        management,
        workloads: Workloads::default(),
        gaps: Gaps::new(),
        cache: Cache::default(),
        origins: Origins::new(),
        turns: Turns::new(options.concurrent.get().into()),
        settings: options.settings,
        queues,
        retries: DashMap::new(),
        following: DashMap::new(),
        ready: AtomicBool::new(false),
    });

    *running = Some(Arc::clone(&shared));
    telemetry::observe(&shared);
    tasks.spawn(serve::health(health, Arc::clone(&shared)));
    tasks.spawn(serve::metrics(metrics, telemetry.registry.clone()));
    let mut start_watch = |kind: Kind| {
        let (shared, listed) = (Arc::clone(&shared), CancellationToken::new());
        let first_list = (!unserved.contains(&kind)).then(|| listed.clone().cancelled_owned());
        tasks.spawn(async move { watch::run(&shared, kind, &kind.resource(), || listed.cancel()).await });
        first_list
    };
    // The namespaces say which of the other objects are this shard's.
    futures::future::join_all(start_watch(Kind::Namespace)).await;
    let first_lists: Vec<_> =
        RECONCILED.into_iter().chain([Kind::Secret, Kind::Crd]).filter_map(start_watch).collect();
    // Readiness does not wait for these: another project's API must not keep the rest from being served.
    discovered.into_iter().for_each(|kind| shared.origins.need(kind));
    for api in ClusterApi::all() {
        let shared = Arc::clone(&shared);
        tasks.spawn(async move { origins::follow(&shared, Kind::Origin(api)).await });
    }
    futures::future::join_all(first_lists).await;
    let (pause, candidate) = (shared.lease.attend().await, Arc::clone(&shared));
    tasks.spawn(async move {
        tokio::join!(
            candidate.lease.keep(pause),
            candidate.lease.on_each_election(|| wake::on_election(&candidate))
        );
    });
    shared.ready.store(true, Ordering::SeqCst);
    for (kind, controller) in controllers {
        let reconcile = move |name, shared| reconcile(kind, name, shared);
        tasks.spawn(
            controller
                .run(reconcile, |_, never, _| match *never {}, Arc::clone(&shared))
                .for_each(async |_| ()),
        );
    }
    tracing::info!("ready");
    Err(Error::Internal(format!("a task ended: {:?}", tasks.join_next().await)))
}

fn controller(
    kind: Kind,
    names: &Writer<DynamicObject>,
    woken: UnboundedReceiver<ObjectRef<DynamicObject>>,
) -> Controller<DynamicObject> {
    Controller::for_stream_with(stream::pending(), names.as_reader(), watch::api_resource(kind.resource()))
        .reconcile_on(woken)
}

async fn reconcile(kind: Kind, name: Arc<DynamicObject>, shared: Arc<Shared>) -> Result<Action, Infallible> {
    let key = Key::of(&name.metadata);
    let pass = async {
        let (span, started) = (telemetry::reconcile_span(kind, &key, &shared.cache), Instant::now());
        let rest =
            agent::on_behalf_of(kind, &key, pass::run(&shared, kind, &key)).instrument(span.clone()).await;
        telemetry::reconciled(kind, rest.error().is_some(), started.elapsed());
        if let Some(failure) = rest.error() {
            span.in_scope(|| tracing::error!("{failure}"));
        }
        rest
    };
    let rest = shared.lease.while_leading(pass).await.unwrap_or(Rest::IDLE);
    shared.follow(kind, &key, &rest);
    if kind == Kind::Preset {
        tokio::time::sleep(PRESET_PAUSE.min(rest.until.map_or(PRESET_PAUSE, retry::until))).await;
    }
    Ok(Action::requeue(shared.delay(kind, key, &rest)))
}

impl Shared {
    /// Whether every cache has been filled.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::SeqCst)
    }

    /// Asks for a pass over an object.
    pub fn wake(&self, kind: Kind, key: &Key) {
        if let Some(queue) = self.queues.get(&kind) {
            // It fails only while the process stops.
            _ = queue.wake.unbounded_send(ObjectRef::from_obj_with(
                &name_only(kind, key),
                watch::api_resource(kind.resource()),
            ));
        }
    }

    /// Tells the Controller that an object exists, or has gone.
    pub fn track(&self, kind: Kind, key: &Key, gone: bool) {
        let Some(queue) = self.queues.get(&kind) else { return };
        let event =
            if gone { Event::Delete(name_only(kind, key)) } else { Event::Apply(name_only(kind, key)) };
        queue.names.lock().unwrap_or_else(PoisonError::into_inner).apply_watcher_event(&event);
        if gone {
            self.retries.remove(&(kind, key.clone()));
            self.following.remove(&(kind, key.clone()));
        }
    }

    fn follow(self: &Arc<Self>, kind: Kind, key: &Key, rest: &Rest) {
        if !rest.watch.is_empty() {
            let (shared, woken) = (Arc::clone(self), key.clone());
            let changed: Arc<dyn Fn() + Send + Sync> = Arc::new(move || shared.wake(kind, &woken));
            self.following.entry((kind, key.clone())).or_default().set(
                &self.management,
                &rest.watch,
                &changed,
            );
        }
        if rest.watch.is_empty() || self.cache.get(kind, key).is_none() {
            self.following.remove(&(kind, key.clone()));
        }
    }

    fn delay(&self, kind: Kind, key: Key, rest: &Rest) -> Duration {
        let deadline = rest.until.map_or(RESYNC, retry::until).min(RESYNC);
        if !rest.retry || self.cache.get(kind, &key).is_none() {
            self.retries.remove(&(kind, key));
            return deadline;
        }
        let now = Instant::now();
        let mut entry = self.retries.entry((kind, key)).or_insert_with(|| (Schedule::for_passes(kind), now));
        let (schedule, due) = entry.value_mut();
        // A pass that a watch woke early does not lengthen the wait.
        if *due <= now {
            *due = now + schedule.next_delay();
        }
        deadline.min(*due - now)
    }
}

fn name_only(kind: Kind, key: &Key) -> DynamicObject {
    let mut object = DynamicObject::new(&key.name, &watch::api_resource(kind.resource()));
    object.metadata.namespace = (!key.namespace.is_empty()).then(|| key.namespace.clone());
    object
}
