//! What one API server held in one namespace, at any time.
//!
//! The log shows only that a write took effect between its arrival and its answer. So a question
//! is about a span of time, and the answer is every state that the object may have had in it.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::request::Request;
use crate::api::{self, Kind, is_terminating, items, name_of, text};
use crate::sandbox::audit::AuditLog;

#[derive(Clone, Copy)]
pub struct Span {
    pub from: Timestamp,
    pub to: Timestamp,
}

pub struct Version {
    pub object: Value,
    pub written: Span,
    /// Orders the versions. It is twice the resourceVersion, which leaves room for deletions that log no result.
    rank: u64,
}

/// One object, from its creation to its end.
#[derive(Default)]
pub struct Life {
    pub versions: Vec<Version>,
    pub ended: Option<Span>,
}

#[derive(Default)]
pub struct History {
    /// The requests, in the order of their arrival.
    pub requests: Vec<Request>,
    positions: HashMap<String, usize>,
    /// The objects, by resource, namespace and name, and then by UID.
    lives: BTreeMap<[String; 3], BTreeMap<String, Life>>,
    /// Writes whose effect is not known, by the id of the request: the resource, the name if any, and the time.
    doubts: HashMap<String, (String, String, Timestamp)>,
    lines_read: [usize; 2],
}

impl Life {
    pub fn latest(&self) -> &Value {
        self.versions
            .iter()
            .max_by_key(|version| version.rank)
            .map_or(&Value::Null, |version| &version.object)
    }

    /// The versions that the object may have had in this span.
    pub fn during(&self, span: Span) -> impl Iterator<Item = &Value> {
        let replaced = self.versions.iter().filter(|it| it.written.to < span.from).map(|it| it.rank).max();
        let had_ended = self.ended.is_some_and(|ended| ended.to < span.from);
        let is_possible =
            move |it: &&Version| !had_ended && it.written.from <= span.to && Some(it.rank) >= replaced;
        self.versions.iter().filter(is_possible).map(|version| &version.object)
    }

    /// When the object got its deletionTimestamp.
    pub fn deleted(&self) -> Option<Span> {
        self.versions
            .iter()
            .filter(|it| is_terminating(&it.object))
            .min_by_key(|it| it.rank)
            .map(|it| it.written)
    }

    fn outlasts(&self, span: Span) -> bool {
        self.versions.iter().any(|it| it.written.to < span.from)
            && self.ended.is_none_or(|ended| ended.from > span.to)
    }
}

