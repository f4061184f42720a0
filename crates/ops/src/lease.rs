//! The controller's Lease, which says that it runs, and with which flags.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use unmoor_api::Selector;
use unmoor_controllers::prelude::*;
use unmoor_controllers::{Provider, Settings, ShardScope};
use unmoor_engine::{Resource, Selection};

use crate::unread::Unread;

/// The name of a shard's Lease, in the controller's namespace.
pub fn name(shard: &ShardScope) -> String {
    shard.name().map_or("unmoor".to_owned(), |name| format!("unmoor-{name}"))
}

/// The label that commands find the Lease by.
pub const LABEL: (&str, &str) = ("unmoor.dev/controller", "true");
/// The annotation that holds [`describe`].
pub const FLAGS: &str = "unmoor.dev/flags";

pub fn resource() -> Resource {
    Resource::namespaced("coordination.k8s.io", "v1", "Lease", "leases")
}

/// Encodes the controller's flags that a plan depends on.
pub fn describe(settings: &Settings) -> String {
    serde_json::json!(Flags {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        discover: settings.discover.iter().map(|provider| provider.name().to_owned()).collect(),
        discover_selector: settings.discover_selector.clone(),
        allow_cross_namespace_refs: settings.allow_cross_namespace_refs,
    })
    .to_string()
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Flags {
    version: String,
    discover: Vec<String>,
    discover_selector: Selector,
    allow_cross_namespace_refs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum ControllerState {
    /// Its Lease is current.
    Running,
    /// Its Lease has expired or has no holder, or there is none.
    Stopped,
    /// The Leases cannot be read.
    Unknown,
}

pub(crate) struct Controller {
    pub state: ControllerState,
    pub version: String,
    pub settings: Settings,
    /// Whether `settings` came from the Lease, and not from the defaults.
    pub is_known: bool,
    /// The names of the Leases that are held.
    leading: BTreeSet<String>,
}

pub(crate) const NOT_RUNNING: &str =
    "The controller is not running for this namespace, so nothing will change until it is back";

/// When the Lease expires, or `None` if nobody holds it.
pub(crate) fn held_until(lease: &Object) -> Option<Timestamp> {
    let spec = &lease.json()["spec"];
    spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?;
    let duration = SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64()?);
    Some(later(spec["renewTime"].as_str()?.parse().ok()?, duration))
}

impl Controller {
    pub fn read(cx: &Context, unread: &mut Unread) -> Decision<Self> {
        let labels = format!("{}={}", LABEL.0, LABEL.1);
        let leases =
            unread.tolerate(cx.observed.select(&Selection { labels, ..Selection::all(resource(), "") }))?;
        let latest = leases.into_iter().flatten().max_by_key(|lease| held_until(lease));
        let flags = latest.and_then(|lease| serde_json::from_str(lease.annotation(FLAGS)?).ok());
        let Flags { version, discover, discover_selector, allow_cross_namespace_refs } =
            flags.unwrap_or_default();
        // Expiry is judged at the time of the read, since a slow command may have read the Lease many renewals ago.
        let read_at = cx.observed.began().unwrap_or(cx.now);
        let current =
            leases.into_iter().flatten().filter(|lease| held_until(lease).is_some_and(|end| read_at < end));
        let namespaces: BTreeSet<&str> = current.clone().map(Meta::namespace).collect();
        let state = match latest.and_then(held_until) {
            _ if namespaces.len() > 1 => {
                unread.note(format!(
                    "cannot tell which is unmoor's own namespace: its Lease is held in {}",
                    text::some_of(namespaces)
                ));
                ControllerState::Unknown
            }
            Some(end) if read_at < end => ControllerState::Running,
            _ if leases.is_some() => ControllerState::Stopped,
            _ => ControllerState::Unknown,
        };
        let settings = Settings {
            namespace: latest.map_or("unmoor-system", Meta::namespace).to_owned(),
            discover: Provider::all()
                .filter(|provider| discover.iter().any(|name| name == provider.name()))
                .collect(),
            discover_selector,
            allow_cross_namespace_refs,
            ..Settings::default()
        };
        Ok(Self {
            state,
            version,
            settings,
            is_known: state != ControllerState::Unknown && latest.is_some(),
            leading: current.map(|lease| lease.name().to_owned()).collect(),
        })
    }

    /// Call this before listing a preset's Plugins. If the settings are unknown, a preset with a namespaceSelector is
    /// assumed to be in the controller's namespace, since the selector has no effect anywhere else.
    pub fn assume_namespace_of(&mut self, object: &Object) {
        if !self.is_known && object.as_preset().is_some_and(|preset| preset.spec.namespace_selector.is_some())
        {
            object.namespace().clone_into(&mut self.settings.namespace);
        }
    }

    /// Whether the shard of this namespace runs.
    pub fn state_in(&self, cx: &Context, namespace: &str) -> Decision<ControllerState> {
        if self.state != ControllerState::Running || namespace.is_empty() {
            return Ok(self.state);
        }
        let found = catch(cx.observed.object(Kind::Namespace, &Key::global(namespace)))?;
        Ok(if found.is_ok_and(|found| !self.serves(found)) {
            ControllerState::Stopped
        } else {
            ControllerState::Running
        })
    }

    pub fn serves(&self, namespace: Option<&Object>) -> bool {
        self.leading.contains(&name(&ShardScope::of(namespace)))
    }
}

impl ControllerState {
    /// The warning to print, if the controller is stopped.
    pub fn warning(self) -> Option<&'static str> {
        (self == Self::Stopped).then_some(NOT_RUNNING)
    }
}

/// Whether a controller serves this namespace.
pub fn controller_state(cx: &Context, namespace: &str) -> Decision<ControllerState> {
    Controller::read(cx, &mut Unread::default())?.state_in(cx, namespace)
}
