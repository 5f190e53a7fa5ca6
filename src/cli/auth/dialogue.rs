//! Questions on stderr, and their answers from stdin. Where piped input has ended, the default is taken.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::Path;
use std::time::Duration;

use nix::sys::termios::{LocalFlags, SetArg, SpecialCharacterIndices, tcgetattr, tcsetattr};

use crate::cli::{Error, exit};
use crate::files;
use crate::text::plain;
use crate::ui::print::tell;

const LONGEST_ANSWER: u64 = 8192;
const PATIENCE: Duration = Duration::from_mins(1);
const CTRL_C: u8 = 3;

/// Asks until `accept` takes the answer. Piped input gets one try.
pub fn ask<T>(question: &str, default: Option<&str>, accept: impl Fn(&str) -> Result<T, String>) -> Result<T, Error> {
    let question = default.map_or_else(|| format!("{question}: "), |default| format!("{question} [{default}]: "));
    until_accepted(|| line(&question), |answer| accept(if answer.is_empty() { default.unwrap_or("") } else { answer }))
}

/// Like [`ask`], for an answer that is not shown.
pub fn ask_hidden<T>(question: &str, accept: impl Fn(&str) -> Result<T, String>) -> Result<T, Error> {
    until_accepted(|| hidden_line(&format!("{question}: ")), accept)
}

pub fn confirm(question: &str, default: bool) -> Result<bool, Error> {
    let question = format!("{question} {} ", if default { "[Y/n]" } else { "[y/N]" });
    until_accepted(|| line(&question), |answer| yes_or_no(answer, default))
}

/// Enter is yes. Anything else but yes, and a minute's silence, is no.
pub async fn confirm_in_time(question: &str) -> bool {
    let question = format!("{question} [Y/n] ");
    let answer = tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(move || line(&question))).await;
    matches!(answer.inspect_err(|_| tell("")), Ok(Ok(Ok(answer))) if yes_or_no(&answer, true) == Ok(true))
}

fn yes_or_no(answer: &str, default: bool) -> Result<bool, String> {
    match answer.to_lowercase().as_str() {
        "" => Ok(default),
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("answer y or n".into()),
    }
}

fn until_accepted<T>(
    read: impl Fn() -> Result<String, Error>,
    accept: impl Fn(&str) -> Result<T, String>,
) -> Result<T, Error> {
    loop {
        match accept(&read()?) {
            Ok(answer) => return Ok(answer),
            Err(reason) if io::stdin().is_terminal() => tell(&format!("  {reason}")),
            Err(reason) => return Err(Error::usage(reason)),
        }
    }
}

fn line(question: &str) -> Result<String, Error> {
    let _ = write!(io::stderr(), "{}", plain(question));
    let (mut stdin, mut bytes) = (io::stdin().lock(), Vec::new());
    let is_typed = stdin.is_terminal();
    // A terminal hands over one line at a time, or nothing after Ctrl-D.
    let is_cancelled = is_typed && stdin.fill_buf()?.last().is_none_or(|&last| last == CTRL_C);
    if is_cancelled || !is_typed {
        tell("");
    }
    if is_cancelled {
        return Err(Error::new(exit::TIMEOUT, "cancelled; nothing was saved"));
    }
    if stdin.take(LONGEST_ANSWER).read_until(b'\n', &mut bytes)? as u64 == LONGEST_ANSWER {
        return Err(Error::usage(format!("the answer is longer than {LONGEST_ANSWER} bytes; give one short line")));
    }
    Ok(files::decode(Path::new("the answer"), &bytes).map_err(Error::usage)?.trim().to_owned())
}

fn hidden_line(question: &str) -> Result<String, Error> {
    let Ok(usual) = tcgetattr(io::stdin()) else { return line(question) };
    let mut quiet = usual.clone();
    quiet.local_flags.remove(LocalFlags::ECHO | LocalFlags::ISIG);
    quiet.local_flags.insert(LocalFlags::ECHONL);
    // Ctrl-C ends the line instead of the process, which would leave the terminal without its echo.
    quiet.control_chars[SpecialCharacterIndices::VEOL as usize] = CTRL_C;
    tcsetattr(io::stdin(), SetArg::TCSANOW, &quiet)?;
    let answer = line(question);
    tcsetattr(io::stdin(), SetArg::TCSANOW, &usual)?;
    answer
}
