//! The PKCE flow, against a server that issues a key only for the verifier of the challenge that it was given.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::Url;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{KEY, file, mode};
use crate::support::site::Site;
use crate::support::{Ran, World, wait_until};

fn router() -> Site {
    let challenges = Arc::new(Mutex::new(Vec::new()));
    let issued = challenges.clone();
    let authorise = async move |Query(query): Query<HashMap<String, String>>| {
        assert_eq!(query["code_challenge_method"], "S256");
        let mut challenges = challenges.lock().unwrap();
        let code = challenges.len().to_string();
        challenges.push(query["code_challenge"].clone());
        match query.get("callback_url") {
            Some(callback) => Redirect::to(&format!("{callback}?code={code}")).into_response(),
            None => code.into_response(),
        }
    };
    let exchange = async move |headers: HeaderMap, Json(body): Json<Value>| {
        assert!(!headers.contains_key("authorization"));
        let [code, verifier] = ["code", "code_verifier"].map(|field| body[field].as_str().unwrap());
        let challenge = std::mem::take(&mut issued.lock().unwrap()[code.parse::<usize>().unwrap()]);
        match verifier.len() >= 43 && challenge == BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)) {
            true => (StatusCode::OK, Json(json!({"key": KEY}))),
            false => (StatusCode::FORBIDDEN, Json(json!({"error": {"message": "Invalid code or code_verifier"}}))),
        }
    };
    Site::start(Router::new().route("/auth", get(authorise)).route("/api/v1/auth/keys", post(exchange)))
}

/// The whole answer to a GET, after any redirect.
fn visit(address: &str) -> String {
    let url = Url::parse(address).unwrap();
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap(), String::new());
    write!(stream, "GET {}?{} HTTP/1.0\r\n\r\n", url.path(), url.query().unwrap_or_default()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer.lines().find_map(|line| line.strip_prefix("location: ")).map_or(answer.clone(), visit)
}

/// A sign-in that is under way, and the page that it has printed.
fn start(world: &World, site: &Site, flags: &[&str]) -> (Child, String) {
    world.write(world.scratch.join("browser"), r#"echo "$1" > "$SCRATCH/opened""#);
    let mut command = world.aidd(&["auth", "oauth", "--base-url", &format!("{}/api/v1", site.url)]);
    command.args(flags).env("BROWSER", "sh ../scratch/browser").env("OPENROUTER_API_KEY", "");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let page = lines.find(|line| line.starts_with("http")).unwrap();
    (child, page)
}

fn finish(mut child: Child, input: &str) -> Ran {
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child.wait_with_output().unwrap().into()
}

fn code(page: &str) -> String {
    visit(page).lines().last().unwrap().to_owned()
}

fn callback(page: &str) -> String {
    Url::parse(page).unwrap().query_pairs().find(|(name, _)| name == "callback_url").unwrap().1.into_owned()
}

#[test]
fn the_browser_calls_back() {
    let (world, site) = (World::new(), router());
    let (child, page) = start(&world, &site, &[]);
    let opened = || std::fs::read_to_string(world.scratch.join("opened")).unwrap_or_default();
    wait_until("the browser is opened", || opened().trim() == page);
    let guessed = Url::parse(&callback(&page)).unwrap().join("/callback/guess?code=9").unwrap();
    assert!(visit(guessed.as_str()).contains("404"));
    assert!(visit(&page).contains("go back to the terminal"));
    finish(child, "").exits(0).says("openrouter (used by default)").never_says(KEY);
    assert_eq!(world.read(file(&world, "credentials.toml")), format!("openrouter = \"{KEY}\"\n"));
    assert_eq!(mode(file(&world, "credentials.toml")), 0o600);
}

#[test]
fn a_code_is_pasted_alone_or_in_an_address() {
    for before in [" ", "http://localhost:1/?code="] {
        let (world, site) = (World::new(), router());
        let (child, page) = start(&world, &site, &["--paste"]);
        finish(child, &format!("{before}{}\r\n", code(&page))).exits(0).never_says(KEY);
        assert!(world.read(file(&world, "credentials.toml")).contains(KEY) && !world.scratch.join("opened").exists());
    }
}

#[test]
fn another_sign_ins_code_and_a_refusal_store_nothing() {
    let (world, site) = (World::new(), router());
    let [(first, page), (second, _)] = [(); 2].map(|()| start(&world, &site, &["--paste"]));
    finish(second, &code(&page)).exits(72).says("Invalid code or code_verifier; a code works once");
    finish(first, "").exits(2).says("paste the code");
    let (child, page) = start(&world, &site, &[]);
    visit(&format!("{}?error=access_denied", callback(&page)));
    finish(child, "").exits(72).says("declined");
    world.run(&["auth", "oauth", "anthropic"]).exits(2).says("--cli claude-code");
    assert!(!file(&world, "").exists());
}
