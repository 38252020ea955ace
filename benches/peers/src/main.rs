//! `peers <contender> <workload> [spans]` measures one contender and prints one JSON line.
//! `peers tail <contender>` times each of many flat spans on its own.
//! `peers list` names contenders and workloads; `peers clocks` times the clocks.

mod contenders;
mod floor;
mod timeline;
mod workloads;

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use contenders::CONTENDERS;
use peers::sinks;
use peers::system::{allowed_cpus, cpu_ns, pin};
use workloads::{WORKLOADS, Workload};

const WARM_UP: u64 = 2 * workloads::BATCH;

fn peak_rss_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    line.split_whitespace().nth(1)?.parse().ok()
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has RDTSC.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn ticks() -> u64 {
    static CLOCK: std::sync::LazyLock<quanta::Clock> = std::sync::LazyLock::new(quanta::Clock::new);
    CLOCK.raw()
}

fn json(value: Option<impl std::fmt::Display>) -> String {
    value.map_or("null".into(), |value| format!("{value:.1}"))
}

/// The time that application threads spent on a workload.
struct ThreadTimes {
    wall_ns: u64,
    cpu_ns: u64,
}

fn measure(name: &str, workload: &Workload, spans: u64, setup: contenders::Setup) {
    // Left alone, a busy machine runs all our threads on one core, which hides contention.
    // Background threads and sinks get the last core, application threads the first ones.
    let cpus = allowed_cpus();
    pin(cpus[cpus.len() - 1]);
    let run = setup(workload);
    pin(cpus[0]);
    let drive = run.drive;
    drive(workload.shape, WARM_UP);
    std::thread::sleep(Duration::from_millis(5));

    let per_thread = (spans / workload.threads).next_multiple_of(workloads::BATCH);
    let spans = per_thread * workload.threads;
    let barrier = Barrier::new(workload.threads as usize);
    let timed = |thread: usize| {
        pin(cpus[thread % cpus.len()]);
        barrier.wait();
        let wall_start = Instant::now();
        let cpu_start = cpu_ns(libc::CLOCK_THREAD_CPUTIME_ID);
        drive(workload.shape, per_thread);
        ThreadTimes {
            wall_ns: wall_start.elapsed().as_nanos() as u64,
            cpu_ns: cpu_ns(libc::CLOCK_THREAD_CPUTIME_ID) - cpu_start,
        }
    };

    let process_start = cpu_ns(libc::CLOCK_PROCESS_CPUTIME_ID);
    let app = std::thread::scope(|scope| {
        let others: Vec<_> = (1..workload.threads as usize).map(|i| scope.spawn(move || timed(i))).collect();
        let mut total = timed(0);
        for thread in others {
            let times = thread.join().unwrap();
            total.wall_ns += times.wall_ns;
            total.cpu_ns += times.cpu_ns;
        }
        total
    });
    let audit = (run.flush)();
    let process = cpu_ns(libc::CLOCK_PROCESS_CPUTIME_ID) - process_start;
    let rss = peak_rss_kib();

    let output = audit();
    let produced = spans + WARM_UP;
    let per_span = |ns: u64| ns as f64 / spans as f64;
    println!(
        r#"{{"contender":"{name}","workload":"{}","spans":{spans},"app_ns":{:.1},"app_cpu_ns":{:.1},"process_cpu_ns":{:.1},"bytes_per_span":{},"lost":{},"peak_rss_kib":{}}}"#,
        workload.name,
        per_span(app.wall_ns),
        per_span(app.cpu_ns),
        per_span(process),
        json(output.bytes.map(|bytes| bytes as f64 / produced as f64)),
        json(output.spans.map(|seen| produced as i64 - seen as i64)),
        json(rss),
    );
}

/// Times single spans. Each lasts until the next one starts, so that no stall falls between two readings.
fn tail(name: &str, setup: contenders::Setup) {
    const SPANS: usize = 500_000;
    let cpus = allowed_cpus();
    let workload = &WORKLOADS[0];
    pin(cpus[cpus.len() - 1]);
    let run = setup(workload);
    pin(cpus[0]);
    (run.drive)(workload.shape, WARM_UP);
    // Filled with ones, so that its pages are mapped before the timing starts.
    let mut times = vec![1; SPANS + 1];
    let start = Instant::now();
    for time in &mut times {
        *time = ticks();
        (run.drive)(workload.shape, 1);
    }
    let ns_per_tick = start.elapsed().as_nanos() as f64 / (times[SPANS] - times[0]) as f64;
    let audit = (run.flush)();
    audit();
    let mut costs: Vec<u64> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    costs.sort_unstable();
    let cost_at = |rank: usize| costs[rank] as f64 * ns_per_tick;
    let p50 = cost_at(SPANS / 2);
    let p999 = cost_at(SPANS - SPANS / 1000);
    let max = cost_at(SPANS - 1);
    println!(r#"{{"contender":"{name}","p50_ns":{p50:.0},"p999_ns":{p999:.0},"max_ns":{max:.0}}}"#);
}

fn clocks() {
    fn best<T>(read: impl Fn() -> T) -> f64 {
        const READS: u32 = 200_000;
        let round = |_| {
            let start = Instant::now();
            for _ in 0..READS {
                black_box(read());
            }
            start.elapsed().as_nanos() as f64 / f64::from(READS)
        };
        (0..25).map(round).fold(f64::MAX, f64::min)
    }
    let clock = quanta::Clock::new();
    println!(
        r#"{{"instant_now":{:.1},"system_time_now":{:.1},"rdtsc":{:.1},"quanta_raw":{:.1},"quanta_now":{:.1}}}"#,
        best(Instant::now),
        best(std::time::SystemTime::now),
        best(ticks),
        best(|| clock.raw()),
        best(|| clock.now()),
    );
}

fn setup_of(contender: &str) -> contenders::Setup {
    let (_, setup) = CONTENDERS.iter().find(|(name, _)| *name == contender).expect("unknown contender");
    *setup
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["list"] => {
            println!("{}", CONTENDERS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" "));
            println!("{}", WORKLOADS.iter().map(|workload| workload.name).collect::<Vec<_>>().join(" "));
        }
        ["clocks"] => clocks(),
        ["tail", name] => tail(name, setup_of(name)),
        ["--otlp-sink"] => sinks::otlp_sink(),
        ["--tracy-sink", port] => sinks::tracy_sink(port.parse().expect("port")),
        [name, workload, ref rest @ ..] if rest.len() < 2 => {
            let workload = WORKLOADS.iter().find(|known| known.name == workload).expect("unknown workload");
            let spans = rest.first().map_or(200_000, |n| n.parse().expect("span count"));
            measure(name, workload, spans, setup_of(name));
        }
        _ => {
            eprintln!(
                "usage: peers <contender> <workload> [spans] | peers tail <contender> | peers list | peers clocks"
            );
            std::process::exit(2);
        }
    }
}
