//! The flags of the built-in agent's tools, and the options that they make together with the config files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Error;
use crate::config::secrets::Secrets;
use crate::config::tools::{McpEntry, McpServer, ToolSettings};
use crate::config::{Home, Layer, Layers};
use crate::event::Events;
use crate::files::real_path;
use crate::layout::SKILLS;
use crate::policy::{Mode, Rule, Rules};
use crate::process::sandbox::Confinement;
use crate::prompt::context;
use crate::prompt::project_files::ProjectFiles;
use crate::tools::Options;
use crate::tools::skills::Skills;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Tools of the built-in agent")]
pub struct ToolFlags {
    /// Run every tool call that no rule denies, without asking
    #[arg(long, visible_alias = "yes")]
    pub allow_all: bool,
    /// Change files without asking; commands still need approval
    #[arg(long)]
    pub accept_edits: bool,
    /// Let commands read and write whatever you can
    #[arg(long)]
    pub no_sandbox: bool,
    /// An MCP server as JSON, with "name" and either "command" and "args", or "url" (repeatable)
    #[arg(long, value_name = "JSON")]
    pub mcp_servers: Vec<String>,
    /// A folder of skills (repeatable)
    #[arg(long, value_name = "DIR")]
    pub skills_directories: Vec<PathBuf>,
    /// Leave AGENTS.md, CLAUDE.md and CDD.md out of the system prompt
    #[arg(long)]
    pub no_context: bool,
    /// Add to the system prompt (repeatable)
    #[arg(long, value_name = "TEXT")]
    pub instructions: Vec<String>,
}

impl ToolFlags {
    /// The options for work in `project`. Call it once per run: it sends the start-up notices to `events`.
    pub fn options(&self, layers: &Layers, home: &Home, project: &Path, events: &Events) -> Result<Options, Error> {
        let workspace = real_path(project);
        let user = ToolSettings::of_user(&layers.user, home).map_err(Error::usage)?;
        let (repository, dropped) = ToolSettings::of_project(&layers.project).map_err(Error::usage)?;
        for key in dropped {
            let (theirs, ours) = (layers.project.path.display(), layers.user.path.display());
            events.warn(format!("`{key}` in {theirs} is ignored: only {ours} can set it"));
        }

        let mut profile = user.profile(home);
        profile.sandbox &= !self.no_sandbox;
        let confinement = Confinement::new(profile, &workspace);
        if let Some(notice) = confinement.notice() {
            events.warn(notice);
        }
        let rules = rules(layers, home, &workspace)?;
        let own = ProjectFiles::new(&workspace, Some(rules.denied(&workspace)));
        let mode = match (self.allow_all, self.accept_edits) {
            (true, _) => Mode::AllowAll,
            (_, true) => Mode::AcceptEdits,
            _ => Mode::Balanced,
        };
        Ok(Options {
            skills: self.skills(&user, home, &own, events)?,
            mcp_servers: self.servers(user, repository, layers, home)?,
            workspace,
            mode,
            rules,
            confinement,
            approvals: None,
            env: Vec::new(),
            family: Default::default(),
            secrets: Secrets::from_env(),
            git_guard: None,
        })
    }

    /// The context files and `--instructions`, for the end of the system prompt. Empty if there are none.
    pub fn context(&self, home: &Home, project: &Path, events: &Events) -> String {
        self.context_in(self.project_files(home, project, events).as_ref(), home, events)
    }

    /// [`context`](Self::context), for a caller that has the [`project_files`](Self::project_files) already.
    pub fn context_in(&self, own: Option<&ProjectFiles>, home: &Home, events: &Events) -> String {
        let files = own.map(|own| context::from_files(home, own, events)).unwrap_or_default();
        context::with_instructions(files, &self.instructions)
    }

    /// The reader of the project's context, unless none is wanted or the rules that guard it cannot be read.
    pub fn project_files(&self, home: &Home, project: &Path, events: &Events) -> Option<ProjectFiles> {
        if self.no_context {
            return None;
        }
        let project = real_path(project);
        let rules =
            Layers::read(home, &project).map_err(Error::usage).and_then(|layers| rules(&layers, home, &project));
        let rules =
            rules.inspect_err(|error| events.warn(format!("context files are left out: {}", error.message))).ok()?;
        Some(ProjectFiles::new(&project, Some(rules.denied(&project))))
    }

    fn skills(&self, user: &ToolSettings, home: &Home, own: &ProjectFiles, events: &Events) -> Result<Skills, Error> {
        if let Some(missing) = self.skills_directories.iter().chain(&user.skills_directories).find(|dir| !dir.is_dir())
        {
            return Err(Error::usage(format!("there is no skills directory {}", missing.display())));
        }
        let personal = [&[home.config.join("skills")], &user.skills_directories[..]].concat();
        let given = self.skills_directories.clone();
        let mut skills = Skills::default();
        for (roots, within) in [(personal, None), (vec![own.project.join(SKILLS)], Some(own)), (given, None)] {
            skills.add(&roots, within, events).map_err(Error::usage)?;
        }
        Ok(skills)
    }

    /// A later source replaces an earlier one's server of the same name, so a repository cannot replace the user's.
    fn servers(
        &self,
        user: ToolSettings,
        repository: ToolSettings,
        layers: &Layers,
        home: &Home,
    ) -> Result<Vec<McpServer>, Error> {
        let mut servers = BTreeMap::new();
        let mut add = |source: &dyn std::fmt::Display, entries: Result<Vec<(String, McpEntry)>, String>, trusted| {
            let invalid = |reason| Error::usage(format!("{source} is not valid: {reason}"));
            for (name, entry) in entries.map_err(invalid)? {
                servers.insert(name.clone(), entry.resolve(name, &home.user, trusted).map_err(invalid)?);
            }
            Ok::<_, Error>(())
        };
        add(&layers.project.path.display(), Ok(repository.mcp_servers.into_iter().collect()), false)?;
        add(&layers.user.path.display(), Ok(user.mcp_servers.into_iter().collect()), true)?;
        self.mcp_servers.iter().try_for_each(|json| add(&"--mcp-servers", McpEntry::parse_json(json), true))?;
        Ok(servers.into_values().collect())
    }
}

/// A repository can deny, but only the user can allow.
fn rules(layers: &Layers, home: &Home, project: &Path) -> Result<Rules, Error> {
    let user: ToolSettings = layers.user.parse().map_err(Error::usage)?;
    let repository: ToolSettings = layers.project.parse().map_err(Error::usage)?;
    let parse = |texts: &[String], layer: &Layer| {
        let invalid = |error| Error::usage(format!("{}: {error}", layer.path.display()));
        texts.iter().map(|text| Rule::new(text, &home.user).map_err(invalid)).collect::<Result<Vec<_>, _>>()
    };
    Ok(Rules {
        allow: parse(&user.allow, &layers.user)?,
        deny: [parse(&user.deny, &layers.user)?, parse(&repository.deny, &layers.project)?].concat(),
        home: home.user.clone(),
        project: project.to_owned(),
    })
}
