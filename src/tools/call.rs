//! One call of one tool: finds the tool, and gives it its arguments, the policy and the limits on its output.

use std::cell::OnceCell;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::{OUTPUT_LIMIT, Output, Toolbox, git, mcp, read, search, shell, skills, specs, tasks, todo, write};
use crate::policy::{Action, Denial};

/// Why a call failed. The model reads it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Arguments(#[from] serde_json::Error),
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error(transparent)]
    File(#[from] crate::files::Error),
    #[error("Interrupted.")]
    Interrupted,
    #[error("{0}")]
    Failed(String),
}

pub fn fail<T>(message: impl Into<String>) -> Result<T, Error> {
    Err(Error::Failed(message.into()))
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tools: &'a Toolbox,
    pub name: &'a str,
    pub arguments: &'a Value,
    pub interrupt: &'a CancellationToken,
    /// The most text that it should return.
    pub limit: usize,
    pub printed: &'a dyn Fn(),
    /// Under `redirect`, gets the output itself, without what is added or cut for the model.
    pub raw: Option<&'a OnceCell<Vec<u8>>>,
}

impl<'a> Call<'a> {
    pub async fn run(self) -> Output {
        let result = match self.tools.specs.iter().find(|spec| spec.name == self.name) {
            Some(spec) => self.dispatch().await.or_else(|error| match error {
                Error::Arguments(error) => fail(format!("Invalid arguments: {error}. {}", specs::usage(spec))),
                other => Err(other),
            }),
            None => {
                let names: Vec<_> = self.tools.specs.iter().map(|spec| spec.name.as_str()).collect();
                fail(format!("There is no tool `{}`. The tools are {}.", self.name, names.join(", ")))
            }
        };
        // An error can quote the model's own text, of any length.
        result.unwrap_or_else(|error| Output { is_error: true, ..self.bounded(&error.to_string()).into() })
    }

    async fn dispatch(self) -> Result<Output, Error> {
        if self.interrupt.is_cancelled() {
            return Err(Error::Interrupted);
        }
        self.tools.policy.check(self.name, Action::Look)?;
        self.refuse_masks()?;
        match self.name {
            "bash" => shell::run(self).await,
            "read_file" => read::run(self).await,
            "write_file" => write::write(self).await,
            "edit_file" => write::edit(self).await,
            "redirect" => write::redirect(self).await,
            "glob" => search::glob(self).await,
            "grep" => search::grep(self).await,
            "git" => git::run(self).await,
            "task" => tasks::run(self).await,
            "todo" => todo::run(self),
            "skill" => skills::run(self).await,
            "compact" => Ok(Output { compact: true, ..String::from("The conversation will be compacted.").into() }),
            _ => mcp::run(self).await,
        }
    }

    /// A mask that the model copies from a result must not take the place of the secret.
    fn refuse_masks(&self) -> Result<(), Error> {
        let Self { tools, name, arguments, .. } = *self;
        if tools.secrets.is_empty() || matches!(name, "todo" | "redirect") || tools.is_read_only(name, arguments) {
            return Ok(());
        }
        let mut written = arguments.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with("old_"));
        match written.find_map(|(_, value)| tools.secrets.mask_in(&value.to_string())) {
            Some(mask) => fail(format!(
                "Not run: {mask} only stands for a secret that you are not shown, and writing it would lose the real \
                 value. Leave that text alone: change the lines around it with edit_file."
            )),
            None => Ok(()),
        }
    }

    /// Hands the output to `redirect`, if that made the call. The first one counts.
    pub fn keep(&self, bytes: &[u8]) {
        self.raw.iter().for_each(|raw| _ = raw.get_or_init(|| bytes.to_owned()));
    }

    /// The arguments. Some servers send null or an empty string where there are none.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        if self.arguments.is_null() || self.arguments == "" {
            return Ok(serde_json::from_str("{}")?);
        }
        if !self.arguments.is_object() {
            return Err(Error::Arguments(serde::de::Error::custom("they must be a JSON object")));
        }
        Ok(T::deserialize(self.arguments)?)
    }

    /// Applies the policy; a question shows the call's arguments.
    pub async fn permit(&self, action: Action<'_>) -> Result<(), Error> {
        self.permit_showing(action, || self.arguments.to_string()).await
    }

    pub async fn permit_showing(&self, action: Action<'_>, detail: impl FnOnce() -> String) -> Result<(), Error> {
        Ok(self.unless_interrupted(self.tools.policy.permit(self.name, action, detail)).await??)
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        self.interrupt.run_until_cancelled(work).await.ok_or(Error::Interrupted)
    }

    /// Runs file work off the runtime's only thread, so that other calls and timers go on.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
        self.unless_interrupted(tokio::task::spawn_blocking(work)).await?.or_else(|error| fail(error.to_string()))
    }

    pub fn capture(&self) -> Capture {
        Capture::new(OUTPUT_LIMIT, self.tools.spills.clone())
    }

    /// `text` within the limit, with the whole of it in a file if it is longer.
    pub fn bounded(&self, text: &str) -> String {
        self.keep(text.as_bytes());
        let mut capture = self.capture();
        capture.push(text.as_bytes());
        capture.take()
    }
}
