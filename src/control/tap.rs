//! The worker's side of a recording: it encodes the stream while a client wants it.
//!
//! The capture looks like a run that starts with the recording. Its totals and its count of lost records start from
//! zero, and it has no stored statistics, since those cover the whole run. It keeps the run's id, from which the ids of
//! traces are made. The command cuts off whatever is from before its start or after its end.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::recording::{Recording, Stage, Wish};
use crate::capture::{Format, Writer};
use crate::os::lock;
use crate::output::Output;
use crate::record::{CounterId, CounterKind, Extension, Number, Process, Record, Sink, Timestamp};
use crate::recorder::Recorder;
use crate::stream::{Catalog, Checkpoint, LoadShedder, NewStream};

/// The place where a request leaves its recording for the worker. It has room for one.
#[derive(Default)]
pub(super) struct Tap {
    current: Mutex<Option<Arc<Recording>>>,
}

impl Tap {
    /// Returns a new recording, or `None` if there is one already.
    pub(super) fn claim(&self) -> Option<Arc<Recording>> {
        let mut current = lock(&self.current);
        if current.is_some() { None } else { Some(current.insert(Arc::default()).clone()) }
    }

    pub(super) fn release(&self) {
        lock(&self.current).take();
    }
}

/// The tap is the only output of a worker that runs on demand.
impl Output for Tap {
    fn name(&self) -> &str {
        "the recording"
    }
}

/// The sink that fills a [`Recording`]. It starts and ends one only at a flush, which is the end of a round.
pub(super) struct Feed {
    tap: Arc<Tap>,
    recorder: Arc<Recorder>,
    /// Follows the stream at all times, so that a recording can start with the open calls.
    checkpoint: Checkpoint,
    encoder: Option<Encoder>,
}

impl Feed {
    pub(super) fn new(tap: Arc<Tap>, recorder: Arc<Recorder>) -> Feed {
        Feed { tap, recorder, checkpoint: Checkpoint::default(), encoder: None }
    }

    /// Runs `work` with the encoder, if there is one. An error ends the recording, but not this output.
    #[inline]
    fn encode(&mut self, work: impl FnOnce(&mut Encoder, &Checkpoint) -> io::Result<()>) {
        if let Some(encoder) = &mut self.encoder
            && work(encoder, &self.checkpoint).is_err()
        {
            self.encoder = None;
        }
    }

    fn start_if_requested(&mut self) {
        let Some(recording) = lock(&self.tap.current).clone().filter(|recording| recording.take_up()) else { return };
        self.encoder = Some(Encoder {
            recording,
            writer: Writer::new(Vec::new(), Format::Compact),
            shedder: LoadShedder::default(),
            has_room: true,
            start: Timestamp(self.recorder.now()).max(self.checkpoint.latest()),
            start_time: SystemTime::now(),
            values_at_start: self.counter_values(),
            lost_at_start: 0,
            has_seen_end: false,
        });
        self.encode(Encoder::start);
    }

    fn finish(&mut self, time: Timestamp) {
        let values = self.counter_values();
        self.encode(|encoder, checkpoint| encoder.finish(time, values, checkpoint.catalog()));
        self.encoder = None;
    }

    fn counter_values(&self) -> Vec<Number> {
        // Taking the statistics collects from all threads, which a sample alone may skip.
        self.recorder.statistics();
        self.recorder.sample(false).values
    }
}

impl Sink for Feed {
    #[inline]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.checkpoint.follow(record);
        match (record, &self.encoder) {
            (_, None) => {}
            (&Record::Finish { time }, Some(encoder)) => match encoder.recording.wish() {
                Wish::EndAt(end) => self.finish(end),
                _ => self.finish(time),
            },
            _ => self.encode(|encoder, checkpoint| encoder.write(record, checkpoint.catalog())),
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(encoder) = &mut self.encoder {
            match encoder.recording.wish() {
                Wish::GoOn => {}
                Wish::EndAt(time) if encoder.has_seen_end => self.finish(time),
                // This round may have begun before the end. The next one has all the rest.
                Wish::EndAt(_) => encoder.has_seen_end = true,
                Wish::Abandon => self.encoder = None,
            }
        }
        if self.encoder.is_none() {
            self.start_if_requested();
        }
        self.encode(|encoder, _| encoder.put_chunk());
        Ok(())
    }
}

/// Encodes one recording, and leaves records out while its client is behind.
struct Encoder {
    recording: Arc<Recording>,
    writer: Writer<Vec<u8>>,
    shedder: LoadShedder,
    has_room: bool,
    start: Timestamp,
    start_time: SystemTime,
    /// The value of each counter, indexed by its id.
    values_at_start: Vec<Number>,
    lost_at_start: u64,
    /// Whether a round has ended since the end was requested.
    has_seen_end: bool,
}

impl Encoder {
    /// Writes the declarations and the open calls.
    fn start(&mut self, checkpoint: &Checkpoint) -> io::Result<()> {
        checkpoint.replay(NewStream::Standalone, &mut |record| match *record {
            Record::Process(process) => {
                let process = Process { start: self.start, start_time: self.start_time, ..process.clone() };
                self.pass(&Record::Process(&process))
            }
            Record::Lost { total, .. } => {
                self.lost_at_start = total;
                Ok(())
            }
            // The new start time includes all earlier steps.
            Record::Extension(Extension::ClockStep(_)) => Ok(()),
            _ => self.write(record, checkpoint.catalog()),
        })
    }

    #[inline]
    fn write(&mut self, record: &Record<'_>, catalog: &Catalog) -> io::Result<()> {
        match *record {
            Record::Statistics(_) => Ok(()),
            Record::Lost { time, total } => {
                self.pass(&Record::Lost { time, total: total.saturating_sub(self.lost_at_start) })
            }
            Record::Samples { time, values } => {
                let values: Vec<_> =
                    values.iter().map(|&(id, value)| (id, self.since_start(id, value, catalog))).collect();
                self.pass(&Record::Samples { time, values: &values })
            }
            _ => self.pass(record),
        }
    }

    /// Returns how much a total has grown during the recording. A level is returned as it is.
    fn since_start(&self, id: CounterId, value: Number, catalog: &Catalog) -> Number {
        let kind = catalog.counter(id).map(|counter| counter.kind);
        let is_total = matches!(kind, Some(CounterKind::Monotonic | CounterKind::Histogram));
        match self.values_at_start.get(id.0 as usize).filter(|_| is_total) {
            Some(&at_start) if value.is_below(at_start) => Number::default(),
            Some(&at_start) => value.minus(at_start),
            None => value,
        }
    }

    #[inline]
    fn pass(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.shedder.pass(record, self.has_room, |record| self.writer.write(record))?;
        let (_buffered, encoded) = self.writer.output();
        if encoded.is_empty() { Ok(()) } else { self.put_chunk() }
    }

    fn put_chunk(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        let (_buffered, encoded) = self.writer.output();
        self.has_room = self.recording.put(std::mem::take(encoded));
        Ok(())
    }

    /// Ends the capture at `time`, with the last `values` of the counters.
    fn finish(&mut self, time: Timestamp, values: Vec<Number>, catalog: &Catalog) -> io::Result<()> {
        let time = time.max(self.start);
        let values: Vec<_> = (0..).map(CounterId).zip(values).take(catalog.counters.len()).collect();
        self.write(&Record::Samples { time, values: &values }, catalog)?;
        self.pass(&Record::Finish { time })?;
        self.put_chunk()?;
        self.recording.set_stage(Stage::Complete(time.duration_since(self.start)));
        Ok(())
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        self.recording.set_stage(Stage::Failed);
    }
}
