//! Keyword options. The Python layer forwards them in a dict, and each is converted here to the type of
//! the field that receives it. This module checks types; the crate checks ranges.
//!
//! `#[derive(FromPyObject)]` is not used, because its errors name a struct field instead of the option,
//! its value and the rule.

use numpy::{Element, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};

use super::executor::Executor;
use crate::engine::{Algorithm, SearchOptions};
use crate::hdbscan::{BranchGraph, Hdbscan};
use crate::hierarchy::{SelectionMethod, SelectionOptions};
use crate::metric::{Metric, Omission, Omitted};
use crate::neighbors::Descent;
use crate::optics::Size;
use crate::util::error::{Error, check_allocation};

/// A type that an option can have.
pub(super) trait OptionValue: Sized {
    /// The value that Python's `None` stands for. Without one, `None` selects the default.
    const NONE: Option<Self> = None;

    /// Converts `value`. An error names the option `name`.
    fn convert(name: &'static str, value: &Bound<PyAny>) -> PyResult<Self>;
}

/// Extracts `value`, or raises `TypeError` with `rule`. `bool` is a subclass of `int`, but not a valid number.
fn extract_value<'py, V: FromPyObjectOwned<'py>>(
    name: &str,
    value: &Bound<'py, PyAny>,
    rule: &str,
    accepts_bool: bool,
) -> PyResult<V> {
    match value.extract() {
        Ok(extracted) if accepts_bool || !value.is_instance_of::<PyBool>() => Ok(extracted),
        _ => Err(PyTypeError::new_err(format!("{name} must be {rule}, but is {}", value.repr()?))),
    }
}

macro_rules! impl_option_values {
    ($name:ident, $value:ident; $($($type:ty),+ => $conversion:expr;)*) => {$($(
        impl OptionValue for $type {
            fn convert($name: &'static str, $value: &Bound<PyAny>) -> PyResult<Self> {
                Ok($conversion)
            }
        }
    )+)*};
}

impl_option_values! { name, value;
    bool => extract_value(name, value, "True or False", true)?;
    f64 => extract_value(name, value, "a number", false)?;
    i64 => extract_value(name, value, "a 64-bit integer", false)?;
    usize, u64 => Self::try_from(i64::convert(name, value)?)
        .map_err(|_| Error::parameter(name, "a number that is not negative", value))?;
    Algorithm, BranchGraph, Metric, SelectionMethod => extract_value::<String>(name, value, "a string", false)?.parse()?;
    Size => match i64::convert(name, value) {
        Ok(_) => usize::convert(name, value)?.into(),
        Err(_) => f64::convert(name, value)?.into(),
    };
}

impl<V: OptionValue> OptionValue for Option<V> {
    const NONE: Option<Self> = Some(None);

    fn convert(name: &'static str, value: &Bound<PyAny>) -> PyResult<Self> {
        V::convert(name, value).map(Some)
    }
}

impl<V: Element + Clone + 'static> OptionValue for Vec<V> {
    fn convert(name: &'static str, value: &Bound<PyAny>) -> PyResult<Self> {
        let array: PyReadonlyArray1<V> = extract_value(name, value, "a 1-D array", false)?;
        check_allocation(array.len() * size_of::<V>(), || format!("copying {name}"))?;
        Ok(array.as_array().to_vec())
    }
}

/// The keyword arguments of one call. Entries that no binding reads are ignored.
#[derive(FromPyObject)]
#[pyo3(transparent)]
pub(super) struct Options<'py>(Bound<'py, PyDict>);

impl<'py> Options<'py> {
    /// Returns the option `name`, or `default` if it is missing. `None` also selects `default`, unless
    /// `V` is an `Option`.
    pub fn get_or<V: OptionValue>(&self, name: &'static str, default: V) -> PyResult<V> {
        match self.0.get_item(name)? {
            Some(value) if value.is_none() => Ok(V::NONE.unwrap_or(default)),
            Some(value) => V::convert(name, &value),
            None => Ok(default),
        }
    }

