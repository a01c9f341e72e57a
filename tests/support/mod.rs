//! Shared helpers: a temporary home to run `deja` in, and builders for the agents' files.

mod history;
mod home;
pub mod mock_hub;
mod output;
mod recording;
mod remote;
mod sessions;
pub mod terminal;
pub mod tiny_model;

pub use history::{items, text};
pub use home::{DEJA, Home};
pub use output::Output;
pub use recording::Recording;
pub use remote::Remote;
pub use sessions::{Claude, Kimi, SessionBuilder};

/// An empty list, to compare a list of ids with.
pub const NONE: [&str; 0] = [];

/// Returns a proptest config that tries the same cases on every run. A failing case is not shrunk,
/// because each case runs whole processes.
pub fn seeded_proptest_config(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Default::default()
    }
}

/// Returns random words that hardly compress, and are the same for the same seed.
pub fn noise(seed: usize, bytes: usize) -> String {
    let mut letters = vec![0; bytes];
    let mut hasher = blake3::Hasher::new();
    hasher.update(&seed.to_le_bytes());
    hasher.finalize_xof().fill(&mut letters);
    let letter = |byte: &u8| char::from(b"abcdefghijklmnopqrstuvwxyz      "[*byte as usize % 32]);
    letters.iter().map(letter).collect()
}
