//! One limit on all that a stream can make its reader remember.

use super::{Checked, damaged};
use crate::capture::MOST_DECLARATIONS;
use crate::record::FieldWriter;

/// What an entry of any table counts as, besides its text.
const ENTRY: usize = 128;
/// So there are never more entries than our own formats can declare.
const LIMIT: usize = MOST_DECLARATIONS * ENTRY;
/// Arm NN's packets have no room for a longer text.
const LONGEST_TEXT: usize = 4096;

#[derive(Default)]
pub(super) struct Budget {
    spent: usize,
}

impl Budget {
    /// For one more entry, with `text` bytes of its own.
    pub(super) fn spend(&mut self, text: usize) -> Checked<()> {
        self.spent += ENTRY + text;
        if self.spent > LIMIT {
            return Err(damaged("its labels, entities, threads and counters exceed the limit of 128 MiB"));
        }
        Ok(())
    }

    /// An entry without text has been forgotten.
    pub(super) fn refund(&mut self) {
        self.spent -= ENTRY;
    }
}

/// As much of a name as is kept.
pub(super) fn short(text: &str) -> &str {
    FieldWriter::shorten(text, LONGEST_TEXT)
}
