//! One limit on all that a stream can make its reader remember.

use super::{Checked, damaged};
use crate::capture::MOST_DECLARATIONS;
use crate::capture::ReadErrorKind;
use crate::record::FieldWriter;
use crate::stream::Share;

/// What an entry of any table counts as, besides its text.
const ENTRY: usize = 128;
/// What it can really take, in a table that is growing.
const LARGEST_ENTRY: usize = 384;
/// So there are never more entries than our own formats can declare.
const LIMIT: usize = MOST_DECLARATIONS * ENTRY;
/// Arm NN's packets have no room for a longer text.
const LONGEST_TEXT: usize = 4096;

/// The size of all the reader's tables together.
#[derive(Default)]
pub(super) struct Tables {
    spent: usize,
    entries: usize,
    /// Of the budget of the whole capture.
    share: Share,
}

impl Tables {
    pub(super) fn new(share: Share) -> Tables {
        Tables { spent: 0, entries: 0, share }
    }

    /// For one more entry, with `text` bytes of its own.
    pub(super) fn spend(&mut self, text: usize) -> Checked<()> {
        (self.spent, self.entries) = (self.spent + ENTRY + text, self.entries + 1);
        if self.spent > LIMIT {
            return Err(damaged("its labels, entities, threads and counters exceed the limit of 128 MiB"));
        }
        let most = self.spent + self.entries * (LARGEST_ENTRY - ENTRY);
        if self.share.hold(most) { Ok(()) } else { Err(ReadErrorKind::over(self.share.budget())) }
    }

    /// An entry without text has been forgotten.
    pub(super) fn refund(&mut self) {
        (self.spent, self.entries) = (self.spent - ENTRY, self.entries - 1);
    }
}

/// As much of a name as is kept.
pub(super) fn short(text: &str) -> &str {
    FieldWriter::shorten(text, LONGEST_TEXT)
}
