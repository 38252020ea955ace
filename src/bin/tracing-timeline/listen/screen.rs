//! How `listen` shows its board: redrawn in place on a terminal, and otherwise as lines.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::time::SystemTime;

use tracing_timeline::live::Address;
use tracing_timeline::live::server::Program;
use tracing_timeline::record::{CounterKind, CounterOrigin, Number};
use tracing_timeline::stats::{Escaped, Readable, Snapshot};
use unicode_width::UnicodeWidthStr;

use super::Args;
use super::board::{Board, News, calls, title};
use crate::paint::{STRONG, cut, paint, screen};
use crate::tell;

const ENTER_OWN_SCREEN: &str = "\x1b[?1049h";
const LEAVE_OWN_SCREEN: &str = "\x1b[?1049l";
const GO_HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[2K";
const CLEAR_BELOW: &str = "\x1b[J";

const LISTED_PROGRAMS: usize = 6;
const LISTED_NEWS: usize = 3;
const LINES_OF_COUNTERS: usize = 3;
/// On a small screen a list gets one row in this many, that of the programs two, and the table the rest.
const ROWS_PER_LISTED: usize = 12;
/// So much news waits for the end, when a terminal is given back.
const KEPT_NEWS: usize = 100;

pub struct Screen<'a, W: Write> {
    out: &'a mut W,
    args: &'a Args,
    heading: String,
    /// Whether it has the terminal to itself.
    is_drawing: bool,
    news: VecDeque<News>,
    /// The calls, ended and open, of the last table that was printed as lines.
    printed: (u128, u128),
}

impl<'a, W: Write> Screen<'a, W> {
    pub fn open(out: &'a mut W, args: &'a Args, heading: String) -> io::Result<Self> {
        let is_drawing = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        write!(out, "{heading}\n{}", if is_drawing { ENTER_OWN_SCREEN } else { "" })?;
        out.flush()?;
        Ok(Screen { out, args, heading, is_drawing, news: VecDeque::new(), printed: (0, 0) })
    }

    pub fn announce(&mut self, news: News) -> io::Result<()> {
        if self.is_drawing {
            self.news.drain(..self.news.len().saturating_sub(KEPT_NEWS - 1));
            self.news.push_back(news);
            return Ok(());
        }
        news.problem.iter().for_each(|problem| tell(problem));
        news.line.iter().try_for_each(|line| writeln!(self.out, "{line}"))?;
        self.out.flush()
    }

    pub fn refresh(&mut self, board: &Board) -> io::Result<()> {
        let sum = self.sum(board);
        if self.is_drawing {
            self.draw(board, &sum)?;
        } else if !board.connected.is_empty() {
            let open = sum.sections.iter().map(|section| u128::from(section.figures.open)).sum();
            if std::mem::replace(&mut self.printed, (calls(&sum), open)) != self.printed {
                let (now, table) = (humantime::format_rfc3339_seconds(SystemTime::now()), self.figures(&sum, 0));
                writeln!(self.out, "\n{now}  {}\n{}\n", count(board), table.join("\n"))?;
            }
        }
        self.out.flush()
    }

    /// Gives the terminal back, and prints the summary.
    pub fn close(mut self, board: &Board) -> io::Result<()> {
        self.leave()?;
        std::mem::take(&mut self.news).into_iter().try_for_each(|news| self.announce(news))?;
        let sum = self.sum(board);
        match board.ended {
            0 => return writeln!(self.out, "No program has connected."),
            1 => writeln!(self.out, "\n1 program, {}\n", Readable(sum.elapsed))?,
            programs => writeln!(self.out, "\n{programs} programs, {} in all\n", Readable(sum.elapsed))?,
        }
        let lines = [self.figures(&sum, 4), sum.table().warnings()].concat();
        lines.iter().try_for_each(|line| writeln!(self.out, "{line}"))
    }

