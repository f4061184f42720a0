//! Logs, spans and metrics.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, MeterProvider};
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::{Registry, TextEncoder};
use tracing::{Level, Span, field};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};
use unmoor_api::Verdict;
use unmoor_api::condition::{self, REACHABLE};
use unmoor_core::{Key, Kind};

use crate::cache::Cache;
use crate::startup::Error;

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogEncoding {
    /// One JSON object on each line.
    Json,
    /// Text for a person.
    Console,
}

pub(crate) fn init_tracing(level: Level, encoding: LogEncoding) {
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match encoding {
        LogEncoding::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        LogEncoding::Console => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    let traces =
        tracing_opentelemetry::layer().with_tracer(SdkTracerProvider::builder().build().tracer("unmoor"));
    // Only our own lines, at any level: kube and hyper log bodies and headers.
    let ours = Targets::new().with_target("unmoor", level);
    _ = tracing_subscriber::registry().with(lines).with(traces).with(ours).try_init();
}

pub(crate) fn reconcile_span(kind: Kind, key: &Key) -> Span {
    let span = tracing::error_span!("reconcile", kind = kind.name(), object = %key, trace_id = field::Empty);
    span.record("trace_id", field::display(span.context().span().span_context().trace_id()));
    span
}

pub(crate) struct Metrics {
    registry: Registry,
    reconciles: Counter<u64>,
    durations: Histogram<f64>,
    // Dropping it would end the collection.
    _provider: SdkMeterProvider,
}

impl Metrics {
    pub fn new(cache: Arc<Cache>) -> Result<Self, Error> {
        let registry = Registry::new();
        let exporter = opentelemetry_prometheus::exporter().with_registry(registry.clone());
        let exporter = exporter.without_target_info().scope_info_enabled(false).build();
        let exporter = exporter.map_err(|error| Error::Internal(error.to_string()))?;
        let provider = SdkMeterProvider::builder().with_reader(exporter).build();
        let meter = provider.meter("unmoor");

        let reports = Arc::clone(&cache);
        meter
            .u64_observable_gauge("unmoor_teardown_reports")
            .with_description("TeardownReports, by verdict.")
            .with_callback(move |gauge| {
                let reports = reports.all(Kind::Report);
                let verdicts: Vec<Verdict> =
                    reports.iter().filter_map(|o| Some(o.as_report()?.status.as_ref()?.verdict)).collect();
                for verdict in
                    [Verdict::Running, Verdict::Blocked, Verdict::Clean, Verdict::Residue, Verdict::Unknown]
                {
                    let count = verdicts.iter().filter(|found| **found == verdict).count();
                    gauge.observe(count as u64, &[KeyValue::new("verdict", verdict.to_string())]);
                }
            })
            .build();
        // Read from the cache at each scrape, so a cluster's series goes with the cluster.
        meter
            .u64_observable_gauge("unmoor_cluster_reachable")
            .with_description("1 if the last probe of the WorkloadCluster succeeded, and 0 if it failed.")
            .with_callback(move |gauge| {
                for object in cache.all(Kind::Cluster) {
                    let status = object.as_cluster().and_then(|cluster| cluster.status.as_ref());
                    let reachable = status.and_then(|status| condition::find(&status.conditions, REACHABLE));
                    if let Some(reachable) = reachable.filter(|reachable| reachable.status != "Unknown") {
                        let Key { namespace, name } = object.key();
                        let labels = [KeyValue::new("namespace", namespace), KeyValue::new("cluster", name)];
                        gauge.observe(u64::from(reachable.status == "True"), &labels);
                    }
                }
            })
            .build();
        Ok(Self {
            registry,
            reconciles: meter
                .u64_counter("unmoor_reconciles")
                .with_description("Passes, by kind and result.")
                .build(),
            durations: meter
                .f64_histogram("unmoor_reconcile_duration")
                .with_unit("s")
                .with_description("How long a pass took, by kind.")
                .with_boundaries(vec![0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0])
                .build(),
            _provider: provider,
        })
    }

    pub fn reconciled(&self, kind: Kind, failed: bool, took: Duration) {
        let kind = KeyValue::new("kind", kind.name());
        self.durations.record(took.as_secs_f64(), std::slice::from_ref(&kind));
        self.reconciles.add(1, &[kind, KeyValue::new("result", if failed { "error" } else { "success" })]);
    }

    pub fn encode(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
