//! The selection parameters.

use crate::util::error::{Error, Result, check_parameter};

/// The rule that selects flat clusters from the hierarchy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SelectionMethod {
    /// The set with the maximum total stability. A parent that ties with its descendants is selected.
    #[default]
    ExcessOfMass,
    /// The clusters that do not split, which are usually many, small and homogeneous.
    Leaf,
}

impl SelectionMethod {
    /// Returns the string that parses to this method.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::ExcessOfMass => "eom",
            Self::Leaf => "leaf",
        }
    }
}

impl std::str::FromStr for SelectionMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "eom" => Ok(Self::ExcessOfMass),
            "leaf" => Ok(Self::Leaf),
            _ => {
                Err(Error::parameter("cluster_selection_method", "\"eom\" or \"leaf\"", format!("{name:?}")))
            }
        }
    }
}

/// The `cluster_selection_*` and related parameters, as documented on [`Hdbscan`](crate::Hdbscan).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SelectionOptions {
    pub method: SelectionMethod,
    pub epsilon: f64,
    pub epsilon_max: Option<f64>,
    pub persistence: f64,
    pub max_cluster_size: Option<usize>,
    pub allow_single_cluster: bool,
    /// Overrides `method`.
    pub n_clusters: Option<usize>,
    /// Applies the rule of format version 1 to `n_clusters`, so that such a file keeps its labels.
    pub has_legacy_count_rule: bool,
}

impl SelectionOptions {
    /// Checks the range of each parameter.
    pub fn check_parameters(&self) -> Result<()> {
        for (name, value) in
            [("cluster_selection_epsilon", self.epsilon), ("cluster_selection_persistence", self.persistence)]
        {
            check_parameter(value >= 0.0 && value.is_finite(), name, "finite and at least 0", value)?;
        }
        let epsilon_max = self.epsilon_max.unwrap_or(f64::INFINITY);
        let rule = format_args!("at least cluster_selection_epsilon, which is {}", self.epsilon);
        check_parameter(epsilon_max >= self.epsilon, "cluster_selection_epsilon_max", rule, epsilon_max)?;
        check_parameter(self.n_clusters != Some(0), "n_clusters", "at least 1", 0)?;
        check_parameter(self.max_cluster_size != Some(0), "max_cluster_size", "at least 1", 0)
    }

    /// Returns the names and values of the parameters that are distances in the metric's units.
    pub fn get_distance_parameters(&self) -> [(&'static str, f64); 2] {
        let epsilon_max = self.epsilon_max.unwrap_or(f64::INFINITY);
        [("cluster_selection_epsilon", self.epsilon), ("cluster_selection_epsilon_max", epsilon_max)]
    }
}
