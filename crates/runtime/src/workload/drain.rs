//! The lists of a drain.

use unmoor_core::{Cargo, CargoKind};

use crate::request::{JSON, Recency, Server, collection};

/// The server is not trusted to stop.
const MOST_BYTES: usize = 64 << 20;

pub(crate) async fn list(server: &Server, kind: CargoKind) -> Result<Vec<Cargo>, String> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    let keep = |object| {
        if let Some(cargo) = kind.decode(&object).filter(|_| bytes <= MOST_BYTES) {
            bytes += format!("{cargo:?}").len();
            items.push(cargo);
        }
    };
    let path = format!("{}?labelSelector=", collection(&kind.resource(), ""));
    server.list(&path, Recency::Latest, JSON, keep).await.map_err(|failure| failure.discreetly())?;
    if bytes > MOST_BYTES { Err("there are too many".to_owned()) } else { Ok(items) }
}
