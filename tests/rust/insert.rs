//! Insertion and label matching through the public API.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rhdb::{Algorithm, Control, Error, EventKind, Hdbscan, LabelMatch, Points, Result};

/// Three groups of 200 distinct values, interleaved.
fn make_values() -> Vec<f64> {
    (0..600).map(|index| f64::from(index % 3 * 1000 + index * 7 % 200)).collect()
}

#[test]
fn insertion_can_be_cancelled_at_every_step() -> Result<()> {
    let (values, hdbscan) = (make_values(), Hdbscan::new().min_cluster_size(150).min_samples(3));
    let first = hdbscan.clone().algorithm(Algorithm::Brute).fit(Points::new(&values[..595], 1)?)?;
    let (new_rows, saved_bytes) = (Points::new(&values[595..], 1)?, first.to_bytes()?);
    for last_step in 0.. {
        let (handle, step_count) = (Arc::new(OnceLock::<Control>::new()), AtomicUsize::new(0));
        let weak_handle = Arc::downgrade(&handle);
        let control = handle.get_or_init(|| {
            Control::with_progress(move |_| {
                if step_count.fetch_add(1, Relaxed) == last_step {
                    weak_handle.upgrade().iter().filter_map(|handle| handle.get()).for_each(Control::cancel);
                }
            })
        });
        match first.prepare_insertion(new_rows).control(control.clone()).run() {
            Err(Error::Cancelled) => assert_eq!(first.to_bytes()?, saved_bytes),
            result => {
                assert!(last_step > 3);
                assert_eq!(result?.probabilities(), hdbscan.fit(Points::new(&values, 1)?)?.probabilities());
                break;
            }
        }
    }
    Ok(())
}

#[test]
fn keyed_match_survives_saving() -> Result<()> {
    let (values, keys) = (make_values(), (0..600).collect::<Vec<u128>>());
    let hdbscan = Hdbscan::new().min_cluster_size(150).min_samples(3);
    let first = LabelMatch::new(&hdbscan.fit(Points::new(&values[..599], 1)?)?, Some(&keys[..599]))?;
    let bytes = first.to_bytes()?;
    assert_eq!(LabelMatch::from_bytes(&bytes)?, first);
    assert!(LabelMatch::from_bytes(&bytes[..bytes.len() - 1]).is_err());

    let second = hdbscan.fit(Points::new(&values[1..], 1)?)?.match_labels(&first, Some(&keys[1..]))?;
    assert_eq!(second.labels()[..598], first.labels()[1..]);
    assert_eq!(second.events().iter().map(|event| event.kind).collect::<Vec<_>>(), [EventKind::Continued; 3]);
    Ok(())
}
