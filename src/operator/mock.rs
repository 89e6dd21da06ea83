//! Servers on loopback, and a clock, for this folder's tests.

use std::sync::{Arc, Mutex};

use axum::Router;
use futures::FutureExt;
use http::{Method, StatusCode};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Client, Config, ResourceExt};
use tokio::net::TcpListener;

use super::fence::Fence;
use super::health::Health;
use super::metrics::Metrics;

/// Serves the routes until the test ends, and returns their URL.
pub async fn serve(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// The settings for a URL of plain HTTP.
pub fn config(url: &str) -> Config {
    let mut config = Config::new(url.parse().unwrap());
    config.root_cert = Some(Vec::new());
    config
}

/// The operator's client for a URL, and what it counts.
pub fn client(url: &str, fence: Option<Fence>) -> (Client, Arc<Metrics>) {
    let metrics = Arc::<Metrics>::default();
    (super::client::connect(config(url), metrics.clone(), fence).unwrap(), metrics)
}

/// A health check that takes one look each time it is polled.
pub fn health() -> Health {
    Health::with_clock(|| tokio::task::yield_now().boxed())
}

pub type Stored = Arc<Mutex<Option<Lease>>>;

/// An API server for one Lease, which refuses a write that is not based on the stored version.
pub async fn lease_server(stored: Stored) -> String {
    let refusal = |code: StatusCode, reason: &str| {
        (code, serde_json::json!({"status": "Failure", "code": code.as_u16(), "reason": reason}).to_string())
    };
    let handle = move |method: Method, body: String| async move {
        let mut stored = stored.lock().unwrap();
        if method != Method::GET {
            let mut lease: Lease = serde_json::from_str(&body).unwrap();
            if lease.resource_version() != stored.as_ref().and_then(Lease::resource_version) {
                return refusal(StatusCode::CONFLICT, "Conflict");
            }
            lease.metadata.resource_version.get_or_insert_default().push('1');
            *stored = Some(lease);
        }
        match &*stored {
            Some(lease) => (StatusCode::OK, serde_json::to_string(lease).unwrap()),
            None => refusal(StatusCode::NOT_FOUND, "NotFound"),
        }
    };
    serve(Router::new().fallback(handle)).await
}
