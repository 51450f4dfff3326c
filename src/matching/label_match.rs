//! [`LabelMatch`]: the persistent ids of one clustering, and all that the next match needs.

use super::events::{ClusterEvent, assign_ids, find_links};
use super::row_keys::{join_keys, sort_keys};
use crate::hdbscan::Clustering;
use crate::util::error::{Error, Result};

/// Persistent ids for the clusters of one [`Clustering`] in a chain. An id is never reused.
///
/// Two clusters are *linked* if they have in common at least half of either one's rows, among the rows that
/// are in both clusterings. In descending order of overlap, a link passes the previous id on unless one of
/// its clusters already has a partner. Rows count once, whatever their weight.
///
/// ```
/// use rhdb::{EventKind, Hdbscan, LabelMatch, Points};
///
/// let first = Hdbscan::new().min_cluster_size(3).fit(Points::new(&[0.0, 1.0, 2.0, 20.0, 21.0, 22.0], 1)?)?;
/// let second = first.insert_rows(Points::new(&[23.0], 1)?)?;
/// assert_eq!(second.labels(), [1, 1, 1, 0, 0, 0, 0]);
/// let matched = second.match_labels(&LabelMatch::new(&first, None)?, None)?;
/// assert_eq!(matched.labels(), [0, 0, 0, 1, 1, 1, 1]);
/// assert!(matched.events().iter().all(|event| event.kind == EventKind::Continued));
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelMatch {
    /// The clustering's own label of each row.
    pub(crate) row_labels: Vec<i32>,
    pub(crate) ids: Vec<i64>,
    pub(crate) next_id: i64,
    /// Each key and its row, in ascending order. Empty if rows are identified by position.
    pub(crate) keys: Vec<(u128, u32)>,
    pub(crate) events: Vec<ClusterEvent>,
}

impl Clustering {
    /// Gives the clusters persistent ids, from their overlap with the clusters of `previous`.
    ///
    /// `keys` identifies each row, so that rows may also be removed or reordered. Without keys, rows are
    /// identified by position, and the previous rows must come first. Use keys for a whole chain, or not at
    /// all.
    pub fn match_labels(&self, previous: &LabelMatch, keys: Option<&[u128]>) -> Result<LabelMatch> {
        let row_labels: Vec<i32> = self.compute_labels().into_iter().map(|label| label as i32).collect();
        previous.check_successor(row_labels.len(), keys.is_some())?;
        let keys = keys.map_or(Ok(Vec::new()), |keys| sort_keys(keys, row_labels.len()))?;
        let get_labels =
            |[previous_row, row]: [usize; 2]| [previous.row_labels[previous_row], row_labels[row]];
        let label_pairs = if keys.is_empty() {
            (0..previous.row_labels.len()).map(|row| get_labels([row, row])).collect()
        } else {
            join_keys(&previous.keys, &keys).map(get_labels).collect()
        };
        let cluster_counts = [previous.ids.len(), self.n_clusters()];
        let sizes =
            [count_rows(&previous.row_labels, cluster_counts[0]), count_rows(&row_labels, cluster_counts[1])];
        let (links, mut next_id) = (find_links(label_pairs, cluster_counts), previous.next_id);
        let (ids, events) = assign_ids(&links, &previous.ids, [&sizes[0], &sizes[1]], &mut next_id);
        Ok(LabelMatch { row_labels, ids, next_id, keys, events })
    }
}

impl LabelMatch {
    /// Starts a chain: every cluster is new, and its id is its label. `keys` is as in
    /// [`Clustering::match_labels`].
    pub fn new(clustering: &Clustering, keys: Option<&[u128]>) -> Result<Self> {
        clustering.match_labels(&Self::default(), keys)
    }

    /// The persistent id of each row's cluster. Other rows keep their negative labels.
    pub fn labels(&self) -> Vec<i64> {
        let get_id = |&label: &i32| usize::try_from(label).map_or(label.into(), |label| self.ids[label]);
        self.row_labels.iter().map(get_id).collect()
    }

    /// The persistent id of each label of the clustering.
    pub fn ids(&self) -> &[i64] {
        &self.ids
    }

    /// The id that the next new cluster will get. Every id of the chain so far is below it.
    pub fn next_id(&self) -> i64 {
        self.next_id
    }

    /// One event for each current cluster and one for each retired id, in order of kind, then of ids.
    pub fn events(&self) -> &[ClusterEvent] {
        &self.events
    }

    /// Checks that the rows of the next clustering can be identified with these.
    fn check_successor(&self, row_count: usize, has_keys: bool) -> Result<()> {
        let previous_count = self.row_labels.len();
        let message = match (!self.keys.is_empty(), has_keys) {
            (true, false) => {
                "the previous rows have keys, but keys is missing. Pass the key of each row".into()
            }
            (false, true) if previous_count > 0 => {
                "keys is given, but the previous rows have none. Start the chain with their keys".into()
            }
            (false, false) if row_count < previous_count => format!(
                "without keys, the {previous_count} previous rows must come first, but there are only {row_count} \
                 rows. Pass keys for both clusterings"
            ),
            _ => return Ok(()),
        };
        Err(Error::Data(message))
    }
}

/// Returns the number of rows with each label that is not negative.
fn count_rows(labels: &[i32], cluster_count: usize) -> Vec<usize> {
    let mut sizes = vec![0; cluster_count];
    labels.iter().filter_map(|&label| usize::try_from(label).ok()).for_each(|label| sizes[label] += 1);
    sizes
}
