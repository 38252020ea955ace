//! How the reading of a whole capture went.

use super::ReadError;

/// How the reading of a whole capture went. Its sink has had every record that could be read, whatever this says.
#[derive(Debug, Default)]
#[non_exhaustive]
#[must_use = "it says whether the capture was damaged"]
pub struct ReadSummary {
    /// The error that stopped the reading or, if none did, the first damage that was skipped.
    pub error: Option<ReadError>,
    /// How many errors there were.
    pub error_count: u64,
    /// Whether there was any record. An empty file has none, and no error either.
    pub has_records: bool,
    /// Whether the last record was the end mark. A capture that is cut short, or still being written, lacks it.
    pub has_end_mark: bool,
    /// How many bytes were read, as whole packets or blocks.
    pub bytes: u64,
}

impl ReadSummary {
    /// Makes damage an error. A capture that is only cut short is not damaged.
    ///
    /// # Errors
    ///
    /// Its [`error`](ReadSummary::error), if it has one.
    pub fn into_result(self) -> Result<(), ReadError> {
        self.error.map_or(Ok(()), Err)
    }

    pub(super) fn add_error(&mut self, error: ReadError) {
        self.error_count += 1;
        if self.error.as_ref().is_none_or(|known| known.can_go_on() && !error.can_go_on()) {
            self.error = Some(error);
        }
    }

    /// Adds the next part of the same run.
    pub(super) fn add_part(&mut self, part: ReadSummary) {
        let error_count = self.error_count + part.error_count;
        part.error.into_iter().for_each(|error| self.add_error(error));
        (self.error_count, self.has_end_mark) = (error_count, part.has_end_mark);
        self.has_records |= part.has_records;
        self.bytes += part.bytes;
    }
}
