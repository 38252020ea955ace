//! `dump`: the records or packets of a capture, a line each.

use std::fmt::Write as _;
use std::io::Write;
use std::path::PathBuf;

use tracing_timeline::capture::PacketReader;
use tracing_timeline::packet::{Message, Packet};
use tracing_timeline::profiler::EventType;
use tracing_timeline::record::{Callsite, Fields, Parent, Record, ThreadId, Timestamp, Value};
use tracing_timeline::stats::Escaped;

use crate::input::Input;
use crate::{Failure, tell};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline dump app.timeline | less
  tracing-timeline dump --packets armnn.bin";

/// Lists the records of a capture, or its raw packets.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The capture, the rotated files of one run or their folder, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// List Arm NN's packets and timeline messages, with their byte offsets
    #[arg(long)]
    packets: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let files = crate::files::one_run(&args.files)?;
    let input = Input(&files);
    if args.packets { files.chunks(1).try_for_each(|file| packets(Input(file), out)) } else { records(input, out) }
}

fn packets(input: Input<'_>, out: &mut impl Write) -> Result<(), Failure> {
    let mut reader = PacketReader::new(input.open().map_err(Failure::input)?).with_budget(&crate::input::budget());
    while let Some((offset, packet)) = reader.read().map_err(|error| Failure::input(input.error(error)))? {
        write!(out, "{offset:>10}  {}", packet.kind().name())?;
        let Packet::Timeline(timeline) = packet else {
            writeln!(out, "  {packet:?}")?;
            continue;
        };
        writeln!(out, "  {} bytes", timeline.body().len())?;
        let mut messages = timeline.messages();
        while let (at, Some(message)) = (offset + messages.offset() as u64, messages.next()) {
            let message = message.map_err(|error| {
                let at = offset + error.offset() as u64;
                Failure::input(input.error(format_args!("at byte offset {at}: the capture is damaged: {error}")))
            })?;
            write!(out, "{at:>10}    ")?;
            match message {
                Message::Label { guid, text } => writeln!(out, "label {guid} {text:?}"),
                Message::Entity { guid } => writeln!(out, "entity {guid}"),
                Message::EventClass { guid, name } => writeln!(out, "event_class {guid} name={name}"),
                Message::Relationship { kind, guid, head, tail, attribute } => {
                    writeln!(out, "relationship {guid} {kind:?} head={head} tail={tail} attribute={attribute}")
                }
                Message::Event { timestamp, thread, guid } => {
                    writeln!(out, "event {guid} time={timestamp} thread={thread}")
                }
                other => writeln!(out, "{other:?}"),
            }?;
        }
    }
    if reader.offset() == 0 {
        return Err(Failure::input(input.too_short(0)));
    }
    if reader.is_cut() {
        out.flush()?;
        tell(&input.error(format_args!("it is cut short, in the packet at byte offset {}", reader.offset())));
    }
    Ok(())
}

fn records(input: Input<'_>, out: &mut impl Write) -> Result<(), Failure> {
    let mut listing = Listing::default();
    let ending = input.each_record(|record| {
        let (thread, text) = listing.describe(record);
        let time = record.time().map(|time| time.duration_since(listing.start));
        let time = time.map(|time| format!("{}.{:09}", time.as_secs(), time.subsec_nanos()));
        let thread = thread.map(|thread| thread.to_string());
        writeln!(out, "{:>15} {:>7}  {}", time.unwrap_or_default(), thread.unwrap_or_default(), Escaped(text))
    })?;
    out.flush()?;
    ending.warning.iter().for_each(|warning| tell(warning));
    ending.error.map_or(Ok(()), |error| Err(Failure::input(error)))
}

/// What earlier records have declared. The reader has checked that ids are in order.
#[derive(Default)]
struct Listing {
    start: Timestamp,
    sections: Vec<String>,
    events: Vec<String>,
    counters: Vec<String>,
}

