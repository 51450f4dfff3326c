//! The total order of a query's neighbors.

use crate::index::Index;
use crate::kernel::margins::MAX_TIED_RDIST_RATIO;
use crate::kernel::{Block, Float, LANES, Vector16, as_flat_mut, with_simd};
use crate::metric::DistanceConversion;

/// The reduced distance (rdist) from a query to a row, and the row's slot.
pub(crate) type Neighbor<T> = (T, u32);

/// Up to this many neighbors are sorted by counting, which is quadratic but vectorized and branch-free.
const MAX_COUNTING_SORT_LENGTH: usize = 4 * LANES;

/// Orders neighbors by distance in the metric's units, and then by [`Index::compare_rows`].
#[derive(Clone, Copy)]
pub(super) struct NeighborOrder<'a, T> {
    pub index: &'a Index<'a, T>,
    pub conversion: DistanceConversion,
}

impl<T: Float> NeighborOrder<'_, T> {
    /// Whether `rdist` converts to the same distance as `larger_rdist`, which must not be smaller.
    #[inline(always)]
    pub fn is_tied(self, rdist: T, larger_rdist: T) -> bool {
        let convert = |rdist: T| self.conversion.rdist_to_dist(rdist);
        self.may_tie(rdist, larger_rdist)
            && (rdist == larger_rdist || convert(rdist) == convert(larger_rdist))
    }

    /// A necessary condition for [`is_tied`](Self::is_tied) that needs no conversion.
    #[inline(always)]
    fn may_tie(self, rdist: T, larger_rdist: T) -> bool {
        larger_rdist.to_f64() <= rdist.to_f64() * MAX_TIED_RDIST_RATIO + self.conversion.min_nonzero_rdist
    }

    /// Returns the smallest rdist that is larger than `rdist` and does not tie with it.
    pub fn find_tie_end(self, rdist: T) -> T {
        let end: T = self.conversion.radius_to_threshold(self.conversion.rdist_to_dist(rdist));
        end.max_of(rdist.next_up())
    }

    /// Sorts `neighbors`, whose rdists must be finite.
    pub fn sort_neighbors(self, neighbors: &mut [Neighbor<T>]) {
        if neighbors.len() <= MAX_COUNTING_SORT_LENGTH {
            sort_by_counting(neighbors);
        } else {
            neighbors.sort_unstable_by_key(|neighbor| neighbor.0.to_bits_u64());
        }
        // Most lists have no tie, and unlike `any`, a fold finds that out without a branch per neighbor.
        if !neighbors.windows(2).fold(false, |has_tie, pair| has_tie | self.may_tie(pair[0].0, pair[1].0)) {
            return;
        }
        for tied in neighbors.chunk_by_mut(|a, b| self.is_tied(a.0, b.0)).filter(|tied| tied.len() > 1) {
            self.sort_tied(tied);
        }
    }

    /// Sorts `neighbors` that are all at the same distance.
    pub fn sort_tied(self, neighbors: &mut [Neighbor<T>]) {
        neighbors.sort_unstable_by(|a, b| self.index.compare_rows(a.1, b.1));
    }
}

/// Moves each neighbor to the position that is the number of smaller rdists, after any equal ones.
fn sort_by_counting<T: Float>(neighbors: &mut [Neighbor<T>]) {
    let mut blocks = [Block::splat(T::INFINITY); MAX_COUNTING_SORT_LENGTH / LANES];
    let (mut slots, mut equal_counts) = ([0; MAX_COUNTING_SORT_LENGTH], [0_u8; MAX_COUNTING_SORT_LENGTH]);
    for ((rdist, slot), neighbor) in as_flat_mut(&mut blocks).iter_mut().zip(&mut slots).zip(&*neighbors) {
        (*rdist, *slot) = *neighbor;
    }
    let blocks = &blocks[..neighbors.len().div_ceil(LANES)];
    with_simd!(simd => for position in 0..neighbors.len() {
        let (rdist, mut smaller_count) = (blocks[position / LANES][position % LANES], 0);
        for block in blocks {
            smaller_count += Vector16::load(simd, block).lt(Vector16::splat(simd, rdist)).count_ones() as usize;
        }
        neighbors[smaller_count + usize::from(equal_counts[smaller_count])] = (rdist, slots[position]);
        equal_counts[smaller_count] += 1;
    });
}
