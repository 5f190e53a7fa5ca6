//! The backlog for people and for scripts: `--feature-list`, `--check-features` and `--sync`.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::io::{self, Write};

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::backlog::{Backlog, Feature, Filter, Problem, Status, SyncReport, TodoState, Todos};
use crate::driver::tally::Tally;
use crate::text::one_line;

/// The most rows in a table of progress. Further categories are summed, and priorities are grouped into ranges.
const GROUPS: usize = 12;
const BAR_WIDTH: usize = 20;
/// A longer name does not push the whole column to the right.
const COLUMN_WIDTH: usize = 40;

/// The features that match a filter, with the project's todos and problems.
pub struct FeatureList<'a> {
    backlog: &'a Backlog,
    filter: &'a Filter,
    todos: &'a Todos,
    problems: &'a [Problem],
    features: Vec<&'a Feature>,
    ready: Vec<&'a Feature>,
}

impl<'a> FeatureList<'a> {
    pub fn new(backlog: &'a Backlog, filter: &'a Filter, todos: &'a Todos, problems: &'a [Problem]) -> Self {
        let features = backlog.features().iter().filter(|feature| filter.matches(feature)).collect();
        Self { backlog, filter, todos, problems, features, ready: backlog.ready(filter) }
    }

    pub fn json(&self) -> Value {
        let entry = |feature: &&Feature| {
            json!({
                "id": feature.id,
                "title": feature.title,
                "status": feature.status,
                "passes": feature.status.is_done(),
                "category": feature.category,
                "priority": feature.priority,
                "dependencies": feature.dependencies,
                "waits_on": self.waits_on(feature),
                "verify": feature.verify,
                "reason": parked(feature).reason,
                "branch": parked(feature).branch,
            })
        };
        let mut list = json!({
            "total": self.features.len(),
            "done": tally(&self.features).0,
            "source": self.backlog.source().map(|source| source.to_string_lossy()),
            "next": self.ready.first().map(|feature| &feature.id),
            "ready": self.ready.iter().map(|feature| &feature.id).collect::<Vec<_>>(),
            "features": [],
            "todos": {
                "open": self.todos.count(TodoState::Open),
                "done": self.todos.count(TodoState::Done),
                "deferred": self.todos.count(TodoState::Deferred),
                "items": self.todos.items,
            },
            "problems": self.problems,
        });
        list["features"] = self.features.iter().map(entry).collect();
        list
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let hidden = if self.problems.iter().any(|problem| problem.fatal) { "; see the errors below" } else { "" };
        match (self.backlog.source(), tally(&self.features)) {
            (None, _) => writeln!(out, "No features yet. `aidd --spec FILE` plans them.")?,
            (_, (_, 0)) if !self.filter.is_empty() => writeln!(out, "No feature matches{hidden}.")?,
            (_, (_, 0)) => writeln!(out, "No feature can be read{hidden}.")?,
            (Some(source), (done, total)) => {
                let which = if self.filter.is_empty() { "features" } else { "matching features" };
                let (percent, source) = (done * 100 / total, source.display());
                writeln!(out, "{done} of {total} {which} done ({percent}%) in {source}{hidden}")?;
                self.write_progress(out)?;
                self.write_features(out)?;
            }
        }
        self.write_todos(out)?;
        if !self.problems.is_empty() {
            writeln!(out, "\nProblems")?;
        }
        write_problems(out, "  ", self.problems)
    }

    fn write_progress(&self, out: &mut dyn Write) -> io::Result<()> {
        let statuses = Status::ALL.into_iter().filter_map(|status| {
            let count = self.features.iter().filter(|feature| feature.status == status).count();
            let remark = if status == Status::Completed { "  done, but unproven" } else { "" };
            (count > 0).then(|| (status.name(), format!("{count:>5}{remark}")))
        });
        table(out, "Status", statuses)?;

        let mut categories = self.grouped(|feature| feature.category.as_ref().map(|name| name.to_lowercase()));
        categories.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let others = if categories.len() > GROUPS { categories.split_off(GROUPS - 1) } else { Vec::new() };
        let named = categories.iter().map(|group| (group[0].category.clone().unwrap_or("(none)".into()), bar(group)));
        let others = (!others.is_empty()).then(|| (format!("({} others)", others.len()), bar(&others.concat())));
        table(out, "Category", named.chain(others))?;

        let priorities = self.grouped(|feature| feature.priority);
        let ranges = priorities.chunks(priorities.len().div_ceil(GROUPS)).map(|groups| {
            let (first, last) = (groups[0][0].priority, groups[groups.len() - 1][0].priority);
            (if first == last { first.to_string() } else { format!("{first}-{last}") }, bar(&groups.concat()))
        });
        table(out, "Priority", ranges)
    }

