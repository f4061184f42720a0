//! The trigger table: which reconciles a watch event enqueues. The runtime and the simulation both use it.
//!
//! The table is declared, and not derived from what each reconcile read, because an index of those reads would cost
//! too much memory: each Plugin reads all of its cluster's Plugins. Instead the simulation keeps that index, and fails
//! if a reconcile has work to do because of an event for which this table did not enqueue it.
//!
//! Inputs are the exception, since any object can be one: the runtime enqueues those that read an input when it changes.
//!
//! A reconcile that finds nothing to do in the cache makes no request, so enqueuing too many costs little.

use unmoor_api::condition::{self, PluginReason, READY};

use crate::fleet::DependencyGraph;
use crate::fleet::plugin_status::current_status;
use crate::flux::placement::ReleaseId;
use crate::prelude::*;
use crate::reconcile::RECONCILED;
use crate::settings::Settings;
use crate::shard;
use crate::watch::{CacheView, WatchEvent};

/// Something after which objects are reconciled.
pub enum Trigger<'a> {
    /// The cache is filled, or this process has become the leader.
    Start,
    Event(WatchEvent<'a>),
    /// An event about another shard's object, which is not cached.
    OtherShard(&'a Object),
    /// The Secrets were listed again. They are not cached, so any may have changed unseen.
    SecretsListed,
    /// The Machines were listed for the first time. Until then a cluster could not tell whether it has any.
    MachinesListed,
    /// The cache now has every object of a namespace that has joined this shard.
    NamespaceSynced(&'a str),
}

/// The objects to reconcile. One may be named more than once.
pub fn to_enqueue(trigger: Trigger, cache: &impl CacheView, settings: &Settings) -> Vec<(Kind, Key)> {
    let mut table = Table { cache, settings, enqueued: Vec::new() };
    match trigger {
        Trigger::Start => table.all(&reconciled_kinds(settings), &Scope::Everywhere),
        Trigger::Event(event) => table.event(&event),
        Trigger::OtherShard(object) => table.other_shard(object),
        Trigger::SecretsListed => {
            cache.keys(Kind::Cluster, &Scope::Everywhere).iter().for_each(|key| table.kubeconfig(key));
        }
        Trigger::MachinesListed => table.all(&[Kind::Cluster], &Scope::Everywhere),
        Trigger::NamespaceSynced(name) => table.all(&reconciled_kinds(settings), &Scope::of(name)),
    }
    table.enqueued
}

fn reconciled_kinds(settings: &Settings) -> Vec<Kind> {
    let discovered = settings.discover.iter().copied().map(Kind::Origin);
    RECONCILED.into_iter().chain([Kind::Machine]).chain(discovered).collect()
}

struct Table<'a, C> {
    cache: &'a C,
    settings: &'a Settings,
    enqueued: Vec<(Kind, Key)>,
}

/// The rules, by the kind that the event is about.
impl<C: CacheView> Table<'_, C> {
    fn event(&mut self, event: &WatchEvent) {
        let (kind, key) = (event.object.kind(), event.object.key());
        self.one(kind, &key);
        self.sources_no_longer_used(event);
        match kind {
            Kind::Cluster => self.cluster(event),
            Kind::Origin(_) => self.origin(event),
            Kind::Plugin | Kind::HelmRelease => self.plugin_or_helm_release(event),
            Kind::HelmChart | Kind::HelmRepository | Kind::Manifests => {
                self.all(&[Kind::Plugin], &Scope::Using(kind, key))
            }
            Kind::Preset => self.preset(event),
            Kind::Report => self.report(event),
            Kind::Machine => self.machine(event),
            Kind::Namespace => self.namespace(event),
            Kind::Secret => event.outdated_clusters(self.cache).iter().for_each(|key| self.kubeconfig(key)),
            Kind::Crd if !event.is_gone() && !event.changed(|it| &it.metadata().resource_version) => {}
            Kind::Crd if RECONCILED.iter().any(|kind| kind.crd().as_ref() == Some(&key)) => {
                self.required_crd()
            }
            // A policy's status says whether the kinds that it names are served.
            Kind::Crd => self.all(&[Kind::Policy], &Scope::Everywhere),
            Kind::Policy | Kind::ServiceAccount | Kind::Other => {}
        }
    }

    /// A chart source is deleted once its last user has stopped using it.
    fn sources_no_longer_used(&mut self, event: &WatchEvent) {
        let Some(old) = event.old else { return };
        let has_changed =
            event.generation_changed() || event.changed(|it| it.as_plugin()?.manifests_secret());
        for scope in has_changed.then(|| Scope::around(old)).into_iter().flatten() {
            if let Scope::Using(kind, source) = &scope
                && (event.is_gone() || !scope.covers(event.object))
            {
                self.one(*kind, source);
            }
        }
        // The old object did not decode, so it may have used any source in its namespace.
        if old.undecodable().is_some() {
            self.all(&[Kind::HelmChart, Kind::HelmRepository, Kind::Manifests], &Scope::of(old.namespace()));
        }
    }

    fn cluster(&mut self, event: &WatchEvent) {
        let (cluster, key) = (event.object, event.object.key());
        event.old.into_iter().chain([cluster]).for_each(|state| self.machines_of(state));
        if event.generation_changed() || event.changed(watched_cluster_fields) {
            self.in_cluster(&[Kind::Plugin, Kind::Report], cluster);
            self.aliases_of(cluster);
            self.presets_reaching(&key.namespace);
            self.origins_named(&key);
            if let Some((_, origin)) = event.old.and_then(Object::origin) {
                self.origins_named(&origin);
            }
        }
    }

    fn origin(&mut self, event: &WatchEvent) {
        let referring = Scope::Referring(event.object.kind(), event.object.key());
        self.all(&[Kind::Machine], &referring);
        for cluster in self.cache.keys(Kind::Cluster, &referring) {
            self.one(Kind::Cluster, &cluster);
            if event.generation_changed() || event.changed(Object::is_off_limits) {
                self.all(&[Kind::Plugin], &Scope::Cluster(Key::clone(&cluster)));
            }
            self.presets_reaching(&cluster.namespace);
        }
        if event.generation_changed() {
            self.in_cluster(&[Kind::Report], event.object);
        }
    }

    fn plugin_or_helm_release(&mut self, event: &WatchEvent) {
        let (object, key, is_plugin) =
            (event.object, event.object.key(), event.object.kind() == Kind::Plugin);
        let cluster = self.cluster_of(object);
        if is_plugin && (event.generation_changed() || event.changed(Object::preset)) {
            self.presets_reaching(&key.namespace);
        } else if let Some(preset) = object.preset() {
            self.one(Kind::Preset, &preset);
        }
        // A Plugin and its HelmRelease have the same key.
        self.one(if is_plugin { Kind::HelmRelease } else { Kind::Plugin }, &key);
        self.in_cluster(&[Kind::Cluster], object);
        if event.generation_changed() || event.changed(watched_plugin_fields) {
            cluster.iter().for_each(|cluster| self.aliases_of(cluster));
            // A teardown drives its Plugins itself.
            if !cluster.as_ref().is_some_and(Meta::is_terminating) {
                self.neighbours_of(event);
            }
            if object.targets_management() {
                self.all(&[Kind::Plugin], &Scope::Management);
            }
        }
        // A report must stop calling a Helm release residue as soon as a later Plugin has it.
        if event.generation_changed() || object.is_terminating() || event.changed(watched_plugin_fields) {
            self.in_cluster(&[Kind::Report], object);
        }
        if event.generation_changed() || object.is_terminating() {
            cluster.iter().filter(|_| is_plugin).for_each(|cluster| self.machines_of(cluster));
        }
    }

    /// The Plugins of the same cluster that wait for something which a change to this Plugin or HelmRelease may bring.
    fn neighbours_of(&mut self, event: &WatchEvent) {
        let Some(scope) = event.object.cluster().map(Scope::Cluster) else { return };
        let keys = self.cache.keys(Kind::Plugin, &scope);
        let plugins: Vec<Object> = keys.iter().filter_map(|key| self.cache.get(Kind::Plugin, key)).collect();
        let graph = DependencyGraph(plugins.iter().collect());
        let states = || event.old.into_iter().chain([event.object]);
        let releases: Vec<Option<ReleaseId>> = states().map(helm_release_named_by).collect();
        let is_in_cycle = event.object.as_plugin().is_some_and(|plugin| graph.is_in_cycle(plugin));
        let is_concerned = |plugin: &Plugin| match ready_reason(plugin) {
            Some(PluginReason::Installed | PluginReason::Progressing) => false,
            Some(PluginReason::DependencyNotReady) => {
                let own = Some(ReleaseId::of(plugin));
                is_in_cycle
                    || states().any(|state| DependencyGraph::is_direct_dependent(plugin, state))
                    || releases.iter().any(|release| release.is_none() || *release == own)
            }
            _ => true,
        };
        let concerned = plugins.iter().filter(|it| it.as_plugin().is_none_or(is_concerned));
        concerned.for_each(|plugin| self.one(Kind::Plugin, &plugin.key()));
    }

    /// A preset may be waiting for another to take a Helm release over.
    fn preset(&mut self, event: &WatchEvent) {
        match event.object.namespace() {
            _ if !event.generation_changed() => {}
            own if own == self.settings.namespace => self.all(&[Kind::Preset], &Scope::Everywhere),
            namespace => self.presets_reaching(namespace),
        }
    }

    fn report(&mut self, event: &WatchEvent) {
        self.cluster_of(event.object).iter().for_each(|cluster| self.machines_of(cluster));
        // A teardown writes its report again if that is deleted.
        if event.is_gone() {
            self.in_cluster(&[Kind::Cluster], event.object);
            event.object.cluster().iter().for_each(|cluster| self.origins_named(cluster));
        }
    }

    fn machine(&mut self, event: &WatchEvent) {
        if let Some((kind, origin)) = event.object.origin()
            && (event.generation_changed() || event.changed(Object::is_hooked))
        {
            self.all(&[Kind::Cluster], &Scope::Referring(kind, origin));
        }
    }

    fn namespace(&mut self, event: &WatchEvent) {
        let (name, moved) = (event.object.name(), shard::moved_by(event, self.settings));
        if let Some(scope) = &moved {
            let mut kinds = reconciled_kinds(self.settings);
            kinds.retain(|kind| kind.resource().namespaced);
            self.all(&kinds, scope);
        }
        // A report belongs to the shard of its cluster's namespace.
        if moved.is_some() || event.is_gone() {
            for key in self.cache.keys(Kind::Report, &Scope::Everywhere) {
                let cluster = self.cache.get(Kind::Report, &key).and_then(|report| report.cluster());
                if cluster.is_some_and(|cluster| cluster.namespace == name) {
                    self.one(Kind::Report, &key);
                }
            }
        }
        if event.object.is_terminating() {
            self.all(&[Kind::Cluster, Kind::Plugin, Kind::Preset, Kind::HelmRelease], &Scope::of(name));
        } else {
            self.presets_in(&self.settings.namespace);
        }
    }

    /// This cluster's kubeconfig Secret may have changed.
    fn kubeconfig(&mut self, cluster: &Key) {
        if let Some((kind, origin)) = self.cache.get(Kind::Cluster, cluster).and_then(|it| it.origin()) {
            self.one(kind, &origin);
        }
        self.one(Kind::Cluster, cluster);
    }

    /// One of unmoor's or Flux's CRDs may have changed.
    fn required_crd(&mut self) {
        self.all(&[Kind::Cluster, Kind::Plugin, Kind::Preset, Kind::Policy], &Scope::Everywhere);
    }

    /// Presets in unmoor's namespace, and Plugins on the management cluster, may wait for another shard's Plugin.
    fn other_shard(&mut self, object: &Object) {
        if object.kind() == Kind::Plugin && object.generation() == 1 {
            self.presets_in(&self.settings.namespace);
        }
        if object.kind() == Kind::Plugin && object.targets_management() {
            self.all(&[Kind::Plugin], &Scope::Management);
        }
    }
}

