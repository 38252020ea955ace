//! What must hold whatever a server sends. The fuzzer runs this too.

use std::sync::Arc;

use super::Client;
use super::session::Session;
use crate::packet::{ByteOrder, Decoder, Packet};
use crate::record::{Counter, CounterId, CounterKind, Number, Timestamp};

impl Client {
    /// Gives a session the bytes in pieces, while counters come and are sampled. Gives the number of its answers.
    pub(crate) fn check_commands(bytes: &[u8]) -> usize {
        let counter = |id| Arc::new(Counter::new(CounterId(id), format!("c{id}"), CounterKind::ALL[id as usize % 4]));
        let counters: Vec<Arc<Counter>> = (0..12).map(counter).collect();
        let (mut session, mut listed, mut answers) = (Session::default(), 0, 0);
        for (round, piece) in bytes.chunks(1 + bytes.len() % 97).enumerate() {
            let known = counters.len().min(6 + round);
            session.offer(&counters[..known]);
            if session.receive(piece).is_err() {
                break;
            }
            if let Some(period) = session.period() {
                assert!(period.as_millis() >= 10);
                let values = (0..known).map(|id| Number::Int((round as i128) << (3 * id))).collect();
                session.capture((Timestamp(round as u64), values), false);
            }
            let output = std::mem::take(&mut session.output);
            assert!(session.is_acknowledged || (output.is_empty() && session.timeline.is_none()));
            assert!(output.len() <= 4096 + 2 * piece.len(), "{} bytes of answers", output.len());
            answers += check_answers(&output, &mut listed);
        }
        answers
    }
}

/// They are whole packets of a client, which name only counters that a directory has `listed` before.
fn check_answers(mut output: &[u8], listed: &mut usize) -> usize {
    let mut answers = 0;
    while !output.is_empty() {
        let decoded = Decoder::with_byte_order(ByteOrder::Little).decode(output);
        let (packet, len) = decoded.expect("an answer is sound").expect("an answer is whole");
        let is_listed = |uid: u16| usize::from(uid) < *listed;
        match packet {
            Packet::CounterDirectory(all) => *listed = all.categories.iter().map(|it| it.counters.len()).sum(),
            Packet::PeriodicSelection(Some(echo)) => assert!(echo.uids.into_iter().all(is_listed)),
            Packet::PeriodicCapture(capture) => assert!(capture.values.iter().all(|value| is_listed(value.uid))),
            other => assert!(matches!(other, Packet::MessageDirectory(_)), "{other:?}"),
        }
        (output, answers) = (&output[len..], answers + 1);
    }
    answers
}
