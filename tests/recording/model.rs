//! Random programs on the manual clock: the live snapshot, a replay and a naive model must agree, and the capture
//! must convert to either format with no record lost.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tracing::field::Empty;
use tracing::{Id, Span, error, info_span};
use tracing_timeline::Snapshot;

use crate::support::{Actor, Rig, Way, ns};

const GAMMA: f64 = 0.85;
const NAMES: [&str; 3] = ["a", "b", "c"];

/// Numbers that pick a span or an entry wrap around those that there are.
#[derive(Clone, Copy, Debug)]
enum Step {
    Wait(u64),
    Make {
        site: usize,
        parent: Option<Option<usize>>,
        group: Option<u8>,
        enters: bool,
    },
    Enter(usize),
    /// From the top of the thread's stack.
    Exit(usize),
    Drop(usize),
    Group(usize, u8),
    Error,
    Flush,
    Compare,
}

fn step() -> impl Strategy<Value = Step> {
    let parent = prop_oneof![3 => Just(None), 1 => prop::option::of(0..50usize).prop_map(Some)];
    prop_oneof![
        8 => prop_oneof![4 => 0..1000u64, 1 => 999_999..1_000_002u64, 1 => 0..1u64 << 40].prop_map(Step::Wait),
        5 => (0..3usize, parent, prop::option::of(0..2u8), any::<bool>())
            .prop_map(|(site, parent, group, enters)| Step::Make { site, parent, group, enters }),
        4 => (0..50usize).prop_map(Step::Enter),
        7 => prop_oneof![Just(0), 0..50usize].prop_map(Step::Exit),
        4 => (0..50usize).prop_map(Step::Drop),
        1 => (0..50usize, 0..2u8).prop_map(|(span, group)| Step::Group(span, group)),
        1 => Just(Step::Error),
        1 => Just(Step::Flush),
        1 => Just(Step::Compare),
    ]
}

#[derive(Default)]
struct Call {
    site: usize,
    first_group: Option<u8>,
    group: Option<u8>,
    parent: Option<usize>,
    /// Its handle, its entries and its children.
    references: usize,
    begin: u64,
    last_exit: Option<u64>,
    was_entered: bool,
    was_used_from_outside: bool,
    end: Option<u64>,
    failed: bool,
    busy: u64,
    own: u64,
    covered: u64,
}

/// Applies the definitions to each stretch of time as it passes.
#[derive(Default)]
struct Model {
    now: u64,
    calls: Vec<Call>,
    stacks: [Vec<usize>; 3],
    just_made: [Option<usize>; 3],
    starts: [Vec<u64>; 3],
    ended: Vec<usize>,
}

#[derive(Debug, Default, PartialEq)]
struct Row {
    /// Calls, open, errors, wall, busy, self, idle.
    sums: [u64; 7],
    /// Count, sum, minimum, maximum and average, of wall and of interval.
    series: [[u64; 5]; 2],
}

fn series(samples: &[u64]) -> [u64; 5] {
    let average =
        samples.iter().map(|&sample| sample as f64).reduce(|average, sample| GAMMA * average + (1.0 - GAMMA) * sample);
    let (min, max) = (samples.iter().min().unwrap_or(&0), samples.iter().max().unwrap_or(&0));
    [samples.len() as u64, samples.iter().sum(), *min, *max, average.unwrap_or(0.0).round() as u64]
}

impl Model {
    fn wait(&mut self, time: u64) {
        for stack in &self.stacks {
            stack.last().inspect(|&&top| self.calls[top].own += time);
            let innermost: BTreeMap<_, _> =
                stack.iter().map(|&call| ((self.calls[call].site, self.calls[call].first_group), call)).collect();
            innermost.values().for_each(|&call| self.calls[call].busy += time);
        }
        for (index, call) in self.calls.iter_mut().enumerate() {
            call.covered += if self.stacks.iter().any(|stack| stack.contains(&index)) { time } else { 0 };
        }
        self.now += time;
    }

    /// `tracing` passes over a span that the thread has entered a second time.
    fn current(&self, thread: usize) -> Option<usize> {
        let stack = &self.stacks[thread];
        (0..stack.len()).rev().find(|&at| !stack[..at].contains(&stack[at])).map(|at| stack[at])
    }

