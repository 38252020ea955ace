//! What `listen` knows of the programs so far.

use std::collections::BTreeMap;

use tracing_timeline::live::server::{Program, Update};
use tracing_timeline::stats::{Escaped, Report, Run, Snapshot};

/// So many runs are kept apart, so that one which connects again counts once. Older ones are kept as a sum.
const KEPT_RUNS: usize = 32;

/// What to say of a update.
#[derive(Default)]
pub struct News {
    pub line: Option<String>,
    pub problem: Option<String>,
}

#[derive(Default)]
pub struct Board {
    /// By id.
    pub connected: BTreeMap<u64, (Program, Snapshot)>,
    pub ended: u64,
    pub unsaved: u64,
    recent: Vec<Run>,
    older: Snapshot,
}

pub fn title(program: &Program) -> String {
    format!("{} (pid {})", Escaped(&program.name), program.pid)
}

pub fn calls(snapshot: &Snapshot) -> u128 {
    snapshot.sections.iter().map(|section| u128::from(section.figures.calls())).sum()
}

impl Board {
    /// A program is on the board from one update to the other, so its figures never vanish between the two lists.
    pub fn update(&mut self, programs: Vec<(Program, Snapshot)>) {
        for latest in programs {
            self.connected.entry(latest.0.id).and_modify(|known| *known = latest);
        }
    }

    pub fn take(&mut self, update: Update) -> News {
        let file = |program: &Program, words: &str| {
            program.file.as_ref().map(|file| format!(", {words} {}", Escaped(file.display()))).unwrap_or_default()
        };
        match update {
            Update::Connected(program) => {
                let line = format!("{} has connected{}", title(&program), file(&program, "saving to"));
                self.connected.insert(program.id, (program, Snapshot::default()));
                News { line: Some(line), problem: None }
            }
            Update::NotSaved { program, error, .. } => {
                self.unsaved += 1;
                News { line: None, problem: Some(format!("{}: {error}", title(&program))) }
            }
            Update::Ended { program, run, error, .. } => {
                let (title, calls, file) = (title(&program), calls(run.snapshot()), file(&program, "saved in"));
                let line = format!(
                    "{title} has left: {calls} calls{}{file}",
                    if run.is_complete { "" } else { ", incomplete" }
                );
                self.connected.remove(&program.id);
                self.ended += 1;
                self.keep(*run);
                News { line: Some(line), problem: error.map(|error| format!("{title} was disconnected: {error}")) }
            }
            Update::Refused { reason, .. } => {
                News { line: None, problem: Some(format!("a connection was refused: {reason}")) }
            }
            _ => News::default(),
        }
    }

    fn keep(&mut self, mut run: Run) {
        run.open_calls = Vec::new();
        self.recent.push(run);
        if self.recent.len() > KEPT_RUNS {
            self.older.merge(self.recent.remove(0).snapshot());
        }
    }

    /// The figures of all programs together, whether they have ended or not.
    pub fn sum(&self) -> Snapshot {
        let mut sum = self.older.clone();
        sum.merge(&Report::new(self.recent.iter().cloned()).snapshot);
        self.connected.values().for_each(|(_, snapshot)| sum.merge(snapshot));
        sum
    }
}
