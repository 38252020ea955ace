//! Checks that the analyses and the converters must pass for any capture. The target `analyses` in `fuzz/` runs these too.

use std::io;
use std::time::{Duration, SystemTime};

use tracing_timeline::__private::{
    Condition, LongPolls, RuleReader, Steps, Trace, TracePart, cause_details, check_runs, read_calls,
};
use tracing_timeline::analysis::{Diff, DiffOptions, Selection, Tail, TailOptions, Tree, Weight};
use tracing_timeline::capture::{Budget, Reader};
use tracing_timeline::convert;
use tracing_timeline::record::Sink;
use tracing_timeline::rules::Rule;
use tracing_timeline::stats::Replay;

const RULES: [&str; 4] =
    ["request.p99 < 50ms", "*.calls per request <= 2", "render.allocations per call <= 10", "*.cpu / *.calls < 1ms"];
const CONDITIONS: [&str; 4] = ["wall>1ms", "cpu>1ms", "tenant=acme", "thread=main"];

/// Asks every question of a capture. Returns `true` if it has a call tree.
pub fn analyses(bytes: &[u8]) -> bool {
    as_far_as_it_reads(bytes);
    let Ok(tree) = Tree::read(bytes) else { return false };
    profiles(&tree);
    tail(bytes);
    calls(bytes);
    if let Ok(diff) = Diff::read([bytes], [bytes], &DiffOptions::default()) {
        assert!(!diff.has_regression(), "a run is slower than itself");
        _ = diff.warnings();
    }
    let window = Selection::default().with_since(Duration::from_millis(20)).with_until(Duration::from_millis(900));
    if let Ok(selected) = Tree::read(window.with_group_by("tenant").apply(bytes)) {
        profiles(&selected);
    }
    // These may be over the budget. They must only not panic.
    _ = convert::perfetto(bytes, io::sink());
    _ = convert::chrome(bytes, io::sink());
    _ = convert::html(bytes, io::sink());
    true
}

/// Runs the consumers of `report` and `check`, which also use what comes before and after damage.
fn as_far_as_it_reads(bytes: &[u8]) {
    let budget = Budget::new();
    let rules = RULES.map(|rule| rule.parse::<Rule>().unwrap());
    let mut rule_reader = RuleReader::new(&rules, &budget);
    let mut replay = Replay::new().with_budget(&budget);
    let mut polls = LongPolls::new(&budget);
    let mut steps = Steps::new(SystemTime::UNIX_EPOCH, Duration::from_millis(100), &budget);
    let read = Reader::new(bytes).with_budget(&budget).read_with(|record| {
        replay.add(record);
        polls.add(record, &replay);
        rule_reader.write(record)?;
        steps.write(record)
    });
    if read.is_ok() {
        _ = polls.finish(&replay);
        _ = Steps::sum(&[replay.finish()], vec![steps]);
        let findings = check_runs(&rules, vec![rule_reader.finish()], false).findings;
        assert!(findings.iter().all(|finding| !finding.to_string().is_empty()));
    }
}

fn profiles(tree: &Tree) {
    for tree in [tree, &tree.inverted()] {
        for (index, node) in tree.nodes().iter().enumerate() {
            assert!(node.parent.is_none_or(|parent| parent < index));
            assert!(index + node.descendants < tree.nodes().len());
            assert!(node.share.is_none_or(f64::is_finite));
        }
        _ = tree.warnings();
    }
    convert::folded(tree, Weight::SelfTime, io::sink()).unwrap();
    convert::pprof(tree, io::sink()).unwrap();
}

fn tail(bytes: &[u8]) {
    let Ok(tail) = Tail::read(bytes, &TailOptions::default()) else { return };
    let mut lines = vec![tail.summary()];
    lines.extend(tail.warnings());
    lines.extend(tail.notes());
    lines.extend(tail.causes.iter().flat_map(cause_details));
    assert!(lines.iter().all(|line| !line.is_empty()));
    for marker in tail.fields.iter().chain(&tail.events).chain(&tail.outcomes) {
        assert!((0.0..=1.0).contains(&marker.slow_share) && (0.0..=1.0).contains(&marker.other_share), "{marker:?}");
    }
}

/// Tests each call, and draws the first few as `calls --waterfall` does.
fn calls(mut bytes: &[u8]) {
    const DRAWN: usize = 4;
    let conditions = CONDITIONS.map(|condition| Condition::parse(condition).unwrap());
    let mut chosen = Vec::new();
    _ = read_calls(&mut bytes, |call| {
        call.pack(&mut Vec::new());
        _ = call.start_unix_nanos();
        for condition in &conditions {
            _ = condition.holds(call, "run");
        }
        if chosen.len() < DRAWN {
            chosen.push((call.id, call.remote_parent));
        }
        Ok(())
    });
    if let Ok(part) = TracePart::read(&mut bytes, &chosen) {
        let (drawn, _left_out) = Trace::new(vec![Some(part)]).draw_outermost(DRAWN);
        assert!(drawn.len() <= DRAWN);
    }
}
