//! `tree`: the calls, merged by their paths.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Serialize, Serializer};
use tracing_timeline::analysis::{Node, Tree};
use tracing_timeline::stats::{Escaped, Readable, Table};

use crate::input::Input;
use crate::json::Format;
use crate::paint::{FAINT, indent, notes, paint, screen};
use crate::passes::Passes;
use crate::select::Select;
use crate::{Failure, json};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline tree app.timeline
  tracing-timeline tree app.timeline --invert --depth 2
  tracing-timeline tree app.timeline --filter query --since 10s --format json

`share` is the part of the parent's wall time when at least one of these calls was under way. With --invert it is the
part of all self time.";

const DEFAULT_ROWS: usize = 50;

/// Shows who calls what, with the time of each path.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The capture, the rotated files of one run or their folder, or - for standard input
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
    let files = crate::files::one_run(&args.files)?;
    let input = Input(&files);
    let mut passes = Passes::new(input, &args.select)?;
    let tree = Tree::read(&mut passes).map_err(|error| Failure::input(input.error(error)));
    let tree = passes.check(tree).map(|tree| if args.invert { tree.inverted() } else { tree })?;
    let top = match (args.top, args.format) {
        (Some(0), _) | (None, Format::Json) => usize::MAX,
        (top, _) => top.unwrap_or(DEFAULT_ROWS),
    };
    let levels = args.depth.map_or(usize::MAX, |depth| depth as usize);
    let shown = tree.largest(top, levels);
    let left_out = tree.nodes().iter().filter(|node| node.depth < levels).count() - shown.len();
    match args.format {
        Format::Table => table(&tree, &shown, left_out, out)?,
        Format::Json => json::write(&Document::new(&tree, &shown, left_out), out)?,
    }
    out.flush()?;
    passes.finish()
}

fn table(tree: &Tree, shown: &[usize], left_out: usize, out: &mut impl Write) -> io::Result<()> {
    let nodes = || shown.iter().map(|&index| &tree.nodes()[index]);
    let time = |time: Duration| Readable(time).to_string();
    let at = |node: &Node, percent| {
        if node.figures.calls() == 0 { "-".to_owned() } else { time(node.figures.wall.percentile(percent)) }
    };
    type Column<'a> = (&'static str, bool, &'a dyn Fn(&Node) -> String);
    let columns: [Column<'_>; 12] = [
        ("section", true, &|node| {
            let arrow = if tree.is_inverted() && node.depth > 0 { "← " } else { "" };
            format!("{}{arrow}{}", indent(node.depth), Escaped(&node.section))
        }),
        ("calls", true, &|node| node.figures.calls().to_string()),
        ("open", nodes().any(|node| node.figures.open > 0), &|node| node.figures.open.to_string()),
        ("errors", nodes().any(|node| node.figures.errors > 0), &|node| node.figures.errors.to_string()),
        ("wall", true, &|node| time(node.lifetime)),
        ("share", true, &|node| node.share.map_or("-".to_owned(), |share| format!("{:.1}%", 100.0 * share))),
        ("busy", true, &|node| time(node.figures.busy)),
        ("self", true, &|node| time(node.figures.self_time)),
        ("idle", true, &|node| time(node.figures.idle)),
        ("p50", true, &|node| at(node, 50.0)),
        ("p99", true, &|node| at(node, 99.0)),
        ("max", true, &|node| at(node, 100.0)),
    ];
    let columns: Vec<_> = columns.iter().filter(|&&(_, is_shown, _)| is_shown).collect();
    let headings = columns.iter().map(|&&(heading, ..)| heading.to_owned()).collect();
    let rows = nodes().map(|node| columns.iter().map(|(.., cell)| cell(node)).collect());
    let text = Table::align([headings].into_iter().chain(rows).collect(), screen().0);
    match text.split_once('\n') {
        Some((headings, rows)) => writeln!(out, "{}\n{rows}", paint(FAINT, headings))?,
        None => writeln!(out, "There are no calls.")?,
    }
    if left_out > 0 {
        writeln!(out, "… and {left_out} more; --top 0 shows all")?;
    }
    notes(&tree.warnings(), out)
}

/// The nodes are a flat list, since many readers of JSON refuse deep nesting.
#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: json::Head,
    inverted: bool,
    nodes_left_out: usize,
    nodes: Entries<'a>,
}

impl<'a> Document<'a> {
    fn new(tree: &'a Tree, shown: &'a [usize], nodes_left_out: usize) -> Self {
        let head = json::Head::new(&tree.overview(), tree.warnings());
        Document { head, inverted: tree.is_inverted(), nodes_left_out, nodes: Entries { tree, shown } }
    }
}

/// Each is made as it is written, since there can be 250,000.
struct Entries<'a> {
    tree: &'a Tree,
    shown: &'a [usize],
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    section: json::Section<'a>,
    parent: Option<usize>,
    depth: usize,
    calls: u64,
    open: u64,
    errors: u64,
    lifetime_ns: u128,
    within_parent_ns: u128,
    outside_children_ns: u128,
    share: Option<f64>,
    busy_ns: u128,
    self_ns: u128,
    idle_ns: u128,
    wall: json::Times,
}

impl Serialize for Entries<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.shown.iter().map(|&index| {
            let node @ Node { figures, .. } = &self.tree.nodes()[index];
            Entry {
                section: (&node.section).into(),
                parent: node.parent.and_then(|parent| self.shown.binary_search(&parent).ok()),
                depth: node.depth,
                calls: figures.calls(),
                open: figures.open,
                errors: figures.errors,
                lifetime_ns: node.lifetime.as_nanos(),
                within_parent_ns: node.within_parent.as_nanos(),
                outside_children_ns: node.outside_children.as_nanos(),
                share: node.share,
                busy_ns: figures.busy.as_nanos(),
                self_ns: figures.self_time.as_nanos(),
                idle_ns: figures.idle.as_nanos(),
                wall: json::times(&figures.wall, false),
            }
        }))
    }
}
