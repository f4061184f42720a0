//! One request to an API server, with a deadline and a bound on the answer.
//!
//! kube builds the requests, but its `Api` does not send them: it reads an answer of any size, and logs a body that
//! does not decode, which may be a Secret.

use std::time::Duration;

use http::{HeaderValue, header};
use http_body_util::{BodyExt, Collected, Limited};
use kube::Client;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::request::Error as BuildError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use unmoor_controllers::Write;
use unmoor_engine::{Change, Key, Preconditions, RequestError, Resource};

use super::error::{ApiError, refusal};
use super::path::collection;
use super::user_agent;
use crate::error::chain;
use crate::{clock, telemetry};

pub(crate) const FIELD_MANAGER: &str = "unmoor";

const PAGE_SIZE: u32 = 250;
const MOST_PAGES: usize = 1000;
/// A page of a list may have this many bytes, whatever the limit on other answers.
const PAGE_LIMIT: usize = 16 << 20;
/// How many times its limit an answer may take once it is decoded.
const INFLATION: usize = 8;
/// How often a workload cluster's "too many requests" is waited out, and for how long at most each time.
const MOST_THROTTLES: usize = 5;
const LONGEST_THROTTLE: Duration = Duration::from_secs(10);

type Request = http::Request<Vec<u8>>;

/// One page of a list. Its items are decoded one at a time, because decoded they take many times the room.
#[derive(Deserialize)]
struct Page {
    kind: String,
    #[serde(default)]
    metadata: Value,
    items: Option<Vec<Box<RawValue>>>,
}

/// How much of each object is read.
#[derive(Clone, Copy)]
pub(crate) enum Detail {
    Whole,
    Metadata,
}

impl Detail {
    pub fn whole_if(is_needed: bool) -> Self {
        if is_needed { Self::Whole } else { Self::Metadata }
    }
}

/// A client with the limits that apply to each of its requests.
#[derive(Clone)]
pub(crate) struct Server {
    pub client: Client,
    pub deadline: Duration,
    is_management: bool,
    answer_limit: usize,
    /// The user whose rights apply in place of our own.
    impersonate: Option<String>,
}

impl Server {
    pub fn management(client: Client) -> Self {
        let deadline = Duration::from_secs(15);
        Self { client, deadline, is_management: true, answer_limit: 512 << 20, impersonate: None }
    }

    /// Someone else chose this server, so it gets little time and little memory.
    pub fn workload(client: Client) -> Self {
        let deadline = Duration::from_secs(10);
        Self { client, deadline, is_management: false, answer_limit: 4 << 20, impersonate: None }
    }

    /// The same server, with this deadline for each request.
    pub fn with_timeout(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// The same server, with this ServiceAccount's rights.
    pub fn as_account(&self, account: &Key) -> Self {
        let user = format!("system:serviceaccount:{}:{}", account.namespace, account.name);
        Self { impersonate: Some(user), ..self.clone() }
    }

    /// The error to show. Only the management cluster's answers to unmoor's own account are repeated.
    pub fn describe(&self, failure: &ApiError) -> RequestError {
        let is_own = self.is_management && self.impersonate.is_none();
        RequestError::new(failure.kind(), if is_own { failure.to_string() } else { failure.redacted() })
    }

    /// Reads a path that is no object, such as `/version`.
    pub async fn get_path(&self, path: &str) -> Result<Value, ApiError> {
        self.get_as(path, "application/json").await
    }

    pub async fn get_as(&self, path: &str, media_type: &str) -> Result<Value, ApiError> {
        let request = http::Request::get(path).header(header::ACCEPT, media_type).body(Vec::new());
        self.send(request.map_err(BuildError::BuildRequest)?).await
    }

    pub async fn get(&self, resource: &Resource, key: &Key, detail: Detail) -> Result<Value, ApiError> {
        let request = match detail {
            Detail::Whole => collection(resource, &key.namespace).get(&key.name, &GetParams::default()),
            Detail::Metadata => {
                collection(resource, &key.namespace).get_metadata(&key.name, &GetParams::default())
            }
        };
        self.send(request?).await
    }

    /// Hands each item to `take`, so that the caller decides how much is kept. Returns the list's resourceVersion.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        params: ListParams,
        detail: Detail,
        mut take: impl FnMut(Value),
    ) -> Result<Value, ApiError> {
        let decode = |item: &str| serde_json::from_str(item).map(&mut take);
        self.list_undecoded(resource, namespace, params, detail, decode).await
    }

