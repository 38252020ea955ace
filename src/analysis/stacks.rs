//! What each thread of a stream has entered.

use foldhash::HashMap;

use super::Load;
use crate::record::ThreadId;

/// A thread's place in a table that doubles.
const THREAD: usize = 192;

#[derive(Debug)]
pub(crate) struct Stack<F> {
    pub(crate) frames: Vec<F>,
    /// Since when the last frame is on top, for those who count self time.
    pub(crate) top_since: u64,
    steps: usize,
}

impl<F> Default for Stack<F> {
    fn default() -> Self {
        Stack { frames: Vec::new(), top_since: 0, steps: 0 }
    }
}

impl<F> Stack<F> {
    /// The position of the highest frame that `is_wanted`.
    #[inline(always)]
    pub(crate) fn find(&mut self, is_wanted: impl FnMut(&F) -> bool) -> Option<usize> {
        let position = self.frames.iter().rposition(is_wanted);
        self.steps += self.frames.len() - position.unwrap_or(0);
        position
    }

    fn bytes(&self) -> usize {
        THREAD + self.frames.capacity() * size_of::<F>()
    }
}

/// Records come in runs from one thread, so the latest one's stack is kept at hand.
#[derive(Debug)]
pub(crate) struct Stacks<F> {
    current: Option<ThreadId>,
    stack: Stack<F>,
    others: HashMap<ThreadId, Stack<F>>,
    others_load: Load,
}

impl<F> Default for Stacks<F> {
    fn default() -> Self {
        Stacks { current: None, stack: Stack::default(), others: HashMap::default(), others_load: Load::default() }
    }
}

impl<F> Stacks<F> {
    #[inline(always)]
    pub(crate) fn get(&mut self, thread: ThreadId) -> &mut Stack<F> {
        if self.current != Some(thread) {
            self.switch(thread);
        }
        &mut self.stack
    }

    #[inline(never)]
    fn switch(&mut self, thread: ThreadId) {
        let next = self.others.remove(&thread).inspect(|next| self.others_load.bytes -= next.bytes());
        let mut stack = std::mem::replace(&mut self.stack, next.unwrap_or_default());
        self.others_load.steps += std::mem::take(&mut stack.steps);
        if let Some(previous) = self.current.replace(thread) {
            self.others_load.bytes += stack.bytes();
            self.others.insert(previous, stack);
        }
    }

    pub(crate) fn remove(&mut self, thread: ThreadId) {
        self.get(thread).frames = Vec::new();
        self.current = None;
    }

    pub(crate) fn threads(&self) -> Vec<ThreadId> {
        self.others.keys().copied().chain(self.current).collect()
    }

    pub(crate) fn load(&mut self) -> Load {
        let steps = std::mem::take(&mut self.others_load.steps) + std::mem::take(&mut self.stack.steps);
        Load { bytes: self.others_load.bytes, steps } + Load::of(&self.stack.frames)
    }
}
