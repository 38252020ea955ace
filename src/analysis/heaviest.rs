//! The part of a tree that is worth showing.

use std::cmp::Reverse;

/// The indexes of the `most` heaviest nodes, in order. A node is given as its parent, which must come before it, and
/// its weight. It weighs at least as much as any node below it, so no chosen node lacks its parent.
pub(crate) fn heaviest(nodes: impl Iterator<Item = (Option<usize>, u128)>, most: usize) -> Vec<usize> {
    let mut nodes: Vec<_> = nodes.collect();
    for index in (0..nodes.len()).rev() {
        if let (Some(parent), weight) = nodes[index] {
            nodes[parent].1 = nodes[parent].1.max(weight);
        }
    }
    let mut chosen: Vec<usize> = (0..nodes.len()).collect();
    if most < chosen.len() {
        chosen.select_nth_unstable_by_key(most, |&index| (Reverse(nodes[index].1), index));
        chosen.truncate(most);
        chosen.sort_unstable();
    }
    chosen
}
