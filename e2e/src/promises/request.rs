//! One request, from the lines of an audit log.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{items, text};
use crate::sandbox::audit::Subject;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    #[serde(rename = "auditID")]
    pub id: String,
    pub(super) stage: String,
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    pub user_agent: String,
    #[serde(rename = "objectRef")]
    pub target: Target,
    #[serde(rename = "requestReceivedTimestamp")]
    pub received: Timestamp,
    stage_timestamp: Timestamp,
    response_status: Value,
    #[serde(rename = "requestObject")]
    pub sent: Value,
    #[serde(rename = "responseObject")]
    pub answer: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Target {
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

impl Request {
    pub fn parse(line: &str) -> Result<Self> {
        Ok(serde_json::from_str(line)?)
    }

    /// A write took effect between its arrival and this.
    pub fn answered(&self) -> Option<Timestamp> {
        (self.stage == "ResponseComplete").then_some(self.stage_timestamp)
    }

    pub fn code(&self) -> Option<u64> {
        self.response_status["code"].as_u64()
    }

    pub fn succeeded(&self) -> bool {
        self.code().is_some_and(|code| code < 300)
    }

    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch") && !self.uri.contains("dryRun")
    }

    /// `None` unless the controller made it.
    pub fn subject(&self) -> Option<Subject> {
        Subject::of(&self.user_agent)
    }

    /// What a JSON patch sets at this path, or null.
    pub fn sets(&self, path: &str) -> &Value {
        items(&self.sent).iter().find(|step| step["path"] == path).map_or(&Value::Null, |step| &step["value"])
    }

    /// The UID and the resourceVersion that it is conditional on. One that is missing is empty.
    pub fn guard(&self) -> [&str; 2] {
        ["uid", "resourceVersion"].map(|field| match &*self.verb {
            "delete" => text(&self.sent["preconditions"][field]),
            _ => text(self.sets(&format!("/metadata/{field}"))),
        })
    }
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} at {} by {}", self.verb, self.uri, self.received, self.user_agent)
    }
}
