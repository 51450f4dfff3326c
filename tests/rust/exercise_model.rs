//! The body of the model file fuzz target, shared by `fuzz/src/load.rs` and `model_files.rs`.

use rhdb::{BranchGraph, Branches, Center, Clustering, Control, DbscanClusters, Points};

/// Loads `bytes`, calls every query on the model, and returns whether it loaded. Nothing may panic.
/// The checksum is recomputed first, since it would otherwise reject nearly every mutated input.
pub fn exercise_model(bytes: &[u8]) -> bool {
    let (mut bytes, control) = (bytes.to_vec(), Control::new());
    if let Some((content, checksum)) = bytes.split_last_chunk_mut() {
        *checksum = crc32fast::hash(content).to_le_bytes();
    }
    if let Ok(clusters) = DbscanClusters::from_bytes(&bytes, &control) {
        exercise_clusters(&clusters, &control);
        return true;
    }
    let Ok(model) = Clustering::from_bytes(&bytes, &control) else { return false };
    let row_count = model.labels().len();
    assert_eq!(model.spanning_tree().linkage().len(), row_count - 1);
    assert_eq!(model.cut(1.0, 2).expect("the parameters are valid").len(), row_count);
    exercise_clusters(&model.cut_clusters(1.0, 2).expect("the parameters are valid"), &control);
    assert_eq!(model.exemplars().len(), model.persistence().len());
    assert_eq!(model.condensed_tree().selected.len(), model.n_clusters());
    assert_eq!(model.outlier_scores().len(), model.probabilities().len());
    let _ = (model.centroids(&control), model.medoids(&control), model.query_fitted().membership());
    for graph in [BranchGraph::Full, BranchGraph::Core] {
        if let Ok(branches) = model.detect_branches().branch_detection_method(graph).run() {
            let reloaded =
                Branches::from_bytes(&branches.to_bytes().expect("branches can be saved"), &control);
            assert_eq!(reloaded.expect("saved branches load").fitted().labels, branches.fitted().labels);
        }
    }
    // One of these column counts matches, whether the model takes feature vectors or distances.
    for column_count in [1, 2, 3, 4, row_count] {
        let values: Vec<f64> = (0..3 * column_count).map(|index| (index % 7) as f64 / 5.0).collect();
        let query = model.query(Points::new(&values, column_count).expect("the shape is valid"));
        let _ = (query.top_membership(2), query.assign_noise(true).predict());
        let _ = model.insert_rows(Points::new(&values, column_count).expect("the shape is valid"));
    }
    let reloaded = Clustering::from_bytes(&model.to_bytes().expect("a model can be saved"), &control);
    assert_eq!(reloaded.expect("a saved model loads").labels(), model.labels());
    true
}

fn exercise_clusters(clusters: &DbscanClusters, control: &Control) {
    assert_eq!(clusters.sizes().len(), clusters.n_clusters);
    let _ = [Center::Centroid, Center::Medoid].map(|center| clusters.summarize_clusters(center, control));
    for column_count in [1, 2, 3, 4, clusters.labels.len()] {
        let values: Vec<f64> = (0..3 * column_count).map(|index| (index % 7) as f64 / 5.0).collect();
        let queries = Points::new(&values, column_count).expect("the shape is valid");
        let _ = clusters.predict_nearest(queries, control);
    }
    let reloaded = DbscanClusters::from_bytes(&clusters.to_bytes().expect("a result can be saved"), control);
    assert_eq!(&reloaded.expect("a saved result loads"), clusters);
}
