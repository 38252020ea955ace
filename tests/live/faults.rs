//! Servers that start late, vanish, stay silent, read slowly or send nonsense.

use std::io::Write;

use tracing::info_span;
use tracing_timeline::packet::{Packet, PacketKind};
use tracing_timeline::record::{Record, Sink};

use crate::support::{ms, process};
use crate::{Peer, Place, finish, own_process, read};

own_process! {
    fn a_server_may_start_late_vanish_and_come_back() {
        let place = Place::new();
        let rig = place.start(|builder| builder);
        let main = info_span!("main").entered();
        let call = || info_span!("call").in_scope(|| rig.work(ms(1)));
        call();
        for _ in 0..2 {
            let mut peer = Peer::accept(&place.listen());
            peer.activate();
            peer.until(PacketKind::Timeline);
        }
        call();
        rig.guard.flush().unwrap();
        let mut peer = Peer::accept(&place.listen());
        peer.activate();
        // The end of the run would wait only briefly for the activation.
        peer.until(PacketKind::Timeline);
        call();
        drop(main);
        let (outcome, packets) = finish(rig, peer);
        assert_eq!(read(&packets).1, ["begin main @0", "begin call<main @2000000", "end call @3000000", "end main @3000000"]);
        assert_eq!((outcome.figures("call").calls(), outcome.summary.live.connections), (3, 3));
    }

    fn a_server_that_falls_behind_gets_a_thinner_stream_and_the_count_of_the_rest() {
        let place = Place::new();
        let listener = place.listen();
        let rig = place.start(|builder| builder.with_lossless(true).with_value_limit(1 << 20));
        let mut peer = Peer::accept(&listener);
        let text = "x".repeat(1 << 20);
        peer.activate();
        let main = info_span!("main").entered();
        for _ in 0..50 {
            info_span!("call", text).in_scope(|| info_span!("inner").in_scope(|| rig.work(ms(1))));
        }
        rig.guard.flush().unwrap();
        while rig.guard.flush().unwrap().live.sent_records < 110 {
            peer.next();
        }
        info_span!("after").in_scope(|| {});
        // The end waits only briefly for a server, so this one reads its backlog before that.
        rig.guard.flush().unwrap();
        while !peer.packets.last().unwrap().bytes.windows(5).any(|bytes| bytes == b"after") {
            peer.next().unwrap();
        }
        drop(main);
        let (outcome, packets) = finish(rig, peer);
        let (run, lines, records) = read(&packets);
        let live = outcome.summary.live;
        assert!(live.lost_records > 0 && lines.contains(&"begin after<main @50000000".to_owned()), "{live:?}");
        assert_eq!((records, run.replayed.lost_records), (live.sent_records, live.lost_records));
        assert_eq!((records + live.lost_records, outcome.summary.lost_records), (outcome.summary.written_records, 0));
        assert_eq!(run.snapshot().sections, outcome.live.sections);
    }

    fn a_server_that_never_reads_holds_up_nothing() {
        let place = Place::new();
        let listener = place.listen();
        let rig = place.start(|builder| builder.with_lossless(true));
        let mut peer = Peer::accept(&listener);
        peer.activate();
        for _ in 0..20_000 {
            info_span!("call").in_scope(|| {});
        }
        let outcome = rig.finish();
        let live = outcome.summary.live;
        assert_eq!((outcome.lines.len(), live.sent_records + live.lost_records), (40_000, 40_000));
        assert!(live.lost_records > 30_000);
    }

    fn nothing_follows_the_end_mark_however_slowly_the_other_outputs_end() {
        struct SlowToDrop;
        impl Sink for SlowToDrop {
            fn write(&mut self, _: &Record<'_>) -> std::io::Result<()> {
                Ok(())
            }
        }
        impl Drop for SlowToDrop {
            fn drop(&mut self) {
                std::thread::sleep(ms(100));
            }
        }
        let place = Place::new();
        let listener = place.listen();
        let rig = place.start(|builder| builder.with_sink(SlowToDrop));
        let mut peer = Peer::accept(&listener);
        peer.activate();
        peer.select(1, &[0, 1]);
        assert!(read(&finish(rig, peer).1).0.is_complete);
    }

    fn nonsense_is_ignored_or_gets_another_connection() {
        let place = Place::new();
        let listener = place.listen();
        let rig = place.start(|builder| builder);
        let mut peer = Peer::accept(&listener);
        // Before the acknowledgement; then an unknown packet, a client's packet, and a selection with half a uid.
        peer.send(&[Packet::ActivateTimeline, Packet::RequestCounterDirectory, Packet::ConnectionAck]);
        peer.socket.write_all(b"\0\0\xff\0\x02\0\0\0ab\0\0\x02\0\0\0\0\0\0\0\x04\0\x05\0\0\0\x01\0\0\0\x07").unwrap();
        peer.command(&[]);
        let mut kinds: Vec<_> = peer.packets.iter().map(|packet| packet.kind).collect();
        kinds.retain(|&kind| kind != PacketKind::StreamMetadata);
        assert_eq!(kinds, [PacketKind::CounterDirectory, PacketKind::PeriodicSelection]);
        peer.socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        peer.rest();

        let mut peer = Peer::accept(&listener);
        peer.activate();
        info_span!("call").in_scope(|| {});
        assert_eq!(read(&finish(rig, peer).1).1, ["begin call @0", "end call @0"]);
    }
}

#[test]
fn a_silent_server_gets_the_metadata_again_and_the_user_one_line() {
    let stderr = process::isolated(
        concat!(module_path!(), "::a_silent_server_gets_the_metadata_again_and_the_user_one_line"),
        || {
            let place = Place::new();
            let listener = place.listen();
            let rig = place.start(|builder| builder);
            let mut peer = Peer::accept(&listener);
            info_span!("call").in_scope(|| {});
            assert_eq!(peer.next(), Some(PacketKind::StreamMetadata));
            let outcome = rig.finish();
            assert_eq!((outcome.lines.len(), outcome.summary.live), (2, Default::default()));
        },
    );
    assert!(stderr.is_none_or(|text| text.lines().count() == 1 && text.contains("no server has answered")));
}

#[test]
fn an_address_that_can_never_work_fails_in_build() {
    for (address, cause) in [("somewhere".to_owned(), "is no address"), ("/x".repeat(100), "shorter than")] {
        let error = tracing_timeline::builder().with_live(address).build().unwrap_err().to_string();
        assert!(error.starts_with("with_live: ") && error.contains(cause), "{error}");
    }
}
