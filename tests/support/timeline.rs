//! A capture as lines of text, checked on the way for the order that the documentation promises.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use tracing_timeline::capture::Reader;
use tracing_timeline::record::{CallId, Fields, Parent, Record, SectionId, ThreadId};
use tracing_timeline::stats::{Replay, Run};

struct Open {
    name: String,
    /// A parent that it keeps open.
    parent: Option<CallId>,
    is_explicit: bool,
    children: usize,
    inside: Vec<ThreadId>,
    latest: u64,
}

#[derive(Default)]
struct Checker {
    sections: Vec<String>,
    explicit: HashSet<SectionId>,
    events: Vec<String>,
    open: HashMap<CallId, Open>,
    seen: HashSet<CallId>,
    threads: HashMap<ThreadId, u64>,
    watermark: u64,
}

/// The run, a line for each record of the timeline, and how many of those there are.
///
/// A line is `begin NAME<PARENT @TIME FIELDS`, with `made` for a Begin that does not enter and `close` for an End that
/// does not exit. Times are in nanoseconds.
pub fn read(path: &Path) -> (Run, Vec<String>, u64) {
    let (mut reader, mut replay, mut checker, mut lines) =
        (Reader::open(path).unwrap(), Replay::new(), Checker::default(), Vec::new());
    while let Some(record) = reader.read().unwrap() {
        replay.add(&record);
        lines.extend(checker.line(&record));
    }
    let count = lines.len() as u64;
    (replay.finish(), lines, count)
}

fn list(fields: Fields<'_>) -> String {
    fields
        .iter()
        .map(|field| format!(" {}={:?}{}", field.name, field.value, if field.is_cut { "…" } else { "" }))
        .collect()
}

impl Checker {
    fn call(&mut self, call: CallId) -> &mut Open {
        self.open.get_mut(&call).unwrap_or_else(|| panic!("call {call} is not open"))
    }

    fn on_thread(&mut self, thread: ThreadId, time: u64) {
        let latest = self.threads.get_mut(&thread).expect("the thread is declared");
        assert!(time >= *latest, "a thread's time runs backwards");
        // Two threads' views of the real clock can differ by a few nanoseconds.
        assert!(time + 5000 >= self.watermark, "{time} is behind the watermark {}", self.watermark);
        *latest = time;
    }

    fn step(&mut self, call: CallId, thread: ThreadId, time: u64, enters: bool) -> String {
        let open = self.call(call);
        assert!(time >= open.latest, "a call's time runs backwards");
        open.latest = time;
        if enters {
            open.inside.push(thread);
        } else {
            open.inside.remove(open.inside.iter().position(|&inside| inside == thread).expect("the thread is inside"));
        }
        open.name.clone()
    }

    fn line(&mut self, record: &Record<'_>) -> Option<String> {
        let time = record.time().unwrap_or_default().as_nanos();
        match *record {
            Record::Section(section) => {
                let group = section.group.as_ref().map(|group| format!("[{group}]")).unwrap_or_default();
                self.explicit.extend((section.callsite.target == "profiler").then_some(section.id));
                self.sections.push(format!("{}{group}", section.callsite.name));
            }
            Record::EventSite(site) => self.events.push(site.callsite.name.clone()),
            Record::ThreadStart { thread, .. } => assert!(self.threads.insert(thread, 0).is_none()),
            Record::ThreadEnd { thread, .. } => assert!(self.threads.remove(&thread).is_some()),
            Record::Finish { .. } => assert!(time >= self.watermark, "a watermark is later than the end"),
            Record::Watermark { .. } => assert!(time > std::mem::replace(&mut self.watermark, time)),
            Record::Begin { call, section, parent, thread, entered, fields, .. } => {
                assert!(self.seen.insert(call), "a call id is used twice");
                let is_explicit = self.explicit.contains(&section);
                if entered || !is_explicit {
                    self.on_thread(thread, time);
                }
                let (parent, under) = match parent {
                    Parent::Root => (None, String::new()),
                    Parent::Call(parent) => {
                        let holds = !is_explicit && !self.call(parent).is_explicit;
                        self.call(parent).children += usize::from(holds);
                        (holds.then_some(parent), format!("<{}", self.call(parent).name))
                    }
                    _ => (None, "<lost".to_owned()),
                };
                let name = self.sections[section.get() as usize].clone();
                let line = format!("{} {name}{under} @{time}{}", if entered { "begin" } else { "made" }, list(fields));
                self.open.insert(
                    call,
                    Open { name, parent, is_explicit, children: 0, inside: vec![thread; entered.into()], latest: time },
                );
                return Some(line);
            }
            Record::Enter { call, thread, .. } => {
                self.on_thread(thread, time);
                return Some(format!("enter {} @{time}", self.step(call, thread, time, true)));
            }
            Record::Exit { call, thread, stray, .. } => {
                self.on_thread(thread, time);
                let is_matched = !stray || self.call(call).inside.contains(&thread);
                let name = if is_matched { self.step(call, thread, time, false) } else { self.call(call).name.clone() };
                return Some(format!("{} {name} @{time}", if stray { "stray" } else { "exit" }));
            }
            Record::End { call, thread, exits, section, .. } => {
                if exits {
                    self.on_thread(thread, time);
                    self.step(call, thread, time, false);
                }
                let open = self.open.remove(&call).expect("the call is open");
                assert!(
                    open.inside.is_empty() && open.children == 0 && time >= open.latest,
                    "{} ends too soon",
                    open.name
                );
                open.parent.inspect(|&parent| self.call(parent).children -= 1);
                let name = section.map_or(&open.name, |section| &self.sections[section.get() as usize]);
                return Some(format!("{} {name} @{time}", if exits { "end" } else { "close" }));
            }
            Record::Add { event, call, thread, fields, .. } => {
                self.on_thread(thread, time);
                let under = call.map(|call| format!("<{}", self.call(call).name)).unwrap_or_default();
                let name = event.map_or("record", |event| &self.events[event.get() as usize]);
                return Some(format!("add {name}{under} @{time}{}", list(fields)));
            }
            Record::RemoteParent { call, context, .. } => {
                assert_eq!(self.call(call).children, 0, "a remote parent comes after a child");
                return Some(format!(
                    "remote {} {} {}",
                    self.call(call).name,
                    context.traceparent(),
                    context.tracestate()
                ));
            }
            Record::FollowsFrom { call, cause, .. } => {
                return Some(format!("follows {} {}", self.call(call).name.clone(), self.call(cause).name));
            }
            _ => {}
        }
        None
    }
}
