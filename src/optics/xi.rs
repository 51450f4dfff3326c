//! Cluster extraction from the steep areas of the reachability plot (Ankerst et al. 1999, section 4.3).
//! It includes scikit-learn's corrections to the paper, and returns the same clusters.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::reachability::Reachability;
use super::size::Size;
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};

/// The options of [`Reachability::xi`]. They have scikit-learn's names, meanings and defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct Xi {
    pub(crate) xi: f64,
    pub(crate) min_cluster_size: Option<Size>,
    pub(crate) predecessor_correction: bool,
    pub(crate) control: Control,
}

impl Default for Xi {
    fn default() -> Self {
        Self::new(0.05)
    }
}

impl Xi {
    /// The plot is steep where reachability changes by at least the fraction `xi` between consecutive rows.
    pub fn new(xi: f64) -> Self {
        Self { xi, min_cluster_size: None, predecessor_correction: true, control: Control::new() }
    }

    /// The minimum number of rows in a cluster. By default the ordering's `min_samples`.
    pub fn min_cluster_size(mut self, size: impl Into<Size>) -> Self {
        self.min_cluster_size = Some(size.into());
        self
    }

    /// Whether to remove a cluster's trailing rows whose predecessors are outside it (Schubert and
    /// Gertz 2018). Enabled by default.
    pub fn predecessor_correction(mut self, is_enabled: bool) -> Self {
        self.predecessor_correction = is_enabled;
        self
    }

    /// A handle for cancellation.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Returns an error if an option is out of range.
    pub(crate) fn check_options(&self) -> Result<()> {
        check_parameter((0.0..=1.0).contains(&self.xi), "xi", "from 0 to 1", self.xi)?;
        self.min_cluster_size.map_or(Ok(()), |size| size.check_range("min_cluster_size"))
    }
}

/// The result of [`Reachability::xi`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct XiClusters {
    /// Each row's innermost cluster, numbered along the ordering. Noise is -1, a row with an infinity
    /// -2, and a row with a NaN -3.
    pub labels: Vec<i64>,
    /// Every cluster as a range of positions in the ordering. A cluster precedes those that contain it.
    pub hierarchy: Vec<RangeInclusive<usize>>,
}

impl Reachability {
    /// Extracts the clusters that begin and end with a steep area, and their hierarchy.
    ///
    /// ```
    /// use rhdb::{Optics, Points, Xi};
    ///
    /// let points = Points::new(&[0.0, 1.0, 2.0, 20.0, 21.0, 22.0], 1)?;
    /// let clusters = Optics::new().min_samples(2).fit(points)?.xi(&Xi::new(0.5))?;
    /// assert_eq!(clusters.labels, [0, 0, 0, 1, 1, 1]);
    /// assert_eq!(clusters.hierarchy, [0..=2, 3..=5, 0..=5]);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn xi(&self, options: &Xi) -> Result<XiClusters> {
        options.check_options()?;
        let rows = self.included_rows();
        let predecessor_positions = options.predecessor_correction.then(|| {
            let mut positions = vec![0; self.ordering.len()];
            rows.iter().enumerate().for_each(|(position, &row)| positions[row] = position);
            rows.iter().map(|&row| self.predecessor[row].map(|predecessor| positions[predecessor])).collect()
        });
        let plot = ReachabilityPlot {
            reachability: rows.iter().map(|&row| self.reachability[row]).chain([f64::INFINITY]).collect(),
            predecessor_positions,
            xi_complement: 1.0 - options.xi,
            min_samples: self.min_samples,
            min_cluster_size: (options.min_cluster_size)
                .map_or(self.min_samples, |size| size.to_row_count(rows.len())),
        };
        let hierarchy = plot.extract_clusters(&options.control)?;

        // Inner clusters come first, so a cluster is innermost if it overlaps no labeled range.
        let (mut labels, mut labeled_ranges) = (self.make_noise_labels(), BTreeMap::new());
        for cluster in &hierarchy {
            let previous_range = labeled_ranges.range(..=*cluster.end()).next_back();
            if previous_range.is_none_or(|(_, end)| end < cluster.start()) {
                rows[cluster.clone()].iter().for_each(|&row| labels[row] = labeled_ranges.len() as i64);
                labeled_ranges.insert(*cluster.start(), *cluster.end());
            }
        }
        Ok(XiClusters { labels, hierarchy })
    }
}

