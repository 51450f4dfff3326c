//! A parallel sample sort of edges by weight. Weights are never negative, so it sorts their bits.

use rayon::prelude::*;

use super::spanning_tree::Edge;
use crate::kernel::par_fill;
use crate::util::control::Control;
use crate::util::error::{Error, Result};
use crate::util::parallel::TASK_ROWS;

/// The mean number of edges in a bucket: few enough to sort within the cache.
const EDGES_PER_BUCKET: usize = 2048;
/// The scatter writes to every bucket at once, so more buckets cause more cache misses.
const MAX_BUCKET_COUNT: usize = 1024;
/// More samples and bins make the bucket sizes more even, and the lookup table slower to build.
const SAMPLES_PER_BUCKET: usize = 8;
const BINS_PER_BUCKET: usize = 32;
/// Up to this many edges, a comparison sort is faster than a counting sort.
const MAX_COMPARISON_SORT_SIZE: usize = 24;
/// A counting sort leaves bins of up to this many edges to its final insertion sort, and recurses into larger ones.
const MAX_INSERTION_SORT_SIZE: u32 = 16;
/// Keeps the counters of a counting sort within the cache.
const MAX_BIN_COUNT: usize = 1 << 16;

/// Scatters the edges to buckets in parallel, then runs a counting sort in each bucket.
pub(super) fn sort_by_weight(mut edges: Vec<Edge>, control: &Control) -> Result<Vec<Edge>> {
    if edges.len() <= TASK_ROWS {
        counting_sort(&mut edges, &mut Vec::new(), &mut Vec::new());
        return Ok(edges);
    }
    let buckets = BucketTable::new(&edges);
    let chunk_size = edges.len().div_ceil(4 * rayon::current_num_threads()).max(TASK_ROWS);
    let compute_histogram = |chunk: &[Edge]| {
        let mut histogram = vec![0; buckets.bucket_count];
        chunk.iter().for_each(|edge| histogram[buckets.get_bucket(edge)] += 1);
        histogram
    };
    let histograms: Vec<Vec<usize>> = edges.par_chunks(chunk_size).map(compute_histogram).collect();
    let mut sorted = par_fill(Edge::default(), edges.len());

    // Each chunk writes to its own range of each bucket.
    let mut remaining = &mut sorted[..];
    let mut chunk_cursors: Vec<Vec<_>> =
        histograms.iter().map(|_| Vec::with_capacity(buckets.bucket_count)).collect();
    for bucket in 0..buckets.bucket_count {
        for (cursors, histogram) in chunk_cursors.iter_mut().zip(&histograms) {
            cursors.extend(remaining.split_off_mut(..histogram[bucket]).map(<[Edge]>::iter_mut));
        }
    }
    edges.par_chunks(chunk_size).zip(chunk_cursors).try_for_each(|(chunk, mut cursors)| {
        for edge in chunk {
            *cursors[buckets.get_bucket(edge)].next().expect("the histogram counted this edge") = *edge;
            control.check_cancelled()?;
        }
        Ok::<(), Error>(())
    })?;

    let mut remaining = &mut sorted[..];
    let split_bucket = |bucket: usize| {
        remaining.split_off_mut(..histograms.iter().map(|histogram| histogram[bucket]).sum::<usize>())
    };
    let bucket_edges: Vec<_> = (0..buckets.bucket_count).filter_map(split_bucket).collect();
    bucket_edges.into_par_iter().try_for_each_init(Default::default, |(scratch, counters), edges| {
        counting_sort(edges, scratch, counters);
        control.check_cancelled()
    })?;
    Ok(sorted)
}

/// Maps narrow, equal-width bins of the weights' bits to buckets that hold about equally many edges.
struct BucketTable {
    bins: UniformBins,
    bucket_by_bin: Vec<u16>,
    bucket_count: usize,
}

