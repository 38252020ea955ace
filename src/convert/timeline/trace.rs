//! Marks as Perfetto's track events.

use std::io::{self, Write};

use super::proto::{self, Interned, InternedData, TracePacket, TrackDescriptor};
use super::proto::{annotation, close, event, open, put_fixed, put_number};
use super::{Canvas, Mark, Shape, Track};
use crate::record::{Callsite, Counter, CounterId, Field, Number, Process, ThreadId, Value};

const SEQUENCE: u32 = 1;

pub(super) struct Trace<W> {
    out: W,
    buffer: Vec<u8>,
    pid: u32,
    /// By label. A label's index plus one is the id of its name, its category and its place in the source.
    has_source: Vec<bool>,
    /// How many names of fields have been declared.
    keys: usize,
}

/// The low two bits tell the kinds of track apart.
fn uuid(track: Track) -> u64 {
    match track {
        Track::Process => 4,
        Track::Thread(thread) => u64::from(thread.0) << 2 | 1,
        Track::Lane(lane) => u64::from(lane) << 2 | 2,
    }
}

fn counter_uuid(counter: CounterId) -> u64 {
    u64::from(counter.0) << 2 | 3
}

impl<W: Write> Trace<W> {
    pub(super) fn new(out: W) -> Self {
        Trace { out, buffer: Vec::new(), pid: 0, has_source: Vec::new(), keys: 0 }
    }

    fn write(&mut self, sequence_flags: u32, packet: TracePacket) -> io::Result<()> {
        self.buffer.clear();
        let packet = TracePacket { trusted_packet_sequence_id: SEQUENCE, sequence_flags, ..packet };
        prost::encoding::message::encode(proto::PACKET, &packet, &mut self.buffer);
        self.out.write_all(&self.buffer)
    }

    fn declare(&mut self, flags: u32, track: TrackDescriptor) -> io::Result<()> {
        self.write(flags, TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
    }

    fn intern(&mut self, data: InternedData) -> io::Result<()> {
        self.write(proto::NEEDS_STATE, TracePacket { interned_data: Some(data), ..TracePacket::default() })
    }

    #[inline]
    fn event(&mut self, time: u64, track: u64, kind: u64, fill: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let out = &mut self.buffer;
        out.clear();
        let packet = open(out, proto::PACKET);
        put_number(out, proto::TIMESTAMP, time);
        put_number(out, proto::SEQUENCE_ID, SEQUENCE.into());
        put_number(out, proto::SEQUENCE_FLAGS, proto::NEEDS_STATE.into());
        let track_event = open(out, proto::TRACK_EVENT);
        put_number(out, event::TYPE, kind);
        put_number(out, event::TRACK_UUID, track);
        fill(out);
        close(out, track_event);
        close(out, packet);
        self.out.write_all(out)
    }
}

fn in_process(uuid: u64, name: String) -> TrackDescriptor {
    TrackDescriptor {
        uuid,
        name: Some(name),
        parent_uuid: Some(self::uuid(Track::Process)),
        ..TrackDescriptor::default()
    }
}

impl<W: Write> Canvas for Trace<W> {
    fn process(&mut self, process: &Process) -> io::Result<()> {
        self.pid = process.pid;
        let process = Some(proto::ProcessDescriptor { pid: process.pid, process_name: process.name.clone() });
        self.declare(
            proto::STATE_CLEARED,
            TrackDescriptor { uuid: uuid(Track::Process), process, ..Default::default() },
        )
    }

    fn label(&mut self, name: &str, callsite: &Callsite) -> io::Result<()> {
        self.has_source.push(callsite.file.is_some());
        let (iid, line_number) = (self.has_source.len() as u64, callsite.line);
        self.intern(InternedData {
            event_category: Some(Interned { iid, name: callsite.target.clone() }),
            event_name: Some(Interned { iid, name: name.to_owned() }),
            debug_annotation_name: None,
            source_location: callsite.file.clone().map(|file_name| proto::SourceLocation {
                iid,
                file_name,
                line_number,
            }),
        })
    }

    fn thread(&mut self, id: ThreadId, name: Option<&str>) -> io::Result<()> {
        let thread = Some(proto::ThreadDescriptor { pid: self.pid, tid: id.0, thread_name: name.map(str::to_owned) });
        self.declare(0, TrackDescriptor { uuid: uuid(Track::Thread(id)), thread, ..Default::default() })
    }

    fn lane(&mut self, lane: u32, name: &str) -> io::Result<()> {
        self.declare(0, in_process(uuid(Track::Lane(lane)), name.to_owned()))
    }

    fn counter(&mut self, counter: &Counter) -> io::Result<()> {
        let track = in_process(counter_uuid(counter.id), counter.label());
        self.declare(
            0,
            TrackDescriptor { counter: Some(proto::CounterDescriptor { unit_name: counter.unit.clone() }), ..track },
        )
    }

    fn mark(&mut self, Mark { track, time, shape, fields, flows }: Mark<'_>) -> io::Result<()> {
        while let Some(key) = fields.keys.get(self.keys) {
            self.keys += 1;
            let name = Interned { iid: self.keys as u64, name: key.to_string() };
            self.intern(InternedData { debug_annotation_name: Some(name), ..InternedData::default() })?;
        }
        let (kind, label) = match shape {
            Shape::Begin { label } => (event::SLICE_BEGIN, Some(label)),
            Shape::End => (event::SLICE_END, None),
            Shape::Instant { label } => (event::INSTANT, Some(label)),
        };
        let label = label.map(|label| (label as u64 + 1, self.has_source[label]));
        self.event(time, uuid(track), kind, |out| {
            if let Some((iid, has_source)) = label {
                put_number(out, event::CATEGORY_IID, iid);
                put_number(out, event::NAME_IID, iid);
                if has_source {
                    put_number(out, event::SOURCE_LOCATION_IID, iid);
                }
            }
            fields.indexed().for_each(|(key, field)| annotate(out, key as u64 + 1, field));
            for flow in flows {
                put_fixed(
                    out,
                    if flow.is_source { event::FLOW_ID } else { event::TERMINATING_FLOW_ID },
                    flow.id.into(),
                );
            }
        })
    }

    fn sample(&mut self, counter: CounterId, time: u64, value: Number) -> io::Result<()> {
        self.event(time, counter_uuid(counter), event::COUNTER, |out| match value {
            Number::Int(whole) if i64::try_from(whole).is_ok() => put_number(out, event::COUNTER_VALUE, whole as u64),
            _ => put_fixed(out, event::DOUBLE_COUNTER_VALUE, value.as_f64().to_bits()),
        })
    }

    fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn annotate(out: &mut Vec<u8>, name: u64, field: Field<'_>) {
    let put_text = |out: &mut Vec<u8>, text: &str| {
        let start = open(out, annotation::TEXT);
        out.extend_from_slice(text.as_bytes());
        close(out, start);
    };
    let start = open(out, event::ANNOTATION);
    put_number(out, annotation::NAME_IID, name);
    match field.value {
        Value::Bool(value) => put_number(out, annotation::BOOL, value.into()),
        // Perfetto keeps numbers signed.
        Value::U64(value) if i64::try_from(value).is_ok() => put_number(out, annotation::UINT, value),
        Value::I64(value) => put_number(out, annotation::INT, value as u64),
        Value::F64(value) => put_fixed(out, annotation::DOUBLE, value.to_bits()),
        Value::Str(text) | Value::Debug(text) if !field.is_cut => put_text(out, text),
        _ => put_text(out, &field.text()),
    }
    close(out, start);
}
