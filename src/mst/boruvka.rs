//! Borůvka's algorithm, over any source of minimum edges.
//!
//! Edges of equal weight need no total order: if the components' minimum edges form a cycle, they all
//! have the same weight, and union-find drops one of them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::spanning_tree::Edge;
use crate::kernel::LANES;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;
use crate::util::union_find::{AtomicUnionFind, UnionFind};

/// The packed ends of a component that has no minimum edge.
const NO_EDGE: u64 = u64::MAX;

/// Supplies the edges of each round.
pub(crate) trait EdgeSource {
    /// Returns batches of edges that include a minimum outgoing edge of every component that has one
    /// below its upper bound. Every returned edge, minimum or not, has been relaxed in `round`.
    fn find_edges(&mut self, round: &Round) -> Result<Vec<Vec<Edge>>>;
}

/// The components at the start of a round, with an upper bound on each one's minimum outgoing edge.
pub(crate) struct Round {
    /// The component of each slot, by leaf. Empty slots repeat the last row's.
    pub components: Vec<[u32; LANES]>,
    /// The bits of the weights. Weights are never negative, so their bits have the same order.
    upper_bounds: Vec<AtomicU64>,
}

impl Round {
    pub fn new(components: Vec<[u32; LANES]>, upper_bounds: impl Iterator<Item = f64>) -> Self {
        Self { components, upper_bounds: upper_bounds.map(|bound| bound.to_bits().into()).collect() }
    }

    #[inline(always)]
    pub fn component(&self, slot: u32) -> u32 {
        self.components.as_flattened()[slot as usize]
    }

    #[inline(always)]
    pub fn upper_bound(&self, component: u32) -> f64 {
        f64::from_bits(self.upper_bounds[component as usize].load(Relaxed))
    }

    /// Returns whether `edge` joins two components, and if so lowers their upper bounds to its weight.
    #[inline(always)]
    pub fn relax_edge(&self, edge: Edge) -> bool {
        let components = [self.component(edge.a), self.component(edge.b)];
        for component in components {
            if components[0] != components[1] && edge.weight < self.upper_bound(component) {
                self.upper_bounds[component as usize].fetch_min(edge.weight.to_bits(), Relaxed);
            }
        }
        components[0] != components[1]
    }

    /// Returns, for each component, the packed ends of an edge that attains its upper bound.
    fn select_min_edges(&self, batches: &[Vec<Edge>], min_task_size: usize) -> Vec<AtomicU64> {
        let min_edges: Vec<AtomicU64> = self.upper_bounds.iter().map(|_| NO_EDGE.into()).collect();
        batches.par_iter().with_min_len(min_task_size).for_each(|edges| {
            for edge in edges {
                for component in [self.component(edge.a), self.component(edge.b)] {
                    if edge.weight == self.upper_bound(component) {
                        min_edges[component as usize]
                            .store(u64::from(edge.a) << 32 | u64::from(edge.b), Relaxed);
                    }
                }
            }
        });
        min_edges
    }
}

/// A fixed set of edges, in batches.
pub(super) struct FixedEdges(pub Vec<Vec<Edge>>);

impl EdgeSource for FixedEdges {
    fn find_edges(&mut self, round: &Round) -> Result<Vec<Vec<Edge>>> {
        self.0.par_iter_mut().for_each(|edges| edges.retain(|&edge| round.relax_edge(edge)));
        Ok(std::mem::take(&mut self.0))
    }
}

/// One tree of a [`Forest`].
struct ComponentInfo {
    representative_slot: u32,
    /// The number of initial components that were merged into it, as an estimate of its size.
    merged_count: u32,
}

/// A spanning forest that Borůvka rounds merge into one tree.
pub(crate) struct Forest {
    /// One entry for each slot. Those at `free_positions` are not edges yet.
    edges: Vec<Edge>,
    /// As many as there are components.
    free_positions: Vec<u32>,
    components: Vec<[u32; LANES]>,
    component_infos: Vec<ComponentInfo>,
}

