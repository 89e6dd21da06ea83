//! Sends finished spans to an OpenTelemetry collector, as OTLP/HTTP in JSON.
//!
//! The spans come whole from a Task's status, with their ids and times. So they go straight to the exporter, without a
//! tracer. The SDK's batch processor is not used: it exports on a thread of its own, where hyper has no runtime.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use http::Uri;
use jiff::Timestamp;
use kube::client::ConfigExt;
use opentelemetry::{
    InstrumentationScope, KeyValue, SpanId, TraceFlags, TraceId,
    trace::{SpanContext, SpanKind, Status, TraceState},
};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    trace::{SpanData, SpanExporter as _},
};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};
use tracing::{debug, warn};

const PATH: &str = "/v1/traces";
const QUEUE: usize = 4096;
const BATCH: usize = 512;
/// How long spans gather between two requests.
const LINGER: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// A run or a command that has ended.
#[derive(Clone, Debug)]
pub struct Span {
    /// The run's trace.
    pub trace_id: [u8; 16],
    /// This span.
    pub span_id: [u8; 8],
    /// For a command, the run's span.
    pub parent: Option<[u8; 8]>,
    /// What it is shown as.
    pub name: String,
    /// When it started.
    pub start: Timestamp,
    /// When it ended.
    pub end: Timestamp,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// What it can be searched by.
    pub attributes: Vec<(&'static str, String)>,
}

/// A queue of spans for one collector.
#[derive(Debug)]
pub struct Traces {
    queue: mpsc::Sender<Span>,
    stop: watch::Sender<()>,
}

impl Traces {
    /// Starts sending, on the current Tokio runtime. `/v1/traces` is added to an endpoint that does not end in it.
    pub fn new(endpoint: &str) -> Result<Self> {
        let url = format!("{}{PATH}", endpoint.trim_end_matches('/').trim_end_matches(PATH))
            .parse::<Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none())
            .with_context(|| format!("--otlp-endpoint: {endpoint:?} is not an http or https URL without a query"))?;
        let exporter = exporter(url).context("--otlp-endpoint: cannot set up the exporter")?;
        let (queue, spans) = mpsc::channel(QUEUE);
        let (stop, stopped) = watch::channel(());
        tokio::spawn(export_in_batches(exporter, spans, stopped));
        Ok(Self { queue, stop })
    }

    /// Queues a span. With the queue full it is dropped: tracing never holds up the work.
    pub fn record(&self, span: Span) {
        if let Err(error) = self.queue.try_send(span) {
            debug!("dropped a span: {error}");
        }
    }

    /// Sends what is queued, if the collector takes it soon.
    pub async fn shutdown(&self) {
        self.stop.send_replace(());
        if timeout(SHUTDOWN_TIMEOUT, self.stop.closed()).await.is_err() {
            warn!("the collector did not take the last spans");
        }
    }
}

fn exporter(url: Uri) -> Result<SpanExporter> {
    let mut tls = kube::Config::new(url.clone());
    // Plain HTTP must work where the system has no certificates.
    tls.root_cert = (url.scheme_str() == Some("http")).then(Vec::new);
    let connector = tls.rustls_https_connector_with_connector(super::client::tcp())?;
    let mut exporter = SpanExporter::builder()
        .with_http()
        .with_http_client(HyperClient::new(connector, REQUEST_TIMEOUT, None))
        .with_protocol(Protocol::HttpJson)
        .with_endpoint(url.to_string())
        .build()?;
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    exporter.set_resource(&Resource::builder_empty().with_service_name("baton").with_attribute(version).build());
    Ok(exporter)
}

/// Runs until it is told to stop and has sent what was queued by then.
async fn export_in_batches(exporter: SpanExporter, mut spans: mpsc::Receiver<Span>, mut stopped: watch::Receiver<()>) {
    loop {
        let mut batch = Vec::new();
        let next_batch = async {
            if spans.len() < BATCH && !spans.is_closed() {
                sleep(LINGER).await;
            }
            spans.recv_many(&mut batch, BATCH).await
        };
        let count = tokio::select! {
            count = next_batch => count,
            Ok(()) = stopped.changed() => {
                spans.close();
                continue;
            }
        };
        if count == 0 {
            return;
        }
        if let Err(error) = exporter.export(batch.into_iter().map(SpanData::from).collect()).await {
            warn!(spans = count, "cannot send traces: {error}");
        }
    }
}

