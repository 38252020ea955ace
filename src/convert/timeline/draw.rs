//! The second pass: records become marks on tracks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use super::survey::{Survey, edge};
use super::{Canvas, Flow, Mark, Shape, Track};
use crate::analysis::{Load, Pass, Records, Stacks};
use crate::record::{
    CallId, Callsite, EventType, FieldWriter, Fields, Number, Parent, Record, SectionId, ThreadId, Value,
};
use crate::stream::CallMap;

/// The labels are this one, then two for each section, then one for each event.
const LOSS: usize = 0;

pub(super) fn draw(records: &mut impl Records, mut canvas: impl Canvas) -> io::Result<()> {
    let mut survey = Survey::default().read(records)?;
    survey.finish();
    let Some(process) = &survey.stream.process else { return canvas.finish() };
    let catalog = &survey.stream.catalog;
    canvas.process(process)?;
    canvas.label("records lost", &Callsite::new("", "tracing_timeline", EventType::Default))?;
    for section in &catalog.sections {
        let name = section.callsite.label(section.group.as_ref());
        canvas.label(&name, &section.callsite)?;
        canvas.label(&format!("{name} (entered)"), &section.callsite)?;
    }
    catalog.events.iter().try_for_each(|site| canvas.label(&site.callsite.name, &site.callsite))?;

    let drawer = Drawer {
        survey: &survey,
        canvas,
        origin: process.start.0 - survey.lead,
        calls: CallMap::default(),
        stacks: Stacks::default(),
        lanes: Vec::new(),
        free_lanes: vec![BinaryHeap::new(); catalog.sections.len()],
        has_track: vec![false; catalog.counters.len()],
        begun: 0,
        lost: 0,
        field_bytes: 0,
    };
    drawer.read(records)?.finish()
}

struct Drawer<'a, C> {
    survey: &'a Survey,
    canvas: C,
    origin: u64,
    calls: CallMap<Call>,
    stacks: Stacks<Frame>,
    lanes: Vec<Lane>,
    /// By the section that they are named for, each with the time since which it is free.
    free_lanes: Vec<BinaryHeap<Reverse<(u64, u32)>>>,
    /// By counter.
    has_track: Vec<bool>,
    begun: usize,
    lost: u64,
    /// The memory of the open calls' late fields.
    field_bytes: usize,
}

struct Call {
    number: usize,
    section: SectionId,
    track: Track,
    /// The call that it is drawn within on its lane.
    below: Option<CallId>,
    /// The latest value of each field that was given after its Begin.
    late_fields: Vec<u8>,
}

struct Frame {
    call: CallId,
    label: usize,
    /// Whether its slice has begun. An exit from below ends the slice, until the frame is on top again.
    is_drawn: bool,
}

struct Lane {
    section: SectionId,
    top: Option<CallId>,
    /// That of its latest mark.
    time: u64,
}

impl<C: Canvas> Pass for Drawer<'_, C> {
    fn load(&mut self) -> Load {
        let free_lanes = 2 * self.lanes.len() * size_of::<(u64, u32)>();
        let lists = self.survey.findings() + self.stacks.load() + Load::of(&self.lanes);
        lists + free_lanes + self.calls.bytes() + self.field_bytes
    }

    fn add(&mut self, record: &Record<'_>) -> io::Result<()> {
        let (survey, time) = (self.survey, record.time().unwrap_or_default().0.saturating_sub(self.origin));
        let catalog = &survey.stream.catalog;
        match *record {
            Record::Begin { call, section, parent, thread, entered, fields, .. } => {
                let (number, section) = (self.begun, survey.regrouping.section_of(self.begun, section));
                self.begun += 1;
                if !survey.stream.has(section) {
                    return Ok(());
                }
                let (label, mut below) = (1 + 2 * section.0 as usize, None);
                let track = if entered && !survey.on_lanes.has(number) {
                    self.stacks.get(thread).frames.push(Frame { call, label, is_drawn: true });
                    Track::Thread(thread)
                } else {
                    let lane = self.lane_for(section, parent, time)?;
                    self.lanes[lane as usize].time = time;
                    below = self.lanes[lane as usize].top.replace(call);
                    Track::Lane(lane)
                };
                self.calls.insert(call, Call { number, section, track, below, late_fields: Vec::new() });
                let flows = &flows_at(survey, edge(number, false));
                self.canvas.mark(Mark { track, time, shape: Shape::Begin { label }, fields, flows })?;
                if entered && matches!(track, Track::Lane(_)) { self.enter(call, thread, time) } else { Ok(()) }
            }
            Record::Enter { call, thread, .. } => self.enter(call, thread, time),
            Record::Exit { call, thread, .. } => self.exit(call, thread, time),
            Record::End { call, thread, exits, .. } => {
                if exits {
                    self.exit(call, thread, time)?;
                }
                self.end(call, time)
            }
            Record::Add { event: Some(event), thread, fields, .. } if catalog.event(event).is_some() => {
                let shape = Shape::Instant { label: 1 + 2 * catalog.sections.len() + event.0 as usize };
                self.canvas.mark(Mark { fields, ..Mark::bare(Track::Thread(thread), time, shape) })
            }
            Record::Add { event: None, call: Some(call), fields, .. } => {
                if let Some(Call { late_fields, .. }) = self.calls.get_mut(call) {
                    self.field_bytes -= late_fields.capacity();
                    fields.replace_in(late_fields);
                    self.field_bytes += late_fields.capacity();
                }
                Ok(())
            }
            Record::ThreadStart { thread, name, .. } => self.canvas.thread(thread, name),
            Record::ThreadEnd { thread, .. } => {
                self.stacks.remove(thread);
                Ok(())
            }
            Record::Samples { values, .. } => values.iter().try_for_each(|&(id, value)| {
                let Some(counter) = catalog.counter(id) else { return Ok(()) };
                if !std::mem::replace(&mut self.has_track[id.0 as usize], true) {
                    self.canvas.counter(counter)?;
                }
                let scaled = (value.as_f64() * counter.multiplier).clamp(f64::MIN, f64::MAX);
                self.canvas.sample(id, time, if counter.multiplier == 1.0 { value } else { Number::Float(scaled) })
            }),
            Record::Lost { total, .. } if total > self.lost => {
                let mut bytes = Vec::new();
                FieldWriter::put(&mut bytes, 0, Value::U64(total - std::mem::replace(&mut self.lost, total)), false);
                let fields = Fields { keys: &["records".into()], bytes: &bytes };
                self.canvas.mark(Mark { fields, ..Mark::bare(Track::Process, time, Shape::Instant { label: LOSS }) })
            }
            _ => Ok(()),
        }
    }
}

