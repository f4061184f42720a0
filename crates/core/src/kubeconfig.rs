//! Reading a kubeconfig from someone who is not trusted.
//!
//! Only allowlisted fields of the current context are taken, and any other field there is an error,
//! because Flux reads the same file and must reach the same cluster as the same user. An error is
//! made of this file's own words, so it cannot carry the kubeconfig's contents.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use serde_json::{Map, Value};

use crate::file;

/// All that a client for a workload cluster is built from.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// An HTTPS URL.
    pub server: Uri,
    /// The name to expect in the server's certificate, if it is not the URL's host.
    pub tls_server_name: Option<String>,
    /// PEM certificates to trust in place of the system's.
    pub authority: Option<Vec<u8>>,
    /// A bearer token that is a valid header value.
    pub token: Option<String>,
    /// A PEM client certificate and its key.
    pub certificate: Option<(Vec<u8>, Vec<u8>)>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// What is wrong with a kubeconfig, and what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Invalid {
    #[error("it is over 1 MiB; keep only the current context (kubectl config view --minify --flatten)")]
    TooLarge,
    #[error("it is not a YAML or JSON mapping; store the file as it is, without encoding it again")]
    Malformed,
    #[error("it has no current-context; set one (kubectl config use-context)")]
    NoCurrentContext,
    #[error("the current {0} must be defined exactly once")]
    Undefined(&'static str),
    #[error("it uses {0}, which would run a program; use a ServiceAccount token or a client certificate")]
    Runs(&'static str),
    #[error(
        "it uses {0}, which is a file path; inline the contents (kubectl config view --minify --flatten)"
    )]
    ReadsFile(&'static str),
    #[error("it uses {0}, which is not allowed; remove that")]
    Forbidden(&'static str),
    #[error("its server must be an https:// URL with no credentials or query")]
    NotHttps,
    #[error("its {0} must be {1}")]
    Field(&'static str, &'static str),
    #[error("its user needs a token, or both client-certificate-data and client-key-data")]
    NoCredentials,
}

type Cause = fn(&'static str) -> Invalid;

const REFUSED: [(&str, Cause); 14] = [
    ("exec", Invalid::Runs),
    ("auth-provider", Invalid::Runs),
    ("tokenFile", Invalid::ReadsFile),
    ("client-certificate", Invalid::ReadsFile),
    ("client-key", Invalid::ReadsFile),
    ("certificate-authority", Invalid::ReadsFile),
    ("insecure-skip-tls-verify", Invalid::Forbidden),
    ("proxy-url", Invalid::Forbidden),
    ("username", Invalid::Forbidden),
    ("password", Invalid::Forbidden),
    ("as", Invalid::Forbidden),
    ("as-uid", Invalid::Forbidden),
    ("as-groups", Invalid::Forbidden),
    ("as-user-extra", Invalid::Forbidden),
];
const CLUSTER_FIELDS: [&str; 5] =
    ["server", "tls-server-name", "certificate-authority-data", "disable-compression", "extensions"];
const USER_FIELDS: [&str; 4] = ["token", "client-certificate-data", "client-key-data", "extensions"];

type Fields = Map<String, Value>;

pub(crate) fn parse(bytes: &[u8]) -> Result<Credentials, Invalid> {
    let config = document(bytes)?;
    let current =
        config.get("current-context").filter(|name| is_set(name)).ok_or(Invalid::NoCurrentContext)?;
    let context = entry(&config, "context", Some(current))?;
    let cluster = allowed(entry(&config, "cluster", context.get("cluster"))?, &CLUSTER_FIELDS)?;
    let user = allowed(entry(&config, "user", context.get("user"))?, &USER_FIELDS)?;

    let server = server(cluster)?;
    let token = string(user, "token")?;
    if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(Invalid::Field("token", "printable ASCII, with no newline or space"));
    }
    let certificate = match (data(user, "client-certificate-data")?, data(user, "client-key-data")?) {
        (Some(certificate), Some(key)) => Some((certificate, key)),
        (None, None) if token.is_some() => None,
        _ => return Err(Invalid::NoCredentials),
    };
    Ok(Credentials {
        server,
        tls_server_name: string(cluster, "tls-server-name")?.map(str::to_owned),
        authority: data(cluster, "certificate-authority-data")?,
        token: token.map(str::to_owned),
        certificate,
    })
}

/// The first document, which is the one that Flux reads.
pub(crate) fn document(bytes: &[u8]) -> Result<Fields, Invalid> {
    if bytes.len() > file::FILE_LIMIT {
        return Err(Invalid::TooLarge);
    }
    let first = file::decode(bytes).and_then(|text| file::documents(&text).ok()?.into_iter().next());
    match first {
        Some(Value::Object(config)) => Ok(config),
        _ => Err(Invalid::Malformed),
    }
}

/// The line at which it stops being YAML.
pub(crate) fn malformed_at(bytes: &[u8]) -> Option<u64> {
    let text = file::decode(bytes).filter(|text| text.len() <= file::FILE_LIMIT)?;
    Some(serde_saphyr::from_multiple::<Value>(&text).err()?.location()?.line())
}

/// The body of the one named entry in `contexts`, `clusters` or `users`.
pub(crate) fn entry<'a>(
    config: &'a Fields,
    what: &'static str,
    name: Option<&Value>,
) -> Result<&'a Fields, Invalid> {
    let entries = config.get(&format!("{what}s")).and_then(Value::as_array).into_iter().flatten();
    let mut named = entries.filter(|entry| name.is_some() && entry.get("name") == name);
    match (named.next(), named.next()) {
        (Some(entry), None) => entry[what].as_object().ok_or(Invalid::Undefined(what)),
        _ => Err(Invalid::Undefined(what)),
    }
}

fn allowed<'a>(fields: &'a Fields, allowlist: &[&str]) -> Result<&'a Fields, Invalid> {
    let Some((field, _)) =
        fields.iter().find(|(field, value)| is_set(value) && !allowlist.contains(&field.as_str()))
    else {
        return Ok(fields);
    };
    let known = REFUSED.iter().find(|(name, _)| name == field);
    Err(known.map_or(Invalid::Forbidden("an unknown field in its cluster or user"), |(name, why)| why(name)))
}

/// Tools write unused fields as null, false or empty.
fn is_set(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false)) && value != ""
}

fn string<'a>(fields: &'a Fields, name: &'static str) -> Result<Option<&'a str>, Invalid> {
    let value = fields.get(name).filter(|value| is_set(value));
    value.map(|value| value.as_str().ok_or(Invalid::Field(name, "a string"))).transpose()
}

fn data(fields: &Fields, name: &'static str) -> Result<Option<Vec<u8>>, Invalid> {
    let decode =
        |text: &str| STANDARD.decode(text.replace(['\r', '\n'], "")).or(Err(Invalid::Field(name, "base64")));
    string(fields, name)?.map(decode).transpose()
}

fn server(cluster: &Fields) -> Result<Uri, Invalid> {
    let uri: Uri = string(cluster, "server")?.and_then(|text| text.parse().ok()).ok_or(Invalid::NotHttps)?;
    let plain_host =
        uri.authority().is_some_and(|host| !host.host().is_empty() && !host.as_str().contains('@'));
    if uri.scheme_str() == Some("https") && plain_host && uri.query().is_none() {
        Ok(uri)
    } else {
        Err(Invalid::NotHttps)
    }
}
