//! `glob` and `grep`, on ripgrep's libraries.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::paths::Place;
use super::{Call, Error, Output, fail};
use crate::files::repository_top;
use crate::policy::{Action, Denied};
use crate::text::head;

const MAX_SHOWN_LINE: usize = 400;
const MAX_CONTEXT: usize = 50;
/// A file is searched no further than a line of this length.
const MAX_LINE: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GlobArguments {
    pattern: String,
    path: Option<String>,
}

pub async fn glob(call: Call<'_>) -> Result<Output, Error> {
    let GlobArguments { pattern, path } = call.parse()?;
    let walk = Walk::new(call, path.as_deref(), Some(&pattern)).await?;
    let found = call.blocking(move || walk.run(|| |_: &Path, shown: &Path| format!("{}\n", shown.display()))).await?;
    Ok(present(call, found))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GrepArguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    context: Option<usize>,
    files_only: Option<bool>,
}

pub async fn grep(call: Call<'_>) -> Result<Output, Error> {
    let GrepArguments { pattern, path, glob, ignore_case, context, files_only } = call.parse()?;
    let mut matcher = RegexMatcherBuilder::new();
    matcher.case_insensitive(ignore_case == Some(true)).multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    let matcher =
        matcher.build(&pattern).or_else(|error| fail(format!("The pattern is not a valid regex: {error}")))?;
    let context = context.unwrap_or(0).min(MAX_CONTEXT);
    let mut searcher = SearcherBuilder::new();
    searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE));
    searcher.before_context(context).after_context(context);

    let walk = Walk::new(call, path.as_deref(), glob.as_deref()).await?;
    let search = move || {
        walk.run(|| {
            let (mut searcher, matcher, walk) = (searcher.build(), matcher.clone(), &walk);
            move |inner: &Path, shown: &Path| {
                let mut lines =
                    Lines { shown, files_only: files_only == Some(true), limit: walk.limit, text: String::new() };
                if let Ok(file) = walk.start.handle.open(inner) {
                    let _ = searcher.search_file(&matcher, &file.into_std(), &mut lines);
                }
                lines.text
            }
        })
    };
    Ok(present(call, call.blocking(search).await?))
}

fn present(call: Call<'_>, all: String) -> Output {
    call.keep(all.as_bytes());
    Output::from(match all.len() {
        0 => "No matches.".into(),
        length if length <= call.limit => all,
        _ => {
            let shown = head(&all, call.limit).rsplit_once('\n').map_or("", |(lines, _)| lines);
            format!("{shown}\n[There is more. Narrow the search, or use redirect.]")
        }
    })
}

/// The files below a place that are neither ignored nor denied.
struct Walk {
    start: Place,
    is_in_workspace: bool,
    filter: Option<GlobSet>,
    denied: Denied,
    guarded: Vec<PathBuf>,
    interrupt: CancellationToken,
    limit: usize,
}

impl Walk {
    async fn new(call: Call<'_>, path: Option<&str>, pattern: Option<&str>) -> Result<Self, Error> {
        let start = call.tools.readable(path.unwrap_or("."))?;
        call.permit(Action::Read(&start.real)).await?;
        if !start.real.exists() {
            return fail(format!("{} does not exist.", start.given.display()));
        }
        let pattern = pattern.filter(|pattern| !pattern.is_empty());
        let filter = pattern.map(|pattern| compile(pattern, &start.root)).transpose();
        Ok(Self {
            filter: filter.or_else(|error| fail(error.to_string()))?,
            is_in_workspace: start.root == call.tools.workspace,
            start,
            denied: call.tools.policy.denied.clone(),
            guarded: call.tools.confinement.guarded_in_workspace(),
            interrupt: call.interrupt.clone(),
            limit: call.limit,
        })
    }

