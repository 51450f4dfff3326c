//! Variable-length lists in compressed sparse row form.

/// A sequence of lists that share one allocation.
#[derive(Clone, Debug)]
pub(crate) struct Csr<V> {
    /// List `i` is `values[offsets[i]..offsets[i + 1]]`. The first offset is 0.
    offsets: Vec<usize>,
    values: Vec<V>,
}

impl<V> Default for Csr<V> {
    fn default() -> Self {
        Self { offsets: vec![0], values: Vec::new() }
    }
}

impl<V> Csr<V> {
    /// The number of lists.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The total length of the lists.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// Returns an empty sequence with capacity for `list_count` lists and `value_count` values.
    pub fn with_capacity(list_count: usize, value_count: usize) -> Self {
        let mut offsets = Vec::with_capacity(list_count + 1);
        offsets.push(0);
        Self { offsets, values: Vec::with_capacity(value_count) }
    }

    /// Concatenates sequences of lists, and frees each as soon as it is copied.
    pub fn concat(sequences: Vec<Self>) -> Self {
        let list_count = sequences.iter().map(Self::len).sum();
        let mut lists = Self::with_capacity(list_count, sequences.iter().map(Self::value_count).sum());
        for sequence in sequences {
            lists.offsets.extend(sequence.offsets[1..].iter().map(|offset| offset + lists.values.len()));
            lists.values.extend(sequence.values);
        }
        lists
    }

    /// Appends empty lists until there are `list_count`, which must be at least the current number.
    pub fn pad_lists(&mut self, list_count: usize) {
        self.offsets.resize(list_count + 1, self.values.len());
    }

    /// Appends one list.
    pub fn push_list(&mut self, values: impl IntoIterator<Item = V>) {
        self.values.extend(values);
        self.offsets.push(self.values.len());
    }

    /// Splits the values into their lists, for example to process the lists in parallel.
    pub fn split_lists_mut(&mut self) -> Vec<&mut [V]> {
        let mut remaining = &mut self.values[..];
        self.offsets.windows(2).filter_map(|range| remaining.split_off_mut(..range[1] - range[0])).collect()
    }

    /// Releases the unused capacity.
    pub fn shrink_to_fit(&mut self) {
        self.values.shrink_to_fit();
    }
}

impl<V: Copy + Default> Csr<V> {
    /// Groups `(list index, value)` pairs into `list_count` lists by a stable counting sort.
    /// `make_entries` is called twice, and must yield the same pairs both times. If the second call
    /// yields only a prefix of them, the result is unspecified.
    pub fn group_by_index<I: Iterator<Item = (usize, V)>>(
        list_count: usize,
        make_entries: impl Fn() -> I,
    ) -> Self {
        // Counts are stored two positions ahead, so that each write cursor ends as the next list's offset.
        let mut offsets = vec![0; list_count + 2];
        make_entries().for_each(|(list, _)| offsets[list + 2] += 1);
        (2..offsets.len()).for_each(|list| offsets[list] += offsets[list - 1]);
        let mut values = vec![V::default(); offsets[list_count + 1]];
        make_entries().for_each(|(list, value)| {
            values[offsets[list + 1]] = value;
            offsets[list + 1] += 1;
        });
        offsets.pop();
        Self { offsets, values }
    }

    /// Truncates each list to its element of `lengths`, and releases the freed memory.
    pub fn truncate_lists(&mut self, lengths: &[usize]) {
        let mut end = 0;
        for (offset, &length) in self.offsets.iter_mut().zip(lengths) {
            self.values.copy_within(*offset..*offset + length, end);
            (*offset, end) = (end, end + length);
        }
        self.offsets[lengths.len()] = end;
        self.values.truncate(end);
        self.values.shrink_to_fit();
    }
}

impl<V> std::ops::Index<usize> for Csr<V> {
    type Output = [V];

    #[inline(always)]
    fn index(&self, list: usize) -> &[V] {
        &self.values[self.offsets[list]..self.offsets[list + 1]]
    }
}
