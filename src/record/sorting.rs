//! Stable sorts for code that runs rarely.
//!
//! The standard library's sorts are large, and are compiled again for each type and each closure. Every copy lengthens
//! the release build of each program that uses this crate. These functions share one copy, which sorts indexes. They
//! cost an allocation, and an indirect call for each comparison.

use std::cmp::Ordering;

/// Sorts like [`slice::sort_by`].
pub(crate) fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let order = sorted_indexes(items.len(), &|a, b| compare(&items[a], &items[b]));
    rearrange(items, order);
}

/// Sorts like [`slice::sort_by_key`], but computes each key only once.
pub(crate) fn sort_by_key<T, K: Ord>(items: &mut [T], key_of: impl Fn(&T) -> K) {
    let keys: Vec<K> = items.iter().map(key_of).collect();
    let order = sorted_indexes(keys.len(), &|a, b| keys[a].cmp(&keys[b]));
    rearrange(items, order);
}

#[inline(never)]
fn sorted_indexes(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..len).collect();
    indexes.sort_by(|&a, &b| compare(a, b));
    indexes
}

/// Moves the item at `order[place]` to `place`, for each place.
fn rearrange<T>(items: &mut [T], mut order: Vec<usize>) {
    for start in 0..items.len() {
        // This follows one cycle of the permutation. A place that is done points at itself.
        let mut place = start;
        while order[place] != start {
            let source = order[place];
            items.swap(place, source);
            order[place] = place;
            place = source;
        }
        order[place] = place;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{sort_by, sort_by_key};

    proptest! {
        #[test]
        fn the_order_is_that_of_a_stable_sort(keys in prop::collection::vec(0..10u8, 0..60)) {
            let items: Vec<(usize, u8)> = keys.into_iter().enumerate().collect();
            let mut expected = items.clone();
            expected.sort_by_key(|&(_, key)| key);

            let mut compared = items.clone();
            sort_by(&mut compared, |a, b| a.1.cmp(&b.1));
            prop_assert_eq!(&compared, &expected);

            let mut keyed = items;
            sort_by_key(&mut keyed, |&(_, key)| key);
            prop_assert_eq!(&keyed, &expected);
        }
    }
}
