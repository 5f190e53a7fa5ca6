//! The pages of `aidd serve`, and the frame that they share.

pub mod chat;
pub mod dashboard;
pub mod guard;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

/// Colours, type and controls, for every page and for the HTML report.
pub(super) const BASE_STYLE: &str = include_str!("base.css");

/// One entry of the navigation. The content policy allows no inline script or style.
pub struct Page {
    /// Its link's text, which in lower case also names its files.
    pub label: &'static str,
    pub path: &'static str,
    /// The HTML inside `<main>`.
    pub body: &'static str,
    pub style: &'static str,
    /// Runs after `base.js`, whose functions add the token to requests.
    pub script: &'static str,
    /// What its script calls.
    pub routes: Router,
}

/// Everything that `pages` need, to be given to [`guard::Listener::serve`].
pub fn site(pages: Vec<Page>, token: &str) -> Router {
    let links: Vec<_> = pages.iter().map(|page| (page.label, page.path)).collect();
    pages.into_iter().fold(Router::new(), |site, Page { label, path, body, style, script, routes }| {
        let link = |(text, target): &(&str, &str)| {
            let current = if *target == path { r#" aria-current="page""# } else { "" };
            format!(r#"<a href="{target}?token={token}"{current}>{text}</a>"#)
        };
        let (navigation, name) = (links.iter().map(link).collect::<String>(), label.to_lowercase());
        let html = format!(
            r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{label} · aidd</title><link rel="icon" href="data:,"><link rel="stylesheet" href="/{name}.css?token={token}">
<script defer src="/{name}.js?token={token}"></script></head>
<body><nav class="site"><b>aidd</b>{navigation}</nav><main>{body}</main></body></html>"#
        );
        let file = |kind, text: String| get(([(CONTENT_TYPE, format!("text/{kind}; charset=utf-8"))], text));
        site.merge(routes)
            .route(path, file("html", html))
            .route(&format!("/{name}.css"), file("css", [BASE_STYLE, style].concat()))
            .route(&format!("/{name}.js"), file("javascript", [include_str!("base.js"), script].concat()))
    })
}

/// Does `work` on a thread of its own, where its future need not be `Send` and its reading holds up no other request.
fn apart<T: Send + 'static>(work: impl AsyncFnOnce() -> T + Send + 'static) -> tokio::task::JoinHandle<T> {
    tokio::task::spawn_blocking(|| tokio::runtime::Handle::current().block_on(work()))
}
