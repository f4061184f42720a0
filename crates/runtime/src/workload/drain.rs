//! The lists and deletions of a drain.

use futures::{StreamExt, stream};
use http::Method;
use unmoor_core::{Cargo, CargoKind, Facts, Jettison, Resource};

use crate::request::{JSON, Recency, Server, collection, member, preconditions};

const AT_ONCE: usize = 8;
/// The server is not trusted to stop.
const MOST_BYTES: usize = 64 << 20;

fn resource(kind: CargoKind) -> Resource {
    let (plural, namespaced) = (kind.plural().to_owned(), kind != CargoKind::Volume);
    Resource { group: String::new(), version: "v1".to_owned(), kind: String::new(), plural, namespaced }
}

pub(crate) async fn list(server: &Server, kind: CargoKind) -> Result<Vec<Cargo>, String> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    let keep = |object| {
        if let Some(cargo) = kind.decode(&object).filter(|_| bytes <= MOST_BYTES) {
            bytes += format!("{cargo:?}").len();
            items.push(cargo);
        }
    };
    let path = format!("{}?labelSelector=", collection(&resource(kind), ""));
    server.list(&path, Recency::Latest, JSON, keep).await.map_err(|failure| failure.discreetly())?;
    if bytes > MOST_BYTES { Err("there are too many".to_owned()) } else { Ok(items) }
}

pub(super) async fn delete(server: &Server, deletions: &[Jettison], facts: &mut Facts) {
    let send = |deletion: Jettison| async move {
        let path = member(&resource(deletion.kind), &deletion.key);
        let failure = server.write(Method::DELETE, &path, &preconditions(&deletion.guard)).await.err();
        (failure.filter(|failure| !failure.is_absence_of(&deletion.key.name)), deletion)
    };
    let mut results = stream::iter(deletions.to_vec()).map(send).buffer_unordered(AT_ONCE);
    while let Some((failure, deletion)) = results.next().await {
        if failure.is_none() {
            tracing::info!("did: delete {} {} on the workload cluster", deletion.kind.plural(), deletion.key);
        }
        facts.jettisoned(&deletion, failure.map(|failure| failure.discreetly()));
    }
}
