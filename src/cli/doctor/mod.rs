//! `aidd doctor`: what would stop a run. It spends no tokens, and writes nothing in the project.

mod agents;
mod config;
mod findings;
mod project;

use super::engine::EngineFlags;
use super::project::ProjectFlag;
use super::settings::Settings;
use super::{Error, exit};
use crate::config::Home;
use findings::Findings;

#[derive(clap::Args)]
#[command(after_help = "Give it the flags that you would give the loop, to examine that run.")]
pub struct Doctor {
    #[command(flatten)]
    project: ProjectFlag,
    /// Do not ask the built-in agent's provider whether it takes the key
    #[arg(long)]
    offline: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Doctor {
    pub async fn run(self) -> Result<u8, Error> {
        let Self { project, offline, json, settings, engine } = self;
        let (project, home) = (project.existing()?, Home::from_env()?);
        let (flags, findings) = (settings.with_implied_agent(&engine)?, Findings::default());

        project::git(&findings.on("git"), &project).await;
        let configured = config::examine(&findings.on("config"), &home, &project, &flags);
        agents::examine(&findings, &home, &project, &engine, configured.as_ref(), offline).await;
        let backlog = project::backlog(&findings.on("backlog"), &project);
        if let Some(configured) = &configured {
            project::checks(&findings.on("checks"), &project, &configured.rules, &backlog).await?;
        }
        Ok(if findings.print(json)? == 0 { exit::OK } else { exit::GENERAL })
    }
}
