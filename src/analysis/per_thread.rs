//! A value for each thread of a stream.

use foldhash::HashMap;

use crate::record::ThreadId;

/// Records come in runs from one thread, so the latest one's value is kept at hand.
#[derive(Debug, Default)]
pub(crate) struct PerThread<T> {
    current: Option<ThreadId>,
    value: T,
    others: HashMap<ThreadId, T>,
}

impl<T: Default> PerThread<T> {
    #[inline(always)]
    pub(crate) fn get(&mut self, thread: ThreadId) -> &mut T {
        if self.current != Some(thread) {
            self.switch(thread);
        }
        &mut self.value
    }

    #[inline(never)]
    fn switch(&mut self, thread: ThreadId) {
        let value = std::mem::replace(&mut self.value, self.others.remove(&thread).unwrap_or_default());
        self.others.extend(self.current.replace(thread).map(|previous| (previous, value)));
    }

    pub(crate) fn remove(&mut self, thread: ThreadId) -> T {
        let value = std::mem::take(self.get(thread));
        self.current = None;
        value
    }

    pub(crate) fn threads(&self) -> Vec<ThreadId> {
        self.others.keys().copied().chain(self.current).collect()
    }
}
