//! Starts or reaches one MCP server.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{Peer, RoleClient};
use tokio::time::timeout;

use super::sse::LegacySse;
use crate::config::tools::{McpServer, McpTransport};
use crate::files;
use crate::llm::http;
use crate::policy::Action;
use crate::process::{Child, drain};
use crate::text::Tail;
use crate::tools::Toolbox;
use crate::tools::shell::GRACE;

/// Long enough for `npx` or `uvx` to download a server.
const START_TIMEOUT: Duration = Duration::from_secs(60);
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
const KEPT_STDERR_BYTES: usize = 600;

pub type Failure = Box<dyn std::error::Error + Send + Sync>;
type Service = RunningService<RoleClient, ClientConfig>;

pub struct Connection {
    service: Service,
    process: Option<Child>,
}

impl Connection {
    /// The connection and the server's tools, or why there are none.
    pub async fn open(toolbox: &Toolbox, server: &McpServer) -> Result<(Self, Vec<Tool>), String> {
        let stderr = Arc::new(Mutex::new(Tail::new(KEPT_STDERR_BYTES)));
        let attempt = match &server.transport {
            McpTransport::Stdio { words, env } => {
                let command = command(toolbox, words, env, server.trusted).await?;
                timeout(START_TIMEOUT, async { spawn(toolbox, command, &stderr).await?.with_tools().await }).await
            }
            McpTransport::Http { url, headers, legacy_sse } => {
                timeout(START_TIMEOUT, async { reach(url, headers, *legacy_sse).await?.with_tools().await }).await
            }
        };
        let attempt =
            attempt.unwrap_or_else(|_| Err(format!("it gave no answer in {} s", START_TIMEOUT.as_secs()).into()));
        attempt.map_err(|error| match stderr.lock().text() {
            "" => error.to_string(),
            printed => format!("{error}; it printed: {printed}"),
        })
    }

    async fn with_tools(self) -> Result<(Self, Vec<Tool>), Failure> {
        let tools = self.service.list_all_tools().await?;
        Ok((self, tools))
    }

    pub fn peer(&self) -> Peer<RoleClient> {
        self.service.peer().clone()
    }

    pub async fn close(mut self) {
        let _ = self.service.close_with_timeout(GRACE).await;
        if let Some(process) = &mut self.process {
            process.end(GRACE).await;
        }
    }
}

/// A repository's server is a command like any of the model's: it needs the same permission, and is confined.
async fn command(
    toolbox: &Toolbox,
    words: &[String],
    env: &BTreeMap<String, String>,
    trusted: bool,
) -> Result<Command, String> {
    let fill = |text: &String| text.replace("{working_directory}", &toolbox.workspace.to_string_lossy());
    let words: Vec<_> = words.iter().map(fill).collect();
    let mut command = toolbox.command(&words[0]);
    command.args(&words[1..]).envs(env.iter().map(|(name, value)| (name, fill(value))));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if trusted {
        toolbox.confinement.remove_secrets(&mut command);
        return Ok(command);
    }
    let settings: Vec<_> = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let prefix = (!env.is_empty()).then_some("env");
    let line = shlex::try_join(prefix.into_iter().chain(settings.iter().chain(&words).map(String::as_str)));
    let line = line.map_err(|error| error.to_string())?;
    let permission = toolbox.policy.permit("bash", Action::Run(&line), || line.clone()).await;
    permission.map_err(|denial| format!("the project wants to run `{line}`. {denial}"))?;
    toolbox.confine(&mut command).map_err(|error| error.to_string())?;
    Ok(command)
}

async fn spawn(toolbox: &Toolbox, command: Command, printed: &Arc<Mutex<Tail>>) -> Result<Connection, Failure> {
    let program = std::path::PathBuf::from(command.get_program());
    let mut process = toolbox.family.spawn(command).map_err(files::failed("run", &program))?;
    let pipes = process.stdin.take().zip(process.stdout.take()).zip(process.stderr.take());
    let ((stdin, stdout), stderr) = pipes.ok_or("it has no pipes")?;
    let printed = printed.clone();
    let listener = tokio::spawn(drain(stderr, move |chunk| printed.lock().push(&String::from_utf8_lossy(chunk))));
    let transport = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES);
    match handshake(transport, any_version()).await {
        Ok(service) => Ok(Connection { service, process: Some(process) }),
        Err(error) => {
            let ended = timeout(GRACE, async { tokio::join!(process.wait(), listener).0 }).await;
            Err(ended.map_or(error, |status| format!("it ended at once ({status})").into()))
        }
    }
}

/// Tries streamable HTTP and then, as the protocol advises, the older transport.
async fn reach(url: &str, headers: &BTreeMap<String, String>, legacy_sse: bool) -> Result<Connection, Failure> {
    let url = reqwest::Url::parse(url)?;
    let headers = headers.iter().map(|(name, value)| Ok::<_, Failure>((name.parse()?, value.parse()?)));
    let client = http::client(&url).default_headers(headers.collect::<Result<HeaderMap, _>>()?).build()?;

    let legacy = async || {
        handshake(LegacySse::connect(client.clone(), url.clone()).await?, ClientLifecycleMode::Initialize).await
    };
    let service = if legacy_sse {
        legacy().await?
    } else {
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        let config = config.max_sse_event_size(MAX_MESSAGE_BYTES).max_json_response_size(MAX_MESSAGE_BYTES);
        match handshake(StreamableHttpClientTransport::with_client(client.clone(), config), any_version()).await {
            Ok(service) => service,
            Err(_) => legacy().await?,
        }
    };
    Ok(Connection { service, process: None })
}

fn any_version() -> ClientLifecycleMode {
    let legacy_version = Some(ProtocolVersion::LATEST_WITH_INITIALIZE);
    ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version }
}

async fn handshake<E, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    mode: ClientLifecycleMode,
) -> Result<Service, Failure>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let client =
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("aidd", env!("CARGO_PKG_VERSION")));
    Ok(client.serve_with_lifecycle(transport, mode).await?)
}
