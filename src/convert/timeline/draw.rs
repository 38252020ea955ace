//! The second pass, which turns records into marks on tracks.

use std::io;

use super::canvas::{Canvas, LabelId, LaneId, Mark, MarkKind, Track};
use super::lanes::Lanes;
use super::survey::{Edge, Survey};
use crate::analysis::{Pass, Records};
use crate::record::{
    CallId, Callsite, CounterId, EventId, EventType, Field, Fields, Number, Parent, Record, SectionId, ThreadId, Value,
};
use crate::stream::{Budget, Catalog, ChargedBytes, Entry, Walker};

/// Draws a run whose process has just been declared, so that it starts at `start_in_trace`. Returns the canvas.
pub(super) fn draw<C: Canvas>(
    records: &mut impl Records,
    mut survey: Survey,
    start_in_trace: u64,
    mut canvas: C,
) -> io::Result<C> {
    let budget = records.budget();
    survey.move_to(&budget);

    let catalog = &survey.run.catalog;
    declare_labels(catalog, &mut canvas)?;
    let mut drawer = Drawer {
        survey: &survey,
        canvas,
        earliest: survey.run.start() - survey.lead_nanos,
        earliest_in_trace: start_in_trace.saturating_sub(survey.lead_nanos),
        walker: Walker::new(&budget),
        lanes: Lanes::new(catalog.sections.len(), &budget),
        is_counter_declared: vec![false; catalog.counters.len()],
        calls_begun: 0,
        lost_records: 0,
        budget: &budget,
    };
    drawer.reserve(survey.peak_open_calls);
    drawer.read_within(records, &budget)?.finish()
}

/// Declares the labels in the order that the functions below rely on: the one for a loss, then two for each section,
/// then one for each event.
fn declare_labels(catalog: &Catalog, canvas: &mut impl Canvas) -> io::Result<()> {
    canvas.declare_label("records lost", &Callsite::new("", "tracing_timeline", EventType::Default))?;
    for section in catalog.sections.iter() {
        let name = section.callsite.label(section.group.as_ref());
        canvas.declare_label(&name, &section.callsite)?;
        canvas.declare_label(&format!("{name} (entered)"), &section.callsite)?;
    }
    for site in &catalog.events {
        canvas.declare_label(&site.callsite.name, &site.callsite)?;
    }
    Ok(())
}

const LOSS_LABEL: LabelId = LabelId(0);

fn call_label(section: SectionId) -> LabelId {
    LabelId(1 + 2 * section.0 as usize)
}

fn entry_label(section: SectionId) -> LabelId {
    LabelId(2 + 2 * section.0 as usize)
}

fn event_label(catalog: &Catalog, event: EventId) -> LabelId {
    LabelId(1 + 2 * catalog.sections.len() + event.0 as usize)
}

/// Returns the arguments that say how the call with this number ended. A call that ended normally has none.
#[inline]
fn outcome_arguments(survey: &Survey, number: usize) -> Vec<Field<'static>> {
    let flags = [
        ("timeline.failed", &survey.failed),
        ("timeline.panicked", &survey.panicked),
        ("timeline.cancelled", &survey.cancelled),
    ];
    let mut arguments = Vec::new();
    for (name, calls) in flags {
        if calls.contains(number) {
            arguments.push(Field { name, value: Value::Bool(true), is_cut: false });
        }
    }
    arguments
}

struct OpenCall {
    number: usize,
    section: SectionId,
    track: Track,
    /// The call that it lies inside on its lane.
    enclosing: Option<CallId>,
    /// The latest value of each field that was recorded after its Begin. They are drawn with the end of its slice.
    late_fields: Option<ChargedBytes>,
}

impl OpenCall {
    fn late_fields<'a>(&'a self, survey: &'a Survey) -> Fields<'a> {
        match &self.late_fields {
            Some(bytes) => survey.run.fields(bytes),
            None => Fields::default(),
        }
    }

    fn end_slice(&self, time: u64, survey: &Survey, canvas: &mut impl Canvas) -> io::Result<()> {
        let fields = self.late_fields(survey);
        let flows = &survey.flows_at(Edge::end_of(self.number));
        canvas.mark(Mark { fields, flows, ..Mark::new(self.track, time, MarkKind::End) })
    }
}

/// An entry on a thread's stack.
struct Frame {
    call: CallId,
    label: LabelId,
    /// Whether its slice is open. The exit of a frame below it ends the slice, which begins again once it is on top.
    is_drawn: bool,
}

impl Entry for Frame {
    #[inline]
    fn call(&self) -> CallId {
        self.call
    }
}

