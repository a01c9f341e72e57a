//! The settings that every torture suite receives.

use fastrand::Rng;

/// The random numbers and the size of one suite's run.
pub struct TestRun {
    /// The source of every random choice that `--seed` makes repeatable.
    pub rng: Rng,
    /// Whether `--short` was given.
    pub is_short: bool,
}

impl TestRun {
    /// Chooses between the number of rounds for a short run and that for a full one.
    pub fn rounds(&self, short: usize, full: usize) -> usize {
        if self.is_short { short } else { full }
    }
}