/// The sets of objects that the rules enqueue.
impl<C: CacheView> Table<'_, C> {
    fn one(&mut self, kind: Kind, key: &Key) {
        let is_reconciled = match kind {
            Kind::Origin(provider) => self.settings.discover.contains(&provider),
            _ => kind == Kind::Machine || RECONCILED.contains(&kind),
        };
        self.enqueued.extend(is_reconciled.then(|| (kind, key.clone())));
    }

    fn all(&mut self, kinds: &[Kind], scope: &Scope) {
        for &kind in kinds {
            self.cache.keys(kind, scope).iter().for_each(|key| self.one(kind, key));
        }
    }

    /// The objects of these kinds that belong to the same cluster as `object`.
    fn in_cluster(&mut self, kinds: &[Kind], object: &Object) {
        object.cluster().into_iter().for_each(|cluster| self.all(kinds, &Scope::Cluster(cluster)));
    }

    fn presets_in(&mut self, namespace: &str) {
        self.all(&[Kind::Preset], &Scope::Namespace(namespace.to_owned()));
    }

    fn presets_reaching(&mut self, namespace: &str) {
        self.presets_in(namespace);
        self.presets_in(&self.settings.namespace);
    }

    /// The objects that discovery would make a WorkloadCluster of this name for.
    fn origins_named(&mut self, key: &Key) {
        self.settings.discover.iter().for_each(|provider| self.one(Kind::Origin(*provider), key));
    }

    /// The other WorkloadClusters with this one's identity, and their Plugins.
    fn aliases_of(&mut self, cluster: &Object) {
        let Some(identity) = cluster.identity() else { return };
        let aliases = self.cache.keys(Kind::Cluster, &Scope::Identity(identity.to_owned()));
        for alias in aliases.iter().filter(|alias| ***alias != cluster.key()) {
            self.one(Kind::Cluster, alias);
            self.all(&[Kind::Plugin], &Scope::Cluster(Key::clone(alias)));
        }
    }

    /// A Machine's hook depends on its origin, and on the WorkloadCluster with its Plugins and its report.
    fn machines_of(&mut self, cluster: &Object) {
        if let Some((kind, origin)) = cluster.origin() {
            self.all(&[Kind::Machine], &Scope::Referring(kind, origin));
        }
    }

    fn cluster_of(&self, object: &Object) -> Option<Object> {
        self.cache.get(Kind::Cluster, &object.cluster()?)
    }
}

