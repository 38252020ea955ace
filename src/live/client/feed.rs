//! The worker's side of the link: it encodes records as timeline packets while a server wants them.

use std::io;
use std::mem::take;
use std::sync::Arc;

use super::outbox::{Activation, Chunk, Demand, Outbox};
use crate::capture::packets::Writer;
use crate::record::{Record, Sink};
use crate::stream::{Checkpoint, LoadShedder, NewStream};

/// The sink that fills the [`Outbox`].
pub(super) struct Feed {
    /// Follows the stream even while no server listens, so that an activation can start with the open calls.
    checkpoint: Checkpoint,
    encoder: Encoder,
    /// Whether a record has come since the last flush. The first record after one checks for a new activation.
    is_in_round: bool,
}

/// Encodes the records of one activation, and leaves some out while the server is behind.
struct Encoder {
    outbox: Arc<Outbox>,
    writer: Writer<Vec<u8>>,
    /// The activation that is being encoded, or `None` while the timeline is off.
    activation: Option<Activation>,
    /// The outbox's answer to the last chunk.
    demand: Demand,
    has_end_mark: bool,
    shedder: LoadShedder,
    /// The timeline records that have been encoded since the last chunk.
    records: u64,
}

impl Encoder {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.shedder.pass(record, self.demand.has_room, |record| {
            self.records += u64::from(record.is_timeline());
            self.writer.write(record)
        })
    }

    /// Returns `true` if the writer has completed a packet.
    fn has_packets(&mut self) -> bool {
        !self.writer.output().is_empty()
    }

    /// Moves everything that has been encoded into the outbox.
    fn put_chunk(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        let chunk = Chunk { bytes: take(self.writer.output()), records: take(&mut self.records) };
        self.demand = self.outbox.put(self.activation, chunk, self.shedder.take_lost(), self.has_end_mark);
        Ok(())
    }
}

impl Feed {
    pub(super) fn new(outbox: Arc<Outbox>) -> Feed {
        let encoder = Encoder {
            outbox,
            writer: Writer::for_live_link(Vec::new()),
            activation: None,
            demand: Demand { activation: None, has_room: true },
            has_end_mark: false,
            shedder: LoadShedder::default(),
            records: 0,
        };
        Feed { checkpoint: Checkpoint::default(), encoder, is_in_round: false }
    }

    /// Passes on what has been encoded. After a new activation, declares everything again, with the open calls.
    fn exchange_with_outbox(&mut self) -> io::Result<()> {
        let encoder = &mut self.encoder;
        encoder.put_chunk()?;
        if encoder.activation == encoder.demand.activation {
            return Ok(());
        }
        encoder.activation = encoder.demand.activation;
        encoder.shedder = LoadShedder::default();
        if encoder.activation.is_none() {
            return Ok(());
        }
        self.checkpoint.replay(NewStream::Standalone, &mut |record| {
            encoder.write(record)?;
            // The budget is checked packet by packet, since the open calls alone may exceed it.
            if encoder.has_packets() {
                encoder.put_chunk()?;
            }
            Ok(())
        })
    }
}

impl Sink for Feed {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if !self.is_in_round || self.encoder.has_packets() {
            self.is_in_round = true;
            self.exchange_with_outbox()?;
        }
        self.checkpoint.follow(record);
        self.encoder.has_end_mark = matches!(record, Record::Finish { .. });
        if self.encoder.activation.is_some() {
            self.encoder.write(record)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.is_in_round = false;
        self.exchange_with_outbox()?;
        // A new activation has just encoded its declarations, which should not wait for the next round.
        self.encoder.put_chunk()
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.encoder.outbox.complete();
    }
}