    fn write_features(&self, out: &mut dyn Write) -> io::Result<()> {
        let row = |feature: &'a Feature, remark: &str| (&feature.id, format!("{}{remark}", one_line(&feature.title)));
        let with = |status| self.features.iter().filter(move |feature| feature.status == status);
        let started = |feature: &Feature| if feature.status == Status::InProgress { " (in progress)" } else { "" };
        table(out, "Next, in this order", self.ready.iter().map(|feature| row(feature, started(feature))))?;

        let ready: HashSet<_> = self.ready.iter().map(|feature| &feature.id).collect();
        let waiting = self.features.iter().filter(|feature| feature.status.is_open() && !ready.contains(&feature.id));
        let awaited = |feature| format!(" (waits on {})", one_line(&self.waits_on(feature).join(", ")));
        table(out, "Waiting", waiting.map(|feature| row(feature, &awaited(feature))))?;
        table(out, "Waiting for approval", with(Status::WaitingApproval).map(|feature| row(feature, "")))?;

        let blocked = with(Status::Blocked).map(|feature| {
            let reason = parked(feature).reason.map(|reason| format!(": {:.300}", one_line(&reason)));
            let branch = parked(feature).branch.map(|branch| format!(" (work saved on {})", one_line(&branch)));
            row(feature, &String::from_iter(reason.into_iter().chain(branch)))
        });
        table(out, "Blocked", blocked)?;
        table(out, "Done, but unproven", with(Status::Completed).map(|feature| row(feature, "")))?;
        // What is proven needs no attention, so it is listed only when asked for.
        table(out, "Verified", with(Status::Verified).filter(|_| !self.filter.is_empty()).map(|f| row(f, "")))
    }

    fn write_todos(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some(path) = &self.todos.path else { return Ok(()) };
        let [open, done, deferred] =
            [TodoState::Open, TodoState::Done, TodoState::Deferred].map(|s| self.todos.count(s));
        writeln!(out, "\nTodos in {}: {open} open, {done} done, {deferred} deferred", path.display())?;
        let deferred = self.todos.items.iter().filter(|todo| todo.state == TodoState::Deferred);
        for todo in self.todos.open().chain(deferred) {
            let mark = if todo.state == TodoState::Open { ' ' } else { '!' };
            writeln!(out, "  [{mark}] {}", one_line(&todo.text))?;
        }
        Ok(())
    }

    fn waits_on(&self, feature: &'a Feature) -> Vec<&'a str> {
        if feature.status.is_done() { Vec::new() } else { self.backlog.waits_on(feature) }
    }

    fn grouped<K: Ord>(&self, key: impl Fn(&Feature) -> K) -> Vec<Vec<&'a Feature>> {
        let mut groups: BTreeMap<K, Vec<_>> = BTreeMap::new();
        for &feature in &self.features {
            groups.entry(key(feature)).or_default().push(feature);
        }
        groups.into_values().collect()
    }
}

pub fn write_check(out: &mut dyn Write, features: usize, problems: &[Problem]) -> io::Result<()> {
    write_problems(out, "", problems)?;
    let errors = problems.iter().filter(|problem| problem.fatal).count();
    writeln!(out, "Features: {features}, errors: {errors}, warnings: {}", problems.len() - errors)
}

pub fn write_sync(out: &mut dyn Write, report: &SyncReport) -> io::Result<()> {
    let changes = [("to .aidd", &report.imported), ("to .automaker", &report.exported), ("removed", &report.removed)];
    for (change, ids) in changes {
        ids.iter().try_for_each(|id| writeln!(out, "{change}: {}", one_line(id)))?;
    }
    for conflict in &report.conflicts {
        writeln!(out, "conflict: {}: {}", one_line(&conflict.id), one_line(&conflict.reason))?;
    }
    write_problems(out, "", &report.problems)?;
    let counts = changes.map(|(change, ids)| format!("{} {change}", ids.len())).join(", ");
    write!(out, "{counts}, {} unchanged", report.unchanged)?;
    match report.conflicts.len() {
        0 => writeln!(out),
        conflicts => writeln!(out, ", {conflicts} in conflict"),
    }
}

fn write_problems(out: &mut dyn Write, indent: &str, problems: &[Problem]) -> io::Result<()> {
    for problem in problems {
        let level = if problem.fatal { "error" } else { "warning" };
        writeln!(out, "{indent}{level}: {}", one_line(&problem.to_string()))?;
    }
    Ok(())
}

/// Two aligned columns under a heading, or nothing if there are no rows. The second must be plain already.
fn table(out: &mut dyn Write, heading: &str, rows: impl Iterator<Item = (impl Display, String)>) -> io::Result<()> {
    let rows: Vec<_> = rows.map(|(name, text)| (one_line(&name.to_string()), text)).collect();
    let Some(width) = rows.iter().map(|(name, _)| name.width().min(COLUMN_WIDTH)).max() else { return Ok(()) };
    writeln!(out, "\n{heading}")?;
    for (name, text) in rows {
        writeln!(out, "  {name}{}  {text}", " ".repeat(width.saturating_sub(name.width())))?;
    }
    Ok(())
}

/// Done, and all.
fn tally(features: &[&Feature]) -> (usize, usize) {
    (features.iter().filter(|feature| feature.status.is_done()).count(), features.len())
}

fn bar(features: &[&Feature]) -> String {
    let (done, total) = tally(features);
    format!("[{:.<BAR_WIDTH$}] {done}/{total}", "#".repeat(done * BAR_WIDTH / total))
}

/// What the driver recorded when it set a feature aside.
fn parked(feature: &Feature) -> Tally {
    if feature.status == Status::Blocked { Tally::of(feature) } else { Tally::default() }
}
