//! The wizard at a terminal, and when it is offered.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use nix::sys::termios::{LocalFlags, tcgetattr};

use super::{KEY, file, piped};
use crate::support::model::{Model, Reply};
use crate::support::{World, wait_until};

const OFFER: &str = "Set one up now?";

struct Terminal {
    child: Child,
    keys: File,
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    fn of(command: &mut Command) -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (keys, screen) = (File::from(pty.master), Arc::<Mutex<String>>::default());
        let (mut output, shown, mut buffer) = (keys.try_clone().unwrap(), screen.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&buffer[..count]));
            }
        });
        Self { child, keys, screen }
    }

    fn shows(&self, text: &str) -> bool {
        self.screen.lock().unwrap().contains(text)
    }

    #[track_caller]
    fn answer(&mut self, question: &str, keys: &str) -> &mut Self {
        wait_until(question, || self.shows(question));
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    fn ends(&mut self, text: &str, code: i32) -> &mut Self {
        assert_eq!(self.answer(text, "").child.wait().unwrap().code(), Some(code), "{:?}", self.screen);
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and(self.child.wait());
    }
}

#[test]
fn a_first_run_offers_the_wizard_and_then_goes_on() {
    for arguments in [&["exec", "Go"][..], &["--prompt", "Go", "--max-iterations", "1"]] {
        let (world, model) = (World::new(), Model::replies([Reply::text(format!("Hello {KEY}."))]));
        let mut terminal = Terminal::of(&mut world.aidd(arguments));
        terminal.answer(OFFER, "\n").answer("Provider:", "99\n").answer("from 1 to 7", "7\n");
        terminal.answer("Base URL", &format!("{}\n", model.url)).answer("protocol of openai or", "anthropic\n");
        terminal.answer("API key", &format!("{KEY}\n")).answer("Default model", "coder\n");
        assert!(!terminal.ends("Hello [masked", 0).shows(KEY));
        let last = model.requests().pop().unwrap();
        assert!(last.has_shell() && last.model() == "coder" && last.header("x-api-key") == Some(KEY));
    }
}

#[test]
fn it_is_offered_only_to_someone_who_has_no_agent() {
    let world = World::new();
    Terminal::of(&mut world.aidd(&["--prompt", "Go"])).answer(OFFER, "n\n").ends("no coding agent", 70);
    Terminal::of(&mut world.aidd(&["chat"])).answer(OFFER, "no\n").ends("no provider", 70);
    piped(&mut world.aidd(&["exec", "Go"]), "y\n").exits(70).says("aidd auth setup").never_says(OFFER);
    for (command, end) in [
        (world.aidd(&["exec", "Go"]).env("CI", "true"), "no provider"),
        (&mut world.aidd(&["exec", "Go", "--json"]), "no provider"),
        (&mut world.aidd(&["--prompt", "Go", "--cli", "codex"]), "not on PATH"),
    ] {
        assert!(!Terminal::of(command).ends(end, 70).shows(OFFER));
    }
    assert!(!file(&world, "").exists());
}

#[test]
fn ctrl_c_at_the_key_gives_the_echo_back() {
    let world = World::new();
    let mut command = world.aidd(&["auth", "setup", "anthropic", "--no-test"]);
    let mut terminal = Terminal::of(&mut command);
    terminal.answer("API key", "half\x03").ends("nothing was saved", 124);
    assert!(tcgetattr(&terminal.keys).unwrap().local_flags.contains(LocalFlags::ECHO | LocalFlags::ISIG));
    assert!(!terminal.shows("half") && !file(&world, "").exists());
}
