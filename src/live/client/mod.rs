//! The profiled program's end of the live link.
//!
//! The worker encodes the timeline into a bounded [`Outbox`], and a thread of the link's own does all that touches the
//! socket. So no server can hold up the program or the other outputs.

#[cfg(any(test, fuzzing))]
mod checks;
mod feed;
mod link;
mod outbox;
mod session;
mod socket;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outbox::Outbox;

use super::Address;
use crate::os;
use crate::record::{Counter, Number, Process, Sink, Timestamp};

/// For how long the end of a run waits for a server that is taking its last records.
const LONGEST_FAREWELL: Duration = Duration::from_secs(2);

/// Where the link's thread reads the counters, at the period that the server has chosen.
pub(crate) trait CounterSource: Send + 'static {
    /// Brings a copy of the declarations up to date.
    fn update(&self, known: &mut Vec<Arc<Counter>>);

    /// The time, and each counter's value by its id.
    fn sample(&self) -> (Timestamp, Vec<Number>);

    /// Runs the thread's work, in which nothing is to be recorded.
    fn unrecorded(work: impl FnOnce());
}

/// What became of the live link.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveSummary {
    /// How often a server has acknowledged the program.
    pub connections: u64,
    /// Timeline records that a server was sent.
    pub sent_records: u64,
    /// Timeline records that a server had asked for and was too slow for, or gone before. Other outputs have them.
    pub lost_records: u64,
}

pub(crate) struct Client {
    outbox: Arc<Outbox>,
    address: Address,
}

impl Client {
    /// Starts connecting. The sink is for the worker.
    pub(crate) fn spawn<C: CounterSource>(
        address: Address,
        process: Process,
        counters: C,
    ) -> io::Result<(Client, impl Sink + Send + use<C>)> {
        let outbox = Arc::new(Outbox::default());
        let link = link::Link { address: address.clone(), process, counters, outbox: outbox.clone() };
        os::spawn("timeline-live", || C::unrecorded(|| link.run()))?;
        Ok((Client { outbox: outbox.clone(), address }, feed::Feed::new(outbox)))
    }

    pub(crate) fn summary(&self) -> LiveSummary {
        self.outbox.summary()
    }

    /// After the sink has had its last record: waits a little for the server to take the rest, and closes the link.
    pub(crate) fn finish(&self, deadline: Instant) {
        self.outbox.close(deadline.min(Instant::now() + LONGEST_FAREWELL));
        if self.summary().connections == 0 {
            os::warn(format_args!("no server has answered the live link at `{}`.", self.address));
        }
    }
}
