//! Sends finished spans to an OpenTelemetry collector, as OTLP/HTTP in JSON.
//!
//! The spans come whole from a Task's status, so nothing of an SDK's context or sampling is needed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use data_encoding::HEXLOWER;
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode, Uri};
use hyper_util::client::legacy::Client as Pool;
use hyper_util::client::legacy::connect::Connect;
use jiff::Timestamp;
use kube::client::ConfigExt;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

const PATH: &str = "/v1/traces";
const QUEUE: usize = 4096;
const BATCH: usize = 512;
/// How long spans gather between two requests.
const LINGER: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: u32 = 3;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// OTLP's numbers for an internal span, and for how a span ended.
const KIND_INTERNAL: u8 = 1;
const STATUS_OK: u8 = 1;
const STATUS_ERROR: u8 = 2;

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
        let mut tls = kube::Config::new(url.clone());
        // Plain HTTP must work where the system has no certificates.
        tls.root_cert = (url.scheme_str() == Some("http")).then(Vec::new);
        let connector = tls.rustls_https_connector_with_connector(super::client::tcp());
        let pool = super::client::pool(connector.context("--otlp-endpoint: cannot set up TLS")?);
        let (queue, spans) = mpsc::channel(QUEUE);
        let (stop, stopped) = watch::channel(());
        tokio::spawn(Collector { pool, url }.feed(spans, stopped));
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

struct Collector<C> {
    pool: Pool<C, String>,
    url: Uri,
}

impl<C: Connect + Clone + Send + Sync + 'static> Collector<C> {
    async fn feed(self, mut spans: mpsc::Receiver<Span>, mut stopped: watch::Receiver<()>) {
        loop {
            let mut batch = Vec::new();
            let next = async {
                if spans.len() < BATCH && !spans.is_closed() {
                    sleep(LINGER).await;
                }
                spans.recv_many(&mut batch, BATCH).await
            };
            tokio::select! {
                Ok(()) = stopped.changed() => spans.close(),
                count = next => match count {
                    0 => return,
                    _ => if let Err(error) = self.export(&batch).await {
                        warn!(spans = count, "cannot send traces: {error:#}");
                    },
                },
            }
        }
    }

    async fn export(&self, spans: &[Span]) -> Result<()> {
        let body = encode(spans).to_string();
        let mut answer = self.post(&body).await;
        for retry in 0..RETRIES {
            if answer.as_ref().is_ok_and(|status| !matches!(status.as_u16(), 429 | 502..=504)) {
                break;
            }
            sleep((LINGER * 2u32.pow(retry)).mul_f64(0.5 + fastrand::f64())).await;
            answer = self.post(&body).await;
        }
        let status = answer?;
        ensure!(status.is_success(), "the collector answered {status}");
        Ok(())
    }

    async fn post(&self, body: &str) -> Result<StatusCode> {
        let request = Request::post(&self.url).header(CONTENT_TYPE, "application/json").body(body.to_owned())?;
        Ok(timeout(REQUEST_TIMEOUT, self.pool.request(request)).await??.status())
    }
}

fn encode(spans: &[Span]) -> Value {
    let service = [attribute("service.name", "baton"), attribute("service.version", env!("CARGO_PKG_VERSION"))];
    json!({"resourceSpans": [{
        "resource": {"attributes": service},
        "scopeSpans": [{"scope": {"name": "baton"}, "spans": spans.iter().map(encode_span).collect::<Value>()}],
    }]})
}

fn encode_span(span: &Span) -> Value {
    json!({
        "traceId": HEXLOWER.encode(&span.trace_id),
        "spanId": HEXLOWER.encode(&span.span_id),
        "parentSpanId": span.parent.map(|parent| HEXLOWER.encode(&parent)).unwrap_or_default(),
        "name": span.name,
        "kind": KIND_INTERNAL,
        "startTimeUnixNano": span.start.as_nanosecond().to_string(),
        // The two times may come from different clocks.
        "endTimeUnixNano": span.end.max(span.start).as_nanosecond().to_string(),
        "attributes": span.attributes.iter().map(|(key, value)| attribute(key, value)).collect::<Value>(),
        "status": match &span.error {
            Some(message) => json!({"code": STATUS_ERROR, "message": message}),
            None => json!({"code": STATUS_OK}),
        },
    })
}

fn attribute(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::Router;
    use axum::routing::post;
    use http::HeaderMap;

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
        assert_eq!(timeout(Duration::from_secs(60), spans.recv()).await.unwrap(), Some(expected));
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