    /// The same with each item as JSON text. The list fails if `take` does.
    pub async fn list_undecoded(
        &self,
        resource: &Resource,
        namespace: &str,
        mut params: ListParams,
        detail: Detail,
        mut take: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<Value, ApiError> {
        let server = Self { answer_limit: self.answer_limit.max(PAGE_LIMIT), ..self.clone() };
        // The server's cache does not page, and kube would drop this version in favour of the limit.
        if params.resource_version.as_deref() != Some("0") {
            params.limit.get_or_insert(PAGE_SIZE);
        }
        for _ in 0..MOST_PAGES {
            let request = match detail {
                Detail::Whole => collection(resource, namespace).list(&params),
                Detail::Metadata => collection(resource, namespace).list_metadata(&params),
            };
            let Page { kind, metadata, items } = server.send_for(request?).await?;
            // Without this check, any JSON would read as an empty list.
            if !kind.ends_with("List") {
                return Err(ApiError::Undecodable);
            }
            for item in items.into_iter().flatten() {
                take(item.get()).or(Err(ApiError::Undecodable))?;
            }
            match metadata["continue"].as_str() {
                None | Some("") => return Ok(metadata["resourceVersion"].clone()),
                Some(token) => params.continue_token = Some(token.to_owned()),
            }
        }
        Err(ApiError::Undecodable)
    }

    pub async fn create(
        &self,
        resource: &Resource,
        namespace: &str,
        object: &Value,
    ) -> Result<Value, ApiError> {
        self.send(collection(resource, namespace).create(&post_params(), object.to_string().into())?).await
    }

    pub async fn replace(&self, resource: &Resource, key: &Key, object: &Value) -> Result<Value, ApiError> {
        let objects = collection(resource, &key.namespace);
        self.send(objects.replace(&key.name, &post_params(), object.to_string().into())?).await
    }

    /// Has the server validate a new object, or a new spec for one that exists, without storing it.
    pub async fn dry_run(
        &self,
        resource: &Resource,
        key: &Key,
        object: &Value,
        exists: bool,
    ) -> Result<Value, ApiError> {
        let objects = collection(resource, &key.namespace);
        let request = if exists {
            let operations = json!([{ "op": "add", "path": "/spec", "value": object["spec"] }]);
            let patch =
                Patch::<()>::Json(serde_json::from_value(operations).map_err(BuildError::SerializeBody)?);
            objects.patch(&key.name, &PatchParams::default().dry_run(), &patch)
        } else {
            objects.create(&PostParams { dry_run: true, ..post_params() }, object.to_string().into())
        };
        self.send(request?).await
    }

    /// Sends a decision's write, with its preconditions.
    pub async fn apply(&self, write: &Write) -> Result<Value, ApiError> {
        let Key { namespace, name } = write.key();
        let objects = collection(write.resource(), namespace);
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let request = match write.change() {
            Change::Create(object) => objects.create(&post_params(), object.as_str().into()),
            Change::Set(read, values) => objects.patch(
                name,
                &params,
                &patch(read, values.iter().map(|(at, value)| (*at, value.decode())))?,
            ),
            Change::Status(read, status) => objects.patch_subresource(
                "status",
                name,
                &params,
                &patch(read, [("/status", status.clone())])?,
            ),
            Change::Delete(read) => objects.delete(name, &delete_params(read)),
        };
        self.send(request?).await
    }

    async fn send(&self, request: Request) -> Result<Value, ApiError> {
        self.send_for(request).await.map(Value::Object)
    }

    /// A server that throttles a request has not acted on it, so even a write can be sent again.
    async fn send_for<T: DeserializeOwned>(&self, mut request: Request) -> Result<T, ApiError> {
        if let Some(user) = &self.impersonate {
            let user = HeaderValue::try_from(user).map_err(|error| BuildError::BuildRequest(error.into()))?;
            request.headers_mut().insert("Impersonate-User", user);
        }
        request.headers_mut().extend(user_agent::current().map(|agent| (header::USER_AGENT, agent)));
        let mut throttles = 0;
        loop {
            let answer = tokio::time::timeout(self.deadline, self.exchange(request.clone())).await;
            let answer = answer.unwrap_or(Err(ApiError::Timeout));
            let role = if self.is_management { "management" } else { "workload" };
            telemetry::requested(
                role,
                request.method(),
                answer.as_ref().map_or_else(ApiError::code, |_| Some(200)),
            );
            match answer {
                Err(ApiError::Throttled(pause)) if throttles < MOST_THROTTLES => {
                    tokio::time::sleep(pause).await
                }
                answer => return answer,
            }
            throttles += 1;
        }
    }

    async fn exchange<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        let sent = clock::local();
        let response = self.client.send(request.map(Into::into)).await;
        let response = response.map_err(|error| ApiError::Transport(chain(&error)))?;
        let status = response.status();
        // An error may be a proxy's, with a clock of its own.
        if self.is_management && status.is_success() {
            clock::learn(sent, response.headers());
        }
        if !self.is_management && status == http::StatusCode::TOO_MANY_REQUESTS {
            return Err(ApiError::Throttled(retry_after(response.headers())));
        }
        let body = Limited::new(response.into_body(), self.answer_limit).collect().await;
        let (body, limit) =
            (body.map(Collected::to_bytes).unwrap_or_default(), self.answer_limit.saturating_mul(INFLATION));
        if status.is_success() {
            decode(&body, limit).ok_or(ApiError::Undecodable)
        } else {
            Err(refusal(status, &decode(&body, limit).unwrap_or_default()))
        }
    }
}

