//! The `tree` command, which prints the calls of a run merged by their paths from a root.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Serialize, Serializer};
use tracing_timeline::__private::{
    Escaped, NO_VALUE, Readable, align, and_more, largest_nodes, or_no_value, tree_of_runs,
};
use tracing_timeline::analysis::{Node, Tree};

use crate::json::Format;
use crate::paint::{self, FAINT, indent, paint};
use crate::runs::Runs;
use crate::select::Select;
use crate::{Failure, json, notes};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline tree app.timelinez
  tracing-timeline tree app.timelinez --invert --depth 2
  tracing-timeline tree app.timelinez --filter query --since 10s --format json

`share` is the part of the parent's wall time when at least one of these calls was under way. With --invert it is the
part of all self time.";

/// The most rows of a table, unless `--top` is given.
const DEFAULT_ROWS: usize = 50;
/// The table splits self time if a path was off the CPU for this long, and for a tenth of its self time.
const NOTABLE_OFF_CPU: Duration = Duration::from_millis(10);

/// Shows who calls what, with the time of each path.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The captures or their folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Start from each section, and show its callers below it
    #[arg(long, alias = "inverted")]
    invert: bool,
    /// Show only the first N levels
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Show only the N largest paths, or all with 0 [default: 50 in a table, otherwise all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// How to print it
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    select: Select,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let runs = Runs::find(&args.files, &args.select)?;
    let mut passes = runs.passes();
    let tree = passes.read_together(|members| tree_of_runs(members)).map_err(|error| Failure::input(runs.error(error)));
    let mut tree = passes.check(tree)?;
    if args.invert {
        tree = tree.inverted();
    }
    let view = View::new(&tree, args);
    match args.format {
        Format::Table => write_table(&view, out)?,
        Format::Json => json::write(&Document::new(&view, &runs), out)?,
    }
    out.flush()?;
    passes.finish()
}

/// The part of a tree that the arguments ask for.
struct View<'a> {
    tree: &'a Tree,
    /// The indexes of the nodes to print, in order.
    shown: Vec<usize>,
    /// The number of nodes that `--top` leaves out.
    left_out: usize,
    /// Whether the run judged how its calls ended, so that it has counts of cancelled calls.
    has_outcomes: bool,
}

impl<'a> View<'a> {
    fn new(tree: &'a Tree, args: &Args) -> Self {
        let top = match (args.top, args.format) {
            (Some(0), _) | (None, Format::Json) => usize::MAX,
            (Some(top), _) => top,
            (None, Format::Table) => DEFAULT_ROWS,
        };
        let levels = args.depth.map_or(usize::MAX, |depth| depth as usize);
        let shown = largest_nodes(tree, top, levels);
        let left_out = tree.nodes().iter().filter(|node| node.depth < levels).count() - shown.len();
        let has_outcomes = tree.overview().process.is_some_and(|process| process.has_outcomes);
        View { tree, shown, left_out, has_outcomes }
    }

    fn nodes(&self) -> impl Iterator<Item = &'a Node> {
        self.shown.iter().map(|&index| &self.tree.nodes()[index])
    }
}

/// A column of figures in the table.
struct Column {
    heading: &'static str,
    cell: fn(&Node) -> String,
}

/// Returns the table's columns. Those of rare counts are there only if a node has any.
fn columns(view: &View<'_>) -> Vec<Column> {
    let mut columns = vec![Column { heading: "calls", cell: |node| node.figures.calls().to_string() }];
    if view.nodes().any(|node| node.figures.open > 0) {
        columns.push(Column { heading: "open", cell: |node| node.figures.open.to_string() });
    }
    if view.nodes().any(|node| node.figures.errors > 0) {
        columns.push(Column { heading: "errors", cell: |node| node.figures.errors.to_string() });
    }
    if view.nodes().any(|node| node.figures.cancelled > 0) {
        columns.push(Column { heading: "cancelled", cell: |node| node.figures.cancelled.to_string() });
    }
    columns.extend([
        Column { heading: "wall", cell: |node| Readable(node.lifetime).to_string() },
        Column { heading: "share", cell: |node| or_no_value(node.share.map(paint::percentage)) },
        Column { heading: "busy", cell: |node| Readable(node.figures.busy).to_string() },
        Column { heading: "self", cell: |node| Readable(node.figures.self_time).to_string() },
        Column { heading: "idle", cell: |node| Readable(node.figures.idle).to_string() },
        Column { heading: "p50", cell: |node| percentile(node, 50.0) },
        Column { heading: "p99", cell: |node| percentile(node, 99.0) },
        Column { heading: "max", cell: |node| percentile(node, 100.0) },
    ]);
    if view.nodes().any(is_often_off_cpu) {
        columns.extend([
            Column { heading: "cpu", cell: |node| or_no_value(node.figures.cpu().map(Readable)) },
            Column { heading: "blocked", cell: |node| or_no_value(node.figures.blocked.map(Readable)) },
            Column { heading: "preempted", cell: |node| or_no_value(node.figures.preempted.map(Readable)) },
        ]);
    }
    if view.nodes().any(|node| node.figures.allocations.is_some()) {
        columns.push(Column { heading: "allocations", cell: |node| or_no_value(node.figures.allocations) });
    }
    columns
}

