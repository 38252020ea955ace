//! The sinks of a recorder, each kept from harming the others.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::os;
use crate::record::{Record, Sink};

pub(crate) struct Output {
    /// What an error calls it.
    pub(crate) name: String,
    pub(crate) sink: Box<dyn Sink + Send>,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) output: String,
    pub(crate) error: Arc<io::Error>,
}

pub(super) struct Outputs {
    working: Vec<Output>,
    /// The first one.
    pub(super) failure: Option<Failure>,
}

impl Outputs {
    pub(super) fn new(working: Vec<Output>) -> Outputs {
        Outputs { working, failure: None }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, record: &Record<'_>) {
        self.each(|sink| sink.write(record));
    }

    pub(super) fn flush(&mut self) {
        self.each(|sink| sink.flush());
    }

    #[inline(always)]
    fn each(&mut self, step: impl Fn(&mut dyn Sink) -> io::Result<()>) {
        let mut index = 0;
        while let Some(output) = self.working.get_mut(index) {
            // A sink that has panicked is never called again, so nothing sees its broken state.
            match catch_unwind(AssertUnwindSafe(|| step(output.sink.as_mut()))) {
                Ok(Ok(())) => index += 1,
                Ok(Err(error)) => self.fail(index, error),
                Err(_) => self.fail(index, io::Error::other("it panicked")),
            }
        }
    }

    #[cold]
    fn fail(&mut self, index: usize, error: io::Error) {
        let Output { name, sink } = self.working.remove(index);
        drop(catch_unwind(AssertUnwindSafe(|| drop(sink))));
        os::warn(format_args!("cannot write to {name}: {error}. It gets no more records; the statistics go on."));
        self.failure.get_or_insert(Failure { output: name, error: Arc::new(error) });
    }
}
