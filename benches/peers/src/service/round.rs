//! One round: each contender gets a new server, and the servers take short turns on one core.
//!
//! The speed of a shared machine drifts within seconds. Turns that are close together see the same machine, so their
//! ratio is far steadier than either figure.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use serde::Serialize;

use super::app::{SPANS_PER_REQUEST, sample_order};
use super::contender::Contender;
use super::load::Generator;
use super::process::ServerProcess;
use crate::system::{allowed_cpus, pin};

const WARM_UP: Duration = Duration::from_millis(100);
/// The start of a turn at the fixed rate, whose latencies do not count: timers have expired during the pause.
const LEAD_IN: Duration = Duration::from_millis(20);
const FIXED_RATE_TURN: Duration = Duration::from_millis(400);
const FIXED_RATE_TURNS: usize = 4;
const SATURATED_TURN: Duration = Duration::from_millis(100);
const SATURATED_TURNS: usize = 12;

#[derive(Serialize)]
struct SaturatedTurn {
    requests: u64,
    elapsed_ns: u128,
    server_cpu_ns: u64,
    generator_busy_ns: u128,
}

#[derive(Serialize)]
struct FixedRateTurn {
    requests: u64,
    server_cpu_ns: u64,
    latencies_us: Vec<u128>,
    generator_delays_us: Vec<u128>,
}

/// The line that is printed for a contender. Turns with the same index were taken in the same pass.
#[derive(Serialize)]
struct Report {
    contender: &'static str,
    saturated: Vec<SaturatedTurn>,
    fixed_rate: Vec<FixedRateTurn>,
    /// The CPU time that the server took after its last turn, for work that it had put off and for its shutdown.
    final_cpu_ns: u64,
    spans: u64,
    recorded_spans: Option<u64>,
}

/// A server that is paused between its turns, and its results so far.
struct Participant {
    server: ServerProcess,
    generator: Generator,
    saturated: Vec<SaturatedTurn>,
    fixed_rate: Vec<FixedRateTurn>,
}

impl Participant {
    fn start(contender: Contender, cpu: usize, body: &str, rate: u32) -> Participant {
        let server = ServerProcess::spawn(contender, cpu);
        let mut generator = Generator::connect(server.addresses.service, body);
        generator.saturate(WARM_UP);
        server.scrape();
        // The server catches up on the warm-up's records here, and not in its first turn.
        generator.send_at_rate(rate, WARM_UP);
        server.pause();
        Participant { server, generator, saturated: Vec::new(), fixed_rate: Vec::new() }
    }

    /// Runs the server under a load. Returns the load's result, and the CPU time that the server took.
    fn take_turn<T>(&mut self, load: impl FnOnce(&mut Generator) -> T) -> (T, u64) {
        let cpu_before = self.server.cpu_ns();
        self.server.resume();
        let result = load(&mut self.generator);
        self.server.pause();
        (result, self.server.cpu_ns() - cpu_before)
    }

    fn take_saturated_turn(&mut self) {
        let (result, server_cpu_ns) = self.take_turn(|generator| generator.saturate(SATURATED_TURN));
        self.saturated.push(SaturatedTurn {
            requests: result.requests,
            elapsed_ns: result.elapsed.as_nanos(),
            server_cpu_ns,
            generator_busy_ns: result.generator_busy.as_nanos(),
        });
    }

    fn take_fixed_rate_turn(&mut self, rate: u32) {
        let requests_before = self.generator.requests();
        let (result, server_cpu_ns) = self.take_turn(|generator| {
            generator.send_at_rate(rate, LEAD_IN);
            generator.send_at_rate(rate, FIXED_RATE_TURN)
        });
        self.fixed_rate.push(FixedRateTurn {
            requests: self.generator.requests() - requests_before,
            server_cpu_ns,
            latencies_us: result.latencies.iter().map(Duration::as_micros).collect(),
            generator_delays_us: result.generator_delays.iter().map(Duration::as_micros).collect(),
        });
    }

    fn finish(self) -> Report {
        let contender = self.server.contender.name();
        let cpu_before = self.server.cpu_ns();
        let totals = self.server.finish();
        Report {
            contender,
            saturated: self.saturated,
            fixed_rate: self.fixed_rate,
            final_cpu_ns: totals.cpu_ns - cpu_before,
            spans: self.generator.requests() * SPANS_PER_REQUEST,
            recorded_spans: totals.spans,
        }
    }
}

fn shuffled(participants: &mut [Participant]) -> Vec<&mut Participant> {
    let random = RandomState::new();
    let mut order: Vec<_> = participants.iter_mut().collect();
    order.sort_by_key(|participant| random.hash_one(participant.server.addresses.service));
    order
}

/// Measures orders of `items` items, and prints a [`Report`] for each contender, in the order given.
pub fn measure(contenders: &[Contender], items: u64, rate: u32) {
    let [generator_cpu, .., server_cpu] = allowed_cpus()[..] else { panic!("the benchmark needs two cores") };
    pin(generator_cpu);
    let body = sample_order(items);
    let mut participants: Vec<Participant> =
        contenders.iter().map(|&contender| Participant::start(contender, server_cpu, &body, rate)).collect();
    for _ in 0..FIXED_RATE_TURNS {
        for participant in shuffled(&mut participants) {
            participant.take_fixed_rate_turn(rate);
        }
    }
    for _ in 0..SATURATED_TURNS {
        for participant in shuffled(&mut participants) {
            participant.take_saturated_turn();
        }
    }
    for participant in participants {
        println!("{}", serde_json::to_string(&participant.finish()).unwrap());
    }
}