    fn make(&mut self, thread: usize, site: usize, parent: Option<usize>, group: Option<u8>) {
        if let Some(parent) = parent {
            self.calls[parent].references += 1;
            self.calls[parent].was_used_from_outside = true;
        }
        self.just_made[thread] = Some(self.calls.len());
        self.calls.push(Call {
            site,
            first_group: group,
            group,
            parent,
            references: 1,
            begin: self.now,
            ..Call::default()
        });
    }

    fn enter(&mut self, thread: usize, index: usize) {
        let (call, is_next) = (&mut self.calls[index], self.just_made[thread].take() == Some(index));
        if !std::mem::replace(&mut call.was_entered, true) {
            self.starts[call.site].push(self.now);
            if is_next && !call.was_used_from_outside && self.now - call.begin <= 1_000_000 {
                call.begin = self.now;
            }
        }
        call.references += 1;
        self.stacks[thread].push(index);
    }

    fn exit(&mut self, thread: usize, index: usize) {
        let stack = &mut self.stacks[thread];
        stack.remove(stack.iter().rposition(|&call| call == index).unwrap());
        (self.calls[index].last_exit, self.just_made[thread]) = (Some(self.now), None);
        self.release(thread, index);
    }

    fn release(&mut self, thread: usize, index: usize) {
        let call = &mut self.calls[index];
        call.references -= 1;
        if call.references == 0 {
            (call.end, self.just_made[thread]) = (call.last_exit.or(Some(self.now)), None);
            self.ended.push(index);
            call.parent.inspect(|&parent| self.release(thread, parent));
        }
    }

    fn rows(&self) -> BTreeMap<String, Row> {
        let label = |call: &Call| match if call.end.is_some() { call.group } else { call.first_group } {
            Some(group) => format!("{}[{group}]", NAMES[call.site]),
            None => NAMES[call.site].to_owned(),
        };
        let mut rows = BTreeMap::<String, Row>::new();
        for call in &self.calls {
            let sums = match call.end.map(|end| end - call.begin) {
                Some(wall) => [1, 0, call.failed.into(), wall, call.busy, call.own, wall - call.covered],
                None => [0, 1, 0, 0, call.busy, call.own, 0],
            };
            rows.entry(label(call)).or_default().sums.iter_mut().zip(sums).for_each(|(sum, part)| *sum += part);
        }
        for (name, row) in &mut rows {
            let calls = self.ended.iter().map(|&index| &self.calls[index]).filter(|call| label(call) == *name);
            row.series[0] = series(&calls.map(|call| call.end.unwrap() - call.begin).collect::<Vec<_>>());
        }
        for (name, starts) in NAMES.iter().zip(&self.starts).filter(|(_, starts)| !starts.is_empty()) {
            let intervals: Vec<u64> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
            rows.entry(name.to_string()).or_default().series[1] = series(&intervals);
        }
        rows
    }
}

fn rows(snapshot: &Snapshot) -> BTreeMap<String, Row> {
    let nanos = |time: std::time::Duration| time.as_nanos() as u64;
    let row = |section: &tracing_timeline::stats::SectionStats| {
        let figures = &section.figures;
        let [wall, busy, own, idle] = [figures.wall.sum(), figures.busy, figures.self_time, figures.idle].map(nanos);
        let series = [&figures.wall, &figures.interval]
            .map(|all| [all.count(), nanos(all.sum()), nanos(all.min()), nanos(all.max()), nanos(all.ema())]);
        (section.label(), Row { sums: [figures.calls(), figures.open, figures.errors, wall, busy, own, idle], series })
    };
    snapshot.sections.iter().map(row).collect()
}

fn compare(snapshot: &Snapshot, model: &Model, threads: usize, is_replay: bool) {
    let (mut found, mut expected) = (rows(snapshot), model.rows());
    for row in found.values_mut().chain(expected.values_mut()).filter(|_| threads > 1) {
        row.series.iter_mut().for_each(|series| series[4] = 0);
        if is_replay {
            row.series[1][1..].fill(0);
        }
    }
    assert_eq!(found, expected);
}

