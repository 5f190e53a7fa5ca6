//! A place to work, kept ready from one iteration to the next: its workspace, environment and dependencies.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::Error;
use super::desk::View;
use super::session::Session;
use crate::event::{Events, Stage};
use crate::gate::{self, Bench, Prepare, Report};
use crate::git::Entry;
use crate::workspace::{AGENT_MARK, Keep, Workspace};

/// The job that works in the user's own tree.
pub const IN_PLACE: &str = "project";

/// A first installation of dependencies can take long, and there is no earlier run to go by.
const SETUP_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Job {
    pub name: String,
    pub workspace: Rc<Workspace>,
    /// For agents and checks alike.
    pub env: Vec<(String, String)>,
    pub events: Events,
    installed: RefCell<Option<Installed>>,
    sandbox: RefCell<Option<Prepare>>,
}

/// The `setup` that last succeeded here, and the manifests that it saw.
struct Installed {
    command: String,
    manifests: Vec<(PathBuf, Entry)>,
}

impl Job {
    /// Job 0 is the one in which merged work is checked.
    pub async fn open(session: &Session, number: u32) -> Result<Self, Error> {
        let desk = &session.desk;
        let (name, workspace) = if desk.isolated {
            let name = format!("job-{number}");
            let worktree = desk.repository.worktree(&name, &desk.view().head.commit.id).await?;
            (name, Rc::new(worktree))
        } else {
            (IN_PLACE.to_owned(), desk.project.clone())
        };
        let mut env = vec![(AGENT_MARK.0.to_owned(), AGENT_MARK.1.to_owned()), ("AIDD_JOB".into(), number.to_string())];
        env.extend(session.port_for(number).map(|port| ("AIDD_PORT".to_owned(), port.to_string())));
        let is_one_of_many = session.options.jobs > 1 && number > 0;
        let events = if is_one_of_many { session.events.in_job(number) } else { session.events.clone() };
        Ok(Self { name, workspace, env, events, installed: RefCell::new(None), sandbox: RefCell::new(None) })
    }

    /// Brings a worktree to `view`, and the shared directories up to date.
    pub async fn prepare(&self, session: &Session, view: &View) -> Result<(), Error> {
        if session.desk.isolated {
            self.workspace.reset(&view.head.commit, &view.tree, &session.desk.project).await?;
            session.carry.borrow().copy(&session.desk.project, &self.workspace)?;
        }
        // Its rules name files by identity, so they are made anew for files that have been replaced.
        self.sandbox.replace(session.options.agents.bounds.as_ref().map(|bounds| bounds.sandbox(&self.workspace.dir)));
        if let Some(shared) = &session.options.shared {
            session.restore_unsnapshotted(&self.events, Keep::First)?;
            shared.sync(&self.workspace.dir, &self.workspace.state, &self.events)?;
            if !session.desk.isolated {
                // What the sync has replaced or deleted is not to be taken for a check's doing.
                session.carry.borrow().backup.make(&self.workspace, false)?;
            }
        }
        Ok(())
    }

    /// For a job that has been [prepared](Self::prepare).
    pub fn bench(&self, session: &Session, events: &Events) -> Bench {
        Bench {
            dir: self.workspace.dir.clone(),
            // Bytecode is matched to its source by the second, and aidd changes trees faster than that.
            env: [&self.env[..], &[("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned())]].concat(),
            prepare: self.sandbox.borrow().clone(),
            events: events.clone(),
            cancel: session.cancel.clone(),
        }
    }

    /// Runs `setup` unless it has succeeded here and no manifest has changed since. Returns its failure.
    pub async fn set_up(&self, bench: &Bench, setup: Option<&str>) -> Result<Option<Report>, Error> {
        let Some(command) = setup else { return Ok(None) };
        let current = self.workspace.manifests().await?;
        if self.installed.borrow().as_ref().is_some_and(|it| it.command == command && it.manifests == current) {
            return Ok(None);
        }
        self.installed.replace(None);
        let report = bench.run_against(command, Stage::Setup, SETUP_TIMEOUT, None).await?;
        if !report.state.is_green() {
            return Ok(Some(report));
        }
        let manifests = self.workspace.manifests().await?;
        self.installed.replace(Some(Installed { command: command.to_owned(), manifests }));
        Ok(None)
    }
}

/// How long a command gets, given its last run.
pub fn timeout_after(last: Option<&Report>) -> Duration {
    gate::timeout(last.filter(|report| report.state.is_green()).map(|report| Duration::from_secs_f64(report.seconds)))
}

/// A failed command, for a prompt or a person.
pub fn describe(report: &Report) -> String {
    let how = if report.timed_out { "timed out" } else { "failed" };
    format!("`{}` {how}.\n{}", report.command, report.output.trim_end()).trim_end().to_owned()
}

impl Session {
    /// A port that is free now and is no other job's.
    fn port_for(&self, job: u32) -> Option<u16> {
        // Below the range that the system hands out by itself, in a lane of this run's and this job's own.
        let first = 20_000 + (std::process::id() % 100) as u16 * 100 + job as u16;
        (first..32_000).step_by(100).find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok())
    }
}
