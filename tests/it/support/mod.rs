//! A scratch project and home, and aidd run in them with an environment that holds nothing of this machine's.

#![allow(dead_code)]

pub mod example;
pub mod forge;
pub mod model;
pub mod offline;
pub mod site;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// The only programs that tests can run, so that no real agent is ever found.
const PROGRAMS: &str = "git sh bash awk basename cat chmod cmp cp cut date dd diff dirname echo env false find grep \
    head kill ln ls mkdir mkfifo mktemp mv nohup printenv printf pwd rm rmdir sed seq setsid sleep sort tail tee test \
    touch tr true uname uniq wc xargs yes";

pub struct World {
    root: TempDir,
    /// The working directory of every command.
    pub project: PathBuf,
    pub home: PathBuf,
    /// The only folder on `PATH`.
    pub bin: PathBuf,
    /// For the test's own files. Commands see it as `$SCRATCH`.
    pub scratch: PathBuf,
}

impl World {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [project, home, bin, scratch] = ["project", "home", "bin", "scratch"].map(|name| {
            let dir = root.path().canonicalize().unwrap().join(name);
            fs::create_dir(&dir).unwrap();
            dir
        });
        let world = Self { root, project, home, bin, scratch };
        for program in PROGRAMS.split_whitespace() {
            world.provide(program);
        }
        world
    }

    /// Puts one of this machine's programs on `PATH`. False if it has none of that name.
    pub fn provide(&self, program: &str) -> bool {
        which::which(program).is_ok_and(|path| std::os::unix::fs::symlink(path, self.bin.join(program)).is_ok())
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.project).stdin(Stdio::null()).env_clear();
        command.env("PATH", &self.bin).env("HOME", &self.home).env("SCRATCH", &self.scratch);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CEILING_DIRECTORIES", self.root.path());
        command
    }

    pub fn aidd(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_aidd"));
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.aidd(arguments))
    }

    /// Runs a script as the user, who has a git identity, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut command = self.command("/bin/sh");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "User").env(format!("GIT_{role}_EMAIL"), "user@example.com");
        }
        Ran::of(command.args(["-ec", script])).exits(0).stdout.trim_end().to_owned()
    }

    /// Commits everything, making the project a repository first if it is none.
    pub fn commit(&self) {
        self.sh("test -d .git || git init -q -b main; git add -A; git commit -q --allow-empty -m Start");
    }

    /// Writes a file; a relative path is in the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("{}: {error}", path.display()),
        }
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.project.join(path).exists()
    }

    pub fn add_feature(&self, feature: Value) {
        let id = feature["id"].as_str().unwrap();
        self.write(format!(".aidd/features/{id}/feature.json"), format!("{feature:#}\n"));
    }

    #[track_caller]
    pub fn feature(&self, id: &str) -> Value {
        serde_json::from_str(&self.read(format!(".aidd/features/{id}/feature.json"))).unwrap()
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "{text:?} is not in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "{text:?} is in:\n{}", self.text());
        self
    }

    /// The events of one type that `--json` printed.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let all = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|event| event["type"] == kind).collect()
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done() {
        assert!(Instant::now() < deadline, "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
