//! The workload cluster.

use serde_json::{Value, json};

use super::{CLUSTER, World, finalizers};
use crate::*;

impl World {
    /// What `installed` calls a release.
    pub(super) fn place(&self, cluster: &str, is_remote: bool, release: &str) -> String {
        match self.identity {
            Some(other) if is_remote && other != "first" => format!("{other}/{release}"),
            _ if cluster == CLUSTER || !is_remote => release.to_owned(),
            _ => format!("{cluster}/{release}"),
        }
    }

    pub(super) fn sighting(&self, cluster: Option<&str>, object: &RemoteObject) -> Read<Sighting> {
        let (RemoteObject::HelmRecord(key) | RemoteObject::Object(_, key)) = object;
        let place = self.place(cluster.unwrap_or_default(), cluster.is_some(), &key.name);
        match object {
            _ if self.unreadable.contains(&Kind::Other) || (cluster.is_some() && self.identity.is_none()) => {
                Read::Unknown("HTTP 403".into())
            }
            _ if self.installed.contains(&place) => Read::Present(Sighting::default()),
            RemoteObject::Object(..) if self.stuck.contains(&place) => Read::Present(Sighting {
                finalizers: vec!["example.org/stuck".into()],
                deletion_timestamp: Some(self.now.to_string()),
                ..Sighting::default()
            }),
            _ => Read::Absent,
        }
    }

    pub fn probe(&self) -> Result<Probe, ProbeFailure> {
        match self.identity {
            None => Err(ProbeFailure::Unreachable("dead".into())),
            Some("locked") => Err(ProbeFailure::Unauthorized("HTTP 401".into())),
            Some(uid) => {
                Ok(Probe { identity: uid.into(), version: Some("v1.34.3".into()), ready_nodes: Some(3) })
            }
        }
    }

    /// Adds an object in the namespace `shop`, whose UID is its kind and name.
    pub fn load(&mut self, kind: CargoKind, name: &str, mut object: Value) {
        let namespace = if kind == CargoKind::Volume { "" } else { "shop" };
        let metadata = json!({ "name": name, "namespace": namespace, "uid": format!("{kind:?} {name}"), "resourceVersion": "1" });
        let mut whole = json!({ "metadata": metadata });
        super::merge(&mut whole, object.take());
        self.cargo.push((kind, whole));
    }

    pub fn contact(&mut self, contact: &Contact, facts: &mut Facts) {
        assert_eq!(facts.freshness(), Freshness::Live);
        self.contacts += 1;
        match contact {
            Contact::Probe(permit) => facts.probed(permit, self.probe()),
            Contact::Inspect(permit, objects) => objects
                .iter()
                .for_each(|it| facts.inspected(it.clone(), self.sighting(Some(&permit.cluster().name), it))),
            Contact::List(_, kind) => {
                let listed = self
                    .cargo
                    .iter()
                    .filter(|(of, _)| of == kind)
                    .filter_map(|(_, object)| kind.decode(object));
                facts.listed_cargo(
                    *kind,
                    self.probe().map(|_| listed.collect()).or(Err("no answer in time".into())),
                );
            }
            Contact::Delete(_, deletions) => {
                deletions.iter().for_each(|deletion| facts.jettisoned(deletion, self.jettison(deletion)))
            }
        }
    }

    fn jettison(&mut self, deletion: &Jettison) -> Option<String> {
        let at = self.cargo.iter().position(|(kind, object)| {
            *kind == deletion.kind && object["metadata"]["uid"] == *deletion.guard.uid
        })?;
        let (now, (_, object)) = (self.second(), &mut self.cargo[at]);
        match finalizers(object).is_empty() {
            _ if object["refuses"] == true => return Some("HTTP 403".into()),
            true => _ = self.cargo.remove(at),
            false => object["metadata"]["deletionTimestamp"] = now,
        }
        None
    }
}
