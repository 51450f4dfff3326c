//! Disjoint sets: a sequential union-find, and a lock-free one that threads share.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::parallel::TASK_ROWS;

/// Union-find with path halving and union by size.
pub(crate) struct UnionFind {
    parents: Vec<u32>,
    sizes: Vec<u32>,
}

impl UnionFind {
    pub fn new(item_count: usize) -> Self {
        Self { parents: (0..item_count as u32).collect(), sizes: vec![1; item_count] }
    }

    /// Returns the root of the set that contains `item`.
    #[inline]
    pub fn find(&mut self, mut item: u32) -> u32 {
        loop {
            let parent = self.parents[item as usize];
            let grandparent = self.parents[parent as usize];
            if parent == grandparent {
                return parent;
            }
            self.parents[item as usize] = grandparent;
            item = grandparent;
        }
    }

    /// Merges the sets of `a` and `b`. Returns the new root, or `None` if they were already one set.
    #[inline]
    pub fn union(&mut self, a: u32, b: u32) -> Option<u32> {
        let (a, b) = (self.find(a), self.find(b));
        if a == b {
            return None;
        }
        let (root, child) = if self.sizes[a as usize] >= self.sizes[b as usize] { (a, b) } else { (b, a) };
        self.parents[child as usize] = root;
        self.sizes[root as usize] += self.sizes[child as usize];
        Some(root)
    }
}

/// Lock-free union-find. Concurrent path compression is correct with relaxed ordering, because every
/// value stored as an item's parent is one of its ancestors.
pub(crate) struct AtomicUnionFind {
    parents: Vec<AtomicU32>,
}

impl AtomicUnionFind {
    /// Creates one set for each item.
    pub fn new(item_count: usize) -> Self {
        Self::from_parents(item_count, |item| item as u32)
    }

    /// Creates the sets from an acyclic parent function, under which a root is its own parent.
    pub fn from_parents(item_count: usize, get_parent: impl Fn(usize) -> u32 + Sync) -> Self {
        let items = (0..item_count).into_par_iter().with_min_len(TASK_ROWS);
        Self { parents: items.map(|item| get_parent(item).into()).collect() }
    }

    #[inline(always)]
    fn parent(&self, item: u32) -> u32 {
        self.parents[item as usize].load(Relaxed)
    }

    /// Returns the root of the set that contains `item`. Writes nothing if the path is already compressed.
    #[inline]
    pub fn find(&self, mut item: u32) -> u32 {
        loop {
            let parent = self.parent(item);
            let grandparent = self.parent(parent);
            if parent == grandparent {
                return parent;
            }
            self.parents[item as usize].store(grandparent, Relaxed);
            item = grandparent;
        }
    }

    /// [`find`](Self::find) for uncompressed paths: four steps nearly always reach the root, so the
    /// loop's branch is predictable. Must not run concurrently with [`union`](Self::union), because it
    /// also writes the parent of a root.
    #[inline]
    pub fn find_unrolled(&self, mut item: u32) -> u32 {
        loop {
            let ancestor = self.parent(self.parent(self.parent(self.parent(item))));
            self.parents[item as usize].store(ancestor, Relaxed);
            if self.parent(ancestor) == ancestor {
                return ancestor;
            }
            item = ancestor;
        }
    }

    /// Merges the sets of `a` and `b`. The lower root becomes the parent, so no race creates a cycle.
    #[inline(never)]
    pub fn union(&self, mut a: u32, mut b: u32) {
        loop {
            (a, b) = (self.find(a), self.find(b));
            let (root, child) = (a.min(b), a.max(b));
            if a == b || self.parents[child as usize].compare_exchange(child, root, Relaxed, Relaxed).is_ok()
            {
                return;
            }
        }
    }
}