/// The reason of a Plugin's Ready condition, if that is all there is to know: it is current, the Plugin is not deleted,
/// and it shares no object.
fn ready_reason(plugin: &Plugin) -> Option<PluginReason> {
    let status = current_status(plugin).filter(|it| it.shared_with.is_empty() && !plugin.is_terminating())?;
    condition::find(&status.conditions, READY)?.reason.parse().ok()
}

/// `None` means that the object does not decode.
fn helm_release_named_by(object: &Object) -> Option<ReleaseId> {
    object.as_plugin().map(ReleaseId::of).or_else(|| object.typed().ok().map(ReleaseId::of_helm_release))
}

/// What a cluster's Plugins, presets and reports depend on, besides its spec.
fn watched_cluster_fields(object: &Object) -> impl PartialEq + '_ {
    let status = object.as_cluster().and_then(|cluster| cluster.status.as_ref());
    let status = status.map(|it| (&it.conditions, it.parked, &it.kube_config_version));
    let metadata = object.metadata();
    (&metadata.labels, &metadata.annotations, &metadata.finalizers, status)
}

/// What the other Plugins of its cluster depend on, besides its spec.
fn watched_plugin_fields(object: &Object) -> impl PartialEq + '_ {
    let status = object.as_plugin().and_then(|plugin| plugin.status.as_ref()).map(|it| {
        (
            it.observed_generation,
            condition::is_true(&it.conditions, READY),
            &it.release_name,
            &it.inventory_hash,
        )
    });
    (&object.metadata().labels, status)
}
