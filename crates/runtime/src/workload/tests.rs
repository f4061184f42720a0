//! The limits on what a workload cluster may answer, under a cap on memory, and what disturbs a contact.

use std::sync::Arc;
use std::time::Instant;

use kube::api::ListParams;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::json;
use unmoor_controllers::{DrainKind, Kind};
use unmoor_engine::Key;

use super::{Workloads, drain};
use crate::client::{Detail, Server, test_server};

const MIB: usize = 1 << 20;

/// A workload cluster on loopback that answers its Nth request with `answer(N)`.
async fn serving(answer: impl Fn(usize) -> String + Send + Sync + 'static) -> Server {
    Server::workload(test_server::answering(answer).await)
}

fn page(items: &str, is_last: bool) -> String {
    format!(
        r#"{{"kind":"List","metadata":{{"continue":"{}"}},"items":[{items}]}}"#,
        if is_last { "" } else { "more" }
    )
}

fn padded(text: String, size: usize) -> String {
    format!("{text}{}", " ".repeat(size - text.len()))
}

#[tokio::test]
async fn a_workload_cluster_cannot_fill_the_memory() {
    setrlimit(Resource::Data, Rlimit { current: Some(256 << 20), maximum: None }).unwrap();
    let gets = async |body: String| serving(move |_| body.clone()).await.get_path("/").await.is_ok();
    let lists = async |server: Server| {
        server
            .list(&DrainKind::Service.resource(), "", ListParams::default(), Detail::Whole, drop)
            .await
            .is_ok()
    };
    for past in [0, 1] {
        let is_within = past == 0;
        assert_eq!(gets(padded("{}".into(), 4 * MIB + past)).await, is_within);
        assert_eq!(lists(serving(move |_| padded(page("", true), 16 * MIB + past)).await).await, is_within);
        assert_eq!(lists(serving(move |number| page("", number == 999 + past)).await).await, is_within);
        // Each of these takes about 700 bytes once it is decoded.
        let maps = |count: usize| page(&vec![r#"{"":0}"#; count].join(","), true);
        assert_eq!(gets(maps(47_000 + past * 1000)).await, is_within);
        assert_eq!(lists(serving(move |_| maps(190_000 + past * 1000)).await).await, is_within);
        let service =
            json!({ "metadata": { "name": "x".repeat(MIB - 1000) }, "spec": { "type": "LoadBalancer" } })
                .to_string();
        let server = serving(move |number| page(&service, number == 63 + past)).await;
        assert_eq!(drain::list(&server, DrainKind::Service).await.is_ok(), is_within);
    }
    assert!(!lists(serving(|_| page(&r#"{"":0},"#.repeat(2 * MIB), true)).await).await);
}

#[test]
fn a_reconciles_own_write_neither_disturbs_it_nor_hides_that_of_another() {
    let (workloads, cluster) = (Workloads::default(), Key::new("fleet", "edge"));
    let [reader, preset] =
        [Kind::Plugin, Kind::Preset].map(|kind| Arc::new((kind, Key::new("fleet", "dns"))));
    workloads.outdate(&cluster);
    workloads.note_write(&cluster, &preset);
    let read_at = Instant::now();
    for (writer, is_undisturbed) in [(&reader, true), (&preset, false), (&reader, false), (&reader, false)] {
        workloads.note_write(&cluster, writer);
        assert_eq!(workloads.is_undisturbed(&cluster, &reader, read_at), is_undisturbed);
    }
}