    /// Returns the option `name`, or its type's default.
    pub fn get<V: OptionValue + Default>(&self, name: &'static str) -> PyResult<V> {
        self.get_or(name, V::default())
    }

    /// Returns whether the option `name` is present, even as `None`.
    pub fn contains(&self, name: &str) -> PyResult<bool> {
        self.0.contains(name)
    }

    /// Returns the values of `name` in a parameter grid, which are passed as `{name}_values`.
    pub fn get_grid_axis(&self, name: &'static str) -> PyResult<Option<Vec<usize>>> {
        let convert_values =
            |values: Bound<PyAny>| values.try_iter()?.map(|value| usize::convert(name, &value?)).collect();
        self.0.get_item(format!("{name}_values"))?.map(convert_values).transpose()
    }

    /// Creates the executor for the options `n_jobs` and `progress`.
    pub fn create_executor(&self, default_n_jobs: Option<i64>) -> PyResult<Executor<'py>> {
        let progress_callback = self.0.get_item("progress")?.filter(|value| !value.is_none());
        let n_jobs = self.get::<Option<i64>>("n_jobs")?.or(default_n_jobs);
        Executor::new(self.0.py(), n_jobs, progress_callback.map(Bound::unbind))
    }

    pub fn get_metric(&self) -> PyResult<Metric> {
        Ok(match self.get("metric")? {
            Metric::Minkowski(p) => Metric::Minkowski(self.get_or("p", p)?),
            Metric::SEuclidean(_) => Metric::SEuclidean(self.get("V")?),
            Metric::Mahalanobis(_) => Metric::Mahalanobis(self.get("VI")?),
            metric => metric,
        })
    }

    pub fn get_search_options(&self, executor: &Executor) -> PyResult<SearchOptions> {
        // For distances that Python computed: the negative label of each invalid row, and 0 for the others.
        let forced_labels: Vec<i8> = self.get("excluded_labels")?;
        let excluded_rows = (0..).zip(forced_labels).filter_map(|(row, label)| match label {
            -1 => Some((row, Omission::ZeroNorm)),
            -2 => Some((row, Omission::Infinite)),
            -3 => Some((row, Omission::Nan)),
            _ => None,
        });
        Ok(SearchOptions {
            metric: self.get_metric()?,
            algorithm: self.get("algorithm")?,
            descent: Descent { seed: self.get("seed")?, neighbors: self.get("n_neighbors")? },
            weights: self.get("sample_weight")?,
            excluded_rows: Omitted(excluded_rows.collect()),
            control: executor.control.clone(),
        })
    }

    /// Returns `base` with the selection options that are present replaced.
    pub fn get_selection(&self, base: SelectionOptions) -> PyResult<SelectionOptions> {
        Ok(SelectionOptions {
            method: self.get_or("cluster_selection_method", base.method)?,
            epsilon: self.get_or("cluster_selection_epsilon", base.epsilon)?,
            epsilon_max: self.get_or("cluster_selection_epsilon_max", base.epsilon_max)?,
            persistence: self.get_or("cluster_selection_persistence", base.persistence)?,
            n_clusters: self.get("n_clusters")?,
            has_legacy_count_rule: false,
            max_cluster_size: self.get_or("max_cluster_size", base.max_cluster_size)?,
            allow_single_cluster: self.get_or("allow_single_cluster", base.allow_single_cluster)?,
        })
    }

    pub fn get_hdbscan(&self, executor: &Executor) -> PyResult<Hdbscan> {
        let default = Hdbscan::new();
        Ok(Hdbscan {
            min_cluster_size: self.get_or("min_cluster_size", default.min_cluster_size)?,
            min_samples: self.get("min_samples")?,
            alpha: self.get_or("alpha", default.alpha)?,
            selection: self.get_selection(default.selection)?,
            search_options: self.get_search_options(executor)?,
        })
    }
}
