//! Runs the commands on small files that are crafted to take much memory or time, under a real limit of 256 MiB.

mod craft;

use std::process::{Command, Stdio};

use craft::{Craft, ENTERS, START, framed, number, string, text};
use tracing_timeline::packet::{
    ByteOrder, Category, Counter, CounterDirectory, Guid, Message, MessageLayout, Packet, RelationshipKind,
    StreamMetadata, Timeline,
};
use tracing_timeline::profiler::EventType;

const MEMORY: &str = "over the limit for its size: it would take more than 208 MiB of memory";
const SEARCHES: &str = "over the limit for its size: it would take too many searches";
const TWICE: &str = "two values for the same id";
const READS: &str = "";

const REPORTS: [&str; 3] = ["report --top 0", "report --format json", "report --by tag --format markdown"];
const REPORT: [&str; 1] = ["report"];
const ALL: [&str; 5] =
    ["report --top 0", "report --format json", "dump", "convert - --format packets", "convert - --format compact"];

/// Returns the exit code and standard error. An allocation beyond the limit aborts the command, which then has no code.
fn run(args: &str, bytes: &[u8], configure: impl FnOnce(&mut Command) -> &mut Command) -> (Option<i32>, String) {
    assert!(bytes.len() <= 1 << 20, "{} bytes are no small file", bytes.len());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut args = args.split(' ');
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        r#"ulimit -d 262144 && ulimit -t 120 && exec "$0" "$@""#,
        env!("CARGO_BIN_EXE_tracing-timeline"),
    ]);
    let output = configure(shell.args(args.next()).arg(file.path()).args(args).stdout(Stdio::null())).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

/// Checks that each command refuses the file for `cause`, or reads it if that is `READS`.
#[track_caller]
fn expect(cause: &str, commands: &[&str], bytes: &[u8]) {
    for args in commands {
        let (code, error) = run(args, bytes, |command| command);
        let expected = Some(if cause == READS { 0 } else { 2 });
        assert!(code == expected && error.contains(cause), "`{args}` gave {code:?}: {error:.500}");
    }
}

#[test]
fn blocks_that_expand_too_far() {
    let zeros = zstd::stream::encode_all(std::io::Read::take(std::io::repeat(0), 300 << 20), 1).unwrap();
    expect("larger than the limit of 32 MiB", &ALL, &[START, &framed(0, 300 << 20, &zeros)].concat());
    expect("does not expand to what its header says", &ALL, &[START, &framed(0, 32 << 20, &zeros)].concat());
}

#[test]
fn headers_within_each_others_frames() {
    let header = &framed(0, 0, &vec![0; 500_000])[..28];
    expect(SEARCHES, &REPORT, &[START, &header.repeat(36_000)].concat());
}

#[test]
fn long_names() {
    let name = "\x01".repeat(30 << 20);
    expect(MEMORY, &ALL, &Craft::new().section(1, &name).call(1, 1, &[]).finish());
    expect(MEMORY, &ALL, &Craft::new().counter(0, &name, "").finish());
    expect(MEMORY, &ALL, &Craft::new().timed(&[&[0x4f, 1], &text(&name)]).finish());
    expect(MEMORY, &ALL, &Craft::new().repeat(12, |it, n| it.key(n + 1, &name)).finish());
    let name = &name[..100_000];
    expect(MEMORY, &ALL, &Craft::new().repeat(100, |it, n| it.section(n + 1, name).call(n + 1, 1, &[])).finish());
}

#[test]
fn many_declarations() {
    let sections = Craft::new().repeat(60_000, |it, n| it.section(n + 1, "s").call(n + 1, 1, &[])).finish();
    expect(MEMORY, &[&REPORTS[..], &["dump"]].concat(), &sections);
    expect(
        MEMORY,
        &REPORTS[..2],
        &Craft::new().repeat(150_000, |it, n| it.event_site(n, "e", 1).event(n, &[])).finish(),
    );
    expect(MEMORY, &REPORTS[..2], &Craft::new().repeat(150_000, |it, n| it.counter(n, "c", "")).finish());
}

#[test]
fn stand_ins_for_what_was_never_declared() {
    expect(MEMORY, &REPORT, &Craft::new().gap().call(1_000_000, 1, &[]).finish());
    expect(MEMORY, &REPORT, &Craft::new().gap().call(0, 1, &[&number(1_000_000)[..], &[0]].concat()).finish());
    // Every key is new. The record must not be decoded again for each of them.
    let fields: Vec<u8> = (0..100_000).flat_map(|key| [number(key), vec![0]].concat()).collect();
    expect("40 bytes were skipped", &REPORT, &Craft::new().gap().call(0, 1, &fields).finish());
}