fn is_often_off_cpu(node: &Node) -> bool {
    let self_time = node.figures.self_time;
    let off_cpu = node.figures.cpu().map_or(Duration::ZERO, |cpu| self_time - cpu);
    off_cpu >= NOTABLE_OFF_CPU.max(self_time / 10)
}

fn percentile(node: &Node, percent: f64) -> String {
    match node.figures.calls() {
        0 => NO_VALUE.to_owned(),
        _ => Readable(node.figures.wall.percentile(percent)).to_string(),
    }
}

fn write_table(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let columns = columns(view);
    let mut headings = vec!["section".to_owned()];
    headings.extend(columns.iter().map(|column| column.heading.to_owned()));
    let mut rows = vec![headings];
    for node in view.nodes() {
        let arrow = if view.tree.is_inverted() && node.depth > 0 { "← " } else { "" };
        let mut row = vec![format!("{}{arrow}{}", indent(node.depth), Escaped(&node.section))];
        row.extend(columns.iter().map(|column| (column.cell)(node)));
        rows.push(row);
    }
    match align(rows, paint::width()).split_once('\n') {
        Some((headings, rows)) => writeln!(out, "{}\n{rows}", paint(FAINT, headings))?,
        None => writeln!(out, "There are no calls.")?,
    }
    if view.left_out > 0 {
        writeln!(out, "{}; {}", and_more(view.left_out), notes::TOP_SHOWS_ALL)?;
    }
    paint::warnings(&view.tree.warnings(), out)
}

/// The JSON document. Its nodes are a flat list, since many JSON parsers refuse deep nesting.
#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: json::Head,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Vec<json::Run<'a>>>,
    inverted: bool,
    nodes_left_out: usize,
    nodes: Entries<'a>,
}

impl<'a> Document<'a> {
    fn new(view: &'a View<'a>, runs: &'a Runs) -> Self {
        Document {
            runs: json::runs(runs),
            head: json::Head::new(&view.tree.overview(), view.tree.warnings()),
            inverted: view.tree.is_inverted(),
            nodes_left_out: view.left_out,
            nodes: Entries(view),
        }
    }
}

/// The list of nodes. Each entry is built only while it is written, since there can be 250,000.
struct Entries<'a>(&'a View<'a>);

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    section: json::Section<'a>,
    parent: Option<usize>,
    depth: usize,
    calls: u64,
    open: u64,
    errors: u64,
    cancelled: Option<u64>,
    lifetime_ns: u128,
    within_parent_ns: u128,
    outside_children_ns: u128,
    share: Option<f64>,
    busy_ns: u128,
    self_ns: u128,
    #[serde(flatten)]
    usage: json::Usage,
    idle_ns: u128,
    wall: json::Times,
}

impl Serialize for Entries<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let view = self.0;
        serializer.collect_seq(view.nodes().map(|node| Entry::new(node, view)))
    }
}

impl<'a> Entry<'a> {
    fn new(node: &'a Node, view: &View<'_>) -> Self {
        let figures = &node.figures;
        Entry {
            section: (&node.section).into(),
            parent: node.parent.and_then(|parent| view.shown.binary_search(&parent).ok()),
            depth: node.depth,
            calls: figures.calls(),
            open: figures.open,
            errors: figures.errors,
            cancelled: view.has_outcomes.then_some(figures.cancelled),
            lifetime_ns: node.lifetime.as_nanos(),
            within_parent_ns: node.within_parent.as_nanos(),
            outside_children_ns: node.outside_children.as_nanos(),
            share: node.share,
            busy_ns: figures.busy.as_nanos(),
            self_ns: figures.self_time.as_nanos(),
            usage: figures.into(),
            idle_ns: figures.idle.as_nanos(),
            wall: json::Times::new(&figures.wall),
        }
    }
}
