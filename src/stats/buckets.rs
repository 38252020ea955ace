//! The histogram that samples are counted into.
//!
//! A whole HDR histogram is too large for each thread and section, and a section's times span few doublings. So the
//! counts come in pages of one doubling, made on first use.

use std::collections::BTreeMap;

use crate::record::{BUCKETS, bucket_of};

const PAGE: usize = 128;
const NO_PAGE: u8 = u8::MAX;

#[derive(Debug)]
pub(super) struct Buckets {
    /// Where each doubling's page is in `pages`.
    index: [u8; BUCKETS / PAGE],
    pages: Vec<[u32; PAGE]>,
    /// What has overflowed the narrow counts.
    carried: BTreeMap<u16, u64>,
}

impl Default for Buckets {
    fn default() -> Buckets {
        Buckets { index: [NO_PAGE; BUCKETS / PAGE], pages: Vec::new(), carried: BTreeMap::new() }
    }
}

impl Buckets {
    #[inline(always)]
    pub(super) fn count(&mut self, nanos: u64) {
        let bucket = bucket_of(nanos);
        match self.pages.get_mut(usize::from(self.index[bucket / PAGE])) {
            Some(page) if page[bucket % PAGE] < u32::MAX => page[bucket % PAGE] += 1,
            _ => self.count_slowly(bucket),
        }
    }

    #[cold]
    fn count_slowly(&mut self, bucket: usize) {
        let index = &mut self.index[bucket / PAGE];
        if *index == NO_PAGE {
            *index = self.pages.len() as u8;
            self.pages.push([0; PAGE]);
        }
        let full = std::mem::replace(&mut self.pages[usize::from(*index)][bucket % PAGE], 1);
        if full > 0 {
            *self.carried.entry(bucket as u16).or_default() += u64::from(full);
        }
    }

    /// Takes the counts out, in order, and keeps the pages.
    pub(super) fn drain(&mut self) -> Vec<(u16, u64)> {
        let mut counts = Vec::new();
        for (doubling, &index) in self.index.iter().enumerate() {
            let Some(page) = self.pages.get_mut(usize::from(index)) else { continue };
            for (offset, count) in page.iter_mut().enumerate().filter(|(_, count)| **count > 0) {
                let bucket = (doubling * PAGE + offset) as u16;
                counts.push((bucket, u64::from(std::mem::take(count)) + self.carried.remove(&bucket).unwrap_or(0)));
            }
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_goes_on_past_32_bits() {
        let mut buckets = Buckets::default();
        buckets.count(1000);
        buckets.count(7);
        buckets.pages[1][7] = u32::MAX - 1;
        (0..3).for_each(|_| buckets.count(7));
        assert_eq!(buckets.drain(), [(7, (1 << 32) + 1), (bucket_of(1000) as u16, 1)]);
        assert_eq!(buckets.drain(), []);
    }
}
