//! Encoding records as operations, and operations as blocks.
//!
//! An operation marked T also puts its time in the times column, as a delta from the time before. A *call* is a delta
//! from the call that the thread last named. Fields go in the fields column, after their length.
//!
//! | Operation | T | After the first byte, as [values](super::values) |
//! |---|---|---|
//! | `BEGIN` | T | section; id, as a delta from the thread's last Begin; with `HAS_PARENT`, the parent as a call |
//! | `ENTER`, `EXIT` | T | call |
//! | `END` | T | call; with `HAS_NEW_SECTION`, the section |
//! | `ADD` | T | with `IS_EVENT`, the event site; with `HAS_CALL`, a call |
//! | `FOLLOWS_FROM` | | the effect, as a call that does not count as named; the cause, as a delta from the effect |
//! | `SWITCH_THREAD`, `NEW_THREAD` | | the thread's index in the block; the thread's id |
//! | `REMOTE_PARENT` | | the call's id, text |
//! | `PROCESS`, `SECTION`, `EVENT_SITE`, `FIGURES` | | see [`declarations`](super::declarations) |
//! | `KEY` | | index, text |
//! | `THREAD_START` | T | name? |
//! | `LOST` | T | total |
//! | `THREAD_END`, `WATERMARK`, `FINISH` | T | nothing |
//! | `STATISTICS` | T | sequence, final, lost, number of figures and readings, `n`, `n` pairs of event site and count |
//! | `SAMPLES` | T | text |
//! | `COUNTER`, `READING`, `EXTENSION` | | text |
//!
//! Each block starts with the process and with what the block before it declared, so that a reader can go on after
//! damage. Its deltas start from zero.

use std::fmt::Display;
use std::io::{self, Write};

use foldhash::HashMap;

use super::block::{self, Header};
use super::declarations::{put_event_site, put_figures, put_process, put_section};
use super::threads::BlockThreads;
use super::values::{put_delta, put_option, put_text};
use super::{MAGIC, VERSION, flag, op};
use crate::capture::counters;
use crate::record::varint::put;
use crate::record::{Attachment, CallId, Fields, Parent, Record, Statistics, ThreadId, Timestamp};
use crate::stream::Budget;

/// A block is ended at this size: large enough to compress well, and small enough to stay in the cache and for damage
/// to cost little.
const BLOCK_SIZE: usize = 128 << 10;
/// The fastest level that still does entropy coding, which is all that there is to gain on times.
const COMPRESSION_LEVEL: i32 = 1;

pub(in crate::capture) struct Writer<W> {
    output: W,
    /// Created for the first block.
    compressor: Option<zstd::bulk::Compressor<'static>>,
    /// The three columns of the current block.
    ops: Vec<u8>,
    times: Vec<u8>,
    fields: Vec<u8>,
    /// The operations of the process and its attachments. Empty until it has been written.
    process_ops: Vec<u8>,
    /// The declarations of the current block, for the next one to repeat.
    declaration_ops: Vec<u8>,
    /// How many bytes at the start of `ops` only repeat earlier blocks.
    repeated_len: usize,
    /// Reused buffers for a block before and after compression.
    content: Vec<u8>,
    frame: Vec<u8>,
    /// The time that the next delta is from.
    time: u64,
    threads: BlockThreads,
    thread_indexes: HashMap<ThreadId, usize>,
    /// How many field names have been declared.
    key_count: usize,
    /// The number of timeline records so far, and before the current block.
    records: u64,
    records_before: u64,
}

#[inline]
fn flag_if(condition: bool, flag: u8) -> u8 {
    if condition { flag } else { 0 }
}

impl<W: Write> Writer<W> {
    pub(in crate::capture) fn new(output: W) -> Self {
        Writer {
            output,
            compressor: None,
            ops: Vec::new(),
            times: Vec::new(),
            fields: Vec::new(),
            process_ops: Vec::new(),
            declaration_ops: Vec::new(),
            repeated_len: 0,
            content: Vec::new(),
            frame: Vec::new(),
            time: 0,
            threads: BlockThreads::new(&Budget::unlimited()),
            thread_indexes: HashMap::default(),
            key_count: 0,
            records: 0,
            records_before: 0,
        }
    }