impl History {
    /// Reads what the log has gained about this namespace.
    pub fn follow(&mut self, log: &AuditLog, namespace: &str) -> Result<()> {
        for (slot, namespace) in ["", namespace].into_iter().enumerate() {
            for line in log.about(namespace, self.lines_read[slot])? {
                self.lines_read[slot] += 1;
                // A real chart's CRDs run to megabytes, and only their deletion concerns every namespace.
                let is_about_a_crd =
                    || line.contains(r#""objectRef":{"resource":"customresourcedefinitions""#);
                if slot > 0 || Request::verb_of(&line) == Some("delete") || !is_about_a_crd() {
                    self.add(Request::parse(&line)?);
                }
            }
        }
        Ok(())
    }

    pub fn add(&mut self, request: Request) {
        if request.is_write() {
            self.note_effect(&request);
        }
        match self.positions.get(&request.id) {
            Some(&position) => self.requests[position] = request,
            None => {
                self.positions.insert(request.id.clone(), self.requests.len());
                self.requests.push(request);
            }
        }
    }

    fn note_effect(&mut self, request: &Request) {
        let (target, id) = (&request.target, request.id.clone());
        let Some(to) = request.answered().filter(|_| request.code() < Some(500)) else {
            self.doubts.insert(id, (target.resource.clone(), target.name.clone(), request.received));
            return;
        };
        self.doubts.remove(&id);
        let (written, answer) = (Span { from: request.received, to }, &request.answer);
        match &*request.verb {
            _ if !request.succeeded() => {}
            // The response is not the object.
            _ if !["", "status"].contains(&&*target.subresource) => {}
            verb if target.resource == api::CRD.2 && verb != "delete" => {}
            // The API server deletes a CRD's objects by itself, and logs none of that.
            _ if target.resource == api::CRD.2 => {
                let resource = target.name.split('.').next().unwrap_or_default().to_owned();
                self.doubts.insert(id, (resource, String::new(), request.received));
            }
            // The response has the objects as they were before the deletion.
            "deletecollection" => {
                for object in items(&answer["items"]) {
                    let deleted = json!({ "metadata": { "deletionTimestamp": to } });
                    let mut object = api::merged(deleted, object.clone());
                    // A deletion in the background, as of a namespace's contents, takes `orphan` away.
                    if request.sent["propagationPolicy"] == "Background"
                        && let Some(finalizers) =
                            object.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut)
                    {
                        finalizers.retain(|finalizer| finalizer != "orphan");
                    }
                    self.note(&target.resource, true, object, written, 1);
                }
            }
            "delete" if answer["kind"] == "Status" => {
                let key = [&target.resource, &target.namespace, &target.name].map(String::clone);
                let lives = self.lives.entry(key).or_default();
                lives.entry(text(&answer["details"]["uid"]).to_owned()).or_default().ended = Some(written);
            }
            verb => self.note(&target.resource, verb == "delete", answer.clone(), written, 0),
        }
    }

    fn note(&mut self, resource: &str, is_deletion: bool, mut object: Value, written: Span, offset: u64) {
        let key = [resource, text(&object["metadata"]["namespace"]), name_of(&object)].map(str::to_owned);
        let uid = text(&object["metadata"]["uid"]).to_owned();
        let life = self.lives.entry(key).or_default().entry(uid).or_default();
        // The garbage collector edits only the metadata, and is answered with only that.
        if object["kind"] == "PartialObjectMetadata" && !life.versions.is_empty() {
            let metadata = object["metadata"].take();
            object = life.latest().clone();
            object["metadata"] = metadata;
        }
        let metadata = &object["metadata"];
        let is_held = !items(&metadata["finalizers"]).is_empty() || resource == api::NAMESPACE.2;
        if !is_held && (is_terminating(&object) || is_deletion) {
            life.ended.get_or_insert(written);
        } else {
            life.ended.take_if(|ended| ended.to < written.from);
            let rank = text(&metadata["resourceVersion"]).parse::<u64>().unwrap_or_default() * 2 + offset;
            life.versions.push(Version { object, written, rank });
        }
    }

    /// The log does not show what became of a write whose sender was killed or gave up. A later list does.
    pub fn learn_from_list(&mut self, kind: Kind, listed: &[Value], now: Timestamp) {
        let doubts = self.doubts.values().filter(|(resource, ..)| resource == kind.2);
        for (_, name, from) in doubts.cloned().collect::<Vec<_>>() {
            let live = listed.iter().find(|object| name_of(object) == name);
            let named = self.lives.iter_mut().filter(|(key, _)| key[0] == kind.2 && key[2] == name);
            for (_, lives) in named {
                let births: Vec<Span> =
                    lives.values().filter_map(|life| Some(life.versions.first()?.written)).collect();
                let to = births
                    .iter()
                    .filter(|birth| birth.from > from)
                    .map(|birth| birth.to)
                    .min()
                    .unwrap_or(now);
                let is_gone = |uid: &str| live.is_none_or(|live| live["metadata"]["uid"] != uid);
                for (_, life) in lives.iter_mut().filter(|(uid, _)| is_gone(uid)) {
                    // A later write that changed nothing repeats a rank, and may have taken effect first.
                    let earlier = life.versions.iter().filter(|it| it.written.from <= from);
                    let last = earlier.map(|it| it.rank).max();
                    if life.versions.iter().all(|version| Some(version.rank) <= last) {
                        life.ended.get_or_insert(Span { from, to });
                    }
                }
            }
            let is_logged = |live: &&Value| {
                self.present(kind)
                    .any(|it| it["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"])
            };
            if let Some(live) = live.filter(|live| !is_logged(live)) {
                self.note(kind.2, false, live.clone(), Span { from, to: now }, 0);
            }
        }
    }

