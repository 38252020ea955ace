//! The time during which at least one of some calls was under way.

/// With more pieces than this, the shortest neighbours become one.
const MOST_PIECES: usize = 1024;
/// The latest pieces stay as they are, since calls that have yet to end began among them.
const KEPT_PIECES: usize = 256;

/// A union of intervals, which may come in any order, in bounded memory.
///
/// Joining pieces keeps their total. It is an estimate only if an interval then starts within a joined piece.
#[derive(Debug, Default)]
pub(super) struct Cover(Vec<Piece>);

#[derive(Clone, Copy, Debug)]
struct Piece {
    start: u64,
    end: u64,
    /// Less than its length if it was joined from several.
    covered: u64,
}

impl Piece {
    fn whole(start: u64, end: u64) -> Piece {
        Piece { start, end, covered: end - start }
    }

    /// What lies between `from` and `to`, if anything.
    fn within(self, from: u64, to: u64) -> Option<Piece> {
        let (start, end) = (self.start.max(from), self.end.min(to));
        if (start, end) == (self.start, self.end) {
            return Some(self);
        }
        let share = |len: u64| (u128::from(self.covered) * u128::from(len) / u128::from(self.end - self.start)) as u64;
        (start < end).then(|| Piece { start, end, covered: share(end - start) })
    }
}

impl Cover {
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<Piece>()
    }

    pub(super) fn copy(&mut self, other: &Cover) {
        self.0.clone_from(&other.0);
    }

    /// No pieces are joined across `seam`, which is where the total may later be cut off.
    #[inline]
    pub(super) fn add(&mut self, start: u64, end: u64, seam: u64) {
        if start >= end {
            return;
        }
        match self.0.last() {
            Some(last) if start < last.end => self.insert(start, end),
            _ => self.0.push(Piece::whole(start, end)),
        }
        if self.0.len() > MOST_PIECES {
            self.join_shortest(seam);
        }
    }

    fn insert(&mut self, start: u64, end: u64) {
        let touched =
            self.0.partition_point(|piece| piece.end <= start)..self.0.partition_point(|piece| piece.start < end);
        let before = self.0[touched.clone()].first().and_then(|piece| piece.within(0, start));
        let after = self.0[touched.clone()].last().and_then(|piece| piece.within(end, u64::MAX));
        // A neighbour with no holes just makes the new piece longer.
        let is_whole = |piece: &Piece| piece.covered == piece.end - piece.start;
        let start = before.filter(is_whole).map_or(start, |piece| piece.start);
        let end = after.filter(is_whole).map_or(end, |piece| piece.end);
        let [before, after] = [before, after].map(|piece| piece.filter(|piece| !is_whole(piece)));
        self.0.splice(touched, before.into_iter().chain([Piece::whole(start, end)]).chain(after));
    }

    #[inline(never)]
    fn join_shortest(&mut self, seam: u64) {
        let kept_from = self.0[self.0.len() - KEPT_PIECES].start;
        let mut lengths: Vec<u64> =
            self.0[..self.0.len() - KEPT_PIECES].windows(2).map(|pair| pair[1].end - pair[0].start).collect();
        let middle = lengths.len() / 2;
        let longest = *lengths.select_nth_unstable(middle).1;
        self.0.dedup_by(|next, kept| {
            let joins =
                next.start < kept_from && next.end - kept.start <= longest && !(kept.start..next.end).contains(&seam);
            if joins {
                (kept.end, kept.covered) = (next.end, kept.covered + next.covered);
            }
            joins
        });
    }

    /// How much of the time from `from` to `to` is covered.
    pub(super) fn within(&self, from: u64, to: u64) -> u64 {
        self.0.iter().filter_map(|piece| piece.within(from, to)).map(|piece| piece.covered).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_is_the_union_in_any_order(intervals in prop::collection::vec((0u64..200, 0u64..30), 0..40), to in 0u64..250) {
            let mut cover = Cover::default();
            intervals.iter().for_each(|&(start, len)| cover.add(start, start + len, 0));
            let is_covered = |time: &u64| intervals.iter().any(|&(start, len)| (start..start + len).contains(time));
            prop_assert_eq!(cover.within(10, to), (10..to).filter(is_covered).count() as u64);
        }
    }

    #[test]
    fn many_pieces_keep_their_total_in_bounded_memory() {
        let mut cover = Cover::default();
        (0..100_000).for_each(|i| cover.add(i * 10, i * 10 + 1 + i % 3, 3_005));
        assert!(cover.0.len() <= MOST_PIECES);
        assert_eq!((cover.within(0, u64::MAX), cover.within(0, 3_005)), (199_999, 601));
        cover.add(500_000, 1_000_000, 0);
        assert!(cover.within(0, u64::MAX).abs_diff(600_000) < 10);
    }
}
