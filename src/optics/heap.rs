//! An indexed min-heap of slots, ordered by reachability and then by row.

/// Four 16-byte children span about one cache line, and halve the depth of a binary heap.
const ARITY: usize = 4;

/// Reachability, row and slot, packed from high bits to low so that one comparison orders two entries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HeapEntry(u128);

impl HeapEntry {
    fn slot(self) -> usize {
        self.0 as u32 as usize
    }
}

pub(super) struct IndexedHeap {
    entries: Vec<HeapEntry>,
    /// Each slot's index in `entries`, or `u32::MAX` if it has never been inserted.
    positions: Vec<u32>,
}

impl IndexedHeap {
    pub fn new(slot_count: usize) -> Self {
        Self { entries: Vec::new(), positions: vec![u32::MAX; slot_count] }
    }

    /// Inserts `slot`, or lowers its reachability. The slot must not have been popped.
    #[inline]
    pub fn decrease_key(&mut self, slot: u32, row: u32, reachability: f64) {
        // Non-negative floats have the same order as their bit patterns.
        let entry =
            HeapEntry(u128::from(reachability.to_bits()) << 64 | u128::from(row) << 32 | u128::from(slot));
        let position = (self.positions[slot as usize] as usize).min(self.entries.len());
        if position == self.entries.len() {
            self.entries.push(entry);
        }
        self.sift_up(position, entry);
    }

    /// Removes and returns the slot with the minimum reachability.
    pub fn pop_min(&mut self) -> Option<u32> {
        let (min_entry, last_entry) = (*self.entries.first()?, self.entries.pop()?);
        // Bottom-up deletion: the last entry usually belongs near a leaf, so the hole moves to a leaf first.
        let mut hole = 0;
        while let Some(children) = self.entries.get(ARITY * hole + 1..).filter(|tail| !tail.is_empty()) {
            let select_min = |a: usize, b: usize| if children[b] < children[a] { b } else { a };
            let min_child = match children.len() {
                ARITY.. => select_min(select_min(0, 1), select_min(2, 3)),
                child_count => (1..child_count).fold(0, select_min),
            };
            self.store_entry(hole, children[min_child]);
            hole = ARITY * hole + 1 + min_child;
        }
        if !self.entries.is_empty() {
            self.sift_up(hole, last_entry);
        }
        Some(min_entry.slot() as u32)
    }

    /// Stores `entry` at `position` or at one of its ancestors, whichever restores the heap order.
    #[inline]
    fn sift_up(&mut self, mut position: usize, entry: HeapEntry) {
        while position > 0 && entry < self.entries[(position - 1) / ARITY] {
            self.store_entry(position, self.entries[(position - 1) / ARITY]);
            position = (position - 1) / ARITY;
        }
        self.store_entry(position, entry);
    }

    #[inline]
    fn store_entry(&mut self, position: usize, entry: HeapEntry) {
        self.entries[position] = entry;
        self.positions[entry.slot()] = position as u32;
    }
}
