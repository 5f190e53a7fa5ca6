//! `aidd --feature-list --watch`

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Instant;

use tokio::signal::unix::{SignalKind, signal};

use super::project::state_of;
use super::{Error, exit};
use crate::backlog::{Filter, Todos};
use crate::ui::feature_list::FeatureList;
use crate::ui::report::{Changes, Reader, terminal};
use crate::ui::{self, print};

/// Shows the backlog anew whenever it changes, until a run has been followed to its end.
pub async fn run(project: &Path, filter: &Filter, json: bool) -> Result<u8, Error> {
    let state = state_of(project)?;
    let (mut changes, mut resized) = (Changes::of_project(project, &state)?, signal(SignalKind::window_change())?);
    let reader = Reader::new(project, &state, None);
    let (mut shown, mut first_seen) = (String::new(), None);
    loop {
        let started = Instant::now();
        let (report, stored) = reader.read_with_backlog(None).await.map_err(Error::from_driver)?;
        let (todos, problems) = (Todos::load(project).unwrap_or_default(), stored.backlog.problems());
        let list = FeatureList::new(&stored.backlog, filter, &todos, &problems);
        let ended = report.ended_run().map(str::to_owned);
        let is_over = *first_seen.get_or_insert_with(|| ended.clone()) != ended && ended.is_some();
        let frame = if json {
            format!("{}\n", list.json())
        } else {
            let mut text = terminal::head(&report).into_bytes();
            list.write(&mut text)?;
            fit(ui::defuse(&String::from_utf8_lossy(&text)), is_over)
        };
        let is_read = frame == shown || print::while_read(|out| out.write_all(frame.as_bytes()))?;
        if is_over || !is_read {
            return Ok(exit::OK);
        }
        shown = frame;
        // A large backlog is read less often, to leave the processor to the run.
        tokio::time::sleep(started.elapsed() * 3).await;
        tokio::select! {
            () = changes.next() => {}
            _ = resized.recv() => {}
        }
    }
}

/// On a terminal, a frame is drawn over the one before. It leaves no mode set, so Ctrl-C has nothing to undo.
fn fit(text: String, is_last: bool) -> String {
    if !io::stdout().is_terminal() {
        return text + "\n";
    }
    let rows: usize =
        crossterm::terminal::window_size().ok().filter(|size| size.rows > 0).map_or(24, |size| size.rows.into());
    let (room, count) = (if is_last { usize::MAX } else { rows.saturating_sub(2) }, text.lines().count());
    let rest = (count > room).then(|| format!("... {} more lines", count - room));
    let lines: String = text.lines().take(room).chain(rest.as_deref()).map(|line| format!("\x1b[2K{line}\n")).collect();
    format!("\x1b[H\x1b[?7l{lines}\x1b[J\x1b[?7h")
}
