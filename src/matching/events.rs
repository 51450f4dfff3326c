//! The assignment of earlier ids to clusters, and the events that describe it.

use std::cmp::Reverse;

use rayon::prelude::*;

/// What happened to a cluster between two clusterings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum EventKind {
    /// A cluster keeps the id of a previous one.
    Continued,
    /// A cluster is linked to no previous one, and gets a new id.
    New,
    /// A cluster is linked to a previous one whose id went to another, and gets a new id.
    Split,
    /// A previous cluster is linked to one that keeps another id. Its own id is retired.
    Merged,
    /// A previous cluster is linked to none. Its id is retired.
    Ended,
}

/// One row of [`LabelMatch::events`](crate::LabelMatch::events).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterEvent {
    /// What happened.
    pub kind: EventKind,
    /// The previous cluster's id, or -1 for [`EventKind::New`].
    pub previous_id: i64,
    /// The current cluster's id, or -1 for [`EventKind::Ended`].
    pub id: i64,
    /// The number of rows that the previous cluster had, or 0 if there is none.
    pub previous_size: usize,
    /// The number of rows that the current cluster has, or 0 if there is none.
    pub size: usize,
    /// The number of rows in both clusters.
    pub overlap: usize,
}

/// A previous and a current cluster, by label, and the number of rows in both.
#[derive(Clone, Copy)]
pub(super) struct Link {
    labels: [usize; 2],
    overlap: usize,
}

/// Returns the pairs of clusters whose overlap is at least half of the shared rows of either, in descending
/// order of overlap, then in order of labels. `label_pairs` has the previous and the current label of each
/// shared row.
pub(super) fn find_links(mut label_pairs: Vec<[i32; 2]>, cluster_counts: [usize; 2]) -> Vec<Link> {
    label_pairs.par_sort_unstable();
    let (mut shared_counts, mut links) = (cluster_counts.map(|count| vec![0; count]), Vec::new());
    for group in label_pairs.chunk_by(|a, b| a == b) {
        let labels = group[0].map(|label| usize::try_from(label).ok());
        for (counts, label) in shared_counts.iter_mut().zip(labels) {
            label.inspect(|&label| counts[label] += group.len());
        }
        if let [Some(previous), Some(current)] = labels {
            links.push(Link { labels: [previous, current], overlap: group.len() });
        }
    }
    links.retain(|link| (0..2).any(|side| 2 * link.overlap >= shared_counts[side][link.labels[side]]));
    links.sort_by_key(|link| Reverse(link.overlap));
    links
}

/// Returns the id of each current cluster, and the events in order of kind, then of ids. `sizes` are those of
/// the previous and of the current clusters. New ids are taken from `next_id`, in label order.
pub(super) fn assign_ids(
    links: &[Link],
    previous_ids: &[i64],
    sizes: [&[usize]; 2],
    next_id: &mut i64,
) -> (Vec<i64>, Vec<ClusterEvent>) {
    // For each cluster of both sides: the link that carries its id, and its largest link.
    let mut id_links = sizes.map(|sizes| vec![None; sizes.len()]);
    let mut largest_links = id_links.clone();
    for &link in links {
        let is_free = (0..2).all(|side| id_links[side][link.labels[side]].is_none());
        for (side, label) in link.labels.into_iter().enumerate() {
            largest_links[side][label].get_or_insert(link);
            if is_free {
                id_links[side][label] = Some(link);
            }
        }
    }
    let select_id = |link: &Option<Link>| match link {
        Some(link) => previous_ids[link.labels[0]],
        None => std::mem::replace(next_id, *next_id + 1),
    };
    let ids: Vec<i64> = id_links[1].iter().map(select_id).collect();

    let create_event = |kind, [previous, current]: [Option<usize>; 2], overlap| ClusterEvent {
        kind,
        previous_id: previous.map_or(-1, |label| previous_ids[label]),
        id: current.map_or(-1, |label| ids[label]),
        previous_size: previous.map_or(0, |label| sizes[0][label]),
        size: current.map_or(0, |label| sizes[1][label]),
        overlap,
    };
    let describe_link = |kind, link: Link| create_event(kind, link.labels.map(Some), link.overlap);
    let describe_current = |label: usize| match (id_links[1][label], largest_links[1][label]) {
        (Some(link), _) => describe_link(EventKind::Continued, link),
        (None, Some(link)) => describe_link(EventKind::Split, link),
        (None, None) => create_event(EventKind::New, [None, Some(label)], 0),
    };
    let describe_retired = |label: usize| match largest_links[0][label] {
        Some(link) => describe_link(EventKind::Merged, link),
        None => create_event(EventKind::Ended, [Some(label), None], 0),
    };
    let retired_labels = (0..previous_ids.len()).filter(|&label| id_links[0][label].is_none());
    let mut events: Vec<_> =
        (0..ids.len()).map(describe_current).chain(retired_labels.map(describe_retired)).collect();
    events.sort_by_key(|event| (event.kind, event.previous_id, event.id));
    (ids, events)
}
