//! The checkboxes of `todo.md`.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Parser, Tag};
use serde::Serialize;

use super::places::{OLD_HOMES, TODO};
use super::status::parse_priority;
use super::store::{self, Imported};
use crate::files;
use crate::layout::{AIDD, IMPORTED};

/// The names of a todo list in the project's root, in any letter case.
const ROOT_NAMES: [&str; 4] = [TODO, "todos.md", "todo-list.md", "tasks.md"];
/// Nested lines stop being added to an item's details at this size.
const DETAILS_BYTES: usize = 8 << 10;
const MAX_BYTES: u64 = 2 << 20;
const MEDIUM: i64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoState {
    Open,
    Done,
    Deferred,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Todo {
    pub text: String,
    /// The lines nested under it.
    pub details: String,
    pub heading: Option<String>,
    pub line: usize,
    pub state: TodoState,
    /// From the headings above it. Lower goes first.
    priority: i64,
    /// What is between the brackets, in the file's text.
    #[serde(skip)]
    mark: Range<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Todos {
    /// Relative to the project.
    pub path: Option<PathBuf>,
    /// In the file's order.
    pub items: Vec<Todo>,
}

impl Todos {
    /// The project's todo list, relative to it.
    pub fn find(project: &Path) -> Option<PathBuf> {
        let named = |folder: &str, names: &[&str]| {
            let entries = fs::read_dir(project.join(folder)).ok()?.flatten();
            let ranked = entries.filter_map(|entry| {
                let name = entry.file_name();
                let rank = names.iter().position(|known| name.eq_ignore_ascii_case(known))?;
                entry.path().is_file().then(|| (rank, name != names[rank], Path::new(folder).join(name)))
            });
            ranked.min().map(|(.., path)| path)
        };
        let is_current =
            |path: &PathBuf| !store::read_record::<Imported>(project, IMPORTED).is_ok_and(|i| i.contains_key(path));
        named(AIDD, &[TODO])
            .or_else(|| OLD_HOMES.iter().filter_map(|home| named(home, &[TODO])).find(is_current))
            .or_else(|| named("", &ROOT_NAMES))
    }

    pub fn load(project: &Path) -> Result<Self, files::Error> {
        let Some(path) = Self::find(project) else { return Ok(Self::default()) };
        let file = project.join(&path);
        let text = files::decode(&file, &read(&file)?)?;
        Ok(Self { path: Some(path), items: parse(&text) })
    }

    /// The open items, by the priority of their headings and then in the file's order.
    pub fn open(&self) -> impl Iterator<Item = &Todo> {
        let mut open: Vec<_> = self.items.iter().filter(|todo| todo.state == TodoState::Open).collect();
        open.sort_by_key(|todo| todo.priority);
        open.into_iter()
    }

    pub fn count(&self, state: TodoState) -> usize {
        self.items.iter().filter(|todo| todo.state == state).count()
    }

    /// Changes one box: of the items with this text and another state, the first in working order. False if none.
    pub fn mark(project: &Path, text: &str, state: TodoState) -> Result<bool, files::Error> {
        let Some(path) = Self::find(project).map(|path| project.join(path)) else { return Ok(false) };
        let bytes = read(&path)?;
        let mut content = files::decode(&path, &bytes)?;
        let matching = parse(&content).into_iter().filter(|todo| todo.text == text && todo.state != state);
        let Some(todo) = matching.min_by_key(|todo| (todo.state != TodoState::Open, todo.priority)) else {
            return Ok(false);
        };
        let mark = match state {
            TodoState::Open => " ",
            TodoState::Done => "x",
            TodoState::Deferred => "!",
        };
        content.replace_range(todo.mark, mark);
        let byte_order_mark = if bytes.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        files::write_atomic(&path, format!("{byte_order_mark}{content}"))?;
        Ok(true)
    }
}

fn read(file: &Path) -> Result<Vec<u8>, files::Error> {
    if file.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
        let why = format!("it is larger than {} MiB; remove the finished items", MAX_BYTES >> 20);
        return Err(files::failed("read", file)(std::io::Error::other(why)));
    }
    Ok(files::read(file)?.unwrap_or_default())
}

/// A heading, or a block whose boxes are only examples: fenced code or a comment.
struct Block {
    range: Range<usize>,
    heading: Option<HeadingLevel>,
}

fn blocks(text: &str) -> impl Iterator<Item = Block> {
    Parser::new(text).into_offset_iter().filter_map(|(event, range)| {
        let heading = match event {
            // Markdown reads an indented or unbulleted box above a rule as a heading.
            Event::Start(Tag::Heading { .. }) if text[range.clone()].lines().any(|l| checkbox(l).is_some()) => {
                return None;
            }
            Event::Start(Tag::Heading { level, .. }) => Some(level),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => None,
            Event::Start(Tag::HtmlBlock) if text[range.clone()].trim_start().starts_with("<!--") => None,
            _ => return None,
        };
        Some(Block { range, heading })
    })
}

/// Boxes are found line by line, because Markdown knows neither `[!]` nor a list that is indented for looks.
fn parse(text: &str) -> Vec<Todo> {
    // A lone carriage return ends a line too. Offsets stay as they are in the file.
    let text = &text.split("\r\n").map(|part| part.replace('\r', "\n")).collect::<Vec<_>>().join("\r\n");
    let mut items: Vec<Todo> = Vec::new();
    let mut blocks = blocks(text).peekable();
    let mut headings: Vec<(HeadingLevel, String, i64)> = Vec::new();
    // The items that the current line may be nested in, each with its indentation.
    let mut parents: Vec<(usize, usize)> = Vec::new();
    let (mut end, mut skip_until) = (0, 0);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let start = end;
        end += line.len();
        while let Some(block) = blocks.next_if(|block| block.range.start < end) {
            skip_until = block.range.end;
            if let Some(level) = block.heading {
                headings.retain(|(outer, ..)| *outer < level);
                let title = line.trim_matches(|c: char| c == '#' || c.is_whitespace());
                let priority = heading_priority(title).or(headings.last().map(|outer| outer.2)).unwrap_or(MEDIUM);
                headings.push((level, title.chars().take(200).collect(), priority));
            }
        }
        if line.trim().is_empty() {
            continue;
        }
        let indent = line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { 4 } else { 1 }).sum();
        parents.truncate(parents.partition_point(|&(_, outer)| outer < indent));
        for &(parent, _) in parents.iter().rev() {
            let details = &mut items[parent].details;
            if details.len() >= DETAILS_BYTES {
                break;
            }
            details.extend([if details.is_empty() { "" } else { "\n" }, line.trim_end()]);
        }
        let Some((mark, state, label)) = checkbox(line).filter(|_| start >= skip_until) else { continue };
        let put_off = parents.last().is_some_and(|&(parent, _)| items[parent].state == TodoState::Deferred);
        parents.push((items.len(), indent));
        items.push(Todo {
            text: label.to_owned(),
            details: String::new(),
            heading: headings.last().map(|(_, title, _)| title.clone()),
            line: number,
            state: if put_off && state == TodoState::Open { TodoState::Deferred } else { state },
            priority: headings.last().map_or(MEDIUM, |heading| heading.2),
            mark: start + mark.start..start + mark.end,
        });
    }
    items
}

