//! Writes to a workload cluster.

use futures::{StreamExt, stream};
use unmoor_core::{Change, Facts, Write};

use crate::request::Server;

const AT_ONCE: usize = 8;

pub(super) async fn write_all(server: &Server, writes: &[Write], facts: &mut Facts) {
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
        facts.wrote_remote(&write, failure.map(|failure| failure.discreetly()));
    }
}