impl From<Span> for SpanData {
    fn from(span: Span) -> Self {
        let (trace_id, span_id) = (TraceId::from_bytes(span.trace_id), SpanId::from_bytes(span.span_id));
        Self {
            span_context: SpanContext::new(trace_id, span_id, TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: span.parent.map_or(SpanId::INVALID, SpanId::from_bytes),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: span.name.into(),
            start_time: system_time(span.start),
            // The two times may come from different clocks.
            end_time: system_time(span.end.max(span.start)),
            attributes: span.attributes.into_iter().map(|(key, value)| KeyValue::new(key, value)).collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: span.error.map_or(Status::Ok, Status::error),
            instrumentation_scope: InstrumentationScope::builder("baton").build(),
        }
    }
}

fn system_time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs()
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::Router;
    use axum::routing::post;
    use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
    use serde_json::{Value, json};

    use super::*;
    use crate::operator::mock;

    fn span() -> Span {
        Span {
            trace_id: [0xab; 16],
            span_id: [1; 8],
            parent: Some([2; 8]),
            name: "migrate".into(),
            start: Timestamp::from_second(1).unwrap(),
            end: Timestamp::from_second(2).unwrap(),
            error: Some("exit 1".into()),
            attributes: vec![("baton.task", "release".into())],
        }
    }

    /// A collector that first refuses with these statuses, and the spans that it then takes.
    async fn collector(refusals: Vec<StatusCode>) -> (String, mpsc::UnboundedReceiver<Value>) {
        let (taken, spans) = mpsc::unbounded_channel();
        let refusals = Arc::new(Mutex::new(refusals));
        let take = move |headers: HeaderMap, body: String| async move {
            assert_eq!(headers[CONTENT_TYPE], "application/json");
            refusals.lock().unwrap().pop().unwrap_or_else(|| {
                let request: Value = serde_json::from_str(&body).unwrap();
                for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap() {
                    taken.send(span.clone()).unwrap();
                }
                StatusCode::OK
            })
        };
        (mock::serve(Router::new().route("/v1/traces", post(take))).await, spans)
    }

    #[tokio::test]
    async fn a_span_reaches_a_collector_that_was_busy() {
        let (url, mut spans) = collector(vec![StatusCode::SERVICE_UNAVAILABLE]).await;
        let traces = Traces::new(&url).unwrap();
        traces.record(span());
        let expected = json!({
            "traceId": "abababababababababababababababab",
            "spanId": "0101010101010101",
            "parentSpanId": "0202020202020202",
            "name": "migrate",
            "kind": 1,
            "startTimeUnixNano": "1000000000",
            "endTimeUnixNano": "2000000000",
            "attributes": [{"key": "baton.task", "value": {"stringValue": "release"}}],
            "status": {"code": 2, "message": "exit 1"},
        });
        let received = timeout(Duration::from_secs(60), spans.recv()).await.unwrap().unwrap();
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&received[field], value, "{field}");
        }
    }

    #[tokio::test]
    async fn a_full_queue_drops_spans_and_shutdown_sends_the_rest() {
        let (url, spans) = collector(Vec::new()).await;
        let traces = Traces::new(&format!("{url}/v1/traces/")).unwrap();
        (0..QUEUE + 10).for_each(|_| traces.record(span()));
        traces.shutdown().await;
        timeout(Duration::from_secs(60), traces.stop.closed()).await.unwrap();
        assert_eq!(spans.len(), QUEUE);
    }

    #[tokio::test]
    async fn a_silent_collector_does_not_hold_up_shutdown() {
        let traces = Traces::new(&mock::serve(Router::new().fallback(std::future::pending::<()>)).await).unwrap();
        traces.record(span());
        traces.shutdown().await;
        assert!(!traces.stop.is_closed(), "it waited for all the retries");
    }

    #[test]
    fn an_endpoint_must_be_a_url() {
        for endpoint in ["", "localhost:4318", "grpc://localhost:4317", "http://localhost/?a=b", "http://"] {
            assert!(Traces::new(endpoint).unwrap_err().to_string().starts_with("--otlp-endpoint: "), "{endpoint}");
        }
    }
}