/// The place of a line's mark, its meaning, and the text after the box.
fn checkbox(line: &str) -> Option<(Range<usize>, TodoState, &str)> {
    let is_bullet = |c: char| c.is_whitespace() || c.is_ascii_digit() || "-*+.)•–".contains(c);
    let inside = line.trim_start_matches(is_bullet).strip_prefix('[')?;
    let (mark, label) = inside.split_once(']')?;
    let state = match mark.trim() {
        "" => TodoState::Open,
        "x" | "X" | "✓" | "✔" => TodoState::Done,
        "~" | "!" | "-" => TodoState::Deferred,
        _ => return None,
    };
    let is_link = label.starts_with(['(', '[', ':']);
    let start = line.len() - inside.len();
    (!is_link && !label.trim().is_empty()).then(|| (start..start + mark.len(), state, label.trim()))
}

/// Reads "High", "Low priority" or "Priority: P1", but not "Low-level parser". Technical debt comes last.
fn heading_priority(title: &str) -> Option<i64> {
    let title = title.to_lowercase();
    let words: Vec<_> = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match words[..] {
        _ if words.contains(&"priority") => words.iter().find_map(|word| parse_priority(word)),
        _ if words.contains(&"debt") => Some(5),
        [word] if word.starts_with(char::is_alphabetic) => parse_priority(word),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "\u{feff}# Work\r\n## Technical Debt\r\n- [ ] tidy\r\n## Low-level parser\r\n\r\n    * [] lex\r\n\
        ## High Priority\r\n### Login\r\n1. [ ] form\r\n   needs a label\r\n   - [X] field\r\n- [~] later\r\n\t- [ ] part\r\n\
        ```\r\n- [ ] example\r\n```\r\n<!--\r\n- [ ] hidden\r\n-->\r\n- [x](http://link)\r\n- [ ]\r\n- [ ] tidy";

    fn project(path: &str) -> tempfile::TempDir {
        let project = tempfile::tempdir().unwrap();
        files::write_atomic(&project.path().join(path), LIST).unwrap();
        project
    }

    #[test]
    fn open_items_come_by_heading_and_examples_are_not_items() {
        let todos = Todos::load(project("TODOs.md").path()).unwrap();
        let open: Vec<_> = todos.open().map(|todo| (&*todo.text, todo.line)).collect();
        assert_eq!(open, [("form", 9), ("tidy", 22), ("lex", 6), ("tidy", 3)]);
        assert_eq!((todos.count(TodoState::Done), todos.count(TodoState::Deferred)), (1, 2));
        let first = todos.open().next().unwrap();
        assert_eq!((first.heading.as_deref(), &*first.details), (Some("Login"), "   needs a label\n   - [X] field"));
    }

    #[test]
    fn line_endings_make_no_difference() {
        let read = |ending| {
            parse(&LIST.replace("\r\n", ending)).into_iter().map(|todo| Todo { mark: 0..0, ..todo }).collect::<Vec<_>>()
        };
        assert_eq!((read("\n"), read("\r")), (read("\r\n"), read("\r\n")));
    }

    #[test]
    fn a_huge_list_is_refused() {
        let project = project("todo.md");
        fs::write(project.path().join("todo.md"), "- [ ] a\n".repeat(300_000)).unwrap();
        assert!(Todos::load(project.path()).unwrap_err().to_string().contains("larger than 2 MiB"));
    }

    #[test]
    fn marking_changes_one_box() {
        let project = project(".aidd/todo.md");
        assert!(Todos::mark(project.path(), "tidy", TodoState::Deferred).unwrap());
        assert!(Todos::mark(project.path(), "lex", TodoState::Done).unwrap());
        assert!(!Todos::mark(project.path(), "example", TodoState::Done).unwrap());
        let expected = LIST.replace("[] lex", "[x] lex").replace("]\r\n- [ ] tidy", "]\r\n- [!] tidy");
        assert_eq!(fs::read_to_string(project.path().join(".aidd/todo.md")).unwrap(), expected);
    }
}
