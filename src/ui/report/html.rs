//! The formats that are markup: the HTML report, the dashboard's sections and JUnit. Templates escape every value.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use indicatif::HumanCount;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error};
use serde::{Deserialize, Serialize};

use super::charts::{self, Chart};
use super::features::Group;
use super::run::Iteration;
use super::{Report, graph};
use crate::backlog::Status;
use crate::event::{Cost, Tokens};
use crate::ui::render::duration;
use crate::ui::web::BASE_STYLE;
use crate::ui::words;

pub const STYLE: &str = include_str!("templates/report.css");

/// The report runs no script and loads nothing.
pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// The most needs of one kind on the dashboard.
const NEEDS_SHOWN: usize = 50;

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().unwrap_or_default());
    templates.add_filter("duration", duration);
    templates.add_filter("counted", crate::text::counted);
    templates.add_filter("money", |cost: Serde<Cost>| words::money(cost.0));
    templates.add_filter("tokens", |tokens: Serde<Tokens>| HumanCount(tokens.0.total()).to_string());
    templates.add_filter("moment", |time: Serde<DateTime<Utc>>| words::moment(time.0));
    templates.add_filter("status", |status: Serde<Status>| words::status(status.0));
    for (name, source) in [
        ("parts.html", include_str!("templates/parts.html")),
        ("report.html", include_str!("templates/report.html")),
        ("dashboard.html", include_str!("templates/dashboard.html")),
        ("junit.xml", include_str!("templates/junit.xml")),
    ] {
        templates.add_template(name, source).expect("the template is valid");
    }
    templates
});

#[derive(Serialize)]
struct Values<'a, T> {
    report: &'a Report,
    charts: Vec<Chart>,
    page: T,
}

fn render<T: Serialize>(name: &str, report: &Report, charts: Vec<Chart>, page: T) -> Result<String, Error> {
    Ok(TEMPLATES.get_template(name)?.render(Serde(&Values { report, charts, page }))? + "\n")
}

fn run_charts(report: &Report) -> Vec<Chart> {
    [charts::burn_up(report), charts::costs(report), charts::timeline(report)].into_iter().flatten().collect()
}

/// One file that needs no other.
pub fn report(report: &Report) -> Result<String, Error> {
    let mut charts = run_charts(report);
    charts.extend(graph::charts(&report.features));
    render(
        "report.html",
        report,
        charts,
        serde_json::json!({"style": ([BASE_STYLE, STYLE].concat()), "policy": POLICY}),
    )
}

pub fn junit(report: &Report) -> Result<String, Error> {
    render("junit.xml", report, Vec::new(), ())
}

/// The part of the long lists that a browser asks for.
#[derive(Deserialize)]
#[serde(default)]
pub struct Window {
    /// Only features that have this in their id, title or status.
    find: String,
    pub features: usize,
    iterations: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self { find: String::new(), features: 25, iterations: 15 }
    }
}

#[derive(Serialize)]
struct Dashboard {
    live: bool,
    working: Vec<Iteration>,
    /// The lengths of the lists before they were cut.
    features: usize,
    iterations: usize,
}

/// The sections of the dashboard, whose size does not grow with the backlog.
pub struct View {
    /// Cut to the window.
    pub report: Report,
    charts: Vec<Chart>,
    page: Dashboard,
}

impl View {
    pub fn of(mut report: Report, window: &Window) -> Self {
        let (charts, find) = (run_charts(&report), window.find.trim().to_lowercase());
        let matches = |text: &str| text.to_lowercase().contains(&find);
        report.features.retain(|it| matches(&it.id) || matches(&it.title) || matches(words::status(it.status)));
        report.features.sort_by_key(|entry| entry.group != Group::Open);
        let page = Dashboard {
            live: true,
            working: report.run.iter().flat_map(|run| run.working()).cloned().collect(),
            features: report.features.len(),
            iterations: report.run.as_ref().map_or(0, |run| run.iterations.len()),
        };
        report.features.truncate(window.features);
        report.needs.iter_mut().for_each(|needs| needs.items.truncate(NEEDS_SHOWN));
        if let Some(run) = &mut report.run {
            run.iterations.drain(..page.iterations.saturating_sub(window.iterations));
        }
        Self { report, charts, page }
    }

    pub fn render(self) -> Result<String, Error> {
        render("dashboard.html", &self.report, self.charts, self.page)
    }
}
