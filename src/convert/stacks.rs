//! The paths of a tree as stacks, and the folded text of flame graph tools.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use crate::analysis::{Name, Node, Tree, Weight};
use crate::stats::Escaped;

/// Every stack is written in full, so a chain of calls would take the square of its length.
const MOST_FRAMES: usize = 512;

/// Gives `take` each stack, root first, with the sum of its `values`.
///
/// A stack that is too deep keeps its start and its last frame, with `(deeper)` between them.
pub(super) fn each_stack<F, const N: usize>(
    tree: &Tree,
    mut frame: impl FnMut(&Name) -> F,
    values: impl Fn(&Node) -> [u128; N],
    mut take: impl FnMut(&[F], [u128; N]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut stack, mut nodes) = (Vec::new(), tree.nodes().iter());
    while let Some(node) = nodes.next() {
        stack.truncate(node.depth);
        stack.push(frame(&node.section));
        take(&stack, values(node))?;
        if stack.len() + 2 == MOST_FRAMES {
            let mut sums = BTreeMap::<&Name, [u128; N]>::new();
            for node in nodes.by_ref().take(node.descendants) {
                sums.entry(&node.section)
                    .or_insert([0; N])
                    .iter_mut()
                    .zip(values(node))
                    .for_each(|(sum, more)| *sum += more);
            }
            for (name, sums) in sums {
                stack.truncate(MOST_FRAMES - 2);
                stack.extend([frame(&Name::placeholder("(deeper)")), frame(name)]);
                take(&stack, sums)?;
            }
        }
    }
    Ok(())
}

/// Writes folded stacks: a line for each path that has any `weight`, such as `request;query 1500`, in nanoseconds.
///
/// A stack has at most 512 frames. Those of a deeper one that come before its last are replaced by `(deeper)`.
pub fn folded(tree: &Tree, weight: Weight, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let line = |stack: &[String], [nanos]: [u128; 1]| {
        if nanos > 0 { writeln!(out, "{} {nanos}", stack.join(";")) } else { Ok(()) }
    };
    each_stack(tree, |name| folded_frame(name.as_str()), |node| [node.weight(weight).as_nanos()], line)?;
    out.flush()
}

/// The format has no escapes, so what its readers would take for syntax is replaced.
fn folded_frame(name: &str) -> String {
    let mut frame = Escaped(name).to_string().trim().replace(';', ":");
    // A number at the end would be read as the first count of a differential graph.
    if let Some((start, _)) =
        frame.rsplit_once(' ').filter(|(_, last)| last.chars().all(|c| c.is_ascii_digit() || c == '.'))
    {
        frame.replace_range(start.len()..=start.len(), "_");
    }
    if frame.is_empty() || frame.starts_with('#') {
        frame.insert(0, '_');
    }
    frame
}
