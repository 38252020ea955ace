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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::packet::PeriodicSelection;

    fn select(period_us: u32, uids: Vec<u16>) -> Packet<'static> {
        Packet::PeriodicSelection(Some(PeriodicSelection { period_us, uids }))
    }

    fn encoded(commands: &[Packet<'_>]) -> Vec<u8> {
        commands.iter().flat_map(|command| command.to_vec(ByteOrder::Little).unwrap()).collect()
    }

    #[test]
    fn the_first_directory_comes_before_an_echo_even_if_another_is_asked_for() {
        let bytes = encoded(&[Packet::ConnectionAck, Packet::RequestCounterDirectory, select(1, vec![0])]);
        // Both directories, the echo and a sample.
        assert_eq!(Client::check_commands(&bytes), 4);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_commands_with_any_damage_get_sound_answers(
            commands in prop::collection::vec((0..5usize, 0..20_000u32, prop::collection::vec(0..16u16, 0..5)), 1..20),
            changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
        ) {
            use Packet::{ActivateTimeline, ConnectionAck, DeactivateTimeline, RequestCounterDirectory};
            let command = |(kind, period_us, uids): (usize, _, _)| {
                [ConnectionAck, RequestCounterDirectory, ActivateTimeline, DeactivateTimeline, select(period_us, uids)][kind].clone()
            };
            let mut bytes = encoded(&Vec::from_iter(commands.into_iter().map(command)));
            changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
            Client::check_commands(&bytes);
        }
    }
}
