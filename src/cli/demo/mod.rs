//! `aidd demo`: the real loop, engine, tools, gate and git, with a script in place of a model.

mod scripted;

use std::io::Write;
use std::path::{Path, PathBuf};

use super::run::Loop;
use super::{Error, exit};
use crate::backend::Cli;
use crate::config::Home;
use crate::driver::{Agent, Agents};
use crate::ui::print;

const FOLDER: &str = "aidd-demo";

const OPENING: &str = "\
This demo builds a converter for Roman numerals. Its model is scripted: the answers are fixed, and no key or network is
used. The engine, the tools, the checks and git are real. One of the model's claims to be done is false.
";

#[derive(clap::Args)]
pub struct Demo {
    /// A new or empty folder [default: aidd-demo]
    dir: Option<PathBuf>,
    /// The same as DIR
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    project_dir: Option<PathBuf>,
    /// Print only the run's events, as JSON lines
    #[arg(long)]
    json: bool,
}

impl Demo {
    pub async fn run(self) -> Result<u8, Error> {
        let dir = self.folder()?;
        let mut spec = tempfile::Builder::new().prefix("roman-").suffix(".md").tempfile()?;
        spec.write_all(include_bytes!("spec.md"))?;
        let mut run =
            Loop { project_dir: Some(dir.clone()), spec: Some(spec.path().into()), json: self.json, ..Loop::default() };
        run.settings.cli = Some(Cli::Builtin);
        run.engine.tools.no_context = true;
        // The script knows nothing of the user's own settings, scaffolding and servers, so none apply.
        let home = Home::from_env()?;
        let home = Home { config: home.state.join("no-settings"), ..home };

        self.say(OPENING);
        let code = run.drive(home, |hiring| {
            let mut agents = Agents::default();
            let backend = hiring.builtin(scripted::connect(), &mut agents.bounds)?;
            agents.line.push(Agent { backend, model: Some("scripted model".into()) });
            Ok(agents)
        });
        let code = code.await?;
        if code == exit::OK {
            let dir = dir.to_string_lossy();
            let dir = shlex::try_quote(&dir)?;
            self.say(&format!(
                "\nThe scripted model said that all tests passed, and aidd ran them and sent the work back (REJECTED above).\n\n\
                 Try the result:     cd {dir} && sh roman.sh 1994 && git log --oneline\n\
                 With a real model:  ANTHROPIC_API_KEY=... aidd --project-dir my-app --spec my-spec.md"
            ));
        }
        Ok(code)
    }

    fn folder(&self) -> Result<PathBuf, Error> {
        let is_free =
            |dir: &Path| dir.symlink_metadata().is_err() || dir.read_dir().is_ok_and(|mut all| all.next().is_none());
        match self.dir.as_ref().or(self.project_dir.as_ref()) {
            Some(dir) if is_free(dir) => Ok(dir.clone()),
            Some(dir) => Err(Error::usage(format!("{} is not empty; name a new folder for the demo", dir.display()))),
            None => {
                let mut names =
                    std::iter::once(FOLDER.into()).chain((2u64..).map(|n| PathBuf::from(format!("{FOLDER}-{n}"))));
                Ok(names.find(|dir| is_free(dir)).expect("the names never end"))
            }
        }
    }

    fn say(&self, text: &str) {
        if !self.json {
            print::say(text);
        }
    }
}
