//! The union of the input formats.

use super::dense::Points;
use super::graph::Graph;

/// The input of a fit or a query. [`Points`] and [`Graph`] convert into it.
#[derive(Clone, Copy, Debug)]
pub enum Data<'a> {
    /// Feature vectors, or a dense distance matrix.
    Points(Points<'a>),
    /// Sparse precomputed distances. The metric is ignored.
    Graph(Graph<'a>),
}

impl Data<'_> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Points(points) => points.rows(),
            Self::Graph(graph) => graph.rows(),
        }
    }
}

impl<'a> From<Points<'a>> for Data<'a> {
    fn from(points: Points<'a>) -> Self {
        Self::Points(points)
    }
}

impl<'a> From<Graph<'a>> for Data<'a> {
    fn from(graph: Graph<'a>) -> Self {
        Self::Graph(graph)
    }
}
