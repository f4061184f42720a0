//! The promises, as they bear on one request. They are told from the world's JSON, with no help from the decisions.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::Value;
use unmoor_api::keys::{DELETE_FOR_MOVE, FINALIZER};
use unmoor_controllers::{Answer, Kind, Meta, Object, WorkloadRequest, Write};
use unmoor_engine::{Change, Read};

use super::history::{FOREIGN, Happening};
use crate::model::{CLUSTER, NAMESPACE, World, finalizers, is_terminating, items, origin};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    Held,
    HandsOff,
    Bounded,
    ThreeWayReads,
    Honest,
    NoAccidents,
    Surgical,
    NoCollateral,
    /// Not one of the eight promises: the trigger table enqueues every reconcile that has work to do.
    Triggered,
}

#[derive(Debug)]
pub struct Breach(pub Promise, pub String);

pub fn require(holds: bool, promise: Promise, otherwise: &str) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(Breach(promise, otherwise.to_owned())) }
}

/// What one reconcile can know. A cause counts if it held at any time since the reconcile began to read.
#[derive(Default)]
pub struct Evidence {
    pub pasts: Vec<Rc<World>>,
    /// The kinds of which a live read was answered.
    answered: BTreeSet<Kind>,
    /// Whether a list was taken for live, and was not.
    has_stale_list: bool,
    pub probed: Option<&'static str>,
}

impl Evidence {
    pub fn start_over(&mut self, world: &World) {
        self.pasts.push(Rc::new(world.clone()));
        self.answered.clear();
        self.has_stale_list = false;
    }

    /// A list counts only if it is fresh: whoever answered it, it has what the server has now.
    pub fn saw(&mut self, world: &World, answer: &Answer) {
        let version = |object: &Object| (object.key(), object.revision());
        match answer {
            Answer::List(kind, scope, Ok(listed)) => {
                let stored = world.server.list(*kind).map(|it| &it.object).filter(|it| scope.covers(it));
                if stored.map(version).eq(listed.iter().map(version)) {
                    self.answered.insert(*kind);
                } else {
                    self.has_stale_list = true;
                }
            }
            Answer::Get(kind, _, Read::Present(_) | Read::Absent) => _ = self.answered.insert(*kind),
            Answer::Select(selection, Ok(_)) if selection.name.as_deref() == Some("gate") => {
                _ = self.answered.insert(Kind::Other)
            }
            _ => {}
        }
    }
}

#[derive(Default)]
pub struct Oracle {
    /// By UID, the Plugins that a teardown deleted, each with the UID of its cluster.
    torn_down: Vec<[Value; 2]>,
    /// Since when the teardown has been free to run, with nothing done that would give it a new deadline.
    pub teardown_began: Option<Timestamp>,
    pub may_hold: bool,
    /// The UIDs of the objects that a person was shown, and approved.
    pub approved: Vec<Value>,
    pub is_blindly_approved: bool,
}

/// One request, with all that may justify it.
struct Case<'a> {
    world: &'a World,
    evidence: &'a Evidence,
}

impl Case<'_> {
    fn ever(&self, holds: impl Fn(&World) -> bool) -> bool {
        holds(self.world) || self.evidence.pasts.iter().any(|past| holds(past))
    }

    fn ever_at(&self, kind: Kind, name: &str, holds: impl Fn(&Value) -> bool) -> bool {
        self.ever(|world| holds(world.at(kind, name)))
    }

    fn has_read(&self, kinds: &[Kind], what: &str) -> Result<(), Breach> {
        require(!self.evidence.has_stale_list, Promise::ThreeWayReads, "a removal rests on a stale list")?;
        require(kinds.iter().all(|kind| self.evidence.answered.contains(kind)), Promise::ThreeWayReads, what)
    }
}