impl Listing {
    fn describe(&mut self, record: &Record<'_>) -> (Option<ThreadId>, String) {
        let flag = |is_set: bool, text: &'static str| if is_set { text } else { "" };
        match *record {
            Record::Process(process) => {
                self.start = process.start;
                let started = humantime::format_rfc3339_micros(process.start_time);
                (None, format!("process {} pid={} run={} started={started}", process.name, process.pid, process.run))
            }
            Record::Section(section) => {
                let label = section.callsite.label(section.group.as_ref());
                let text = format!("section {} {label} {}", section.id, place(&section.callsite));
                self.sections.push(label);
                (None, text)
            }
            Record::EventSite(site) => {
                self.events.push(site.callsite.name.clone());
                (None, format!("event_site {} {:?} {}", site.id, site.callsite.name, place(&site.callsite)))
            }
            Record::Counter(counter) => {
                self.counters.push(counter.label());
                let (kind, category) = (counter.kind.as_str(), &counter.category);
                (None, format!("counter {} {:?} {kind} category={category:?}", counter.id, counter.label()))
            }
            Record::Samples { values, .. } => {
                let values =
                    values.iter().map(|(id, value)| format!(" {:?}={value}", self.counters[id.get() as usize]));
                (None, format!("samples{}", values.collect::<String>()))
            }
            Record::RemoteParent { call, context, .. } => {
                let text = format!("remote_parent #{call} {} {}", context.traceparent(), context.tracestate());
                (None, text.trim_end().to_owned())
            }
            Record::ThreadStart { thread, name, .. } => {
                (Some(thread), format!("thread_start {}", name.unwrap_or("(unnamed)")))
            }
            Record::ThreadEnd { thread, .. } => (Some(thread), "thread_end".to_owned()),
            Record::Begin { call, section, parent, thread, entered, fields, .. } => {
                let parent = match parent {
                    Parent::Root => String::new(),
                    Parent::Call(parent) => format!(" parent=#{parent}"),
                    _ => " parent=lost".to_owned(),
                };
                let (name, waits) = (&self.sections[section.get() as usize], flag(!entered, " (not entered)"));
                (Some(thread), format!("begin #{call} {name}{parent}{waits}{}", list(fields)))
            }
            Record::Enter { call, thread, .. } => (Some(thread), format!("enter #{call}")),
            Record::Exit { call, thread, stray, .. } => {
                (Some(thread), format!("exit #{call}{}", flag(stray, " (from another thread)")))
            }
            Record::End { call, thread, section, .. } => {
                let moved = section.map(|section| format!(" as {}", self.sections[section.get() as usize]));
                (Some(thread), format!("end #{call}{}", moved.unwrap_or_default()))
            }
            Record::Add { event, call, thread, fields, .. } => {
                let call = call.map(|call| format!(" #{call}")).unwrap_or_default();
                let name = event.map(|event| format!(" {:?}", self.events[event.get() as usize])).unwrap_or_default();
                (Some(thread), format!("add{call}{name}{}", list(fields)))
            }
            Record::FollowsFrom { call, cause, .. } => (None, format!("follows_from #{call} #{cause}")),
            Record::Lost { total, .. } => (None, format!("lost total={total}")),
            Record::Watermark { .. } => (None, "watermark".to_owned()),
            Record::Statistics(statistics) => {
                let (sequence, sections) = (statistics.sequence, statistics.sections.len());
                (
                    None,
                    format!(
                        "statistics sequence={sequence} sections={sections}{}",
                        flag(statistics.is_final, " final")
                    ),
                )
            }
            Record::Finish { .. } => (None, "finish".to_owned()),
            _ => (None, format!("{record:?}")),
        }
    }
}

fn place(callsite: &Callsite) -> String {
    let line = callsite.line.map(|line| format!(":{line}")).unwrap_or_default();
    let kind = if callsite.event_type == EventType::Default { "" } else { &format!(" {}", callsite.event_type) };
    format!("{} {} {}{line}{kind}", callsite.level, callsite.target, callsite.file.as_deref().unwrap_or("-"))
}

fn list(fields: Fields<'_>) -> String {
    fields.iter().fold(String::new(), |mut text, field| {
        let _infallible = match field.value {
            Value::Str(value) => write!(text, " {}={value:?}{}", field.name, if field.is_cut { "…" } else { "" }),
            _ => write!(text, " {field}"),
        };
        text
    })
}