/// A steep down area, which may start a cluster. Both positions are inclusive.
struct SteepDownArea {
    start: usize,
    end: usize,
    /// The maximum reachability between `end` and the current position: the paper's mib value.
    max_in_between: f64,
}

/// The inputs of the extraction, indexed by position in the ordering.
struct ReachabilityPlot {
    /// Ends with an extra infinity, which closes the last cluster.
    reachability: Vec<f64>,
    /// `None` without predecessor correction.
    predecessor_positions: Option<Vec<Option<usize>>>,
    /// `1 - xi`.
    xi_complement: f64,
    min_samples: usize,
    min_cluster_size: usize,
}

impl ReachabilityPlot {
    /// Returns the reachability at `position` divided by the next one. For two zeros or two infinities
    /// it is NaN, which every comparison treats as flat.
    fn compute_ratio(&self, position: usize) -> f64 {
        self.reachability[position] / self.reachability[position + 1]
    }

    /// Scans the plot once, and pairs each steep up area with the steep down areas that are still valid.
    fn extract_clusters(&self, control: &Control) -> Result<Vec<RangeInclusive<usize>>> {
        let (reachability, xi_complement) = (&self.reachability, self.xi_complement);
        let is_steep_down = |ratio| ratio >= 1.0 / xi_complement;
        let is_steep_up = |ratio| ratio <= xi_complement;
        let (mut down_areas, mut clusters) = (Vec::<SteepDownArea>::new(), Vec::new());
        let (mut start, mut max_in_between) = (0, 0.0_f64);
        while start + 1 < reachability.len() {
            max_in_between = max_in_between.max(reachability[start]);
            let ratio = self.compute_ratio(start);
            if !is_steep_down(ratio) && !is_steep_up(ratio) {
                start += 1;
                continue;
            }
            control.check_cancelled()?;
            down_areas.retain(|area| {
                max_in_between.is_finite() && max_in_between <= reachability[area.start] * xi_complement
            });
            down_areas
                .iter_mut()
                .for_each(|area| area.max_in_between = area.max_in_between.max(max_in_between));
            let end;
            if is_steep_down(ratio) {
                end = self.find_area_end(start, is_steep_down, |ratio| ratio < 1.0);
                down_areas.push(SteepDownArea { start, end, max_in_between: 0.0 });
            } else {
                end = self.find_area_end(start, is_steep_up, |ratio| ratio > 1.0);
                clusters
                    .extend(down_areas.iter().rev().filter_map(|area| self.build_cluster(area, start, end)));
            }
            (start, max_in_between) = (end + 1, 0.0);
        }
        Ok(clusters)
    }

    /// Returns the last steep position of the area that begins at `start`. The area ends where the plot
    /// reverses direction, or after more than `min_samples` consecutive positions that are not steep.
    fn find_area_end(
        &self,
        start: usize,
        is_steep: impl Fn(f64) -> bool,
        is_reversed: impl Fn(f64) -> bool,
    ) -> usize {
        let mut end = start;
        for position in start..self.reachability.len() - 1 {
            if is_steep(self.compute_ratio(position)) {
                end = position;
            } else if is_reversed(self.compute_ratio(position)) || position - end > self.min_samples {
                break;
            }
        }
        end
    }

    /// Returns the cluster from `down_area` to the steep up area `up_start..=up_end`, if they form one.
    fn build_cluster(
        &self,
        down_area: &SteepDownArea,
        up_start: usize,
        up_end: usize,
    ) -> Option<RangeInclusive<usize>> {
        let reachability = &self.reachability;
        let (left, right) = (reachability[down_area.start], reachability[up_end + 1]);
        if right * self.xi_complement < down_area.max_in_between {
            return None;
        }
        // The boundary with the higher reachability is trimmed to the reachability of the other.
        let (mut start, mut end) = (down_area.start, up_end);
        if left * self.xi_complement >= right {
            let trimmed = (start..down_area.end).find(|&position| reachability[position + 1] <= right);
            start = trimmed.unwrap_or(down_area.end);
        } else if right * self.xi_complement >= left {
            let trimmed = (up_start + 1..=up_end).rfind(|&position| reachability[position - 1] <= left);
            end = trimmed.unwrap_or(up_start);
        }
        if let Some(predecessors) = &self.predecessor_positions {
            end = (up_start..=end).rfind(|&position| {
                reachability[start] > reachability[position]
                    || predecessors[position].is_some_and(|predecessor| predecessor >= start)
            })?;
        }
        (end + 1 - start >= self.min_cluster_size).then_some(start..=end)
    }
}