impl Forest {
    /// Starts from one edge for each slot, with `edges[slot].a == slot`: a minimum edge of that slot, or a
    /// self-loop if none is known. Apart from the self-loops, the edges must be acyclic.
    pub fn new(mut edges: Vec<Edge>) -> Self {
        let collect_roots = |edges: &[Edge]| {
            // Branch-free, because self-loops are unpredictable.
            let (mut roots, mut root_count) = (vec![0; edges.len()], 0);
            for edge in edges {
                roots[root_count] = edge.a;
                root_count += usize::from(edge.a == edge.b);
            }
            roots[..root_count].to_vec()
        };
        let roots = edges.par_chunks(TASK_ROWS).map(collect_roots).collect::<Vec<_>>().concat();
        let union_find = AtomicUnionFind::from_parents(edges.len(), |slot| edges[slot].b);
        // A root's entry is free, so it can hold the id of its component.
        (0..).zip(&roots).for_each(|(component, &root)| edges[root as usize].b = component);
        let find_component =
            |slot: usize| edges[union_find.find_unrolled(slot.min(edges.len() - 1) as u32) as usize].b;
        let leaves = (0..edges.len().div_ceil(LANES)).into_par_iter().with_min_len(TASK_ROWS / LANES);
        let components =
            leaves.map(|leaf| std::array::from_fn(|lane| find_component(leaf * LANES + lane))).collect();
        let component_infos =
            roots.iter().map(|&root| ComponentInfo { representative_slot: root, merged_count: 1 }).collect();
        Self { edges, free_positions: roots, components, component_infos }
    }

    pub fn component_count(&self) -> usize {
        self.component_infos.len()
    }

    /// By leaf, as in [`Round::components`].
    pub fn components(&self) -> &[[u32; LANES]] {
        &self.components
    }

    /// Runs rounds until `source` has no edge between two components.
    pub fn run_rounds(&mut self, source: &mut dyn EdgeSource, control: &Control) -> Result<()> {
        // An edge that was not selected still bounds later rounds, as long as it joins two components.
        let mut batches: Vec<Vec<Edge>> = Vec::new();
        let min_task_size = if self.edges.len() < TASK_ROWS { usize::MAX } else { 1 };
        while self.component_count() > 1 {
            control.begin_stage("spanning tree", self.components.len())?;
            let component_count = self.component_count();
            // The largest component gets a bound of 0 and does not search: the others find the edges to it.
            let largest =
                (0..component_count).max_by_key(|&component| self.component_infos[component].merged_count);
            let upper_bounds = (0..component_count)
                .map(|component| if Some(component) == largest { 0.0 } else { f64::INFINITY });
            let round = Round::new(std::mem::take(&mut self.components), upper_bounds);
            batches
                .par_iter_mut()
                .with_min_len(min_task_size)
                .for_each(|edges| edges.retain(|&edge| round.relax_edge(edge)));
            batches.extend(source.find_edges(&round)?);
            batches.retain(|edges| !edges.is_empty());

            let union_find = self.add_min_edges(&round, round.select_min_edges(&batches, min_task_size));
            self.relabel_components(round.components, union_find);
            if self.component_count() == component_count {
                break;
            }
        }
        Ok(())
    }

    /// Adds each component's minimum edge unless it closes a cycle. Returns the merged components.
    fn add_min_edges(&mut self, round: &Round, min_edges: Vec<AtomicU64>) -> UnionFind {
        let mut union_find = UnionFind::new(min_edges.len());
        for (component, packed_ends) in (0..).zip(min_edges.into_iter().map(AtomicU64::into_inner)) {
            let (a, b) = ((packed_ends >> 32) as u32, packed_ends as u32);
            if packed_ends != NO_EDGE && union_find.union(round.component(a), round.component(b)).is_some() {
                self.add_edge(Edge { a, b, weight: round.upper_bound(component) });
            }
        }
        union_find
    }

    /// Assigns consecutive ids to the sets of `union_find`, and stores `components` with those ids.
    fn relabel_components(&mut self, mut components: Vec<[u32; LANES]>, mut union_find: UnionFind) {
        let mut new_ids = vec![u32::MAX; self.component_count()];
        for (component, info) in (0..).zip(std::mem::take(&mut self.component_infos)) {
            let root = union_find.find(component) as usize;
            if new_ids[root] == u32::MAX {
                new_ids[root] = self.component_count() as u32;
                self.component_infos.push(ComponentInfo { merged_count: 0, ..info });
            }
            new_ids[component as usize] = new_ids[root];
            self.component_infos[new_ids[root] as usize].merged_count += info.merged_count;
        }
        let leaves = components.par_iter_mut().with_min_len(TASK_ROWS / LANES);
        leaves
            .for_each(|leaf| leaf.iter_mut().for_each(|component| *component = new_ids[*component as usize]));
        self.components = components;
    }

    fn add_edge(&mut self, edge: Edge) {
        let position = self.free_positions.pop().expect("a forest has one free position per component");
        self.edges[position as usize] = edge;
    }

    /// Joins the remaining components by edges of infinite weight, and returns all edges.
    pub fn into_spanning_tree(mut self) -> Vec<Edge> {
        for component in 1..self.component_count() {
            let [a, b] = [0, component].map(|component| self.component_infos[component].representative_slot);
            self.add_edge(Edge { a, b, weight: f64::INFINITY });
        }
        self.edges.swap_remove(self.free_positions[0] as usize);
        self.edges
    }
}
