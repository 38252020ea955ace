//! One HTML page that sums a run up.

mod data;
mod over_time;

use std::io::{self, Write};

use data::Findings;
use over_time::OverTime;

use crate::analysis::{Inquiry, Load, Pass, Records, TailOptions, Target, TreeBuilder};
use crate::record::Record;
use crate::stats::Replay;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(include_str!("charts.js"), include_str!("page.js"));

const MOST_DATA: usize = 8_000_000;
/// How many of the main root sections have their slow calls explained.
const TAILS: usize = 3;

/// Writes a page that needs no other file and no network: the sections with their histograms and their times over the
/// run, a flame graph, the counters, why the slow calls are slow, and what is open or lost.
///
/// It stays under 10 MB by leaving out the smallest sections and paths, and says so. It reads the records as often as
/// [`Tail::read`](crate::analysis::Tail::read) does.
pub fn html(mut records: impl Records, mut out: impl Write) -> io::Result<()> {
    let budget = records.budget();
    let figures = Figures { run: Replay::new().with_budget(&budget), tree: TreeBuilder::default() };
    let Figures { run, tree } = figures.read_within(&mut records, &budget)?;
    let (run, tree) = (run.finish(), tree.finish(&mut records)?);

    let inquiry = |target| Inquiry::new(&tree, target, &TailOptions::default());
    let inquiries = Target::main_roots(&tree).into_iter().take(TAILS).map(inquiry).collect();
    let details = Details { inquiries, over_time: OverTime::new(&tree.stream), tree_bytes: tree.bytes() };
    let Details { inquiries, over_time, .. } = details.read(&mut records)?;
    let tails: Vec<_> = inquiries.into_iter().map(Inquiry::finish).collect();

    let (findings, mut scale) = (Findings { run: &run, tree: &tree, tails: &tails, over_time: &over_time }, 1);
    let data = loop {
        // No `</script>` or `<!--` can be left in the text.
        let data = findings.to_json(scale).to_string().replace('<', "\\u003c");
        if data.len() <= MOST_DATA {
            break data;
        }
        scale *= 2;
    };
    // The data goes in last, so that nothing in it is taken for a placeholder.
    let page =
        TEMPLATE.replacen("/* style */", STYLE, 1).replacen("/* script */", SCRIPT, 1).replacen("/* data */", &data, 1);
    out.write_all(page.as_bytes()).and_then(|()| out.flush())
}

/// The first pass.
struct Figures {
    run: Replay,
    tree: TreeBuilder,
}

impl Pass for Figures {
    #[inline]
    fn add(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.run.add(record);
        self.tree.add(record)
    }

    fn load(&mut self) -> Load {
        self.tree.load()
    }
}

/// The last pass, during which the tree is kept.
struct Details {
    inquiries: Vec<Inquiry>,
    over_time: OverTime,
    tree_bytes: usize,
}

impl Pass for Details {
    #[inline]
    fn add(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.over_time.add(record);
        self.inquiries.iter_mut().try_for_each(|inquiry| inquiry.add(record))
    }

    fn load(&mut self) -> Load {
        let inquiries = self.inquiries.iter_mut().fold(Load::default(), |sum, inquiry| sum + inquiry.load());
        inquiries + self.over_time.bytes() + self.tree_bytes
    }
}
