//! The controller's Lease.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;
use unmoor_core::desk::lease;
use unmoor_core::{Key, Settings};

use crate::management::Management;
use crate::request::{Failure, JSON, Server, member};

const DURATION: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(5);
const REQUEST_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Lease {
    server: Server,
    key: Key,
    identity: String,
    flags: String,
}

impl Lease {
    pub fn new(management: &Management, settings: &Settings) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "unmoor".to_owned());
        Self {
            server: management.hurried(REQUEST_DEADLINE).server,
            key: Key::new(&settings.namespace, lease::NAME),
            identity: format!("{host}_{:x}", Timestamp::now().as_nanosecond()),
            flags: lease::describe(settings),
        }
    }

    async fn write(&self, holder: &str) -> Result<(), Failure> {
        let path = member(&lease::resource(), &self.key);
        let version = match self.server.get(&path, JSON).await {
            Err(failure) if failure.is_absence_of(&self.key.name) => None,
            answer => Some(answer?["metadata"]["resourceVersion"].take()),
        };
        let metadata = json!({
            "name": self.key.name,
            "resourceVersion": version,
            "labels": { lease::LABEL.0: lease::LABEL.1 },
            "annotations": { lease::FLAGS: self.flags },
        });
        let spec = json!({ "holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": MicroTime(Timestamp::now()) });
        self.server.write(Method::PUT, &path, &json!({ "metadata": metadata, "spec": spec })).await.map(drop)
    }

    /// Only the operator's commands depend on it, so a failure stops nothing.
    pub async fn renew(&self) {
        if let Err(failure) = self.write(&self.identity).await {
            tracing::error!("cannot renew the Lease {}: {failure}", self.key);
        }
    }

    pub async fn keep(self) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            self.renew().await;
        }
    }

    pub async fn release(&self) {
        if let Err(failure) = self.write("").await {
            tracing::error!("cannot release the Lease {}: {failure}", self.key);
        }
    }
}
