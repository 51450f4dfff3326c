//! The parameters of branch detection.

use crate::hierarchy::{SelectionMethod, SelectionOptions};
use crate::util::error::{Error, Result, check_parameter};

/// The graph of a cluster's members whose components become branches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BranchGraph {
    /// Every pair whose mutual reachability is at most the weight that connects the whole cluster.
    #[default]
    Full,
    /// Every pair within the core distance of either row, and every edge of any minimum spanning tree.
    /// It separates closer branches than [`Full`](Self::Full), and is more sensitive to noise.
    Core,
}

impl BranchGraph {
    /// Returns the string that parses to this graph.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Core => "core",
        }
    }
}

impl std::str::FromStr for BranchGraph {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let create_error =
            || Error::parameter("branch_detection_method", "\"full\" or \"core\"", format!("{name:?}"));
        [Self::Full, Self::Core].into_iter().find(|graph| graph.as_str() == name).ok_or_else(create_error)
    }
}

/// The parameters, as documented on [`BranchDetector`](crate::BranchDetector).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BranchOptions {
    pub graph: BranchGraph,
    pub label_sides_as_branches: bool,
    pub min_branch_size: usize,
    pub max_branch_size: Option<usize>,
    pub method: SelectionMethod,
    pub epsilon: f64,
    pub persistence: f64,
    pub allow_single_branch: bool,
}

impl BranchOptions {
    /// Checks the range of each parameter.
    pub fn check_parameters(&self) -> Result<()> {
        check_parameter(self.min_branch_size >= 2, "min_branch_size", "at least 2", self.min_branch_size)?;
        for (name, value) in
            [("branch_selection_epsilon", self.epsilon), ("branch_selection_persistence", self.persistence)]
        {
            check_parameter(value >= 0.0 && value.is_finite(), name, "finite and at least 0", value)?;
        }
        check_parameter(self.max_branch_size != Some(0), "max_branch_size", "at least 1", 0)
    }

    /// Returns the options that select branches from a cluster's condensed tree.
    pub(super) fn to_selection(self) -> SelectionOptions {
        SelectionOptions {
            method: self.method,
            epsilon: self.epsilon,
            persistence: self.persistence,
            max_cluster_size: self.max_branch_size,
            allow_single_cluster: self.allow_single_branch,
            ..SelectionOptions::default()
        }
    }

    /// Returns the number of branches from which a cluster is divided. Any elongated cluster has two.
    pub(super) fn get_min_branch_count(&self) -> usize {
        if self.label_sides_as_branches { 2 } else { 3 }
    }
}
