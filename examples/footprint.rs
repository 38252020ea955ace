//! Measures the recorder's memory, start-up and idle cost. Linux only, since it reads `/proc`.
//!
//! ```text
//! cargo run --release --example footprint -- sections   # 1,000 sections on each of 64 threads
//! cargo run --release --example footprint -- spans      # 100 million spans, or as many as follow
//! cargo run --release --example footprint -- idle       # start-up time, and CPU time while nothing happens
//! ```

use std::error::Error;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use tracing::info_span;
use tracing_timeline::{Builder, Guard, ManualClock, builder};

type Outcome = Result<(), Box<dyn Error>>;

fn install(builder: Builder) -> Result<Guard, Box<dyn Error>> {
    let (subscriber, guard) = builder.with_default_env().build_subscriber()?;
    tracing::subscriber::set_global_default(subscriber)?;
    Ok(guard)
}

fn resident_mib() -> Result<u64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
}

/// Each thread gives each section times from 100 ns to 100 ms, which makes every histogram large.
fn sections() -> Outcome {
    const THREADS: usize = 64;
    let clock = ManualClock::new();
    let guard = install(builder().with_clock(clock.clone()).with_group_by("id").with_group_limit(1000))?;
    for round in 1..=4 {
        let (all_alive, turn) = (Barrier::new(THREADS), std::sync::Mutex::new(()));
        let work = || {
            let my_turn = turn.lock();
            for (id, nanos) in (0..1000).flat_map(|id| [100, 100_000, 100_000_000].map(|nanos| (id, nanos))) {
                info_span!("section", id).in_scope(|| clock.advance(Duration::from_nanos(nanos)));
            }
            drop(my_turn);
            all_alive.wait();
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
        let snapshot = guard.snapshot();
        let exact = (round * THREADS as u64 * 3, Duration::from_nanos(round * THREADS as u64 * 100_100_100));
        let sections = snapshot.sections.iter().filter(|row| (row.figures.calls(), row.figures.wall.sum()) == exact);
        println!("round {round}: {} sections are exact, {} MiB resident", sections.count(), resident_mib()?);
    }
    Ok(())
}

fn spans() -> Outcome {
    let spans: u64 = std::env::args().nth(2).map_or(Ok(100_000_000), |spans| spans.parse())?;
    let guard = install(builder().with_sink(compact_to_nowhere()).with_lossless(true))?;
    for tenth in 1..=10 {
        (0..spans / 10).for_each(|_| info_span!("call").in_scope(|| {}));
        println!("{} spans: {} MiB resident", spans / 10 * tenth, resident_mib()?);
    }
    println!("{} records were lost", guard.finish()?.lost_records);
    Ok(())
}

fn idle() -> Outcome {
    let cpu_time = || -> Result<Duration, Box<dyn Error>> {
        let mut nanos = 0;
        for task in std::fs::read_dir("/proc/self/task")? {
            nanos += std::fs::read_to_string(task?.path().join("schedstat"))?
                .split(' ')
                .next()
                .unwrap_or("")
                .parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanos))
    };
    let start = Instant::now();
    let _guard = install(builder().with_sink(compact_to_nowhere()))?;
    println!("built in {:?}", start.elapsed());
    let (_main, before, wait) = (info_span!("main").entered(), cpu_time()?, Duration::from_secs(20));
    std::thread::sleep(wait);
    println!("idle: {:.3}% of a core", 100.0 * (cpu_time()? - before).div_duration_f64(wait));
    Ok(())
}

fn compact_to_nowhere() -> tracing_timeline::capture::Writer<std::io::Sink> {
    tracing_timeline::capture::Writer::new(std::io::sink(), tracing_timeline::capture::Format::Compact)
}

fn main() -> Outcome {
    match std::env::args().nth(1).as_deref() {
        Some("sections") => sections(),
        Some("spans") => spans(),
        Some("idle") => idle(),
        _ => Err("name one of: sections, spans, idle".into()),
    }
}