impl BucketTable {
    fn new(edges: &[Edge]) -> Self {
        let bucket_count = (edges.len() / EDGES_PER_BUCKET).min(MAX_BUCKET_COUNT);
        let stride = edges.len() / (SAMPLES_PER_BUCKET * bucket_count);
        let mut sample: Vec<u64> = edges.iter().step_by(stride).map(|edge| edge.weight.to_bits()).collect();
        sample.sort_unstable();
        // The bits of 0 are far from those of all other weights, and would widen the bins.
        let min_bits = sample.iter().copied().find(|&bits| bits > 0).unwrap_or(1) - 1;
        let bins = UniformBins::new(
            min_bits,
            sample[sample.len() - 1].max(min_bits),
            BINS_PER_BUCKET * bucket_count,
        );
        let mut sample_rank = 0;
        let assign_bucket = |bin| {
            sample_rank += sample[sample_rank..].iter().take_while(|&&bits| bins.get_bin(bits) < bin).count();
            (sample_rank * bucket_count / (sample.len() + 1)) as u16
        };
        Self { bucket_by_bin: (0..=bins.last_bin).map(assign_bucket).collect(), bins, bucket_count }
    }

    #[inline]
    fn get_bucket(&self, edge: &Edge) -> usize {
        self.bucket_by_bin[self.bins.get_bin(edge.weight.to_bits())].into()
    }
}

/// Bins of equal, power-of-two width. Values outside their range go to the first or last bin.
#[derive(Clone, Copy)]
struct UniformBins {
    min_bits: u64,
    shift: u32,
    last_bin: usize,
}

impl UniformBins {
    /// Covers `min_bits..=max_bits` with at most `2 * bin_count` bins.
    fn new(min_bits: u64, max_bits: u64, bin_count: usize) -> Self {
        let shift = ((max_bits - min_bits) | 1).ilog2().saturating_sub(bin_count.ilog2());
        Self { min_bits, shift, last_bin: ((max_bits - min_bits) >> shift) as usize }
    }

    #[inline]
    fn get_bin(self, bits: u64) -> usize {
        (bits.saturating_sub(self.min_bits) >> self.shift).min(self.last_bin as u64) as usize
    }
}

/// Distributes the edges to bins, recurses into large bins, and finishes with one insertion sort.
fn counting_sort(edges: &mut [Edge], scratch: &mut Vec<Edge>, counters: &mut Vec<u32>) {
    let get_bits = |edge: &Edge| edge.weight.to_bits();
    if edges.len() <= MAX_COMPARISON_SORT_SIZE {
        return edges.sort_unstable_by_key(get_bits);
    }
    let (min_bits, max_bits) =
        edges.iter().map(get_bits).fold((u64::MAX, 0), |(min, max), bits| (min.min(bits), max.max(bits)));
    if min_bits == max_bits {
        return;
    }
    let bins = UniformBins::new(min_bits, max_bits, MAX_BIN_COUNT.min(2 * edges.len()));
    counters.clear();
    counters.resize(bins.last_bin + 1, 0);
    edges.iter().for_each(|edge| counters[bins.get_bin(get_bits(edge))] += 1);
    let (mut offset, mut large_bins) = (0, Vec::new());
    for counter in counters.iter_mut() {
        if *counter > MAX_INSERTION_SORT_SIZE {
            large_bins.push(offset as usize..(offset + *counter) as usize);
        }
        (*counter, offset) = (offset, offset + *counter);
    }
    scratch.clear();
    scratch.extend_from_slice(edges);
    for edge in scratch.iter() {
        let cursor = &mut counters[bins.get_bin(get_bits(edge))];
        edges[*cursor as usize] = *edge;
        *cursor += 1;
    }
    // Each recursion consumes at least five of the 64 bits, which bounds the depth.
    for range in large_bins {
        counting_sort(&mut edges[range], scratch, counters);
    }
    for sorted_count in 1..edges.len() {
        let (edge, mut position) = (edges[sorted_count], sorted_count);
        while position > 0 && edges[position - 1].weight > edge.weight {
            edges[position] = edges[position - 1];
            position -= 1;
        }
        edges[position] = edge;
    }
}