    #[inline(always)]
    pub(in crate::capture) fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        match *record {
            Record::Begin { call, section, parent, thread, time, entered, fields, .. } => {
                self.put_attachments(record);
                let parent_flag = match parent {
                    Parent::Root => 0,
                    Parent::Call(_) => flag::HAS_PARENT,
                    Parent::Lost => flag::LOST_PARENT,
                };
                let flags = parent_flag | flag_if(entered, flag::ENTERS) | self.put_fields(fields);
                self.start_frequent(op::BEGIN | flags, thread, time);
                put(&mut self.ops, section.0.into());
                put_delta(&mut self.ops, call.0, self.threads.current.last_begun);
                if let Parent::Call(parent) = parent {
                    self.put_call(parent);
                }
                self.threads.current.last_begun = call.0;
                self.threads.current.last_named = call.0;
            }
            Record::End { call, thread, time, exits, section, .. } => {
                self.put_attachments(record);
                let flags = flag_if(exits, flag::EXITS) | flag_if(section.is_some(), flag::HAS_NEW_SECTION);
                self.start_frequent(op::END | flags, thread, time);
                self.put_call(call);
                if let Some(section) = section {
                    put(&mut self.ops, section.0.into());
                }
            }
            Record::Enter { call, thread, time, .. } => {
                self.put_attachments(record);
                self.start_frequent(op::ENTER, thread, time);
                self.put_call(call);
            }
            Record::Exit { call, thread, time, stray, .. } => {
                self.put_attachments(record);
                self.start_frequent(op::EXIT | flag_if(stray, flag::STRAY), thread, time);
                self.put_call(call);
            }
            Record::Add { event, call, thread, time, fields, .. } => {
                self.put_attachments(record);
                let flags = flag_if(event.is_some(), flag::IS_EVENT)
                    | flag_if(call.is_some(), flag::HAS_CALL)
                    | self.put_fields(fields);
                self.start_frequent(op::ADD | flags, thread, time);
                if let Some(event) = event {
                    put(&mut self.ops, event.0.into());
                }
                if let Some(call) = call {
                    self.put_call(call);
                }
            }
            _ => self.write_rare(record)?,
        }
        self.end_block_if_full()
    }

    #[inline(never)]
    fn write_rare(&mut self, record: &Record<'_>) -> io::Result<()> {
        let start = self.ops.len();
        // Statistics can span several blocks, so they place their attachments themselves.
        if !matches!(record, Record::Statistics(_)) {
            self.put_attachments(record);
        }
        match *record {
            Record::Process(process) => {
                self.output.write_all(&[MAGIC.as_slice(), &VERSION.to_le_bytes()].concat())?;
                self.ops.push(op::PROCESS);
                put_process(&mut self.ops, process);
                self.process_ops = self.ops[start..].to_vec();
            }
            Record::Section(section) => self.declare(op::SECTION, |out| put_section(out, section)),
            Record::EventSite(site) => self.declare(op::EVENT_SITE, |out| put_event_site(out, site)),
            Record::Counter(counter) => {
                self.declare(op::COUNTER, |out| put_text(out, &counters::write_counter(counter)));
            }
            Record::Samples { time, values } => {
                self.start_timed(op::SAMPLES, time);
                put_text(&mut self.ops, &counters::write_samples(values));
            }
            Record::RemoteParent { call, context } => {
                self.records += 1;
                self.ops.push(op::REMOTE_PARENT);
                put(&mut self.ops, call.0);
                put_text(&mut self.ops, &context.to_text());
            }
            Record::FollowsFrom { call, cause } => {
                self.records += 1;
                self.ops.push(op::FOLLOWS_FROM);
                put_delta(&mut self.ops, call.0, self.threads.current.last_named);
                put_delta(&mut self.ops, cause.0, call.0);
            }
            Record::ThreadStart { thread, time, name } => {
                self.select_thread(thread);
                self.start_timed(op::THREAD_START, time);
                put_option(&mut self.ops, name, put_text);
            }
            Record::ThreadEnd { thread, time } => {
                self.select_thread(thread);
                self.start_timed(op::THREAD_END, time);
            }
            Record::Lost { time, total } => {
                self.start_timed(op::LOST, time);
                put(&mut self.ops, total);
            }
            Record::Watermark { time } => self.start_timed(op::WATERMARK, time),
            Record::Statistics(statistics) => self.put_statistics(statistics)?,
            Record::Finish { time } => self.start_timed(op::FINISH, time),
            Record::Extension(extension) => self.put_extension(extension),
            // `write` has handled these.
            Record::Begin { .. }
            | Record::Enter { .. }
            | Record::Exit { .. }
            | Record::End { .. }
            | Record::Add { .. } => {}
        }
        Ok(())
    }

    fn put_statistics(&mut self, statistics: &Statistics) -> io::Result<()> {
        if statistics.is_final {
            // Damage to the end of the timeline must not cost the figures of the whole run.
            self.end_block()?;
        }
        for (section, figures) in &statistics.sections {
            self.ops.push(op::FIGURES);
            put_figures(&mut self.ops, *section, figures);
            self.end_block_if_full()?;
        }
        for (counter, reading) in &statistics.counters {
            self.ops.push(op::READING);
            put_text(&mut self.ops, &counters::write_reading(*counter, reading));
            self.end_block_if_full()?;
        }
        // These come after the figures. So a reader that loses any of them has lost the figures too, and notices.
        for attachment in Attachment::all_in(&Record::Statistics(statistics)) {
            self.put_extension(attachment);
            self.end_block_if_full()?;
        }
        self.start_timed(op::STATISTICS, statistics.time);
        put(&mut self.ops, statistics.sequence);
        put(&mut self.ops, statistics.is_final.into());
        put(&mut self.ops, statistics.lost_records);
        put(&mut self.ops, (statistics.sections.len() + statistics.counters.len()) as u64);
        put(&mut self.ops, statistics.events.len() as u64);
        for &(event, count) in &statistics.events {
            put(&mut self.ops, event.0.into());
            put(&mut self.ops, count);
        }
        Ok(())
    }

    #[inline(always)]
    fn start_frequent(&mut self, first_byte: u8, thread: ThreadId, time: Timestamp) {
        self.records += 1;
        self.select_thread(thread);
        self.start_timed(first_byte, time);
    }

    #[inline(always)]
    fn start_timed(&mut self, first_byte: u8, time: Timestamp) {
        self.ops.push(first_byte);
        put_delta(&mut self.times, time.0, self.time);
        self.time = time.0;
    }

    #[inline(always)]
    fn put_call(&mut self, call: CallId) {
        put_delta(&mut self.ops, call.0, self.threads.current.last_named);
        self.threads.current.last_named = call.0;
    }

    #[inline]
    fn select_thread(&mut self, thread: ThreadId) {
        if self.threads.current_id() != Some(thread) {
            self.switch_thread(thread);
        }
    }

    #[inline(never)]
    fn switch_thread(&mut self, thread: ThreadId) {
        if let Some(&index) = self.thread_indexes.get(&thread) {
            self.threads.switch_to(index);
            self.ops.push(op::SWITCH_THREAD);
            put(&mut self.ops, index as u64);
        } else {
            self.thread_indexes.insert(thread, self.threads.count());
            self.threads.add(thread);
            self.ops.push(op::NEW_THREAD);
            put(&mut self.ops, thread.0.into());
        }
    }

    /// Writes the fields, and declares the names that are new. Returns the flag for the record's operation.
    #[inline(always)]
    fn put_fields(&mut self, fields: Fields<'_>) -> u8 {
        if fields.is_empty() {
            return 0;
        }
        while let Some(name) = fields.keys.get(self.key_count) {
            self.declare_key(name);
        }
        put(&mut self.fields, fields.bytes.len() as u64);
        self.fields.extend_from_slice(fields.bytes);
        flag::HAS_FIELDS
    }

    #[cold]
    fn declare_key(&mut self, name: &str) {
        let index = self.key_count as u64;
        self.key_count += 1;
        self.declare(op::KEY, |out| {
            put(out, index);
            put_text(out, name);
        });
    }

    /// Writes an operation that the next block will repeat.
    fn declare(&mut self, first_byte: u8, put_rest: impl FnOnce(&mut Vec<u8>)) {
        let start = self.ops.len();
        self.ops.push(first_byte);
        put_rest(&mut self.ops);
        self.declaration_ops.extend_from_slice(&self.ops[start..]);
    }

    /// Where the kind of record is known and has no attachments, this compiles to nothing.
    #[inline(always)]
    fn put_attachments(&mut self, record: &Record<'_>) {
        if Attachment::any_in(record) {
            self.put_all_attachments(*record);
        }
    }

    #[inline(never)]
    fn put_all_attachments(&mut self, record: Record<'_>) {
        for attachment in Attachment::all_in(&record) {
            self.put_extension(attachment);
        }
    }

    fn put_extension(&mut self, text: impl Display) {
        self.ops.push(op::EXTENSION);
        put_text(&mut self.ops, &text.to_string());
    }

    #[inline]
    fn end_block_if_full(&mut self) -> io::Result<()> {
        if self.buffered() < BLOCK_SIZE { Ok(()) } else { self.end_block() }
    }

    /// Writes the current block to the output, unless it has nothing new or the process is still to come.
    #[inline(never)]
    fn end_block(&mut self) -> io::Result<()> {
        if self.ops.len() == self.repeated_len || self.process_ops.is_empty() {
            return Ok(());
        }
        self.content.clear();
        put(&mut self.content, self.ops.len() as u64);
        put(&mut self.content, self.times.len() as u64);
        self.content.append(&mut self.ops);
        self.content.append(&mut self.times);
        self.content.append(&mut self.fields);
        let records_before = self.records_before;
        self.start_block();

        self.compress(records_before)?;
        self.output.write_all(&self.frame)
    }

    fn start_block(&mut self) {
        self.ops.extend_from_slice(&self.process_ops);
        self.ops.append(&mut self.declaration_ops);
        self.repeated_len = self.ops.len();
        self.records_before = self.records;
        self.time = 0;
        self.threads.clear();
        self.thread_indexes.clear();
    }

    /// Compresses `content` into `frame`, and puts the header in front so that one write takes the whole block.
    fn compress(&mut self, records_before: u64) -> io::Result<()> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            None => self.compressor.insert(zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?),
        };
        self.frame.clear();
        self.frame.reserve(block::HEADER_LEN + zstd::zstd_safe::compress_bound(self.content.len()));
        let frame_len = compressor.compress_to_buffer(&self.content, &mut self.frame)?;
        let frame_checksum = crc32fast::hash(&self.frame);
        let header = Header { frame_len, content_len: self.content.len(), records_before, frame_checksum };
        if header.is_too_large() {
            return Err(io::Error::other("a record is too large for a block"));
        }
        self.frame.splice(..0, header.encode());
        Ok(())
    }

    pub(in crate::capture) fn output(&mut self) -> &mut W {
        &mut self.output
    }

    pub(in crate::capture) fn into_output(self) -> W {
        self.output
    }

    /// Returns the number of bytes that have not been written yet, before compression.
    pub(in crate::capture) fn buffered(&self) -> usize {
        self.ops.len() + self.times.len() + self.fields.len()
    }

    pub(in crate::capture) fn flush(&mut self) -> io::Result<()> {
        self.end_block()?;
        self.output.flush()
    }
}
