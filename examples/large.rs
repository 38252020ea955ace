//! Writes `large.timelinez`, to measure the commands with: ten million spans, or as many as the argument says.
//!
//! It plays a server with 64 requests in flight on a clock of its own, so it takes seconds. A request has five spans,
//! of which two wait and three have fields.

use std::collections::VecDeque;
use std::time::Duration;

use tracing::{Span, info, info_span};
use tracing_timeline::ManualClock;

const IN_FLIGHT: usize = 64;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let spans: u64 = std::env::args().nth(1).map_or(Ok(10_000_000), |count| count.parse())?;
    let clock = ManualClock::new();
    let builder = tracing_timeline::builder().with_file("large.timelinez").with_clock(clock.clone());
    let (subscriber, guard) = builder.with_lossless(true).with_default_env().build_subscriber()?;
    tracing::subscriber::set_global_default(subscriber)?;

    let mut state = 1u64;
    let mut work = |span: &Span, micros: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        span.in_scope(|| clock.advance(Duration::from_nanos(micros * (1000 + (state >> 54)))));
    };
    let mut waiting = VecDeque::new();
    for id in 0..spans / 5 {
        let tenant = if id % 211 == 0 { "acme" } else { "other" };
        let request = info_span!("request", id, tenant);
        let query = request.in_scope(|| {
            work(&info_span!("parse"), 2);
            work(&info_span!("auth", tenant), if tenant == "acme" { 3000 } else { 3 });
            let query = info_span!("query", rows = id % 50);
            work(&query, 1);
            query
        });
        waiting.push_back((id, request, query));
        while waiting.len() > if id + 1 < spans / 5 { IN_FLIGHT } else { 0 }
            && let Some((id, request, query)) = waiting.pop_front()
        {
            let _entered = request.enter();
            work(&{ query }, 2);
            if id % 10 == 0 {
                info!(id, "cache miss");
            }
            work(&info_span!("render"), 8);
        }
    }
    guard.finish()?;
    Ok(())
}