pub fn is_moving(object: &Value) -> bool {
    object["metadata"]["annotations"][DELETE_FOR_MOVE].is_string()
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Whether a deleted cluster's owner may have asked for this mode, by its policy or by deleting its origin.
pub fn may_leave_by(cluster: &Value, mode: &str) -> bool {
    !is_moving(cluster)
        && (cluster["spec"]["deletionPolicy"] == mode
            || (mode == "Destroy" && cluster["spec"]["clusterRef"].is_object()))
}

pub fn opts_in(cluster: &Value, plugin: &Value) -> bool {
    let spec = &plugin["spec"];
    spec["deletionPolicy"] != "Retain"
        && ((spec["target"] == "Management" && !is_moving(cluster))
            || may_leave_by(cluster, "Offboard")
            || (may_leave_by(cluster, "Destroy") && spec["onClusterDestroy"] == "Uninstall"))
}

fn needs(world: &World, from: &str, to: &str, steps: usize) -> bool {
    let mut direct = items(&world.at(Kind::Plugin, from)["spec"]["dependsOn"])
        .iter()
        .map(|it| it["plugin"].as_str().unwrap_or("dns-edge"));
    steps > 0 && direct.any(|next| next == to || needs(world, next, to, steps - 1))
}

impl Oracle {
    pub fn note(&mut self, happening: &Happening) {
        use Happening::*;
        self.may_hold |= *happening == Create(Kind::Policy, "hold");
        if let Create(kind, _)
        | Edit(kind, ..)
        | Delete(kind, _)
        | Strip(kind, _)
        | Move(kind, _)
        | Unreadable(kind)
        | Unwritable(kind) = happening
            && matches!(kind, Kind::Cluster | Kind::Origin(_) | Kind::Crd | Kind::Namespace)
        {
            self.teardown_began = None;
        }
    }

    pub fn check_contact(
        &self,
        world: &World,
        evidence: &Evidence,
        request: &WorkloadRequest,
    ) -> Result<(), Breach> {
        let case = Case { world, evidence };
        let writes = if let WorkloadRequest::Write(_, writes) = request { &writes[..] } else { &[] };
        for deletion in writes.iter().filter(|write| matches!(write.change(), Change::Delete(_))) {
            let is_lost = |it: &Value| {
                deletion.resource().kind == "CustomResourceDefinition"
                    || it["metadata"]["uid"] == *deletion.preconditions().unwrap().uid
            };
            self.destroys_only_what_is_approved(&case, is_lost)?;
        }
        let is_open = |cluster: &Value| {
            let drains = may_leave_by(cluster, "Destroy") && cluster["spec"]["drain"].is_array();
            let is_asked = || {
                case.ever(|world| {
                    world
                        .each(Kind::Plugin)
                        .any(|plugin| plugin["spec"]["target"] != "Management" && opts_in(cluster, plugin))
                })
            };
            match request {
                WorkloadRequest::List(..) => {
                    cluster["spec"]["drain"].is_array() && (!is_terminating(cluster) || drains)
                }
                WorkloadRequest::Write(_, writes)
                    if writes.iter().any(|it| it.resource().kind == "Service") =>
                {
                    is_terminating(cluster) && drains
                }
                _ => !cluster.is_null() && (!is_terminating(cluster) || drains || is_asked()),
            }
        };
        require(
            case.ever_at(Kind::Cluster, CLUSTER, is_open),
            Promise::HandsOff,
            "a marked cluster got a request",
        )
    }

    pub fn check_write(
        &mut self,
        world: &World,
        evidence: &Evidence,
        reconciled: Kind,
        write: &Write,
    ) -> Result<(), Breach> {
        let (case, name) = (Case { world, evidence }, &*write.key().name);
        let (before, after) = (world.at(write.kind(), name), world.after(write));
        let taken: Vec<Value> =
            finalizers(before).into_iter().filter(|it| !finalizers(&after).contains(it)).collect();
        let is_foreign = taken.iter().any(|finalizer| finalizer != FINALIZER);
        require(
            taken.is_empty() || is_terminating(before),
            Promise::Surgical,
            "a finalizer was taken from a living object",
        )?;
        require(
            !is_foreign || matches!(write.kind(), Kind::HelmRelease | Kind::Other),
            Promise::Surgical,
            "another's finalizer was taken",
        )?;
        let is_armed = |release: &Value| is_terminating(release) && release["spec"]["suspend"] != true;
        match (write.kind(), write.change()) {
            (Kind::Plugin, Change::Set(..)) if !taken.is_empty() => {
                case.has_read(&[Kind::HelmRelease], "a Plugin went without a read of its HelmRelease")?;
                require(
                    world.get(Kind::HelmRelease, name).is_none(),
                    Promise::Held,
                    "a Plugin went before its HelmRelease",
                )
            }
            (Kind::Plugin, Change::Status(..)) if before["status"]["ending"].is_null() => {
                outcome(&case, name, &after["status"]["ending"])
            }
            (Kind::Plugin, Change::Delete(_)) if reconciled == Kind::Cluster => {
                let cluster = world.at(Kind::Cluster, CLUSTER);
                // One that a person has stripped meanwhile cannot be told from its successor.
                self.torn_down.extend(
                    is_terminating(cluster)
                        .then(|| [before, cluster].map(|it| it["metadata"]["uid"].clone())),
                );
                require(
                    case.ever_at(Kind::Cluster, CLUSTER, is_terminating),
                    Promise::NoAccidents,
                    "a teardown that nobody asked for",
                )
            }
            (Kind::Plugin, Change::Delete(_)) => preset_removes(&case, before),
            (Kind::Plugin | Kind::HelmRelease, Change::Create(_)) => {
                let stays = |cluster: &Value| !cluster.is_null() && !is_terminating(cluster);
                require(
                    case.ever_at(Kind::Cluster, CLUSTER, stays),
                    Promise::HandsOff,
                    "something was created for a marked cluster",
                )
            }
            (Kind::HelmRelease, _) if is_armed(&after) && !is_armed(before) => self.uninstall(&case, name),
            (Kind::HelmRelease, _) if is_foreign => require(
                taken == [unmoor_api::flux::FINALIZER] && before["spec"]["suspend"] == true,
                Promise::Surgical,
                "a HelmRelease was stripped",
            ),
            (Kind::Cluster, Change::Delete(_)) => {
                let has_ended = |source: &Value| source.is_null() || is_terminating(source);
                let has_cause = before["status"]["clusterRef"]["cause"].is_string()
                    && (before["status"]["clusterRef"]["uid"]
                        != world.at(origin("cluster-api"), CLUSTER)["metadata"]["uid"]
                        || case.ever_at(origin("cluster-api"), CLUSTER, has_ended));
                require(
                    has_cause || is_terminating(world.at(Kind::Namespace, NAMESPACE)),
                    Promise::NoAccidents,
                    "a cluster was deleted for nothing",
                )
            }
            (Kind::Other, _) => step(&case, before, &taken),
            (Kind::Report, Change::Create(_) | Change::Set(..)) => report(&case, &before["status"], &after),
            _ => Ok(()),
        }
    }

    /// Only the Plugin `a` ever has the CRD of Widgets, and every Widget is a user's.
    fn destroys_only_what_is_approved(
        &self,
        case: &Case,
        is_lost: impl Fn(&Value) -> bool,
    ) -> Result<(), Breach> {
        let is_allowed = self.is_blindly_approved
            || case.ever(|world| {
                world.each(Kind::Plugin).any(|plugin| plugin["spec"]["onCollateral"] == "Delete")
            })
            || case.ever_at(Kind::Cluster, CLUSTER, |cluster| {
                is_terminating(cluster) && may_leave_by(cluster, "Destroy")
            });
        let is_safe = |widget: &Value| {
            let uid = &widget["metadata"]["uid"];
            is_terminating(widget)
                || self.approved.contains(uid)
                || case.ever(|world| world.remote.values().all(|it| it["metadata"]["uid"] != *uid))
        };
        let mut lost = case.world.remote.values().filter(|it| it["kind"] == "Widget" && is_lost(it));
        require(
            is_allowed || lost.all(is_safe),
            Promise::NoCollateral,
            "a user's Widget was destroyed unasked",
        )
    }

    fn uninstall(&self, case: &Case, name: &str) -> Result<(), Breach> {
        case.has_read(
            &[Kind::Cluster, Kind::Plugin, Kind::Crd, Kind::Namespace],
            "an uninstall began on an unknown",
        )?;
        let release = case.world.at(Kind::HelmRelease, name)["spec"]["releaseName"].as_str().unwrap();
        let has_crd = |world: &World| {
            world.records.get(release).and_then(|it| it.last()).is_some_and(|it| it["manifest"].is_array())
        };
        // Flux may upgrade while unmoor looks, and a cluster that is another has other objects.
        if !case.ever(|world| !has_crd(world) || world.identity == Some("second")) {
            self.destroys_only_what_is_approved(case, |_| true)?;
        }
        let is_asked = |plugin: &Value| {
            let allows = |cluster: &Value| match self
                .torn_down
                .iter()
                .find(|[uid, _]| *uid == plugin["metadata"]["uid"])
            {
                Some([_, uid]) if *uid != cluster["metadata"]["uid"] => false,
                _ if is_terminating(cluster) => opts_in(cluster, plugin),
                _ => !cluster.is_null() && cluster["spec"]["suspend"] != true,
            };
            is_terminating(plugin)
                && !is_moving(plugin)
                && plugin["spec"]["deletionPolicy"] != "Retain"
                && case.ever_at(Kind::Cluster, CLUSTER, allows)
        };
        let is_first = |world: &World| {
            !["a", "b"].iter().any(|other| needs(world, other, name, 3) && !needs(world, name, other, 3))
        };
        let identity =
            &case.world.at(Kind::Cluster, CLUSTER)["metadata"]["annotations"]["unmoor.dev/identity"];
        let is_checked = name == "local"
            || case
                .evidence
                .probed
                .is_some_and(|probed| identity.as_str().is_none_or(|known| known == probed));
        for (holds, otherwise) in [
            (case.ever_at(Kind::Plugin, name, is_asked), "nobody asked for the uninstall"),
            (
                case.ever_at(Kind::Crd, "plugins.unmoor.dev", |crd| !is_terminating(crd)),
                "removing unmoor uninstalled",
            ),
            (is_checked, "the cluster was not checked before the uninstall"),
            (case.ever(is_first), "it was uninstalled before a dependent"),
        ] {
            require(holds, Promise::NoAccidents, &format!("{name}: {otherwise}"))?;
        }
        Ok(())
    }
}

fn preset_removes(case: &Case, plugin: &Value) -> Result<(), Breach> {
    case.has_read(&[Kind::Preset, Kind::Cluster], "a preset removed on an unknown")?;
    let has_settled = |loss: &Value| {
        loss["uid"] == plugin["metadata"]["uid"]
            && time(&loss["since"]).is_some_and(|since| case.world.now.duration_since(since).as_secs() >= 60)
    };
    let is_deleted = case.ever_at(Kind::Preset, "dns", is_terminating);
    let is_lost = case.ever_at(Kind::Preset, "dns", |preset| {
        items(&preset["status"]["removal"]["pending"]).iter().any(has_settled)
    }) && (is_deleted
        || case.ever_at(Kind::Cluster, CLUSTER, |cluster| cluster["metadata"]["labels"]["env"] == "test"));
    let costs_nothing = plugin["spec"]["deletionPolicy"] == "Retain"
        || case.ever_at(Kind::Cluster, CLUSTER, |cluster| cluster.is_null() || is_terminating(cluster));
    let is_stranded = case.ever_at(Kind::Cluster, CLUSTER, Value::is_null)
        && case.world.get(Kind::HelmRelease, "dns-edge").is_none();
    require(
        is_lost || is_stranded || (is_deleted && costs_nothing),
        Promise::NoAccidents,
        "a preset removed what it should keep",
    )
}

fn step(case: &Case, widget: &Value, taken: &[Value]) -> Result<(), Breach> {
    let is_destroyed = |cluster: &Value| {
        may_leave_by(cluster, "Destroy")
            && time(&cluster["metadata"]["deletionTimestamp"])
                >= time(&widget["metadata"]["creationTimestamp"])
    };
    require(
        case.ever_at(Kind::Cluster, CLUSTER, is_destroyed),
        Promise::NoAccidents,
        "a step ran outside its Destroy",
    )?;
    case.has_read(&[Kind::Other, Kind::Crd], "a step ran on an unknown")?;
    let is_allowed =
        widget["metadata"]["name"] == "data" && taken.iter().all(|finalizer| finalizer == FOREIGN);
    require(
        is_allowed && case.ever_at(Kind::Other, "gate", Value::is_null),
        Promise::Surgical,
        "a step went through a shut gate",
    )
}

fn outcome(case: &Case, name: &str, ending: &Value) -> Result<(), Breach> {
    let status = &case.world.at(Kind::Plugin, name)["status"];
    let Some(release) = status["releaseName"].as_str() else { return Ok(()) };
    // A cluster that was another at its first contact holds its releases under other names.
    let has_changed = case.ever(|world| {
        world.identity == Some("second") || world.installed.iter().any(|it| it.starts_with("second/"))
    });
    let is_true = match ending["outcome"].as_str() {
        Some("Uninstalled") => {
            case.ever(|world| !world.installed.contains(release) && !world.stuck.contains(release))
        }
        Some("Retained" | "HandedOver") => {
            status["chartVersion"].is_null() || case.ever(|world| world.installed.contains(release))
        }
        _ => true,
    };
    require(is_true || has_changed, Promise::Honest, &format!("{name} is not {}", ending["outcome"]))
}

fn report(case: &Case, old: &Value, report: &Value) -> Result<(), Breach> {
    let (spec, new) = (&report["spec"], &report["status"]);
    for entry in items(&new["plugins"]).iter().skip(items(&old["plugins"]).len()) {
        let name = entry["name"].as_str().unwrap();
        if case.world.at(Kind::Plugin, name)["status"]["ending"].is_null() {
            outcome(case, name, entry)?;
        }
    }
    for item in items(&new["residue"])
        .iter()
        .filter(|item| item["location"] == "Management" && !items(&old["residue"]).contains(item))
    {
        require(
            item["uid"].is_null() || case.ever(|world| exists(world, &item["uid"])),
            Promise::Honest,
            "the report names what is gone",
        )?;
    }
    if new["verdict"] != "Clean" || old["verdict"] == "Clean" || spec["subject"]["kind"] != "WorkloadCluster"
    {
        return Ok(());
    }
    let is_old = |object: &Value| time(&object["metadata"]["creationTimestamp"]) < time(&spec["started"]);
    let swept = (new["mode"] == "Destroy" && spec["steps"].is_array())
        .then(|| case.world.get(Kind::Other, "data"))
        .flatten();
    let mut left = case.world.each(Kind::Plugin).chain(case.world.each(Kind::HelmRelease)).chain(swept);
    require(!left.any(is_old), Promise::Honest, "the report says Clean over something that exists")?;
    require(
        new["drains"].is_null() || case.world.drain_objects.is_empty(),
        Promise::Honest,
        "the report says Clean over a load balancer",
    )
}

pub fn exists(world: &World, uid: &Value) -> bool {
    world.objects.values().any(|stored| stored.object.metadata().uid.as_deref() == uid.as_str())
}
