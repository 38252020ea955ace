//! Marks as Perfetto's track events.

use std::io::{self, Write};

use super::proto::{self, Annotation, Interned, InternedData, TracePacket, TrackDescriptor, TrackEvent};
use super::{Canvas, Mark, Shape, Track};
use crate::analysis::text_of;
use crate::record::{Callsite, Counter, CounterId, Field, Number, Process, ThreadId, Value};

/// The tag of `Trace.packet`.
const PACKET: u32 = 1;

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

    #[inline]
    fn write(&mut self, sequence_flags: u32, packet: TracePacket) -> io::Result<()> {
        self.buffer.clear();
        let packet = TracePacket { trusted_packet_sequence_id: 1, sequence_flags, ..packet };
        prost::encoding::message::encode(PACKET, &packet, &mut self.buffer);
        self.out.write_all(&self.buffer)
    }

    fn declare(&mut self, flags: u32, track: TrackDescriptor) -> io::Result<()> {
        self.write(flags, TracePacket { track_descriptor: Some(Box::new(track)), ..TracePacket::default() })
    }

    fn intern(&mut self, data: InternedData) -> io::Result<()> {
        self.write(proto::NEEDS_STATE, TracePacket { interned_data: Some(Box::new(data)), ..TracePacket::default() })
    }

    #[inline]
    fn event(&mut self, time: u64, event: TrackEvent) -> io::Result<()> {
        let packet = TracePacket { timestamp: Some(time), track_event: Some(event), ..TracePacket::default() };
        self.write(proto::NEEDS_STATE, packet)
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
            Shape::Begin { label } => (proto::SLICE_BEGIN, Some(label)),
            Shape::End => (proto::SLICE_END, None),
            Shape::Instant { label } => (proto::INSTANT, Some(label)),
        };
        let iid = label.map(|label| label as u64 + 1);
        let mut event =
            TrackEvent { kind, track_uuid: uuid(track), name_iid: iid, category_iid: iid, ..Default::default() };
        event.source_location_iid = iid.filter(|_| label.is_some_and(|label| self.has_source[label]));
        for (key, field) in fields.indexed() {
            event
                .debug_annotations
                .push(proto::DebugAnnotation { name_iid: key as u64 + 1, value: Some(annotation(field)) });
        }
        for flow in flows {
            if flow.is_source { &mut event.flow_ids } else { &mut event.terminating_flow_ids }.push(flow.id.into());
        }
        self.event(time, event)
    }

    fn sample(&mut self, counter: CounterId, time: u64, value: Number) -> io::Result<()> {
        let counter_value = if let Number::Int(whole) = value { whole.try_into().ok() } else { None };
        let double_counter_value = counter_value.is_none().then(|| value.as_f64());
        let track_uuid = counter_uuid(counter);
        self.event(
            time,
            TrackEvent { kind: proto::COUNTER, track_uuid, counter_value, double_counter_value, ..Default::default() },
        )
    }

    fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn annotation(field: Field<'_>) -> Annotation {
    match field.value {
        Value::Bool(value) => Annotation::Bool(value),
        // Perfetto keeps numbers signed.
        Value::U64(value) if i64::try_from(value).is_ok() => Annotation::Uint(value),
        Value::I64(value) => Annotation::Int(value),
        Value::F64(value) => Annotation::Double(value),
        Value::Str(text) | Value::Debug(text) if !field.cut => Annotation::Text(text.to_owned()),
        _ => Annotation::Text(text_of(field)),
    }
}
