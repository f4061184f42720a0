//! An HTTP server on loopback, for tests that choose every answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use tokio::net::TcpListener;

/// A client of a new server that answers its Nth request with `answer(N)`.
pub(crate) async fn answering(answer: impl Fn(usize) -> String + Send + Sync + 'static) -> kube::Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    let state = Arc::new((answer, AtomicUsize::new(0)));
    let routes = Router::new().fallback(async move || state.0(state.1.fetch_add(1, Ordering::SeqCst)));
    tokio::spawn(axum::serve(listener, routes).into_future());
    config.try_into().unwrap()
}
