//! deja keeps the history of coding agents. Its interface is the command line, which [`run`] is.

mod answers;
mod archive;
mod browse;
mod cli;
mod config;
mod deja;
mod doctor;
mod env;
mod export;
mod files;
mod forget;
mod freshness;
mod harness;
mod history;
mod hook;
mod import;
mod index;
mod install;
mod loopback;
mod mcp;
#[cfg(feature = "minimax")]
mod minimax;
mod model;
mod notes;
mod platform;
mod policy;
mod privacy;
mod progress;
mod project;
mod recall;
mod redact;
mod repair;
mod resume;
mod search;
mod shell;
mod snapshot;
mod stats;
mod sync;
mod text;
mod tui;
mod web;
mod when;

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
