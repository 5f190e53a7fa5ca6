//! The page that follows and steers a project's runs, whichever process started them.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::sse::{Event, Sse};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream::{self, Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use super::{Page, apart};
use crate::driver;
use crate::driver::control::Message;
use crate::layout::ITERATIONS;
use crate::text::plain;
use crate::ui::report::html::{self, Window};
use crate::ui::report::{self, Changes, Reader};
use crate::ui::transcript::{open_transcript, transcript_path};

/// The most of a transcript in one answer. A reader that is further behind skips ahead.
const LONGEST_EXCERPT: u64 = 256 << 10;

static STYLE: LazyLock<String> = LazyLock::new(|| [html::STYLE, include_str!("dashboard.css")].concat());

struct Dashboard {
    project: PathBuf,
    state: PathBuf,
    iterations: PathBuf,
    reader: Mutex<Reader>,
    steps: watch::Receiver<()>,
    transcripts: watch::Receiver<()>,
}

type Shared = State<Arc<Dashboard>>;

/// `state` is the project's private folder.
pub fn page(project: &Path, state: &Path) -> notify::Result<Page> {
    let iterations = project.join(ITERATIONS);
    let dashboard = Dashboard {
        reader: Mutex::new(Reader::new(project, state, None)),
        steps: broadcast(Changes::of_project(project, state)?),
        transcripts: broadcast(Changes::of_transcripts(&iterations)?),
        project: project.to_owned(),
        state: state.to_owned(),
        iterations,
    };
    let routes = Router::new()
        .route("/report", get(whole_report))
        .route("/api/view", get(view))
        .route("/api/changes", get(changes))
        .route("/api/transcript", get(transcript))
        .route("/api/diff", get(diff))
        .route("/api/control", post(control))
        .with_state(Arc::new(dashboard));
    let (body, script) = (include_str!("dashboard.html"), include_str!("dashboard.js"));
    Ok(Page { label: "Dashboard", path: "/", body, style: STYLE.as_str(), script, routes })
}

fn broadcast(mut changes: Changes) -> watch::Receiver<()> {
    let (sender, receiver) = watch::channel(());
    tokio::spawn(async move {
        while sender.send(()).is_ok() {
            changes.next().await;
        }
    });
    receiver
}

/// Says only that something has changed, and once at the start. The page then asks for what it shows.
async fn changes(State(dashboard): Shared) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let named = |receiver: &watch::Receiver<()>, name: &'static str| {
        let mut receiver = receiver.clone();
        receiver.mark_changed();
        stream::unfold(receiver, move |mut it| async move { it.changed().await.ok().map(|()| (name, it)) })
    };
    let both = stream::select(named(&dashboard.steps, "view"), named(&dashboard.transcripts, "transcript"));
    Sse::new(both.map(|name| Ok(Event::default().data(name))))
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    run: String,
}

impl Choice {
    fn run(&self) -> Option<&str> {
        Some(self.run.as_str()).filter(|run| !run.is_empty())
    }
}

async fn view(State(dashboard): Shared, Query(choice): Query<Choice>, Query(window): Query<Window>) -> Response {
    answer(async move || {
        let mut reader = dashboard.reader.lock().await;
        let mut view = html::View::of(reader.read(choice.run()).await?, &window);
        reader.measure(&mut view.report, window.features).await?;
        Ok(Html(view.render()?))
    })
    .await
}

async fn whole_report(State(dashboard): Shared, Query(choice): Query<Choice>) -> Response {
    let policy = [(CONTENT_SECURITY_POLICY, format!("{}; frame-ancestors 'none'", html::POLICY))];
    answer(async move || {
        let mut reader = dashboard.reader.lock().await;
        let mut report = reader.read(choice.run()).await?;
        reader.measure(&mut report, usize::MAX).await?;
        Ok((policy, Html(html::report(&report)?)))
    })
    .await
}

#[derive(Deserialize)]
struct Revision {
    of: String,
}

async fn diff(State(dashboard): Shared, Query(Revision { of }): Query<Revision>) -> Response {
    answer(async move || Ok(report::diff(&dashboard.project, &of).await?)).await
}

async fn control(State(dashboard): Shared, Json(message): Json<Message>) -> Response {
    answer(async move || Ok(driver::deliver(&dashboard.project, &dashboard.state, &message).await?)).await
}

#[derive(Deserialize)]
struct Place {
    iteration: u64,
    #[serde(default)]
    from: u64,
}

#[derive(Serialize)]
struct Excerpt {
    text: String,
    /// Where the next one starts.
    next: u64,
    skipped: bool,
}

async fn transcript(State(dashboard): Shared, Query(Place { iteration, from }): Query<Place>) -> Response {
    match excerpt(&transcript_path(&dashboard.iterations, iteration), from) {
        Ok(excerpt) => Json(excerpt).into_response(),
        Err(error) => (StatusCode::NOT_FOUND, format!("cannot read transcript {iteration}: {error}")).into_response(),
    }
}

fn excerpt(path: &Path, from: u64) -> io::Result<Excerpt> {
    let mut file = open_transcript(&mut File::options(), path)?;
    let start = file.seek(SeekFrom::Start(from.max(file.metadata()?.len().saturating_sub(LONGEST_EXCERPT))))?;
    let mut bytes = Vec::new();
    file.take(LONGEST_EXCERPT).read_to_end(&mut bytes)?;
    bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
    let text = plain(&String::from_utf8_lossy(&bytes)).into_owned();
    Ok(Excerpt { text, next: start + bytes.len() as u64, skipped: start > from })
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Project(#[from] driver::Error),
    #[error(transparent)]
    Template(#[from] minijinja::Error),
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Project(driver::Error::Usage(_)) => StatusCode::BAD_REQUEST,
            Self::Project(driver::Error::Refused(_)) => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.to_string()).into_response()
    }
}

async fn answer<T: IntoResponse>(work: impl AsyncFnOnce() -> Result<T, Failure> + Send + 'static) -> Response {
    let answered = apart(async || work().await.into_response()).await;
    answered.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