struct Drawer<'a, C> {
    survey: &'a Survey,
    canvas: C,
    /// The start of the run or of its earliest call, on the run's clock and in the trace.
    earliest: u64,
    earliest_in_trace: u64,
    walker: Walker<OpenCall, Frame>,
    lanes: Lanes,
    /// Indexed by counter id. A counter gets its track with its first sample.
    is_counter_declared: Vec<bool>,
    calls_begun: usize,
    /// The total of the losses that have been drawn.
    lost_records: u64,
    budget: &'a Budget,
}

impl<C: Canvas> Pass for Drawer<'_, C> {
    fn add(&mut self, record: &Record<'_>) -> io::Result<()> {
        let survey = self.survey;
        let catalog = &survey.run.catalog;
        let time = self.in_trace(record.time().unwrap_or_default().0);
        match *record {
            Record::Begin { call, section, parent, thread, entered, fields, .. } => {
                self.begin(call, section, parent, entered.then_some(thread), time, fields)?;
            }
            Record::Enter { call, thread, .. } => self.enter(call, thread, time)?,
            Record::Exit { call, thread, .. } => self.exit(call, thread, time)?,
            Record::End { call, thread, exits, .. } => {
                if exits {
                    self.exit(call, thread, time)?;
                }
                self.end(call, time)?;
            }
            Record::Add { event: Some(event), thread, fields, .. } if catalog.event(event).is_some() => {
                let kind = MarkKind::Instant(event_label(catalog, event));
                self.canvas.mark(Mark { fields, ..Mark::new(Track::Thread(thread), time, kind) })?;
            }
            Record::Add { event: None, call: Some(call), fields, .. } => {
                if let Some(open) = self.walker.calls.get_mut(call) {
                    let late_fields = open.late_fields.get_or_insert_with(|| ChargedBytes::new(self.budget));
                    late_fields.set_fields(fields);
                }
            }
            Record::ThreadStart { thread, name, .. } => self.canvas.declare_thread(thread, name)?,
            Record::ThreadEnd { thread, .. } => {
                self.walker.threads.remove(thread);
            }
            Record::Samples { values, .. } => {
                for &(counter, value) in values {
                    self.sample(counter, time, value)?;
                }
            }
            Record::Lost { total, .. } if total > self.lost_records => self.mark_loss(total, time)?,
            // The survey has taken the declarations and the links, and the other records are not drawn.
            _ => {}
        }
        Ok(())
    }
}

