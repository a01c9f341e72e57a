//! A temporary home to run `deja` in, and the agents' files to put there.

mod history;
mod home;
mod machines;
mod output;
mod recording;
mod sessions;
pub mod terminal;

pub use history::{items, text};
pub use home::{DEJA, Home};
pub use machines::Remote;
pub use output::Output;
pub use recording::Recording;
pub use sessions::{Claude, Kimi, Session};

pub const NONE: [&str; 0] = [];

/// The same cases on every run. A case runs whole processes, so a failing one is not shrunk.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Default::default()
    }
}

/// Words that hardly compress, and are the same for the same seed.
pub fn noise(seed: usize, bytes: usize) -> String {
    let mut letters = vec![0; bytes];
    let mut hasher = blake3::Hasher::new();
    hasher.update(&seed.to_le_bytes());
    hasher.finalize_xof().fill(&mut letters);
    let letter = |byte: &u8| char::from(b"abcdefghijklmnopqrstuvwxyz      "[*byte as usize % 32]);
    letters.iter().map(letter).collect()
}
