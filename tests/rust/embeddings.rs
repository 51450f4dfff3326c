//! Graph layouts and the clustering of embeddings through the public API.

use rhdb::{ClusterEmbeddings, Clustering, Control, Error, GraphLayout, Points, Result};

const COLUMN_COUNT: usize = 16;

/// Three groups of 100 rows, each near one axis.
fn make_values() -> Vec<f32> {
    let make_value = |index: usize| {
        (index * index % 9973) as f32 / 99_730.0 + f32::from(index % COLUMN_COUNT == index / 1600)
    };
    (0..300 * COLUMN_COUNT).map(make_value).collect()
}

#[test]
fn loaded_clustering_predicts_the_groups() -> Result<()> {
    let values = make_values();
    let clustering =
        ClusterEmbeddings::new().min_cluster_size(60).fit(Points::new(&values, COLUMN_COUNT)?)?;
    assert_eq!(clustering.sizes(), [100; 3]);
    assert!(clustering.labels().chunks(100).all(|group| group.iter().all(|&label| label == group[0])));
    let loaded = Clustering::from_bytes(&clustering.to_bytes()?, &Control::new())?;
    assert_eq!(loaded.predict(Points::new(&values, COLUMN_COUNT)?)?.labels, clustering.labels());
    Ok(())
}

#[test]
fn layout_does_not_depend_on_row_order() -> Result<()> {
    let reverse_rows = |values: &[f32], width| values.rchunks(width).flatten().copied().collect::<Vec<_>>();
    let (values, options) = (make_values(), GraphLayout::new().n_components(2));
    let layout = options.fit(Points::new(&values, COLUMN_COUNT)?)?;
    let reversed = options.fit(Points::new(&reverse_rows(&values, COLUMN_COUNT), COLUMN_COUNT)?)?;
    assert_eq!(reverse_rows(reversed.coordinates(), 2), layout.coordinates());
    Ok(())
}

#[test]
fn cancelled_layout_is_an_error() -> Result<()> {
    let control = Control::new();
    control.cancel();
    let result = GraphLayout::new().control(control).fit(Points::new(&make_values(), COLUMN_COUNT)?);
    assert!(matches!(result, Err(Error::Cancelled)));
    Ok(())
}
