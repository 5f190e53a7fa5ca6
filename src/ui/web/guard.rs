//! The door of every listener: where it may bind, and which requests get in.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::config::secrets;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("other machines can reach {0}; add --allow-remote if you want that")]
    Remote(IpAddr),
    #[error("cannot listen on {address}: {source}; choose another port")]
    Bind { address: SocketAddr, source: io::Error },
    #[error("cannot make a token: {0}")]
    Random(#[from] getrandom::Error),
}

/// A bound port, on which nothing is served without the token.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    guard: Guard,
}

struct Guard {
    token: String,
    is_remote: bool,
    /// The names by which the listener may be called, besides addresses.
    names: Vec<String>,
}

impl Listener {
    /// Binds `address` with a fresh token. Port 0 takes any free one.
    pub async fn bind(address: SocketAddr, allow_remote: bool) -> Result<Self, Error> {
        let is_remote = !address.ip().is_loopback();
        if is_remote && !allow_remote {
            return Err(Error::Remote(address.ip()));
        }
        let machine = nix::sys::utsname::uname().ok().filter(|_| is_remote);
        let mut names = Vec::from_iter(machine.map(|machine| machine.nodename().to_string_lossy().into_owned()));
        names.push("localhost".to_owned());
        let failed = |source| Error::Bind { address, source };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        let guard = Guard { token: secrets::token()?, is_remote, names };
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket, guard })
    }

    /// Also answers to these host names, such as a proxy's.
    pub fn known_as(mut self, names: impl IntoIterator<Item = String>) -> Self {
        self.guard.names.extend(names);
        self
    }

    pub fn token(&self) -> &str {
        &self.guard.token
    }

    /// The address to print, token included. `scheme` is `http` or `ws`.
    pub fn url(&self, scheme: &str) -> String {
        let Self { address, guard: Guard { token, names, .. }, .. } = self;
        match address.ip().is_unspecified() {
            true => format!("{scheme}://{}:{}/?token={token}", names[0], address.port()),
            false => format!("{scheme}://{address}/?token={token}"),
        }
    }

    /// Serves `routes` until the future is dropped.
    pub async fn serve(self, routes: Router) -> io::Result<()> {
        let guarded = routes.layer(middleware::from_fn_with_state(Arc::new(self.guard), admit));
        axum::serve(self.socket.tap_io(|stream| _ = stream.set_nodelay(true)), guarded).await
    }
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[derive(serde::Deserialize)]
struct Credentials {
    token: String,
}

impl Guard {
    fn check(&self, request: &Request) -> Result<(), (StatusCode, &'static str)> {
        let field = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let Some(host) = field(header::HOST).filter(|host| self.answers_to(host)) else {
            return Err((StatusCode::FORBIDDEN, "aidd does not answer to this host name.\n"));
        };
        let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host));
        if !field(header::ORIGIN).is_none_or(is_own) {
            return Err((StatusCode::FORBIDDEN, "aidd takes no requests from other sites.\n"));
        }
        // Not a cookie, which a browser would also send to every other port of this host.
        let in_url = Query::<Credentials>::try_from_uri(request.uri()).ok();
        let bearer = field(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let given = in_url.as_ref().map(|query| query.token.as_str()).or(bearer).unwrap_or_default();
        // Comparing digests takes a time that says nothing about the token.
        if Sha256::digest(given) != Sha256::digest(&self.token) {
            return Err((StatusCode::UNAUTHORIZED, "Open the whole address that aidd printed, with its token.\n"));
        }
        Ok(())
    }

    /// Any port will do, so that the listener can be reached through a tunnel.
    fn answers_to(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => self.is_remote || address.is_loopback(),
            Err(_) => self.names.iter().any(|name| name.eq_ignore_ascii_case(authority.host())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(is_remote: bool, target: &str, fields: &[(&str, &str)]) -> u16 {
        let guard = Guard { token: "right".into(), is_remote, names: vec!["localhost".into()] };
        let request = fields.iter().fold(Request::get(target), |request, (name, value)| request.header(*name, *value));
        guard.check(&request.body(Default::default()).unwrap()).map_or_else(|(status, _)| status.as_u16(), |()| 200)
    }

    #[test]
    fn the_token_is_always_needed() {
        let host = ("host", "127.0.0.1:8642");
        assert_eq!(status(false, "/?a=1&token=right", &[host]), 200);
        assert_eq!(status(false, "/", &[host, ("authorization", "Bearer right")]), 200);
        for target in ["/", "/?token=", "/?token=righ", "/?token=right2"] {
            assert_eq!(status(false, target, &[host]), 401, "{target}");
        }
    }

    #[test]
    fn other_hosts_and_origins_are_refused() {
        for (is_remote, host, expected) in [
            (false, "LOCALHOST:9000", 200),
            (false, "[::1]:8642", 200),
            (false, "192.0.2.1:8642", 403),
            (true, "192.0.2.1:8642", 200),
            (true, "localhost.example:8642", 403),
            (false, "", 403),
        ] {
            assert_eq!(status(is_remote, "/?token=right", &[("host", host)]), expected, "{host}");
        }
        for (origin, expected) in [("http://localhost:1", 200), ("http://localhost:2", 403), ("null", 403)] {
            assert_eq!(status(false, "/?token=right", &[("host", "localhost:1"), ("origin", origin)]), expected);
        }
    }
}