    /// Every object that there has been, with its resource.
    pub fn all_lives(&self) -> impl Iterator<Item = (&str, &Life)> {
        let lives = self.lives.iter().flat_map(|(key, lives)| lives.values().map(|life| (&*key[0], life)));
        lives.filter(|(_, life)| !life.versions.is_empty())
    }

    pub fn lives(&self, kind: Kind) -> impl Iterator<Item = &Life> {
        self.all_lives().filter(move |(resource, _)| *resource == kind.2).map(|(_, life)| life)
    }

    /// The highest resourceVersion that the kind's objects surely had by then.
    pub fn revision_before(&self, kind: Kind, time: Timestamp) -> u64 {
        let versions = self.lives(kind).flat_map(|life| &life.versions);
        versions
            .filter(|version| version.written.to < time)
            .map(|version| version.rank / 2)
            .max()
            .unwrap_or(0)
    }

    /// The objects that the log has not seen go, as they last were.
    pub fn present(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.lives(kind).filter(|life| life.ended.is_none()).map(Life::latest)
    }

    pub fn named(&self, key: [&str; 3]) -> impl Iterator<Item = &Life> + Clone + use<'_> {
        self.lives.get(&key.map(str::to_owned)).into_iter().flat_map(BTreeMap::values)
    }

    /// The object as a guarded write had read it.
    pub fn read_by(&self, write: &Request) -> Option<&Value> {
        let (target, [uid, version]) = (&write.target, write.guard());
        let namespace = if target.resource == api::NAMESPACE.2 { "" } else { &target.namespace };
        let life =
            self.lives.get(&[&*target.resource, namespace, &target.name].map(str::to_owned))?.get(uid)?;
        let is_it =
            |it: &&Version| it.rank.is_multiple_of(2) && it.object["metadata"]["resourceVersion"] == version;
        let unlogged = || life.versions.iter().rfind(|it| it.rank < version.parse().unwrap_or(0) * 2);
        life.versions
            .iter()
            .find(is_it)
            .or_else(|| unlogged().filter(|it| it.rank % 2 == 1))
            .map(|it| &it.object)
    }

    /// Whether `holds` may have been true at some time in the span. It is given null for no object.
    pub fn maybe(&self, key: [&str; 3], span: Span, holds: impl Fn(&Value) -> bool) -> bool {
        // A later object of the name shows that the earlier ones have gone, even if the write that ended one was cut off.
        let birth = |life: &Life| life.versions.first().map(|it| it.written);
        let latest = self.named(key).filter_map(birth).filter(|it| it.to < span.from).map(|it| it.from).max();
        let lives = self.named(key).filter(|life| birth(life).is_none_or(|it| Some(it.to) >= latest));
        let is_doubtful = |(resource, name, since): &(String, String, Timestamp)| {
            let is_outdated = |it: &Version| *since < it.written.from && it.written.to < span.from;
            let is_about_it = resource == key[0] && (name.is_empty() || name == key[2]);
            is_about_it
                && *since <= span.to
                && !lives.clone().any(|life| life.versions.first().is_some_and(is_outdated))
        };
        lives.clone().flat_map(|life| life.during(span)).any(&holds)
            || (holds(&Value::Null) && !lives.clone().any(|life| life.outlasts(span)))
            || self.doubts.values().any(is_doubtful)
    }

    /// Whether `holds` was true all through the span.
    pub fn surely(&self, key: [&str; 3], span: Span, holds: impl Fn(&Value) -> bool) -> bool {
        !self.maybe(key, span, |object| !holds(object))
    }
}