#[test]
fn counters_that_claim_many_cores() {
    let mut craft = Craft::new();
    craft.repeat(20_000, |it, n| it.counter(n, "c", "core 1024\n"));
    expect(READS, &REPORTS[..2], &craft.finish());

    let encoded = |packet: Packet<'_>| packet.to_vec(ByteOrder::Little).unwrap();
    let mut stream = encoded(Packet::StreamMetadata(StreamMetadata::default()));
    for n in 0..20 {
        let counters = vec![Counter::new(0, format!("c{n}"), "d")];
        let categories = vec![Category { name: "c".into(), counters }];
        let mut packet = encoded(Packet::CounterDirectory(CounterDirectory { categories, ..Default::default() }));
        // The counter's record starts with its uids, 12 bytes before its multiplier.
        let multiplier = packet.windows(8).position(|bytes| bytes == 1f64.to_le_bytes()).unwrap();
        packet[multiplier - 10..multiplier - 8].fill(0xff);
        stream.extend(packet);
    }
    expect(MEMORY, &["report --format json", "dump"], &stream);
}

#[test]
fn large_statistics_and_samples() {
    let all =
        |count| Craft::new().repeat(count, |it, n| it.section(n + 1, "s").figures(n, 7000)).statistics(count).finish();
    expect(MEMORY, &ALL, &all(1000));
    expect(MEMORY, &REPORT, &all(200));
    expect(READS, &["report --format json --section s"], &all(100));
    let readings = Craft::new().counter(0, "c", "").repeat(1_000_000, |it, _| it.op(&[b"\xdf\x030 0"])).finish();
    expect(MEMORY, &REPORT, &readings);
    expect(MEMORY, &ALL, &Craft::new().counter(0, "c", "").timed(&[&[0xcf], &text("0 0 ".repeat(7 << 20))]).finish());
}

#[test]
fn a_name_that_is_used_again_and_again() {
    let name = "n".repeat(1 << 20);
    let figures = Craft::new().section(1, &name).repeat(1000, |it, _| it.figures(1, 1)).statistics(1000).finish();
    expect(TWICE, &ALL, &figures);
    expect(TWICE, &ALL, &Craft::new().counter(0, &name, "").timed(&[&[0xcf], &text("0 0 ".repeat(1000))]).finish());
    expect(MEMORY, &ALL, &Craft::new().key(1, &name).call(0, 1, &[1, 0].repeat(1000)).finish());
    expect(READS, &REPORTS[..2], &Craft::new().section(1, &name).repeat(1000, |it, n| it.begin(0, 1, n, &[])).finish());

    let node = |n| [&[1, 2], &number(n)[..]].concat();
    let rows =
        Craft::new().section(1, &name).key(1, "timeline.meta1").repeat(1000, |it, n| it.call(1, 1, &node(n))).finish();
    expect(MEMORY, &REPORTS[2..], &rows);
    let settings = EventType::TelemetrySettings.bit().into();
    expect(
        MEMORY,
        &REPORTS,
        &Craft::new().event_site(0, "e", settings).key(1, &name).repeat(1000, |it, n| it.event(0, &node(n))).finish(),
    );
}

#[test]
fn long_fields() {
    expect(MEMORY, &ALL, &Craft::new().call(0, 1, &string(vec![1; 30 << 20])).finish());
    expect(READS, &ALL, &Craft::new().call(0, 1, &string(vec![b'x'; 1 << 20]).repeat(15)).finish());
    expect(READS, &ALL, &Craft::new().begin(0, 0, 0, &string(vec![1; 5 << 20])).finish());
    let field = string(vec![b'x'; 10_000]);
    expect(READS, &REPORTS[..2], &Craft::new().repeat(30_000, |it, n| it.begin(0, 0, n, &field)).finish());
}

#[test]
fn a_million_open_calls_are_read_and_many_more_are_not() {
    let open = |flags, count| Craft::new().open_calls(flags, count, &[0, 1]).finish();
    expect(READS, &["report --by tag --format json"], &open(0, 1_000_000));
    expect(MEMORY, &REPORT, &open(0, 2_500_000));
    expect(MEMORY, &["report", "convert - --format packets"], &open(ENTERS, 1_200_000));
    expect("more than 2000000 calls are open at once", &["convert - --format compact"], &open(0, 2_000_001));
}

