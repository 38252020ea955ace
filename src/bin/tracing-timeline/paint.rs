//! Text for a terminal: colour where it is wanted, and columns that fit.

use std::io::{self, Write};
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use terminal_size::{Height, Width, terminal_size_of};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// For output that goes to no terminal.
const DEFAULT_SCREEN: (usize, usize) = (120, 32);

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

/// The columns and rows that there are room for.
pub fn screen() -> (usize, usize) {
    terminal_size_of(io::stdout())
        .map_or(DEFAULT_SCREEN, |(Width(width), Height(height))| (width.into(), height.into()))
}

/// Colour is for a terminal, and follows `NO_COLOR` and `CLICOLOR_FORCE`.
pub fn paint(style: Style, text: &str) -> String {
    static HAS_COLOUR: LazyLock<bool> = LazyLock::new(|| AutoStream::choice(&io::stdout()) != ColorChoice::Never);
    if *HAS_COLOUR && !text.is_empty() { format!("{style}{text}{style:#}") } else { text.to_owned() }
}

/// Cuts the end off if `text` takes more than `room` columns.
pub fn cut(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let mut used = 1;
    text.chars().take_while(|c| (used += c.width().unwrap_or(0), used <= room).1).chain(['…']).collect()
}

/// Makes `text` take exactly `room` columns.
pub fn fit(text: &str, room: usize) -> String {
    let text = cut(text, room);
    format!("{text}{}", " ".repeat(room.saturating_sub(text.width())))
}

/// Two spaces for each level, up to a depth from which on it is given as a number.
pub fn indent(depth: usize) -> String {
    const DEEPEST: usize = 16;
    if depth <= DEEPEST { "  ".repeat(depth) } else { format!("{:>1$}", format!("[{depth}] "), 2 * DEEPEST + 2) }
}

/// Breaks a sentence between words.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

pub fn paragraph(style: Style, text: &str, out: &mut impl Write) -> io::Result<()> {
    wrap(text, screen().0).iter().try_for_each(|line| writeln!(out, "{}", paint(style, line)))
}

/// Each as a paragraph, after an empty line.
pub fn notes(notes: &[String], out: &mut impl Write) -> io::Result<()> {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    notes.iter().try_for_each(|note| paragraph(Style::new(), note, out))
}
