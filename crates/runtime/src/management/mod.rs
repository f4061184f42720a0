//! The management cluster. Every read and write of a decision goes through `observe` and `apply`.

mod apply;
pub(crate) mod follow;
mod locate;
mod observe;

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use kube::Client;
use unmoor_core::{Kind, Resource};

use crate::request::Server;

/// How many of one step's requests are in flight at once.
const AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Management {
    pub server: Server,
    /// The kinds whose CRDs decide the version, as last located.
    located: Arc<DashMap<Kind, Resource>>,
}

impl Management {
    pub fn new(client: Client) -> Self {
        Self {
            server: Server {
                client,
                deadline: Duration::from_secs(15),
                answer_limit: 512 << 20,
                impersonate: None,
            },
            located: Arc::default(),
        }
    }

    /// The same, with less patience for each request.
    pub fn hurried(&self, deadline: Duration) -> Self {
        Self { server: Server { deadline, ..self.server.clone() }, ..self.clone() }
    }
}
