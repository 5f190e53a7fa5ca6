//! The agents: which would work, whose account each would bill, and what confines it.

use std::path::Path;
use std::sync::mpsc;

use clap::ValueEnum;
use futures_util::future::join_all;

use super::config::Configured;
use super::findings::{Area, Findings, Level};
use crate::backend::Cli;
use crate::backend::account::{self, Account, Installation};
use crate::cli::agents::Hiring;
use crate::cli::engine::EngineFlags;
use crate::config::Home;
use crate::config::providers::{self, Endpoint};
use crate::event::{Event, Events};
use crate::llm::{self, catalog};

pub async fn examine(
    findings: &Findings,
    home: &Home,
    project: &Path,
    engine: &EngineFlags,
    configured: Option<&Configured>,
    offline: bool,
) {
    let mut used = Vec::new();
    if let Some(Configured { layers, settings, providers, .. }) = configured {
        let hiring = Hiring { settings, engine, home, layers, project, events: &Events::discard() };
        let tools_are_sound = tools(findings, &hiring);
        used = hired(&findings.on("agents"), &hiring, tools_are_sound);
        for cli in used.iter().filter(|&&cli| cli != Cli::Builtin) {
            findings.on("sandbox").ok(format!("{} runs outside aidd's sandbox, with all your rights", cli.name()));
        }
        let model = settings.code_model.as_deref().or(settings.model.as_deref());
        let model = model.filter(|_| used.first() == Some(&Cli::Builtin));
        if let Ok(endpoint) = providers.select(&engine.server.choice(), model) {
            builtin(&findings.on("billing"), endpoint, used.contains(&Cli::Builtin) && !offline).await;
        }
    }
    let clis = Cli::value_variants().iter().filter(|cli| !matches!(cli, Cli::Builtin | Cli::Command));
    let mut absent = Vec::new();
    for (cli, found) in join_all(clis.map(async |&cli| (cli, account::examine(cli, home, project).await))).await {
        match found {
            Some(installation) => external(findings, cli, installation, used.contains(&cli)),
            None => absent.push(cli.name()),
        }
    }
    if !absent.is_empty() {
        findings.on("agents").ok(format!("not installed: {}", absent.join(", ")));
    }
}

/// The agents that a run would use, its first choice first.
fn hired(area: &Area, hiring: &Hiring, tools_are_sound: bool) -> Vec<Cli> {
    let first = Vec::from_iter(hiring.first_choice().ok());
    let agents = match hiring.agents() {
        Ok(agents) => agents,
        // It has been reported with the config files.
        Err(_) if !tools_are_sound && first == [Cli::Builtin] => return first,
        Err(error) => {
            area.error(Level::Fault, error.message, "correct the flag or the setting");
            return first;
        }
    };
    let mut used = Vec::new();
    for cli in agents.line.iter().chain(&agents.reviewer).filter_map(|it| Cli::from_str(it.backend.name(), false).ok())
    {
        if !used.contains(&cli) {
            used.push(cli);
        }
    }
    area.ok(format!("a run would use {}", Vec::from_iter(used.iter().map(|cli| cli.name())).join(", ")));
    used
}

/// The built-in agent's rules, skills, MCP servers and sandbox. False if they cannot be read.
fn tools(findings: &Findings, Hiring { engine, home, layers, project, .. }: &Hiring) -> bool {
    let (config, sandbox) = (findings.on("config"), findings.on("sandbox"));
    let (sender, notices) = mpsc::channel();
    let options = match engine.tools.options(layers, home, project, &Events::new(move |it| _ = sender.send(it.event))) {
        Ok(options) => options,
        Err(error) => {
            config.error(Level::Fault, error.message, "correct the file");
            return false;
        }
    };
    let about_sandbox = options.confinement.notice();
    for notice in notices.try_iter() {
        match notice {
            Event::Notice { text, .. } if Some(&text) != about_sandbox.as_ref() => {
                config.error(Level::Warning, text, "correct or remove it");
            }
            _ => {}
        }
    }
    match about_sandbox {
        Some(notice) => sandbox.error(Level::Warning, notice, "run aidd in a container or a virtual machine"),
        None if options.confinement.is_enforced() => sandbox.ok("Landlock confines the built-in agent and its checks"),
        None => sandbox.add(Level::Warning, "the sandbox is turned off", "drop --no-sandbox and `sandbox = false`"),
    }
    true
}

async fn builtin(area: &Area<'_>, endpoint: Endpoint, asks_server: bool) {
    let Endpoint { provider, key, model, base_url, .. } = &endpoint;
    let key = key.as_ref().map(|key| format!("bills the key {} in {}", key.masked(), key.source));
    let (key, address) = (key.unwrap_or("sends no key".into()), providers::public(base_url));
    area.ok(format!("builtin {key}, for {model} at {address}"));
    if !asks_server {
        return;
    }
    match catalog::probe(endpoint.clone()).await {
        Ok(()) => area.ok(format!("{provider} answers, and does not refuse the key")),
        // A key may be allowed answers and nothing else.
        Err(llm::Error::Permanent(error)) if !error.contains("answered 403") => area.error(Level::Fault, error, ""),
        Err(llm::Error::Outage(error)) if error.starts_with("cannot reach") => {
            area.add(Level::Fault, error, "start the server, or check the address and the network");
        }
        Err(_) => {
            area.add(Level::Warning, format!("{provider} cannot confirm the key for free"), "run `aidd auth test`");
        }
    }
}

/// What is wrong with a CLI that no run would use is no fault.
fn external(findings: &Findings, cli: Cli, Installation { program, version, account }: Installation, is_used: bool) {
    let (agents, billing, name) = (findings.on("agents"), findings.on("billing"), cli.name());
    let (fault, warning) = if is_used { (Level::Fault, Level::Warning) } else { (Level::Warning, Level::Ok) };
    match version {
        Ok(version) => agents.ok(format!("{name} {version} is at {}", program.display())),
        Err(cause) => {
            let fix = format!("make `{} --version` work, or install it again", program.display());
            return agents.add(fault, format!("{name} does not work: {cause}"), fix);
        }
    }
    match account {
        Account::Billed(billed) => billing.ok(format!("{name} bills {billed}")),
        Account::Instead { billed, fix } => billing.add(warning, format!("{name} bills {billed}"), fix),
        Account::Missing { cause, fix } => billing.add(fault, format!("{name} cannot reach a model: {cause}"), fix),
        Account::Unknown(cause) => {
            billing.add(warning, format!("whom {name} bills is not known: {cause}"), "run it once by hand, and look");
        }
    }
}