    fn leave(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_drawing) {
            self.out.write_all(LEAVE_OWN_SCREEN.as_bytes())?;
        }
        self.out.flush()
    }

    fn sum(&self, board: &Board) -> Snapshot {
        let mut sum = board.sum();
        sum.sort(self.args.sort.key());
        sum
    }

    /// The table of sections and the counters, in a screen of which `taken` rows are not to be had.
    fn figures(&self, sum: &Snapshot, taken: usize) -> Vec<String> {
        let (width, height) = screen();
        let below = counters(sum, width, LINES_OF_COUNTERS.min(height / ROWS_PER_LISTED));
        // The table's own first and last line, and the one after it.
        let room = height.saturating_sub(taken + below.len() + 3).max(1);
        let top = match self.args.top {
            Some(0) => usize::MAX,
            top => top.unwrap_or(room),
        };
        let table = sum.table().with_filter(self.args.filter.as_deref().unwrap_or("")).with_width(width);
        let table = table.with_top(if self.is_drawing { top.min(room) } else { top }).to_string();
        let gap = (!below.is_empty()).then(String::new);
        table.lines().map(str::to_owned).chain(gap).chain(below).collect()
    }

    fn draw(&mut self, board: &Board, sum: &Snapshot) -> io::Result<()> {
        let (width, height) = screen();
        let mut lines = vec![format!("{}  {}", count(board), self.heading)];
        let listed = LISTED_PROGRAMS.min(2 * height / ROWS_PER_LISTED);
        lines.extend(board.connected.values().take(listed).map(|(program, snapshot)| row(program, snapshot)));
        let more = board.connected.len().saturating_sub(listed);
        lines.extend((more > 0).then(|| format!("  … and {more} more")));
        lines.push(String::new());

        let news = self.news.iter().rev().filter_map(|news| news.problem.as_ref().or(news.line.as_ref()));
        let news = news.take(LISTED_NEWS.min(height / ROWS_PER_LISTED));
        let mut news: Vec<String> = news.map(|line| Escaped(line).to_string()).collect();
        news.extend((!news.is_empty()).then(String::new));
        let headings = [0, lines.len()];
        if board.connected.is_empty() && board.ended == 0 {
            lines.push(format!("Waiting for a program. {}", hint(&self.args.address)));
        } else {
            lines.extend(self.figures(sum, lines.len() + news.len() + 1));
        }
        lines.extend(news.into_iter().rev());

        let mut frame = GO_HOME.to_owned();
        // The last row stays free for the cursor, so that nothing scrolls.
        for (index, line) in lines.iter().enumerate().take(height.saturating_sub(1)) {
            let line = cut(line, width);
            frame += &format!("{CLEAR_LINE}{}\n", if headings.contains(&index) { paint(STRONG, &line) } else { line });
        }
        write!(self.out, "{frame}{CLEAR_BELOW}")
    }
}

impl<W: Write> Drop for Screen<'_, W> {
    fn drop(&mut self) {
        let _ = self.leave();
    }
}

fn count(board: &Board) -> String {
    format!("{} connected, {} ended", board.connected.len(), board.ended)
}

fn row(program: &Program, snapshot: &Snapshot) -> String {
    let file = program.file.as_ref().map(|file| format!(" in {}", Escaped(file.display()))).unwrap_or_default();
    let lost = Some(snapshot.lost_records).filter(|&lost| lost > 0).map(|lost| format!(", {lost} records lost"));
    let (title, calls, bytes) = (title(program), calls(snapshot), indicatif::DecimalBytes(program.bytes));
    format!("  {title}: {calls} calls{}, {bytes}{file}", lost.unwrap_or_default())
}

fn hint(address: &Address) -> &'static str {
    match address {
        Address::Local => "Run one with TRACING_TIMELINE_LIVE=1.",
        Address::Gatord => "Run one that has Arm NN's profiling on.",
        _ => "Run one with TRACING_TIMELINE_LIVE set to this address.",
    }
}

/// The programs' own counters, as many as fit `most` lines.
fn counters(sum: &Snapshot, width: usize, most: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for stats in sum.counters.iter().filter(|stats| stats.counter.origin == CounterOrigin::Program) {
        let multiplier = stats.counter.multiplier;
        let value = if multiplier == 1.0 { stats.value } else { Number::Float(stats.value.as_f64() * multiplier) };
        let what = if stats.counter.kind == CounterKind::Histogram { " samples" } else { "" };
        let (text, is_last) = (format!("{}: {value}{what}", Escaped(stats.name())), lines.len() >= most);
        match lines.last_mut() {
            Some(line) if line.width() > width && is_last => break,
            Some(line) if line.width() + 3 + text.width() <= width || is_last => line.extend(["   ", &text]),
            _ if is_last => break,
            _ => lines.push(text),
        }
    }
    lines.iter().map(|line| cut(line, width)).collect()
}
