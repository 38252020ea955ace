//! What the JSON of `tree`, `tail` and `diff` shares.

use std::io::{self, Write};

use serde::Serialize;
use tracing_timeline::analysis::Name;

/// The keys that say which section an object is about.
#[derive(Default, Serialize)]
pub struct Section<'a> {
    section: Option<String>,
    target: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
}

impl<'a> From<&'a Name> for Section<'a> {
    fn from(name: &'a Name) -> Self {
        let callsite = name.callsite();
        Section {
            section: Some(name.label()),
            target: callsite.map(|callsite| callsite.target.as_str()),
            file: callsite.and_then(|callsite| callsite.file.as_deref()),
            line: callsite.and_then(|callsite| callsite.line),
        }
    }
}

pub fn write(document: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, document)?;
    writeln!(out)
}
