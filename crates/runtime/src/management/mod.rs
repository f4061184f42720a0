//! The management cluster. Every read and write of a decision goes through `observe` and `apply`.

mod apply;
pub(crate) mod follow;
mod list;
mod locate;
mod observe;

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use jiff::Timestamp;
use kube::Client;
use unmoor_core::{Contact, Facts, Freshness, Kind, Resource, Rest, Step};

use crate::cache::Cache;
use crate::request::{MANAGEMENT, Server};
use crate::{clock, workload};

/// How many of one step's requests are in flight at once.
const AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Management {
    pub server: Server,
    /// The kinds whose CRDs decide the version, as last located.
    located: Arc<DashMap<Kind, Resource>>,
    /// It only tells how a list is best made.
    cache: Option<Arc<Cache>>,
}

impl Management {
    pub fn new(client: Client) -> Self {
        Self {
            server: Server {
                role: MANAGEMENT,
                client,
                deadline: Duration::from_secs(15),
                answer_limit: 512 << 20,
                impersonate: None,
            },
            located: Arc::default(),
            cache: None,
        }
    }

    pub fn beside(self, cache: Arc<Cache>) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Takes steps on live reads until the question has its answer, or has failed.
    pub async fn ask<T>(
        &self,
        mut question: impl FnMut(&Facts, Timestamp) -> Result<T, Step>,
    ) -> Result<T, String> {
        let mut facts = Facts::beginning(clock::now());
        facts.start_over(Freshness::Live);
        loop {
            match question(&facts, clock::now()) {
                Ok(answer) => return Ok(answer),
                Err(Step::Observe(queries)) => self.observe(queries, &mut facts).await,
                Err(Step::Apply(writes)) => self.apply(writes, &mut facts).await,
                Err(Step::Rest(Rest { failure: Some(cause), .. })) => return Err(cause),
                Err(Step::Contact(contact @ (Contact::Probe(_) | Contact::Inspect(..)))) => {
                    Box::pin(workload::read_once(&contact, &mut facts)).await;
                }
                Err(Step::Confirm | Step::Contact(_) | Step::Rest(_)) => {
                    return Err("only the controller can do that".to_owned());
                }
            }
        }
    }

    /// The same, with less patience for each request.
    pub fn hurried(&self, deadline: Duration) -> Self {
        Self { server: Server { deadline, ..self.server.clone() }, ..self.clone() }
    }
}
