//! What the environment says about the console and the debug log.

use std::env;

use super::variable;

/// Some CI systems provide a terminal, but keep every redraw in their logs.
pub fn in_ci() -> bool {
    env::var_os("CI").is_some_and(|value| !["", "0", "false"].iter().any(|no| value.eq_ignore_ascii_case(no)))
}

pub fn is_dumb_terminal() -> bool {
    env::var_os("TERM").is_some_and(|name| name == "dumb")
}

pub fn wants_no_colour() -> bool {
    env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
}

/// The program that opens a page, if there is a screen in front of the user to open it on.
pub fn browser() -> Option<String> {
    let usual = match cfg!(target_os = "macos") {
        true => Some("open"),
        false => variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).map(|_| "xdg-open"),
    };
    variable("BROWSER").or(usual.filter(|_| variable("SSH_CONNECTION").is_none()).map(String::from))
}

pub fn log_filter() -> Option<String> {
    variable("AIDD_LOG")
}
