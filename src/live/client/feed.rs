//! The worker's side of the link: records to timeline packets, while a server wants them.

use std::io;
use std::mem::take;
use std::sync::Arc;

use super::outbox::{Chunk, Outbox};
use crate::capture::packets::Writer;
use crate::record::{Mender, Record, Sink};
use crate::sink::Checkpoint;

pub(super) struct Feed {
    outbox: Arc<Outbox>,
    checkpoint: Checkpoint,
    out: Output,
    /// Whether a round is under way. Between two, the server's wishes are looked at.
    is_in_round: bool,
    /// Whether a sample was dropped, so that the next must have every value.
    owes_samples: bool,
}

/// One activation's records, thinned when the server falls behind.
struct Output {
    writer: Writer<Vec<u8>>,
    /// The activation that is being written, and the one that is wanted.
    epoch: Option<u64>,
    wanted: Option<u64>,
    has_room: bool,
    mender: Mender,
    /// Since the last chunk.
    records: u64,
    counted_loss: u64,
}

impl Output {
    fn write(&mut self, record: &Record<'_>) {
        let mut record = *record;
        if self.mender.admit(&mut record) {
            self.records += u64::from(record.is_timeline());
            // Writing to memory does not fail.
            let _ = self.writer.write(&record);
        }
    }

    fn hand_over(&mut self, outbox: &Outbox) {
        let _ = self.writer.flush();
        let chunk = Chunk { bytes: take(self.writer.output()), records: take(&mut self.records) };
        let lost = self.mender.own_loss - std::mem::replace(&mut self.counted_loss, self.mender.own_loss);
        (self.wanted, self.has_room) = outbox.put(self.epoch, chunk, lost);
    }
}

impl Feed {
    pub(super) fn new(outbox: Arc<Outbox>) -> Feed {
        let (writer, mender) = (Writer::for_live_link(Vec::new()), Mender::default());
        let out = Output { writer, epoch: None, wanted: None, has_room: true, mender, records: 0, counted_loss: 0 };
        Feed { outbox, checkpoint: Checkpoint::default(), out, is_in_round: false, owes_samples: false }
    }

    /// Passes on what has been encoded, and starts anew if there has been an activation.
    fn hand_over(&mut self) {
        let out = &mut self.out;
        out.hand_over(&self.outbox);
        if out.epoch != out.wanted {
            (out.epoch, out.mender, out.counted_loss, self.owes_samples) = (out.wanted, Mender::default(), 0, false);
            if out.epoch.is_some() {
                self.checkpoint.replay(|record| out.write(record));
                out.hand_over(&self.outbox);
            }
        }
    }

    fn send(&mut self, record: &Record<'_>) {
        let out = &mut self.out;
        match record {
            Record::Begin { .. } | Record::Enter { .. } | Record::Add { .. } if !out.has_room => out.mender.drop_one(),
            Record::FollowsFrom { .. } | Record::RemoteParent { .. } if !out.has_room => out.mender.drop_one(),
            Record::Samples { .. } if !out.has_room || self.owes_samples => self.owes_samples = true,
            Record::Statistics(statistics) if !out.has_room && !statistics.is_final => {}
            Record::Watermark { .. } | Record::Lost { .. } if !out.has_room => out.mender.note_loss(record),
            Record::Watermark { .. } | Record::Finish { .. } => {
                if take(&mut self.owes_samples) {
                    self.checkpoint.replay_samples(|samples| out.write(samples));
                }
                out.mender.loss().inspect(|loss| _ = out.writer.write(loss));
                out.write(record);
            }
            _ => out.write(record),
        }
    }
}

impl Sink for Feed {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if !std::mem::replace(&mut self.is_in_round, true) || !self.out.writer.output().is_empty() {
            self.hand_over();
        }
        if self.out.epoch.is_some() {
            self.send(record);
        }
        self.checkpoint.follow(record);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.hand_over();
        self.is_in_round = false;
        Ok(())
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.outbox.complete();
    }
}