#[test]
fn many_threads() {
    let mut craft = Craft::new();
    craft.repeat(20_000, |it, n| it.section(n + 1, "s")).repeat(2000, |it, n| it.thread(n).call(20_000, 1, &[]));
    expect(MEMORY, &REPORT, &craft.finish());
    expect(MEMORY, &REPORT, &Craft::new().repeat(350_000, |it, n| it.thread(n).call(0, 0, &[])).finish());
}

#[test]
fn wide_histograms() {
    let mut craft = Craft::new();
    craft.repeat(10_000, |it, n| it.section(n + 1, "s").call(n, 1, &[]).call(n, 1 << 49, &[]).call(n, 1, &[]));
    expect(MEMORY, &REPORT, &craft.finish());
    // As a signed number, the longer time is negative.
    let mut craft = Craft::new();
    craft.repeat(500, |it, n| it.section(n + 1, "s").call(n, 1, &[]).call(n, u64::MAX - 1, &[]).call(n, 1, &[]));
    expect(READS, &REPORT, &craft.finish());
}

#[test]
fn searches_that_grow_with_the_square() {
    let mut craft = Craft::new();
    craft.repeat(100_000, |it, n| it.begin(ENTERS, 0, n, &[])).repeat(100_000, |it, n| it.on(3 | ENTERS, n, &[]));
    let oldest_first = craft.finish();
    expect(SEARCHES, &REPORT, &oldest_first);
    expect(READS, &["convert - --format compact"], &oldest_first);

    let mut craft = Craft::new();
    craft
        .repeat(100_000, |it, n| it.begin(ENTERS, 0, n, &[]))
        .repeat(100_000, |it, n| it.on(3 | ENTERS, 99_999 - n, &[]));
    expect(READS, &REPORT, &craft.finish());

    let mut craft = Craft::new();
    craft.key(1, "other").begin(0, 0, 0, &[0, 0].repeat(100_000)).on(0x44, 0, &[1, 0].repeat(100_000));
    expect(SEARCHES, &REPORT, &craft.finish());
}

#[test]
fn packets_that_claim_or_repeat_too_much() {
    let ours = std::fs::read(crate::fixtures::fixture("v1.timeline")).unwrap();
    let mut packets = tracing_timeline::capture::PacketReader::new(&ours[..]);
    for _ in 0..3 {
        packets.read().unwrap();
    }
    let start = &ours[..packets.offset() as usize];
    expect("a packet claims 4294967295 bytes", &ALL, &[start, &[0, 0, 2, 0], &[0xff; 4]].concat());

    let text = "x".repeat(400_000);
    let mut body = Vec::new();
    let kind = RelationshipKind::Label;
    let tail = Guid::of_text(&text);
    let other = Guid(6);
    let link = Message::Relationship { kind, guid: other, head: other, tail, attribute: other };
    let messages = [Message::label(&text)].into_iter().chain([link; 1000]);
    let timeline = Timeline::from_messages(MessageLayout::DEFAULT, messages, &mut body).unwrap();
    let packet = Packet::Timeline(timeline).to_vec(ByteOrder::Little).unwrap();
    expect("a label link does not follow its label", &ALL, &[start, &packet].concat());
}

/// When converting to packets, each end mark would make the writer send the rest of the counter, 32 bits at a time.
#[test]
fn many_end_marks() {
    let mut craft = Craft::new();
    craft.op(&[&[0xbf], &text("id 0\nname c\ncategory c\ndescription \nkind monotonic_counter\nmultiplier 1")]);
    craft.timed(&[&[0xcf], &text(format!("0 {}", i128::MAX))]).repeat(100_000, |it, _| it.timed(&[&[0xaf]]));
    expect("a record follows its end mark", &ALL, &craft.finish());
}

#[test]
fn the_limit_can_be_lifted() {
    let bytes = Craft::new().counter(0, &"n".repeat(14 << 20), "").finish();
    let convert =
        |value| run("convert - --format compact", &bytes, |it| it.env("TRACING_TIMELINE_READ_UNLIMITED", value));
    assert!(convert("").1.ends_with("if you trust it, set TRACING_TIMELINE_READ_UNLIMITED=1\n"));
    assert_eq!(convert("1").0, Some(0));
}
