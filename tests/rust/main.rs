//! Integration tests of the public Rust API, in one binary.

mod density;
mod embeddings;
mod hdbscan;
mod insert;
mod model_files;
mod neighbors;
