//! The messages of Perfetto's `trace.proto`, with only the fields that we write.

use prost::Message;

use crate::record::varint;

pub(super) const STATE_CLEARED: u32 = 1;
pub(super) const NEEDS_STATE: u32 = 2;

/// Tags of `Trace` and `TracePacket`.
pub(super) const PACKET: u32 = 1;
pub(super) const TIMESTAMP: u32 = 8;
pub(super) const SEQUENCE_ID: u32 = 10;
pub(super) const TRACK_EVENT: u32 = 11;
pub(super) const SEQUENCE_FLAGS: u32 = 13;

/// The tags and types of a `TrackEvent`. There are so many that they are encoded field by field, with no message.
pub(super) mod event {
    pub(crate) const CATEGORY_IID: u32 = 3;
    pub(crate) const ANNOTATION: u32 = 4;
    pub(crate) const TYPE: u32 = 9;
    pub(crate) const NAME_IID: u32 = 10;
    pub(crate) const TRACK_UUID: u32 = 11;
    pub(crate) const COUNTER_VALUE: u32 = 30;
    pub(crate) const SOURCE_LOCATION_IID: u32 = 34;
    pub(crate) const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub(crate) const FLOW_ID: u32 = 47;
    pub(crate) const TERMINATING_FLOW_ID: u32 = 48;

    pub(crate) const SLICE_BEGIN: u64 = 1;
    pub(crate) const SLICE_END: u64 = 2;
    pub(crate) const INSTANT: u64 = 3;
    pub(crate) const COUNTER: u64 = 4;
}

/// The tags of a `DebugAnnotation`.
pub(super) mod annotation {
    pub(crate) const NAME_IID: u32 = 1;
    pub(crate) const BOOL: u32 = 2;
    pub(crate) const UINT: u32 = 3;
    pub(crate) const INT: u32 = 4;
    pub(crate) const DOUBLE: u32 = 5;
    pub(crate) const TEXT: u32 = 6;
}

#[inline(always)]
pub(super) fn put_number(out: &mut Vec<u8>, tag: u32, number: u64) {
    varint::put(out, u64::from(tag) << 3);
    varint::put(out, number);
}

pub(super) fn put_fixed(out: &mut Vec<u8>, tag: u32, bits: u64) {
    varint::put(out, u64::from(tag) << 3 | 1);
    out.extend_from_slice(&bits.to_le_bytes());
}

/// Opens a message or a text, and gives where its content starts.
#[inline(always)]
pub(super) fn open(out: &mut Vec<u8>, tag: u32) -> usize {
    varint::put(out, u64::from(tag) << 3 | 2);
    out.push(0);
    out.len()
}

/// Fills in the length of what was opened at `start`.
#[inline(always)]
pub(super) fn close(out: &mut Vec<u8>, start: usize) {
    match out.len() - start {
        len @ ..0x80 => out[start - 1] = len as u8,
        len => {
            let mut length = Vec::new();
            varint::put(&mut length, len as u64);
            out.splice(start - 1..start, length);
        }
    }
}

/// One that declares something.
#[derive(Message)]
pub(super) struct TracePacket {
    #[prost(uint32, tag = "10")]
    pub(super) trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "12")]
    pub(super) interned_data: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub(super) sequence_flags: u32,
    #[prost(message, optional, tag = "60")]
    pub(super) track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
pub(super) struct InternedData {
    #[prost(message, optional, tag = "1")]
    pub(super) event_category: Option<Interned>,
    #[prost(message, optional, tag = "2")]
    pub(super) event_name: Option<Interned>,
    #[prost(message, optional, tag = "3")]
    pub(super) debug_annotation_name: Option<Interned>,
    #[prost(message, optional, tag = "4")]
    pub(super) source_location: Option<SourceLocation>,
}

#[derive(Message)]
pub(super) struct Interned {
    #[prost(uint64, tag = "1")]
    pub(super) iid: u64,
    #[prost(string, tag = "2")]
    pub(super) name: String,
}

#[derive(Message)]
pub(super) struct SourceLocation {
    #[prost(uint64, tag = "1")]
    pub(super) iid: u64,
    #[prost(string, tag = "2")]
    pub(super) file_name: String,
    #[prost(uint32, optional, tag = "4")]
    pub(super) line_number: Option<u32>,
}

#[derive(Message)]
pub(super) struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub(super) uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub(super) name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub(super) process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub(super) thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub(super) parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub(super) counter: Option<CounterDescriptor>,
}

#[derive(Message)]
pub(super) struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pub(super) pid: u32,
    #[prost(string, tag = "6")]
    pub(super) process_name: String,
}

#[derive(Message)]
pub(super) struct ThreadDescriptor {
    #[prost(uint32, tag = "1")]
    pub(super) pid: u32,
    #[prost(uint32, tag = "2")]
    pub(super) tid: u32,
    #[prost(string, optional, tag = "5")]
    pub(super) thread_name: Option<String>,
}

#[derive(Message)]
pub(super) struct CounterDescriptor {
    #[prost(string, optional, tag = "6")]
    pub(super) unit_name: Option<String>,
}
