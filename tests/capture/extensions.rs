//! The data that rides in extensions: outcomes, new figures, clock steps, and what a later release may add.

use std::time::{Duration, SystemTime};

use tracing_timeline::capture::{Format, Reader, Writer};
use tracing_timeline::record::{CallId, Extension, Outcome, Parent, Record, SectionId, Sink, Statistics, WallClock};
use tracing_timeline::stats::Figures;

use crate::built::{FORMATS, HOUR, THREAD, Texts, at, everything, section, started, write_everything};
use crate::fixtures::fixture;
use crate::support::convert::records;

/// With `NEW_FIXTURE=name`, this also writes the files of a new fixture.
#[test]
fn the_fixture_with_extensions_reads_whole() {
    let mut expected = Texts::default();
    write_everything(&mut expected);
    for (format, extension) in [(Format::Packets, "timeline"), (Format::Compact, "timelinez")] {
        if let Ok(name) = std::env::var("NEW_FIXTURE") {
            std::fs::write(fixture(&name).with_extension(extension), everything(format)).unwrap();
        }
        let bytes = std::fs::read(fixture("extensions").with_extension(extension)).unwrap();
        assert_eq!(records(&bytes), expected.0, "{format:?}");
    }
}

#[test]
fn only_a_call_that_did_not_end_normally_has_an_extension() {
    let extension_count = |outcome: Outcome| {
        let mut writer = started(Format::Packets);
        writer.write(&Record::end(CallId::new(1), THREAD, at(0), true).with_outcome(outcome)).unwrap();
        let bytes = writer.into_inner().unwrap();
        bytes.windows(b"\0outcome".len()).filter(|window| window == b"\0outcome").count()
    };
    let mut cancelled = Outcome::default();
    cancelled.cancelled = true;
    assert_eq!(extension_count(Outcome::default()), 0);
    assert_eq!(extension_count(cancelled), 1);
}

#[test]
fn the_new_figures_survive_statistics_that_span_many_blocks() {
    const SECTIONS: u32 = 6000;
    let mut writer = started(Format::Compact);
    let mut statistics = Statistics::default();
    for id in 1..SECTIONS {
        writer.write(&Record::Section(&section(id, "call"))).unwrap();
        let mut figures = Figures::default();
        figures.cancelled = id.into();
        figures.late_closes = 1;
        statistics.sections.push((SectionId::new(id), figures));
    }
    writer.write(&Record::Statistics(&statistics)).unwrap();
    let all = records(&writer.into_inner().unwrap());
    assert!(all.last() == Some(&format!("{:?}", Record::Statistics(&statistics))));
}

#[test]
fn times_of_day_follow_a_step_of_the_wall_clock() {
    for format in FORMATS {
        let bytes = everything(format);
        let mut reader = Reader::new(&bytes[..]);
        let mut clock = WallClock::default();
        while let Some(record) = reader.read().unwrap() {
            clock.follow(&record);
        }
        // The times are compared as `SystemTime`s, which Windows rounds to 100 ns.
        let time_of_day = |nanos| clock.time_of_day(at(nanos));
        assert_eq!(time_of_day(0), SystemTime::UNIX_EPOCH + HOUR - Duration::from_nanos(100));
        assert_eq!(time_of_day(499), SystemTime::UNIX_EPOCH + HOUR + Duration::from_nanos(399));
        assert_eq!(time_of_day(500), SystemTime::UNIX_EPOCH + 9 * HOUR);
        assert_eq!(time_of_day(700), SystemTime::UNIX_EPOCH + 9 * HOUR + Duration::from_nanos(200));
        assert_eq!(clock.steps().count(), 1);
    }
}

/// Writes an unknown extension before each record.
struct FromLaterRelease<S> {
    sink: S,
    count: usize,
}

impl<S: Sink> Sink for FromLaterRelease<S> {
    fn write(&mut self, record: &Record<'_>) -> std::io::Result<()> {
        self.count += 1;
        // One is too long for a single label.
        let padding = if self.count == 9 { "x".repeat(40_000) } else { String::new() };
        let unknown = Extension::Unknown(format!("gpu_frame {} größe\\\n{padding}", self.count));
        self.sink.write(&Record::Extension(&unknown))?;
        self.sink.write(record)
    }
}

#[test]
fn unknown_extensions_are_passed_over_by_default_and_keep_their_place_on_request() {
    let mut expected = Texts::default();
    write_everything(&mut FromLaterRelease { sink: &mut expected, count: 0 });
    let mut writer = Writer::new(Vec::new(), Format::Compact);
    write_everything(&mut FromLaterRelease { sink: &mut writer, count: 0 });
    let mut bytes = writer.into_inner().unwrap();

    for format in [Format::Packets, Format::Packets, Format::Compact] {
        let mut writer = Writer::new(Vec::new(), format);
        let mut reader = Reader::new(&bytes[..]).with_unknown_extensions(true);
        reader.read_into(&mut writer).unwrap().into_result().unwrap();
        bytes = writer.into_inner().unwrap();

        let mut found = Texts::default();
        Reader::new(&bytes[..]).with_unknown_extensions(true).read_into(&mut found).unwrap().into_result().unwrap();
        assert!(found.0 == expected.0, "{format:?}");
        assert_eq!(records(&bytes), records(&everything(format)));
    }
}

#[test]
fn an_outcome_in_a_damaged_block_does_not_pass_to_a_later_call() {
    let mut writer = started(Format::Compact);
    let [first, second] = [CallId::new(1), CallId::new(2)];
    for call in [first, second] {
        writer.write(&Record::begin(call, SectionId::new(0), Parent::Root, THREAD, at(0), false)).unwrap();
    }
    // Each of these gets a block of its own, so the outcome is apart from its End.
    let outcome = Extension::Unknown("outcome failed".into());
    let ends = [first, second].map(|call| Record::end(call, THREAD, at(9), false));
    for record in [Record::Extension(&outcome), ends[0], ends[1]] {
        writer.flush().unwrap();
        writer.write(&record).unwrap();
    }
    let mut bytes = writer.into_inner().unwrap();
    let blocks: Vec<usize> = (0..bytes.len()).filter(|&start| bytes[start..].starts_with(b"\xf5BLK")).collect();
    bytes[blocks[2] + 30] ^= 1;

    let mut found = Texts::default();
    assert_eq!(Reader::new(&bytes[..]).read_into(&mut found).unwrap().error_count, 1);
    assert!(found.0.contains(&format!("{:?}", ends[1])), "{:?}", found.0);
}
