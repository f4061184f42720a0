//! Records when a watch showed each object terminating, and gone.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use unmoor_e2e::api::{self, Kind};

use crate::fleet::Fleet;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Phase {
    Terminating,
    Gone,
}

pub struct DeletionTimes {
    seen: watch::Receiver<HashMap<(String, Phase), Instant>>,
    _task: AbortOnDropHandle<Result<()>>,
}

impl DeletionTimes {
    /// Watches the object with this name or, if the name is empty, all objects in the fleet's namespace.
    pub async fn of(fleet: &Fleet<'_>, kind: Kind, name: &str) -> Result<Self> {
        let objects = fleet.objects(kind).api;
        let now =
            objects.list_metadata(&ListParams::default().fields("metadata.name=none").match_any()).await?;
        let selector = if name.is_empty() { String::new() } else { format!("metadata.name={name}") };
        let version = now.metadata.resource_version.unwrap_or_default();
        let mut events =
            objects.watch_metadata(&WatchParams::default().fields(&selector), &version).await?.boxed();
        let (sender, seen) = watch::channel(HashMap::new());
        let task = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let key = match event? {
                    WatchEvent::Deleted(object) => (object.name_any(), Phase::Gone),
                    WatchEvent::Modified(object) if object.metadata.deletion_timestamp.is_some() => {
                        (object.name_any(), Phase::Terminating)
                    }
                    _ => continue,
                };
                sender.send_modify(|seen| _ = seen.entry(key).or_insert_with(Instant::now));
            }
            Ok(())
        });
        Ok(Self { seen, _task: AbortOnDropHandle::new(task) })
    }

    pub async fn when(&self, name: &str, phase: Phase) -> Result<Instant> {
        let (mut seen, wanted) = (self.seen.clone(), (name.to_owned(), phase));
        let wait = tokio::time::timeout(api::TIMEOUT, seen.wait_for(|seen| seen.contains_key(&wanted)));
        Ok(wait.await.with_context(|| format!("gave up waiting for {name} to go"))??[&wanted])
    }

    pub async fn until_gone(&self, names: &[String]) -> Result<()> {
        for name in names {
            self.when(name, Phase::Gone).await?;
        }
        Ok(())
    }
}
