//! Routes on loopback, for the parts of a provider that are not a model.

/// Serves until it is dropped.
pub struct Site {
    /// Such as `http://127.0.0.1:4321`.
    pub url: String,
    _runtime: tokio::runtime::Runtime,
}

impl Site {
    pub fn start(routes: axum::Router) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { url, _runtime: runtime }
    }
}
