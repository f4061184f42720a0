//! Writes to a workload cluster.

use futures::{StreamExt, stream};
use unmoor_controllers::Write;
use unmoor_engine::text::is_dns_subdomain;
use unmoor_engine::{Change, RequestError};

use crate::client::{ApiError, Server};

const AT_ONCE: usize = 8;

/// Tells `wrote` of each write as it is answered, with the cause if it failed.
pub(crate) async fn write_all(
    server: &Server,
    writes: &[Write],
    mut wrote: impl FnMut(&Write, Option<RequestError>),
) {
    let send = |write: Write| async move {
        let is_deletion = matches!(write.change(), Change::Delete(_));
        let failure = server.apply(&write).await.err();
        (failure.filter(|failure| !(is_deletion && failure.is_absence_of(&write.key().name))), write)
    };
    let mut results = stream::iter(writes.to_vec()).map(send).buffer_unordered(AT_ONCE);
    while let Some((failure, write)) = results.next().await {
        if failure.is_none() {
            tracing::info!("did: {write} on the workload cluster");
        }
        let message = |it: &ApiError| refuser(it).unwrap_or_else(|| server.describe(it).message);
        wrote(&write, failure.map(|it| RequestError::new(it.kind(), message(&it))));
    }
}

/// The webhook or policy that refused a write. Only its name is taken from the server's answer.
fn refuser(failure: &ApiError) -> Option<String> {
    let ApiError::Refused { message, .. } = failure else { return None };
    let name_after = |words: &str| {
        let name = message.split_once(words)?.1.split(['"', '\'']).next()?;
        is_dns_subdomain(name).then_some(name)
    };
    let refusals = [
        ("admission webhook \"", "webhook", "denied the request"),
        ("failed calling webhook \"", "webhook", "does not answer"),
        ("ValidatingAdmissionPolicy '", "policy", "denied the request"),
    ];
    refusals.iter().find_map(|(words, who, did)| Some(format!("the {who} {} {did}", name_after(words)?)))
}
