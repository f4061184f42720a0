//! The management cluster. Every read and write of a decision goes through these two modules.

mod apply;
mod observe;

use std::time::Duration;

use kube::Client;
use unmoor_core::{Key, Kind};

pub(crate) use self::apply::Applied;
use crate::request::{self, Server};

pub(crate) struct Management {
    pub server: Server,
}

impl Management {
    pub fn new(client: Client) -> Self {
        Self { server: Server { client, deadline: Duration::from_secs(15), answer_limit: 512 << 20 } }
    }
}

pub(crate) fn collection(kind: Kind, namespace: &str) -> String {
    request::collection(kind.group(), kind.version(), namespace, kind.plural())
}

pub(crate) fn path(kind: Kind, key: &Key) -> String {
    format!("{}/{}", collection(kind, &key.namespace), request::encode(&key.name))
}