impl<C: Canvas> Drawer<'_, C> {
    /// Allocates room for `calls` open calls at once. If they do not fit, the budget is spent and the reader stops.
    ///
    /// Growing step by step would leave holes in the heap that the budget does not see: once the first pass has freed
    /// large blocks, glibc no longer maps blocks of that size separately.
    fn reserve(&mut self, calls: usize) {
        let bytes_per_call = size_of::<(CallId, OpenCall)>() + Lanes::LANE_BYTES;
        let fits = self.budget.share().hold(calls.saturating_mul(bytes_per_call));
        if fits {
            self.walker.calls.reserve(calls);
            self.lanes.reserve(calls);
        }
    }

    /// Begins a call's slice. `entered_on` is the thread that enters the call at the same moment, if one does.
    #[inline]
    fn begin(
        &mut self,
        call: CallId,
        section: SectionId,
        parent: Parent,
        entered_on: Option<ThreadId>,
        time: u64,
        fields: Fields<'_>,
    ) -> io::Result<()> {
        let survey = self.survey;
        let number = self.calls_begun;
        self.calls_begun += 1;
        let section = survey.regrouping.section_of(number, section);
        if !survey.run.has(section) {
            return Ok(());
        }

        let label = call_label(section);
        let mut enclosing = None;
        let track = match entered_on {
            Some(thread) if !survey.on_lanes.contains(number) => {
                self.walker.enter(thread, Frame { call, label, is_drawn: true });
                Track::Thread(thread)
            }
            _ => {
                let lane = self.choose_lane(section, parent, time)?;
                enclosing = self.lanes.begin_call(lane, call, time);
                Track::Lane(lane)
            }
        };
        self.walker.calls.insert(call, OpenCall { number, section, track, enclosing, late_fields: None });

        let built_in = &outcome_arguments(survey, number);
        let flows = &survey.flows_at(Edge::begin_of(number));
        self.canvas.mark(Mark { track, time, kind: MarkKind::Begin(label), fields, built_in, flows })?;
        match (track, entered_on) {
            (Track::Lane(_), Some(thread)) => self.enter(call, thread, time),
            _ => Ok(()),
        }
    }

    /// Returns the parent's lane if the call will nest there, or else a free or a new lane of its callsite.
    fn choose_lane(&mut self, section: SectionId, parent: Parent, time: u64) -> io::Result<LaneId> {
        if let Parent::Call(parent_id) = parent
            && let Some(parent) = self.walker.calls.get(parent_id)
            && let Track::Lane(lane) = parent.track
            && self.lanes.can_nest(lane, parent_id, time)
            && !self.survey.outlived.contains(parent.number)
        {
            return Ok(lane);
        }
        let base = self.survey.run.base_of(section);
        if let Some(lane) = self.lanes.take_free(base, time) {
            return Ok(lane);
        }
        let lane = self.lanes.create(base);
        let name = &self.survey.run.catalog.sections[base.0 as usize].callsite.name;
        self.canvas.declare_lane(lane, name)?;
        Ok(lane)
    }

    /// Begins the slice for an entry of a call that is on a lane.
    fn enter(&mut self, call: CallId, thread: ThreadId, time: u64) -> io::Result<()> {
        let Some(open) = self.walker.calls.get(call) else { return Ok(()) };
        let label = entry_label(open.section);
        self.walker.enter(thread, Frame { call, label, is_drawn: true });
        self.canvas.mark(Mark::new(Track::Thread(thread), time, MarkKind::Begin(label)))
    }

    /// Ends the slice of an entry, or of a plain call.
    fn exit(&mut self, call: CallId, thread: ThreadId, time: u64) -> io::Result<()> {
        let track = Track::Thread(thread);
        let stack = self.walker.threads.stack(thread);
        let Some(exited) = stack.exit(call) else { return Ok(()) };
        if exited.entry.is_drawn {
            // Slices must nest, so after an exit out of order those above this one end first.
            for above in &mut stack[exited.position..] {
                if above.is_drawn {
                    above.is_drawn = false;
                    self.canvas.mark(Mark::new(track, time, MarkKind::End))?;
                }
            }
            match self.walker.calls.get(call) {
                Some(plain @ OpenCall { track: Track::Thread(_), .. }) => {
                    plain.end_slice(time, self.survey, &mut self.canvas)?;
                }
                _ => self.canvas.mark(Mark::new(track, time, MarkKind::End))?,
            }
        }
        if let Some(top) = stack.last_mut()
            && !top.is_drawn
        {
            top.is_drawn = true;
            self.canvas.mark(Mark::new(track, time, MarkKind::Begin(top.label)))?;
        }
        Ok(())
    }

    /// Ends a call's slice on its lane. The slice of a plain call has already ended at its exit.
    fn end(&mut self, call: CallId, time: u64) -> io::Result<()> {
        let Some(ended) = self.walker.calls.remove(call) else { return Ok(()) };
        let Track::Lane(lane) = ended.track else { return Ok(()) };
        let time = self.lanes.end_call(lane, ended.enclosing, time);
        ended.end_slice(time, self.survey, &mut self.canvas)
    }

    fn sample(&mut self, id: CounterId, time: u64, mut value: Number) -> io::Result<()> {
        let Some(counter) = self.survey.run.catalog.counter(id) else { return Ok(()) };
        if !self.is_counter_declared[id.0 as usize] {
            self.is_counter_declared[id.0 as usize] = true;
            self.canvas.declare_counter(counter)?;
        }
        if counter.multiplier != 1.0 {
            // JSON has no infinity.
            value = Number::Float((value.as_f64() * counter.multiplier).clamp(f64::MIN, f64::MAX));
        }
        self.canvas.sample(id, time, value)
    }

    /// Draws an instant with the number of records that were lost since the previous one.
    fn mark_loss(&mut self, total: u64, time: u64) -> io::Result<()> {
        let built_in = &[Field { name: "records", value: Value::U64(total - self.lost_records), is_cut: false }];
        self.lost_records = total;
        self.canvas.mark(Mark { built_in, ..Mark::new(Track::Process, time, MarkKind::Instant(LOSS_LABEL)) })
    }

    /// Completes the trace. An open call has no end to carry its late fields, so they are drawn as an instant.
    fn finish(mut self) -> io::Result<C> {
        let time = self.in_trace(self.survey.run.latest);
        let open_calls = self.walker.calls.take_all().map(|(_, call)| call);
        let mut calls: Vec<OpenCall> = open_calls.filter(|call| !call.late_fields(self.survey).is_empty()).collect();
        calls.sort_by_key(|call| call.number);
        for call in &calls {
            let fields = call.late_fields(self.survey);
            let kind = MarkKind::Instant(entry_label(call.section));
            self.canvas.mark(Mark { fields, ..Mark::new(call.track, time, kind) })?;
        }
        Ok(self.canvas)
    }

    /// Converts a time on the run's clock to one in the trace.
    #[inline]
    fn in_trace(&self, time: u64) -> u64 {
        time.saturating_sub(self.earliest).saturating_add(self.earliest_in_trace)
    }
}
