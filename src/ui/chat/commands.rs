//! What a line from the user means.

use clap::ValueEnum;

use super::{Link, Theme};

/// Each command, its argument and what it does.
const COMMANDS: [(&str, &str, &str); 11] = [
    ("/help", "", "Show this"),
    ("/exit", "", "Leave"),
    ("/model", "[ID]", "Show the model, or switch to an id or a tier"),
    ("/models", "", "Pick one of the provider's models"),
    ("/provider", "[NAME [MODEL]]", "Show the provider, or switch"),
    ("/theme", "[NAME]", "Show the theme, or switch: neon, ocean or mono"),
    ("/compact", "", "Replace the conversation with a summary"),
    ("/image", "PATH-OR-URL", "Attach an image to your next message"),
    ("/session", "", "Show where the conversation is saved"),
    ("/usage", "", "Show tokens, cost and the size of the context"),
    ("/skills", "", "List the skills"),
];

/// What needs the engine, and so waits until that is free.
#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    Prompt(String),
    Model(Option<String>),
    Models,
    Provider(Option<String>),
    Compact,
    Image(String),
    Session,
    Usage,
    Skills,
}

pub enum Meaning {
    Job(Job),
    Exit,
    /// It has been dealt with.
    Nothing,
}

/// `keys` ends the help. Line mode has no `theme`.
pub fn interpret(line: &str, link: &Link, keys: &str, theme: Option<&mut Theme>) -> Meaning {
    let (name, argument) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    // A path, or a line that starts with a space, is meant for the model.
    if !line.starts_with('/') || name[1..].contains(['/', '.']) {
        return if name.is_empty() { Meaning::Nothing } else { Meaning::Job(Job::Prompt(line.into())) };
    }
    let argument = Some(argument.trim().to_owned()).filter(|argument| !argument.is_empty());
    let say = |said: Result<String, String>| {
        said.map_or_else(|text| link.complain(text), |text| link.events().info(text));
        Meaning::Nothing
    };
    Meaning::Job(match (name.to_lowercase().as_str(), argument) {
        ("/exit" | "/quit", None) => return Meaning::Exit,
        ("/help", _) => return say(Ok(help(keys))),
        ("/theme", name) => return say(switch(theme, name)),
        ("/model", id) => Job::Model(id),
        ("/models", None) => Job::Models,
        ("/provider", name) => Job::Provider(name),
        ("/compact", None) => Job::Compact,
        ("/image", Some(source)) => Job::Image(source),
        ("/session", None) => Job::Session,
        ("/usage", None) => Job::Usage,
        ("/skills", None) => Job::Skills,
        (name, _) => {
            return say(Err(match COMMANDS.iter().find(|(known, ..)| *known == name) {
                Some((_, "", _)) => format!("{name} takes no argument"),
                Some((_, argument, _)) => format!("write it as {name} {argument}"),
                None => format!("there is no command {name}; see /help, or put a space before it to send it"),
            }));
        }
    })
}

/// The commands that `start` could become.
pub fn completions(start: &str) -> Vec<&'static str> {
    COMMANDS.iter().map(|(name, ..)| *name).filter(|name| !start.is_empty() && name.starts_with(start)).collect()
}

fn help(keys: &str) -> String {
    let line = |(name, argument, purpose)| format!("{:26}{purpose}\n", format!("{name} {argument}"));
    format!("{}\n{keys}", String::from_iter(COMMANDS.map(line)))
}

fn switch(theme: Option<&mut Theme>, name: Option<String>) -> Result<String, String> {
    let theme = theme.ok_or("line mode has no colours, and so no themes")?;
    if let Some(name) = name {
        *theme = Theme::from_str(&name, true).map_err(|_| format!("`{name}` is not neon, ocean or mono"))?;
    }
    Ok(format!("The theme is {}.", theme.name()))
}
