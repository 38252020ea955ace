//! The worker's side of the link: records to timeline packets, while a server wants them.

use std::io;
use std::mem::{replace, take};
use std::sync::Arc;

use super::outbox::{Chunk, Outbox};
use crate::capture::packets::Writer;
use crate::record::{Record, Sink};
use crate::stream::{Checkpoint, Thinner};

pub(super) struct Feed {
    outbox: Arc<Outbox>,
    checkpoint: Checkpoint,
    out: Output,
    /// Whether a round is under way. Between two, the server's wishes are looked at.
    is_in_round: bool,
}

/// One activation's records, thinned when the server falls behind.
struct Output {
    writer: Writer<Vec<u8>>,
    /// The activation that is being written, and the one that is wanted.
    epoch: Option<u64>,
    wanted: Option<u64>,
    has_room: bool,
    has_finished: bool,
    thinner: Thinner,
    /// Since the last chunk.
    records: u64,
}

impl Output {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.thinner.pass(record, self.has_room, |record| {
            self.records += u64::from(record.is_timeline());
            self.writer.write(record)
        })
    }

    fn hand_over(&mut self, outbox: &Outbox) -> io::Result<()> {
        self.writer.flush()?;
        let chunk = Chunk { bytes: take(self.writer.output()), records: take(&mut self.records) };
        (self.wanted, self.has_room) = outbox.put(self.epoch, chunk, self.thinner.take_lost(), self.has_finished);
        Ok(())
    }
}

impl Feed {
    pub(super) fn new(outbox: Arc<Outbox>) -> Feed {
        let (writer, thinner) = (Writer::for_live_link(Vec::new()), Thinner::default());
        let out =
            Output { writer, epoch: None, wanted: None, has_room: true, has_finished: false, thinner, records: 0 };
        Feed { outbox, checkpoint: Checkpoint::default(), out, is_in_round: false }
    }

    /// Passes on what has been encoded, and starts anew if there has been an activation.
    fn hand_over(&mut self) -> io::Result<()> {
        let out = &mut self.out;
        out.hand_over(&self.outbox)?;
        if out.epoch != out.wanted {
            (out.epoch, out.thinner) = (out.wanted, Thinner::default());
            if out.epoch.is_some() {
                // Very many open calls are thinned too.
                self.checkpoint.replay(None, |record| {
                    out.write(record)?;
                    if out.writer.output().is_empty() { Ok(()) } else { out.hand_over(&self.outbox) }
                })?;
            }
        }
        Ok(())
    }
}

impl Sink for Feed {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if !replace(&mut self.is_in_round, true) || !self.out.writer.output().is_empty() {
            self.hand_over()?;
        }
        self.checkpoint.follow(record);
        self.out.has_finished = matches!(record, Record::Finish { .. });
        if self.out.epoch.is_some() { self.out.write(record) } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.is_in_round = false;
        self.hand_over().and_then(|()| self.out.hand_over(&self.outbox))
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.outbox.complete();
    }
}
