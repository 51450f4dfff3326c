//! Scans the probed cells of an inverted file for batches of queries.

use rayon::prelude::*;

use super::storage::{InvertedFile, InvertedList, RowWriter, encode_rows};
use crate::index::brute::quantizer::Codes;
use crate::kernel::{Block, LANES, Simd, Vector16, iter_lanes, par_fill, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

/// The cells that a query scans. More raise the recall, but hardly change a layout.
pub(super) const PROBE_COUNT: usize = 8;
/// The queries per task. Those that probe the same cell are multiplied with it together.
const TASK_QUERIES: usize = 256;
/// A reservoir is reduced to its best entries when it holds twice their number plus this many.
const RESERVOIR_MARGIN: usize = 8;
/// A list is *unresolved* if its last distance is below this multiple of the query's quantization error.
const MIN_RESOLVED_ERRORS: f32 = 3.0;

#[derive(Clone, Copy)]
pub(crate) struct CellMatch {
    /// `u32::MAX` if the probed cells had too few rows.
    pub slot: u32,
    /// The squared distance between the quantized rows.
    pub rdist: f32,
}

/// Equally long lists of candidates, each in ascending order of distance, then of slot.
pub(crate) struct CellMatches {
    entries: Vec<CellMatch>,
    count: usize,
    /// The number of lists in which quantization error dominates the distances.
    pub unresolved_count: usize,
}

impl CellMatches {
    pub fn get_list(&self, query: usize) -> &[CellMatch] {
        &self.entries[query * self.count..][..self.count]
    }
}

pub(super) fn list_ids(ids: &[u32]) -> impl ExactSizeIterator<Item = usize> {
    ids.iter().map(|&id| id as usize)
}

impl InvertedFile {
    /// Finds `count` candidates for each of the `query_count` rows that `write_queries` provides.
    pub fn search(
        &self,
        write_queries: RowWriter,
        query_count: usize,
        count: usize,
        control: &Control,
    ) -> Result<CellMatches> {
        self.search_codes(
            &encode_rows(&self.quantizer, write_queries, query_count, control)?,
            query_count,
            count,
            control,
        )
    }

    /// Finds `count` candidates for each of the first `query_count` rows of `codes`.
    pub(super) fn search_codes(
        &self,
        codes: &Codes,
        query_count: usize,
        count: usize,
        control: &Control,
    ) -> Result<CellMatches> {
        let mut queries: Vec<u32> = (0..query_count as u32).collect();
        let Some(centroids) = &self.centroids else {
            return self.scan_cells(codes, &queries, None, count, control);
        };
        // Queries with the same nearest cell share most of their other cells too.
        let probes = centroids.search_codes(codes, query_count, PROBE_COUNT, control)?;
        queries.par_sort_by_key(|&query| probes.get_list(query as usize)[0].slot);
        let sorted = self.scan_cells(codes, &queries, Some(&probes), count, control)?;
        let mut entries = sorted.entries.clone();
        for (position, query) in list_ids(&queries).enumerate() {
            entries[query * count..][..count].copy_from_slice(sorted.get_list(position));
        }
        Ok(CellMatches { entries, ..sorted })
    }

    /// Finds `count` candidates for each of the rows `queries` of `codes`, in the cells that `probes` lists
    /// for that row. A list does not depend on the other queries.
    pub(super) fn scan_cells(
        &self,
        codes: &Codes,
        queries: &[u32],
        probes: Option<&CellMatches>,
        count: usize,
        control: &Control,
    ) -> Result<CellMatches> {
        let mut entries = par_fill(CellMatch { slot: u32::MAX, rdist: f32::INFINITY }, queries.len() * count);
        let scan_task = |(queries, entries): (&[u32], &mut [CellMatch])| {
            let mut reservoirs = Reservoirs::new(queries.len(), count);
            let mut group_codes = codes.gather(0..0);
            for group in group_by_cell(queries, probes).chunk_by(|a, b| a.0 == b.0) {
                group_codes.copy_rows_from(codes, group.iter().map(|visit| queries[visit.1] as usize));
                let cell = &self.cells[group[0].0.1 as usize];
                with_simd!(simd => scan_cell(simd, cell, &group_codes, group, &mut reservoirs));
            }
            let mut unresolved_count = 0;
            for (position, list) in entries.chunks_mut(count).enumerate() {
                reservoirs.write_sorted(position, list);
                let error = codes.factors[queries[position] as usize].error;
                unresolved_count += usize::from(list[count - 1].rdist.sqrt() < MIN_RESOLVED_ERRORS * error);
            }
            control.advance(queries.len()).and(control.check_cancelled()).map(|()| unresolved_count)
        };
        let tasks = queries.par_chunks(TASK_QUERIES).zip(entries.par_chunks_mut(TASK_QUERIES * count));
        let unresolved_count = tasks.map(scan_task).sum::<Result<_>>()?;
        Ok(CellMatches { entries, count, unresolved_count })
    }
}

/// Whether the cell is not the query's nearest, the cell, and the query's position in its task.
type Visit = ((bool, u32), usize);

/// Lists the cells that each of `queries` scans. Nearest cells come first, to lower the thresholds early.
fn group_by_cell(queries: &[u32], probes: Option<&CellMatches>) -> Vec<Visit> {
    let Some(probes) = probes else {
        return (0..queries.len()).map(|position| ((false, 0), position)).collect();
    };
    let mut visits = Vec::with_capacity(queries.len() * PROBE_COUNT);
    for (position, query) in list_ids(queries).enumerate() {
        let cells = probes.get_list(query).iter().filter(|probe| probe.slot != u32::MAX).enumerate();
        visits.extend(cells.map(|(rank, probe)| ((rank > 0, probe.slot), position)));
    }
    visits.sort_unstable_by_key(|&((is_secondary, cell), _)| u64::from(is_secondary) << 32 | u64::from(cell));
    visits
}

/// Adds the rows of `cell` to the reservoirs of `visits`, whose codes are `queries`.
#[inline(always)]
fn scan_cell<S: Simd>(
    simd: S,
    cell: &InvertedList,
    queries: &Codes,
    visits: &[Visit],
    reservoirs: &mut Reservoirs,
) {
    let mut sums = [[Block::default(); 2]; LANES];
    for (first_query, visits) in (0..).step_by(LANES).zip(visits.chunks(LANES)) {
        for (first_leaf, leaves) in (0..).step_by(2).zip(cell.panels.factors.as_chunks::<2>().0) {
            cell.panels.multiply(queries, first_query..first_query + visits.len(), first_leaf, &mut sums);
            for ((&(_, position), sums), factors) in
                visits.iter().zip(&sums).zip(&queries.factors[first_query..])
            {
                for (leaf, (leaf_factors, sums)) in (first_leaf..).zip(leaves.iter().zip(sums)) {
                    let rdists = leaf_factors.compute_quantized_rdists(simd, factors, sums);
                    reservoirs.add_results(simd, position, cell.first_slot + (leaf * LANES) as u32, rdists);
                }
            }
        }
    }
}

/// For each query of a task, a superset of its best candidates. An entry has the bits of the distance above
/// the slot, so that integer order is the order of the candidates.
struct Reservoirs {
    count: usize,
    capacity: usize,
    entries: Vec<u64>,
    lengths: Vec<usize>,
    /// No larger distance can be among the best. It is finite, so that padding rows never pass.
    thresholds: Vec<f32>,
}

impl Reservoirs {
    fn new(query_count: usize, count: usize) -> Self {
        let capacity = 2 * count + RESERVOIR_MARGIN + LANES;
        let (lengths, thresholds) = (vec![0; query_count], vec![f32::MAX; query_count]);
        Self { count, capacity, entries: vec![0; query_count * capacity], lengths, thresholds }
    }

    /// Adds those of sixteen consecutive slots that are within the threshold of the query at `position`.
    #[inline(always)]
    fn add_results<S: Simd>(&mut self, simd: S, position: usize, first_slot: u32, rdists: Vector16<f32, S>) {
        let hit_mask = rdists.le(Vector16::splat(simd, self.thresholds[position]));
        if hit_mask == 0 {
            return;
        }
        // Rounding can make a quantized distance negative.
        let rdists = rdists.max(Vector16::splat(simd, 0.0)).abs().to_block();
        let (entries, mut length) = (&mut self.entries[position * self.capacity..], self.lengths[position]);
        for lane in iter_lanes(hit_mask) {
            entries[length] = u64::from(rdists[lane].to_bits()) << 32 | u64::from(first_slot + lane as u32);
            length += 1;
        }
        self.lengths[position] = length;
        if length + LANES > self.capacity {
            self.shrink(position);
        }
    }

    /// Keeps the best `count` entries of the query at `position`, and lowers its threshold to the last of them.
    #[inline(never)]
    fn shrink(&mut self, position: usize) {
        let entries = &mut self.entries[position * self.capacity..][..self.lengths[position]];
        if entries.len() > self.count {
            let last = *entries.select_nth_unstable(self.count - 1).1;
            (self.lengths[position], self.thresholds[position]) =
                (self.count, f32::from_bits((last >> 32) as u32));
        }
    }

    fn write_sorted(&mut self, position: usize, list: &mut [CellMatch]) {
        self.shrink(position);
        let entries = &mut self.entries[position * self.capacity..][..self.lengths[position]];
        entries.sort_unstable();
        for (candidate, &entry) in list.iter_mut().zip(&*entries) {
            *candidate = CellMatch { slot: entry as u32, rdist: f32::from_bits((entry >> 32) as u32) };
        }
    }
}