fn make(site: usize, parent: Option<Option<Id>>, group: Option<u8>) -> Span {
    // Each name is one callsite, so `a` is always contextual and the others are always explicit.
    let parent = parent.unwrap_or_else(|| Span::current().id());
    match site {
        0 => info_span!("a"),
        1 => info_span!(parent: parent, "b", text = "größe"),
        _ => info_span!(parent: parent, "c", group, unused = Empty),
    }
}

fn check(way: Way, threads: usize, program: Vec<(usize, Step)>) {
    let (dispatch, rig) = Rig::new(way.extension(), |builder| way.build(builder.with_group_by("group")));
    let actors: Vec<Actor> = (0..threads).map(|_| Actor::under(dispatch.clone(), true)).collect();
    let (mut model, mut handles, mut entries) =
        (Model::default(), Vec::<(usize, Span)>::new(), [const { Vec::<(usize, Span)>::new() }; 3]);

    for (thread, step) in program.into_iter().map(|(thread, step)| (thread % threads, step)) {
        let (actor, pick) = (&actors[thread], |number: usize| handles.get(number % handles.len().max(1)).cloned());
        let mut to_enter = None;
        match step {
            Step::Wait(time) => (rig.work(ns(time)), model.wait(time)).0,
            Step::Make { site, parent, group, enters } => {
                let (parent, group) =
                    (parent.filter(|_| site > 0).map(|number| number.and_then(pick)), group.filter(|_| site == 2));
                let index = parent.as_ref().map_or(model.current(thread), |parent| Some(parent.as_ref()?.0));
                model.make(thread, site, index, group);
                let parent = parent.map(|parent| parent?.1.id());
                handles.push((model.calls.len() - 1, actor.run(move || make(site, parent, group))));
                to_enter = handles.last().cloned().filter(|_| enters);
            }
            Step::Enter(number) => to_enter = pick(number),
            Step::Exit(number) if !entries[thread].is_empty() => {
                let (index, span) = entries[thread].remove(entries[thread].len() - 1 - number % entries[thread].len());
                model.exit(thread, index);
                actor.run(move || crate::support::exit(&span));
            }
            Step::Drop(number) if !handles.is_empty() => {
                let (index, span) = handles.remove(number % handles.len());
                model.release(thread, index);
                actor.run(move || drop(span));
            }
            Step::Group(number, group) => {
                if let Some((index, span)) = pick(number).filter(|&(index, _)| model.calls[index].site == 2) {
                    (model.calls[index].group, model.calls[index].was_used_from_outside, model.just_made[thread]) =
                        (Some(group), true, None);
                    actor.run(move || _ = span.record("group", group));
                }
            }
            Step::Error => {
                model.current(thread).inspect(|&call| model.calls[call].failed = true);
                model.just_made[thread] = None;
                actor.run(|| error!("failed"));
            }
            Step::Flush => _ = rig.guard.flush().unwrap(),
            Step::Compare => compare(&rig.guard.snapshot(), &model, threads, false),
            Step::Exit(_) | Step::Drop(_) => {}
        }
        if let Some((index, span)) = to_enter {
            model.enter(thread, index);
            actor.enter(&span);
            entries[thread].push((index, span));
        }
    }

    let outcome = rig.finish();
    crate::support::convert::assert_no_record_is_lost(&std::fs::read(&outcome.path).unwrap());
    compare(&outcome.live, &model, threads, false);
    compare(&outcome.run.replayed, &model, threads, true);
    tracing::dispatcher::with_default(&dispatch, || drop((handles, entries)));
}

fn run(threads: usize) {
    for way in Way::ALL {
        let config = Config {
            cases: 400,
            rng_seed: RngSeed::Fixed(threads as u64),
            failure_persistence: None,
            ..Config::default()
        };
        let programs = prop::collection::vec((0..3usize, step()), 0..150);
        TestRunner::new(config)
            .run(&programs, |program| {
                check(way, threads, program);
                Ok(())
            })
            .unwrap();
    }
}

crate::own_process! {
    fn on_one_thread_every_figure_agrees() {
        run(1);
    }

    fn on_three_threads_counts_and_times_agree() {
        run(3);
    }
}