impl<C: Canvas> Drawer<'_, C> {
    fn lane_for(&mut self, section: SectionId, parent: Parent, time: u64) -> io::Result<u32> {
        if let Parent::Call(id) = parent
            && let Some(&mut Call { number, track: Track::Lane(lane), .. }) = self.calls.get_mut(id)
            && matches!(self.lanes[lane as usize], Lane { top, time: since, .. } if top == Some(id) && since <= time)
            && !self.survey.outlived.has(number)
        {
            return Ok(lane);
        }
        let section = self.survey.stream.base_of(section);
        let free = &mut self.free_lanes[section.0 as usize];
        if let Some(&Reverse((_, lane))) = free.peek().filter(|Reverse((since, _))| *since <= time) {
            free.pop();
            return Ok(lane);
        }
        let lane = self.lanes.len() as u32;
        self.lanes.push(Lane { section, top: None, time });
        self.canvas.lane(lane, &self.survey.stream.catalog.sections[section.0 as usize].callsite.name).map(|()| lane)
    }

    fn enter(&mut self, id: CallId, thread: ThreadId, time: u64) -> io::Result<()> {
        let Some(label) = self.calls.get_mut(id).map(|call| 2 + 2 * call.section.0 as usize) else { return Ok(()) };
        self.stacks.get(thread).frames.push(Frame { call: id, label, is_drawn: true });
        self.canvas.mark(Mark::bare(Track::Thread(thread), time, Shape::Begin { label }))
    }

    fn exit(&mut self, id: CallId, thread: ThreadId, time: u64) -> io::Result<()> {
        let (stack, end) = (self.stacks.get(thread), || Mark::bare(Track::Thread(thread), time, Shape::End));
        let Some(position) = stack.find(|frame| frame.call == id) else { return Ok(()) };
        let stack = &mut stack.frames;
        if stack[position].is_drawn {
            for above in stack[position + 1..].iter_mut().filter(|above| above.is_drawn) {
                above.is_drawn = false;
                self.canvas.mark(end())?;
            }
            match self.calls.get_mut(id).filter(|call| matches!(call.track, Track::Thread(_))) {
                Some(plain) => plain.draw_end(time, self.survey, &mut self.canvas)?,
                None => self.canvas.mark(end())?,
            }
        }
        stack.remove(position);
        match stack.last_mut() {
            Some(Frame { label, is_drawn: is_drawn @ false, .. }) => {
                *is_drawn = true;
                self.canvas.mark(Mark::bare(Track::Thread(thread), time, Shape::Begin { label: *label }))
            }
            _ => Ok(()),
        }
    }

    fn end(&mut self, id: CallId, time: u64) -> io::Result<()> {
        let ended = self.calls.remove(id).inspect(|call| self.field_bytes -= call.late_fields.capacity());
        let Some(call @ Call { track: Track::Lane(index), .. }) = ended else { return Ok(()) };
        let lane = &mut self.lanes[index as usize];
        (lane.top, lane.time) = (call.below, lane.time.max(time));
        if lane.top.is_none() {
            self.free_lanes[lane.section.0 as usize].push(Reverse((lane.time, index)));
        }
        call.draw_end(lane.time, self.survey, &mut self.canvas)
    }

    /// A call that is open has no end to carry its later fields, so they get an instant.
    fn finish(mut self) -> io::Result<()> {
        let (stream, calls) = (&self.survey.stream, self.calls.into_entries());
        let mut calls: Vec<Call> = calls.map(|(_, call)| call).filter(|call| !call.late_fields.is_empty()).collect();
        calls.sort_by_key(|call| call.number);
        for call in calls {
            let (time, shape) =
                (stream.latest.saturating_sub(self.origin), Shape::Instant { label: 2 + 2 * call.section.0 as usize });
            self.canvas
                .mark(Mark { fields: stream.fields(&call.late_fields), ..Mark::bare(call.track, time, shape) })?;
        }
        self.canvas.finish()
    }
}

impl Call {
    fn draw_end(&self, time: u64, survey: &Survey, canvas: &mut impl Canvas) -> io::Result<()> {
        let (fields, flows) = (survey.stream.fields(&self.late_fields), &flows_at(survey, edge(self.number, true)));
        canvas.mark(Mark { track: self.track, time, shape: Shape::End, fields, flows })
    }
}

#[inline]
fn flows_at(survey: &Survey, edge: usize) -> Vec<Flow> {
    let flows = &survey.flows[survey.flows.partition_point(|&(at, _)| at < edge)..];
    flows.iter().take_while(|&&(at, _)| at == edge).map(|&(_, flow)| flow).collect()
}
