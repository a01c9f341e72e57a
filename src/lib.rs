//! deja keeps the history of coding agents. Its interface is the command line, which [`run`] is.

mod agents;
mod answers;
mod app;
mod archive;
mod cli;
mod config;
mod doctor;
mod export;
mod forget;
mod history;
mod hook;
mod import;
mod index;
mod install;
mod mcp;
#[cfg(feature = "minimax")]
mod minimax;
mod model;
mod notes;
mod privacy;
mod project;
mod recall;
mod redact;
mod refresh;
mod repair;
mod resume;
mod search;
mod snapshot;
mod sync;
mod tui;
mod util;
mod view;
mod web;

pub use cli::run;

/// Property tests try the same cases on every run, and leave no files behind.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
