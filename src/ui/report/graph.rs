//! The dependency graph as SVG. A feature stands to the right of all that it needs.
//!
//! A small backlog is drawn with names. A large one is a map of dots, with names for the part that holds work up.

use std::collections::HashMap;

use minijinja::HtmlEscape;

use super::charts::Chart;
use super::features::Entry;
use crate::backlog::Status;
use crate::text::cut;
use crate::ui::words::status;

const MOST_NAMED: usize = 30;
/// On a map, more lines than this would be a grey wash.
const MOST_LINES: usize = 1500;
const PAGE_WIDTH: usize = 1040;

pub fn charts(features: &[Entry]) -> Vec<Chart> {
    let whole = Graph::new(features.iter().collect());
    if whole.needs.iter().all(Vec::is_empty) {
        return Vec::new();
    }
    if features.len() <= MOST_NAMED {
        return vec![whole.named("Dependencies", "Each feature needs those to its left".to_owned())];
    }
    let held = whole.held_up();
    let caption = format!("{} unfinished features that wait, or are waited for", held.len());
    let caption = if held.len() > MOST_NAMED { format!("The first {MOST_NAMED} of {caption}") } else { caption };
    let part = Graph::new(held.into_iter().take(MOST_NAMED).collect());
    [whole.map()]
        .into_iter()
        .chain((!part.nodes.is_empty()).then(|| part.named("What waits on what", caption)))
        .collect()
}

struct Graph<'a> {
    nodes: Vec<&'a Entry>,
    needs: Vec<Vec<usize>>,
    needed_by: Vec<Vec<usize>>,
}

impl<'a> Graph<'a> {
    fn new(nodes: Vec<&'a Entry>) -> Self {
        let index: HashMap<_, _> = nodes.iter().enumerate().map(|(at, node)| (&node.id, at)).collect();
        let needs_of = |node: &&Entry| node.dependencies.iter().filter_map(|id| index.get(id).copied()).collect();
        let needs: Vec<Vec<usize>> = nodes.iter().map(needs_of).collect();
        let mut needed_by = vec![Vec::new(); nodes.len()];
        for (at, needs) in needs.iter().enumerate() {
            needs.iter().for_each(|&needed| needed_by[needed].push(at));
        }
        Self { nodes, needs, needed_by }
    }

    /// Each layer needs only earlier ones, and is ordered so that few lines cross. Cycles end up in the last.
    fn layers(&self) -> Vec<Vec<usize>> {
        let mut missing: Vec<_> = self.needs.iter().map(Vec::len).collect();
        let mut layer: Vec<_> = (0..missing.len()).filter(|&at| missing[at] == 0).collect();
        layer.sort_by_key(|&at| self.needed_by[at].is_empty());
        let mut layers = Vec::new();
        while !layer.is_empty() {
            let freed = layer.iter().flat_map(|&at| &self.needed_by[at]).copied().filter(|&next| {
                missing[next] -= 1;
                missing[next] == 0
            });
            let next = freed.collect();
            layers.push(std::mem::replace(&mut layer, next));
        }
        layers.push((0..missing.len()).filter(|&at| missing[at] > 0).collect());
        layers.retain(|layer| !layer.is_empty());
        layers
    }