    /// Joins, in the order of their paths, what each thread's `visit` says about the files. It is given a file's path
    /// from the root, and the path to show.
    fn run<V: FnMut(&Path, &Path) -> String + Send>(&self, new_visit: impl Fn() -> V) -> String {
        let found = Mutex::new(Found::default());
        let mut walk = WalkBuilder::new(&self.start.real);
        // In a repository, ignore files above its top do not count. Outside one, a `.gitignore` still does.
        walk.hidden(false)
            .require_git(repository_top(&self.start.root).is_some())
            .current_dir(&self.start.root)
            .filter_entry(|entry| entry.file_name() != ".git");
        walk.build_parallel().run(|| {
            let (mut visit, found) = (new_visit(), &found);
            Box::new(move |entry| {
                if self.interrupt.is_cancelled() {
                    return WalkState::Quit;
                }
                let Ok(entry) = entry else { return WalkState::Continue };
                let path = entry.path();
                let is_past_the_end = found.lock().cut.as_deref().is_some_and(|cut| path > cut);
                if is_past_the_end || self.guarded.iter().any(|guarded| path == guarded) {
                    return WalkState::Skip;
                }
                let inner = below(path, &self.start.root);
                if entry.file_type().is_some_and(|kind| kind.is_file()) && self.is_wanted(path) {
                    let text = visit(inner, if self.is_in_workspace { inner } else { path });
                    if !text.is_empty() && self.denied.check_read(path).is_ok() {
                        found.lock().add(path, text, self.limit);
                    }
                }
                WalkState::Continue
            })
        });
        found.into_inner().files.into_values().collect()
    }

    /// A pattern may be meant from the root, or from where the search starts.
    fn is_wanted(&self, path: &Path) -> bool {
        let (Some(filter), Place { root, real, .. }) = (&self.filter, &self.start) else { return true };
        filter.is_match(below(path, root)) || (real != root && filter.is_match(below(path, real)))
    }
}

/// `path` from `folder`, which the walk began it with. Faster than `strip_prefix`, which parses both.
fn below<'a>(path: &'a Path, folder: &Path) -> &'a Path {
    use std::os::unix::ffi::OsStrExt;
    let rest = &path.as_os_str().as_bytes()[folder.as_os_str().len()..];
    Path::new(std::ffi::OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
}

/// A pattern without a slash matches at any depth.
fn compile(pattern: &str, root: &Path) -> Result<GlobSet, globset::Error> {
    let anchored = Path::new(pattern).strip_prefix(root).ok().and_then(Path::to_str).or(pattern.strip_prefix("./"));
    let pattern = match anchored {
        None if !pattern.contains('/') => format!("**/{pattern}"),
        _ => anchored.unwrap_or(pattern).to_owned(),
    };
    GlobSet::builder().add(GlobBuilder::new(&pattern).literal_separator(true).build()?).build()
}

/// The results that come first by path, so that the answer does not depend on the order in which threads finish.
#[derive(Default)]
struct Found {
    files: BTreeMap<PathBuf, String>,
    bytes: usize,
    /// Once the limit is passed, no path after this one can be shown.
    cut: Option<PathBuf>,
}

impl Found {
    fn add(&mut self, path: &Path, text: String, limit: usize) {
        self.bytes += text.len();
        self.files.insert(path.to_owned(), text);
        while let Some(last) = self.files.last_entry().filter(|last| self.bytes - last.get().len() > limit) {
            let (path, text) = last.remove_entry();
            self.bytes -= text.len();
            self.cut = Some(path);
        }
    }
}

/// One file's matches as `path:line:text`, and the lines around them as `path-line-text`.
struct Lines<'a> {
    shown: &'a Path,
    files_only: bool,
    limit: usize,
    text: String,
}

impl Lines<'_> {
    fn push(&mut self, separator: char, number: Option<u64>, bytes: &[u8]) -> io::Result<bool> {
        let bytes = bytes.trim_ascii_end();
        let line = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_SHOWN_LINE)]);
        let more = if bytes.len() > MAX_SHOWN_LINE { " [...]" } else { "" };
        let _ =
            writeln!(self.text, "{}{separator}{}{separator}{line}{more}", self.shown.display(), number.unwrap_or(0));
        Ok(self.text.len() <= self.limit)
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        if self.files_only {
            self.text = format!("{}\n", self.shown.display());
            return Ok(false);
        }
        self.push(':', found.line_number(), found.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.push('-', line.line_number(), line.bytes())
    }
}
