//! The three capture packets. A value is 6 bytes: `u16` uid, `u32` value.
//!
//! | Packet | Body, packed |
//! |---|---|
//! | periodic capture | `u64` timestamp, then values |
//! | pre-job and post-job capture | `u64` timestamp, `u64` object id, then values |

use super::DecodeError;
use super::reader::Reader;
use super::writer::Writer;

const VALUE_LEN: usize = 6;

/// One sample of one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CounterValue {
    /// The counter. Core *k* of a per-core counter reports under the counter's uid plus *k*.
    pub uid: u16,
    /// The raw value, before the counter's multiplier.
    pub value: u32,
}

impl CounterValue {
    fn encode(&self, out: &mut Writer<'_>) {
        out.u16(self.uid);
        out.u32(self.value);
    }

    fn decode(body: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { uid: body.u16()?, value: body.u32()? })
    }
}

/// The values of the periodically selected counters at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PeriodicCapture {
    /// Nanoseconds since boot, on the clock of the timeline's events.
    pub timestamp: u64,
    /// The samples.
    pub values: Vec<CounterValue>,
}

impl PeriodicCapture {
    pub(super) fn body_len(&self) -> usize {
        8 + VALUE_LEN * self.values.len()
    }

    pub(super) fn encode(&self, out: &mut Writer<'_>) {
        out.u64(self.timestamp);
        self.values.iter().for_each(|value| value.encode(out));
    }

    pub(super) fn decode(mut body: Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { timestamp: body.u64()?, values: body.list(VALUE_LEN, CounterValue::decode)? })
    }
}

/// The values of the counters selected for an object, just before or just after one of its jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobCapture {
    /// Nanoseconds since boot, on the clock of the timeline's events.
    pub timestamp: u64,
    /// The object whose job it is.
    pub object_id: u64,
    /// The samples.
    pub values: Vec<CounterValue>,
}

impl JobCapture {
    pub(super) fn body_len(&self) -> usize {
        16 + VALUE_LEN * self.values.len()
    }

    pub(super) fn encode(&self, out: &mut Writer<'_>) {
        out.u64(self.timestamp);
        out.u64(self.object_id);
        self.values.iter().for_each(|value| value.encode(out));
    }

    pub(super) fn decode(mut body: Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { timestamp: body.u64()?, object_id: body.u64()?, values: body.list(VALUE_LEN, CounterValue::decode)? })
    }
}