/// Eight bytes of JSON can be a map of 640 in memory, so the size of an answer alone bounds little.
fn decode<T: DeserializeOwned>(bytes: &[u8], memory_limit: usize) -> Option<T> {
    const MAP: usize = 640;
    let weight = |pair: &[u8]| match pair {
        [b'{', b'}'] => 0,
        [b'{', _] => MAP,
        [b'[', _] => 128,
        [b',', _] => 64,
        _ => 0,
    };
    let fits = bytes.len().saturating_mul(MAP) <= memory_limit
        || bytes.windows(2).map(weight).sum::<usize>() <= memory_limit;
    fits.then(|| serde_json::from_slice(bytes).ok())?
}

fn retry_after(headers: &http::HeaderMap) -> Duration {
    let seconds = headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(1)).min(LONGEST_THROTTLE)
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() }
}

/// Without the Background policy, a Job's Pods would be orphaned.
fn delete_params(read: &Preconditions) -> DeleteParams {
    let (uid, resource_version) = (Some(read.uid.clone()), Some(read.resource_version.clone()));
    DeleteParams::background().preconditions(kube::api::Preconditions { uid, resource_version })
}

/// A JSON patch, because a merge patch would drop the nulls in a chart's values. The server compares
/// the UID and the resourceVersion in the result with its own, and answers 409 if they differ.
fn patch<'a>(
    read: &Preconditions,
    values: impl IntoIterator<Item = (&'a str, Value)>,
) -> Result<Patch<()>, BuildError> {
    let guards =
        [("/metadata/uid", json!(read.uid)), ("/metadata/resourceVersion", json!(read.resource_version))];
    let values = guards.into_iter().chain(values);
    let operations = values.map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
    serde_json::from_value(operations.collect()).map(Patch::Json).map_err(BuildError::SerializeBody)
}
