//! The signals for the watches of origins and Machines: that one is needed, and that its CRD has changed.

use std::collections::BTreeMap;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use unmoor_controllers::{Kind, Provider};
use unmoor_engine::Key;

pub(crate) struct Origins(BTreeMap<Kind, WatchSignals>);

#[derive(Default)]
pub(crate) struct WatchSignals {
    pub needed: CancellationToken,
    pub crd_changed: Notify,
}

/// The kinds that are watched on demand.
pub(crate) fn kinds() -> impl Iterator<Item = Kind> {
    Provider::all().map(Kind::Origin).chain([Kind::Machine])
}

impl Origins {
    pub fn new() -> Self {
        Self(kinds().map(|kind| (kind, WatchSignals::default())).collect())
    }

    pub fn signals(&self, kind: Kind) -> Option<&WatchSignals> {
        self.0.get(&kind)
    }

    pub fn need(&self, kind: Kind) {
        self.0.get(&kind).into_iter().for_each(|signals| signals.needed.cancel());
    }

    pub fn crd_changed(&self, name: &Key) {
        let concerned = self.0.iter().filter(|(kind, _)| kind.crd().as_ref() == Some(name));
        concerned.for_each(|(_, signals)| signals.crd_changed.notify_one());
    }
}