    /// The unfinished features that others wait for, blocked ones first, each followed by those that wait.
    fn held_up(&self) -> Vec<&'a Entry> {
        let is_open = |&at: &usize| !self.nodes[at].status.is_done();
        let is_awaited = |at: &usize| is_open(at) && self.needed_by[*at].iter().any(is_open);
        let mut roots: Vec<_> = self.layers().concat().into_iter().filter(is_awaited).collect();
        roots.sort_by_key(|&at| self.nodes[at].status != Status::Blocked);
        let mut seen = vec![false; self.nodes.len()];
        let family = roots.into_iter().flat_map(|root| [root].into_iter().chain(self.needed_by[root].iter().copied()));
        family.filter(|at| is_open(at) && !std::mem::replace(&mut seen[*at], true)).map(|at| self.nodes[at]).collect()
    }

    fn named(&self, title: &'static str, caption: String) -> Chart {
        const BOX: (usize, usize) = (150, 26);
        let (places, (columns, rows)) = self.place(20, usize::MAX);
        // Where there is room, wide gaps keep the lines apart.
        let pitch = (((PAGE_WIDTH - BOX.0) / (columns - 1).max(1)).clamp(178, 300), 34);
        let bend = (pitch.0 - BOX.0) / 2;
        let corner = |at: usize| (places[at].0 * pitch.0 + 1, places[at].1 * pitch.1 + 1);
        let mut shapes = self.lines(|from, to| {
            let ((x1, y1), (x2, y2)) = (corner(from), corner(to));
            let (x1, y1, y2) = (x1 + BOX.0, y1 + BOX.1 / 2, y2 + BOX.1 / 2);
            format!("M{x1} {y1}C{} {y1} {} {y2} {x2} {y2}", x1 + bend, x2.saturating_sub(bend))
        });
        for (at, node) in self.nodes.iter().enumerate() {
            let ((x, y), (width, height)) = (corner(at), BOX);
            shapes += &format!(
                r#"<g transform="translate({x} {y})">{}<rect class="node" width="{width}" height="{height}" rx="6"/>
<circle class="{}" cx="12" cy="13" r="4"/><text x="22" y="17">{}</text></g>"#,
                tooltip(node),
                node.status.name(),
                HtmlEscape(&cut(&node.id, 18))
            );
        }
        let size = format!(r#"width="{}" height="{}""#, (columns - 1) * pitch.0 + BOX.0 + 2, rows * pitch.1);
        Chart::new(title, caption, true, &size, &shapes)
    }

    fn map(&self) -> Chart {
        let pitch = if self.nodes.len() > 1500 { 7 } else { 13 };
        let (places, (columns, rows)) = self.place(260 / pitch, PAGE_WIDTH / pitch);
        let centre = |at: usize| ((places[at].0 * 2 + 1) * PAGE_WIDTH / columns / 2, places[at].1 * pitch + pitch / 2);
        let lines = self.lines(|from, to| {
            let ((x1, y1), (x2, y2)) = (centre(from), centre(to));
            format!("M{x1} {y1}L{x2} {y2}")
        });
        let mut shapes = format!(r#"<g class="faint">{lines}</g>"#);
        for (at, node) in self.nodes.iter().enumerate() {
            let ((x, y), status, radius) = (centre(at), node.status.name(), pitch * 2 / 5);
            shapes += &format!(r#"<circle class="{status}" cx="{x}" cy="{y}" r="{radius}">{}</circle>"#, tooltip(node));
        }
        let caption = "Each dot is a feature, and needs those to its left; point at one for its name".to_owned();
        let size = format!(r#"class="map" viewBox="0 0 {PAGE_WIDTH} {}""#, rows * pitch);
        Chart::new("Dependencies", caption, true, &size, &shapes)
    }

    /// A column and a row for each node, and how many there are of both. A layer fills columns of at most `tallest`,
    /// and after `widest` columns the drawing goes on below.
    fn place(&self, tallest: usize, widest: usize) -> (Vec<(usize, usize)>, (usize, usize)) {
        let layers = self.layers();
        let columns: Vec<_> =
            layers.iter().flat_map(|it| it.chunks(it.len().div_ceil(it.len().div_ceil(tallest)))).collect();
        let (mut places, mut top) = (vec![(0, 0); self.nodes.len()], 0);
        for band in columns.chunks(widest) {
            let height = band.iter().map(|column| column.len()).max().unwrap_or_default();
            for (x, column) in band.iter().enumerate() {
                let first = top + (height - column.len()) / 2;
                column.iter().zip(first..).for_each(|(&at, y)| places[at] = (x, y));
            }
            top += height + 1;
        }
        (places, (columns.len().min(widest), top - 1))
    }

    /// The lines from finished features, and then those that still hold something up.
    fn lines(&self, path: impl Fn(usize, usize) -> String) -> String {
        let all = self.needs.iter().enumerate().flat_map(|(to, needs)| needs.iter().map(move |&from| (from, to)));
        let (met, unmet): (Vec<_>, Vec<_>) = all.partition(|&(from, _)| self.nodes[from].status.is_done());
        let draw = |(class, lines): (&str, Vec<(usize, usize)>)| {
            let some = lines.iter().step_by(lines.len().div_ceil(MOST_LINES).max(1));
            format!(r#"<path class="{class}" d="{}"/>"#, some.map(|&(from, to)| path(from, to)).collect::<String>())
        };
        [("edge", met), ("edge unmet", unmet)].map(draw).concat()
    }
}

fn tooltip(node: &Entry) -> String {
    let needs =
        if node.dependencies.is_empty() { String::new() } else { format!("\nNeeds {}", node.dependencies.join(", ")) };
    let text = format!("{}: {} ({}){}", node.id, node.title, status(node.status), cut(&needs, 200));
    format!("<title>{}</title>", HtmlEscape(&text))
}
