//! Markdown in which the program's names and values stay text.

use std::io::{self, Write};

/// Keeps text from being read as Markdown or HTML.
pub fn escape(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, c| {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '!' | '$' | '@' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
        escaped
    })
}

/// The first row holds the headings.
pub fn table(cells: &[Vec<String>], out: &mut impl Write) -> io::Result<()> {
    for (index, row) in cells.iter().enumerate() {
        writeln!(out, "| {} |", row.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))?;
        if index == 0 {
            writeln!(out, "|---|{}", "--:|".repeat(row.len() - 1))?;
        }
    }
    Ok(())
}
