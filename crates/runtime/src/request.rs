//! One request to an API server, with a deadline and a bound on the answer.

use std::error::Error;
use std::time::Duration;

use http::{Method, header};
use http_body_util::{BodyExt, Limited};
use kube::Client;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

pub(crate) const JSON: &str = "application/json";
pub(crate) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub(crate) const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Why a request brought no object.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The API server itself said that a named object does not exist. A proxy's 404 page, or the
    /// 404 of a kind that is not served, is not this.
    #[error("{message}")]
    NotFound { name: String, message: String },
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("no answer in time")]
    Timeout,
    #[error("the answer is not JSON, or is too large")]
    Garbled,
    #[error("{0}")]
    Transport(String),
}

impl Failure {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::NotFound { .. } => Some(404),
            Self::Refused { code, .. } => Some(*code),
            Self::Timeout | Self::Garbled | Self::Transport(_) => None,
        }
    }

    pub fn is_absence_of(&self, wanted: &str) -> bool {
        matches!(self, Self::NotFound { name, .. } if name == wanted)
    }
}

/// A client with the limits that apply to each of its requests.
#[derive(Clone)]
pub(crate) struct Server {
    pub client: Client,
    pub deadline: Duration,
    pub answer_limit: usize,
}

impl Server {
    pub async fn get(&self, path: &str, accept: &str) -> Result<Value, Failure> {
        self.send(http::Request::get(path).header(header::ACCEPT, accept), Vec::new()).await
    }

    /// Hands each item of a list to `take`, so that the caller decides how much is kept. `path` must
    /// have a query already.
    pub async fn list(&self, path: &str, accept: &str, mut take: impl FnMut(Value)) -> Result<(), Failure> {
        const MOST_PAGES: usize = 1000;
        let mut next = String::new();
        for _ in 0..MOST_PAGES {
            let mut page = self.get(&format!("{path}&limit=250&continue={}", encode(&next)), accept).await?;
            // Without this, any JSON would read as an empty list.
            if !page["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
                return Err(Failure::Garbled);
            }
            if let Value::Array(more) = page["items"].take() {
                more.into_iter().for_each(&mut take);
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(()),
                Some(token) => token.clone_into(&mut next),
            }
        }
        Err(Failure::Garbled)
    }

    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<Value, Failure> {
        let content = if method == Method::PATCH { "application/json-patch+json" } else { JSON };
        let request = http::Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content);
        self.send(request, body.to_string().into_bytes()).await
    }

    // kube's own helpers would log a body that does not decode, and that may be a Secret.
    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Value, Failure> {
        let exchange = async {
            let request =
                request.body(Body::from(body)).map_err(|error| Failure::Transport(chain(&error)))?;
            let response =
                self.client.send(request).await.map_err(|error| Failure::Transport(chain(&error)))?;
            let status = response.status();
            let body = Limited::new(response.into_body(), self.answer_limit).collect().await;
            let json = body.ok().and_then(|body| serde_json::from_slice::<Value>(&body.to_bytes()).ok());
            if status.is_success() {
                json.filter(Value::is_object).ok_or(Failure::Garbled)
            } else {
                Err(refusal(status, &json.unwrap_or_default()))
            }
        };
        tokio::time::timeout(self.deadline, exchange).await.unwrap_or(Err(Failure::Timeout))
    }
}

fn refusal(status: http::StatusCode, answer: &Value) -> Failure {
    let message = answer["message"].as_str().map_or_else(|| format!("HTTP {status}"), str::to_owned);
    match answer["details"]["name"].as_str() {
        Some(name) if status == 404 && answer["reason"] == "NotFound" => {
            Failure::NotFound { name: name.to_owned(), message }
        }
        _ => Failure::Refused { code: status.as_u16(), message },
    }
}

/// `text` as one segment of a path, or one value of a query.
pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The path of a collection.
pub(crate) fn collection(group: &str, version: &str, namespace: &str, plural: &str) -> String {
    let api = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", encode(group)) };
    let scope =
        if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", encode(namespace)) };
    format!("{api}/{}{scope}/{}", encode(version), encode(plural))
}

/// An error with its causes, each said once.
pub(crate) fn chain(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use http::StatusCode;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_api_servers_word_on_that_very_name_is_absence() {
        let absent = |answer| refusal(StatusCode::NOT_FOUND, &answer).is_absence_of("cni");
        assert!(absent(json!({ "reason": "NotFound", "details": { "name": "cni" } })));
        assert!(!absent(json!({ "reason": "NotFound", "details": { "name": "fleet" } })));
        assert!(!absent(json!({ "reason": "NotFound", "details": {} })));
        assert!(!absent(Value::Null));
    }

    #[test]
    fn a_name_cannot_change_the_path() {
        assert_eq!(collection("", "v1", "a/../b?c", "secrets"), "/api/v1/namespaces/a%2F..%2Fb%3Fc/secrets");
    }
}
