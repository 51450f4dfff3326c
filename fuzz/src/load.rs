//! Fuzzes the model file reader: `cargo +nightly fuzz run load fuzz/corpus/load tests/fixtures`.

#![no_main]

// It lives with the tests because the published crate and the sdist include those, but not this package.
#[path = "../../tests/rust/exercise_model.rs"]
mod exercise_model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise_model::exercise_model(bytes);
});
