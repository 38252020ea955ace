//! The sections that calls end in, where a later field has moved them to another group.

use super::Load;
use crate::record::SectionId;

const UNMOVED: u32 = u32::MAX;

/// One pass notes the moves, so that the next can put each call in its place as it begins. Calls are numbered by the
/// order of their Begins. It takes four bytes for each call up to the last one that moved.
#[derive(Debug, Default)]
pub(crate) struct Regrouping(Vec<u32>);

impl Regrouping {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn load(&self) -> Load {
        Load::of(&self.0)
    }

    pub(crate) fn note(&mut self, number: usize, section: SectionId) {
        if number >= self.0.len() {
            self.0.resize(number + 1, UNMOVED);
        }
        self.0[number] = section.0;
    }

    #[inline(always)]
    pub(crate) fn section_of(&self, number: usize, first: SectionId) -> SectionId {
        self.0.get(number).filter(|&&section| section != UNMOVED).map_or(first, |&section| SectionId(section))
    }
}
