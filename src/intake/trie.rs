//! A map that only grows, and is read without a lock or a write.

use std::sync::OnceLock;

type Link<V> = OnceLock<Box<Node<V>>>;

struct Node<V> {
    hash: u64,
    value: V,
    children: [Link<V>; 4],
}

/// The top bits of a hash pick one of `ROOTS`, and the lower ones the path below it. The value holds its own key.
pub(super) struct Trie<V, const ROOTS: usize>([Link<V>; ROOTS]);

impl<V, const ROOTS: usize> Default for Trie<V, ROOTS> {
    fn default() -> Self {
        Trie([const { OnceLock::new() }; ROOTS])
    }
}

impl<V, const ROOTS: usize> Trie<V, ROOTS> {
    /// The value, or the empty place where it would be.
    #[inline(always)]
    fn walk(&self, hash: u64, is_it: impl Fn(&V) -> bool) -> Result<&V, &Link<V>> {
        let (mut link, mut path) = (&self.0[(hash >> 48) as usize % ROOTS], hash.rotate_left(16));
        loop {
            let node = link.get().ok_or(link)?;
            if node.hash == hash && is_it(&node.value) {
                return Ok(&node.value);
            }
            path = path.rotate_left(2);
            link = &node.children[path as usize % 4];
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, hash: u64, is_it: impl Fn(&V) -> bool) -> Option<&V> {
        self.walk(hash, is_it).ok()
    }

    /// `make` runs at most once for each key, while other threads that want the same place wait.
    #[cold]
    pub(super) fn insert(&self, hash: u64, is_it: impl Fn(&V) -> bool, make: impl Fn() -> V) -> &V {
        loop {
            match self.walk(hash, &is_it) {
                Ok(value) => return value,
                Err(link) => link.get_or_init(|| Box::new(Node { hash, value: make(), children: Default::default() })),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn racing_threads_share_one_value_a_key_whatever_the_hash() {
        let (trie, made) = (Trie::<u64, 4>::default(), std::sync::Mutex::new(Vec::new()));
        let hash = |key: u64| (key % 50).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for key in 0..500 {
                        let make = || (made.lock().unwrap().push(key), key).1;
                        assert_eq!(*trie.insert(hash(key), |&value| value == key, make), key);
                    }
                });
            }
        });
        assert_eq!(made.lock().unwrap().len(), 500);
        assert_eq!(trie.get(hash(500), |&value| value == 500), None);
    }
}
