//! The tree from the leaves up.

use foldhash::HashMap;

use super::{MOST_PATHS, Node, Tree};
use crate::record::{Figures, merge_buckets};

/// Each path is added to a node on every level up to its depth, which is quadratic for a chain. So levels are made only
/// until this many paths and histogram buckets have been added.
const MOST_WORK: usize = 4_000_000;

/// A path of the tree, followed some way towards its root.
struct Climber {
    path: usize,
    at: usize,
    /// The inverted node that it was last added to.
    under: Option<usize>,
}

impl Tree {
    /// The tree with each section as a root, and its callers below it.
    ///
    /// A node has the figures of its *root's* calls that came by way of those callers, so it answers "who is the
    /// cause of this section's time?". Recursion counts once in busy time.
    #[must_use]
    pub fn inverted(&self) -> Tree {
        let calls = self.nodes.iter().enumerate().filter(|(_, node)| node.id.is_some());
        let mut climbers: Vec<Climber> = calls.map(|(path, _)| Climber { path, at: path, under: None }).collect();
        let (mut nodes, mut work) = (Vec::<Node>::new(), 0);
        while !climbers.is_empty() && work < MOST_WORK && nodes.len() < MOST_PATHS {
            // For each new node: its index, and where the last path whose busy time it took ends.
            let (mut level, first) = (HashMap::<_, (usize, usize)>::default(), nodes.len());
            for climber in &mut climbers {
                let (path, caller) = (&self.nodes[climber.path], &self.nodes[climber.at]);
                let placeholder = caller.id.is_none().then_some(climber.at);
                let (index, counted) = level.entry((climber.under, caller.id, placeholder)).or_insert_with(|| {
                    nodes.push(Node { parent: climber.under, id: caller.id, ..Node::new(caller.section.clone()) });
                    (nodes.len() - 1, 0)
                });
                let is_outermost = climber.path >= *counted;
                if is_outermost {
                    *counted = climber.path + 1 + path.descendants;
                }
                add(&mut nodes[*index], path, is_outermost);
                work += 1 + path.figures.wall.buckets.len();
                climber.under = Some(*index);
            }
            nodes[first..].iter_mut().for_each(|node| merge_buckets(&mut node.figures.wall.buckets, &[]));
            climbers.retain_mut(|climber| self.nodes[climber.at].parent.map(|parent| climber.at = parent).is_some());
        }
        Tree::arrange(nodes, self.stream.clone(), true, self.is_cut || !climbers.is_empty())
    }
}

/// Leaves the buckets out of order, since sorting them for each path would take too long.
fn add(sum: &mut Node, path: &Node, is_outermost: bool) {
    let (busy, mut buckets) = (sum.figures.busy, std::mem::take(&mut sum.figures.wall.buckets));
    Figures::merge(&mut sum.figures, &path.figures);
    buckets.append(&mut sum.figures.wall.buckets);
    sum.figures.wall.buckets = buckets;
    if !is_outermost {
        sum.figures.busy = busy;
    }
    sum.lifetime = sum.lifetime.saturating_add(path.lifetime);
    sum.outside_children = sum.outside_children.saturating_add(path.outside_children);
}
