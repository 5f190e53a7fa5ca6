//! OpenRouter's PKCE flow: signing in yields a code, which only the holder of the verifier can trade for a key.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::Url;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::dialogue::ask;
use crate::cli::{Error, exit};
use crate::config::providers::Endpoint;
use crate::config::secrets::token;
use crate::llm::{self, Client, Prices};
use crate::ui::print::tell;
use crate::{config, process};

/// As long as a code lasts.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// Only OpenRouter offers this
    #[arg(value_parser = only_openrouter)]
    provider: Option<String>,
    /// Sign in on any device, and paste the code [default: where no browser can be opened]
    #[arg(long, visible_alias = "no-browser")]
    pub paste: bool,
    /// The address of OpenRouter's API, or of a proxy for it
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
}

fn only_openrouter(name: &str) -> Result<String, String> {
    match name.to_lowercase().as_str() {
        "openrouter" => Ok(name.into()),
        "anthropic" | "claude" => Err("Anthropic keeps subscription logins for its own programs; use an API key \
            with `aidd auth setup anthropic`, or your subscription with `--cli claude-code`"
            .into()),
        _ => Err("only OpenRouter hands out keys this way; run `aidd auth setup`".into()),
    }
}

/// A new key for `server`.
pub async fn sign_in(server: &Endpoint, paste: bool) -> Result<String, Error> {
    let verifier = token()?;
    let mut page = server.base_url.join("/auth")?;
    page.query_pairs_mut()
        .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)))
        .append_pair("code_challenge_method", "S256")
        .append_pair("key_label", "aidd");
    let code = match config::output::browser().filter(|_| !paste) {
        Some(browser) => called_back(page, &browser).await?,
        None => {
            tell(&format!("Open this page on any device, sign in, and copy the code that it shows:\n\n{page}\n"));
            ask("Code", None, pasted)?
        }
    };
    let body = json!({"code": code, "code_verifier": verifier, "code_challenge_method": "S256"});
    let mut client = Client::new(Endpoint { key: None, ..server.clone() }, llm::Options::default(), Prices::default());
    let failed = |cause: &str| {
        let remedy = "a code works once and for ten minutes, so run `aidd auth oauth` again";
        Error::new(exit::PROVIDER, format!("no key was issued: {cause}; {remedy}"))
    };
    let answer = client.fetch("auth/keys", &[], Some(body)).await.map_err(|error| match &error {
        // Its own remedy is about keys and models.
        llm::Error::Permanent(text) => failed(text.rsplit_once("; ").map_or(text, |(cause, _)| cause)),
        _ => failed(&error.to_string()),
    })?;
    answer["key"]
        .as_str()
        .filter(|key| !key.is_empty())
        .map(String::from)
        .ok_or_else(|| failed("the answer holds none"))
}

/// The code itself, or an address that holds it.
fn pasted(text: &str) -> Result<String, String> {
    let in_address = |url: Url| url.query_pairs().find(|(name, _)| name == "code").map(|(_, code)| code.into_owned());
    let code = if text.contains("://") { Url::parse(text).ok().and_then(in_address) } else { Some(text.into()) };
    code.filter(|code| !code.is_empty()).ok_or_else(|| "paste the code that OpenRouter shows after you sign in".into())
}

async fn called_back(mut page: Url, browser: &str) -> Result<String, Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    // No other page that the browser has open can guess this path, and so end the wait.
    let path = format!("/callback/{}", token()?);
    let callback = format!("http://localhost:{}{path}", listener.local_addr()?.port());
    page.query_pairs_mut().append_pair("callback_url", &callback);

    let (sender, mut codes) = mpsc::channel(1);
    let receive = async move |Query(mut query): Query<HashMap<String, String>>| {
        _ = sender.try_send(query.remove("code"));
        "aidd has OpenRouter's answer. Close this page, and go back to the terminal.\n"
    };
    let closed = tokio_util::sync::CancellationToken::new();
    let server = axum::serve(listener, Router::new().route(&path, get(receive)));
    let server = tokio::spawn(server.with_graceful_shutdown(closed.clone().cancelled_owned()).into_future());
    tell(&format!("Sign in to OpenRouter in your browser. If it does not open, go to:\n\n{page}\n"));
    tell("Waiting. If your browser is on another machine, press Ctrl-C and run `aidd auth oauth --paste`.");
    // The browser outlives aidd. `$0` is not quoted, so that BROWSER may hold arguments.
    let mut open = process::shell(r#"$0 "$1" >/dev/null 2>&1 &"#);
    open.args([browser, page.as_str()]);
    process::output(open, &[]).await?;

    let code = tokio::time::timeout(PATIENCE, codes.recv()).await;
    closed.cancel();
    // Long enough for the browser to get its page.
    _ = tokio::time::timeout(Duration::from_secs(1), server).await;
    match code {
        Ok(Some(Some(code))) => Ok(code),
        Ok(_) => Err(Error::new(exit::PROVIDER, "the sign-in was declined; nothing was saved")),
        Err(_) => Err(Error::new(exit::TIMEOUT, "nobody signed in for ten minutes; run `aidd auth oauth` again")),
    }
}
