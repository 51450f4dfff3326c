//! HDBSCAN, prediction, a saved model and OPTICS, from Rust: `cargo run --release --example cluster`.

use rhdb::{Clustering, Control, Hdbscan, Optics, Points};

fn main() -> rhdb::Result<()> {
    // Three disks of different sizes, each filled by a Fermat spiral, in row-major order.
    let mut values = Vec::new();
    for (x, y, row_count) in [(0.0, 0.0, 3000), (200.0, 0.0, 2000), (100.0, 150.0, 1000)] {
        for index in 0..row_count {
            let (radius, angle) = (f64::from(index).sqrt(), f64::from(index) * 2.399_963);
            values.extend([x + radius * angle.cos(), y + radius * angle.sin()]);
        }
    }
    let points = Points::new(&values, 2)?;

    let clustering = Hdbscan::new().min_cluster_size(600).min_samples(10).fit(points)?;
    println!("HDBSCAN found {} clusters with the {} engine", clustering.n_clusters(), clustering.algorithm());
    assert_eq!(clustering.n_clusters(), 3);

    let restored = Clustering::from_bytes(&clustering.to_bytes()?, &Control::new())?;
    let prediction = restored.predict(Points::new(&[199.0, 3.0, 900.0, 900.0], 2)?)?;
    println!("two new rows get the labels {:?}", prediction.labels);
    assert_eq!(prediction.labels, [1, -1]);

    let labels = Optics::new().min_samples(10_usize).fit(points)?.cut(5.0)?;
    println!("OPTICS, cut at 5, has labels up to {:?}", labels.iter().max());
    assert_eq!(labels.iter().max(), Some(&2));
    Ok(())
}
