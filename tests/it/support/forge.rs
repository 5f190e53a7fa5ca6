//! A bare repository as the project's `origin`, and fresh CI machines that clone it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::World;

pub const TOKEN: &str = "push-0123456789abcdef";

impl World {
    pub fn origin(&self) -> PathBuf {
        self.scratch.join("origin.git")
    }

    /// Pushes the project to a new `origin`, which refuses every forced push.
    pub fn published(self) -> Self {
        self.sh(
            r#"git init -q --bare -b main "$SCRATCH/origin.git"; git remote add origin "file://$SCRATCH/origin.git"
            git push -q origin main"#,
        );
        self.at_origin("git config receive.denyNonFastForwards true; git config http.receivepack true");
        self
    }

    #[track_caller]
    pub fn at_origin(&self, script: &str) -> String {
        self.sh(&format!("cd \"$SCRATCH/origin.git\"; {script}"))
    }

    /// Another machine, with no git identity and a shallow clone of `main` whose HEAD is detached.
    pub fn night(&self) -> Self {
        let night = Self::new();
        night.sh(&format!("git clone -q --depth 1 'file://{}' .; git checkout -q --detach", self.origin().display()));
        night
    }

    /// Serves `origin` over HTTP to those who have [`TOKEN`], and returns its URL.
    pub fn serve_origin(&self) -> String {
        let (root, listener) = (self.scratch.clone(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("http://{}/origin.git", listener.local_addr().unwrap());
        listener.set_nonblocking(true).unwrap();
        let handler = move |method, uri, headers, body| std::future::ready(backend(&root, method, uri, headers, body));
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), axum::Router::new().fallback(handler))
                    .await
            })
        });
        url
    }
}

fn backend(root: &Path, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    if header("authorization") != format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"))) {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"git\"")]).into_response();
    }
    if let Some((_, object)) = uri.path().split_once("/info/lfs/") {
        return lfs(root, &method, &format!("http://{}", header("host")), object, &body);
    }
    let mut command = Command::new(which::which("git").unwrap());
    command.arg("http-backend").env_clear().env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(&body);
    let output = child.wait_with_output().unwrap().stdout;
    let (head, content) = output.split_at(output.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    let kind = str::from_utf8(head).unwrap().lines().find_map(|line| line.strip_prefix("Content-Type: "));
    ([("content-type", kind.unwrap_or("text/plain"))], content.to_vec()).into_response()
}

/// Git LFS's batch API and basic transfers, with the objects in `root/lfs`.
fn lfs(root: &Path, method: &Method, server: &str, path: &str, body: &[u8]) -> Response {
    let store = root.join("lfs");
    std::fs::create_dir_all(&store).unwrap();
    match path {
        "objects/batch" => {
            let mut batch: serde_json::Value = serde_json::from_slice(body).unwrap();
            let operation = batch["operation"].as_str().unwrap().to_owned();
            for object in batch["objects"].as_array_mut().unwrap() {
                let href = format!("{server}/origin.git/info/lfs/{}", object["oid"].as_str().unwrap());
                object["actions"][&operation]["href"] = href.into();
            }
            ([("content-type", "application/vnd.git-lfs+json")], batch.to_string()).into_response()
        }
        _ if path.starts_with("locks") => StatusCode::NOT_FOUND.into_response(),
        _ if method == Method::PUT => {
            std::fs::write(store.join(path), body).map_err(|_| StatusCode::CONFLICT).into_response()
        }
        _ => std::fs::read(store.join(path)).map_err(|_| StatusCode::NOT_FOUND).into_response(),
    }
}
