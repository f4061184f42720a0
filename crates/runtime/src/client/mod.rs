//! Requests to an API server.

pub(crate) mod discovery;
mod error;
pub(crate) mod inspect;
mod path;
mod server;
#[cfg(test)]
pub(crate) mod test_server;
pub(crate) mod user_agent;

pub(crate) use self::error::ApiError;
pub(crate) use self::path::{api_resource, collection};
pub(crate) use self::server::{Detail, FIELD_MANAGER, Server};
