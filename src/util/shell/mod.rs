//! Analyses recorded shell commands and their output, whichever agent ran them.

mod command;
mod errors;
mod pipelines;

pub use command::{bare_command, is_git_commit, is_inspection, is_output_filter};
pub use errors::error_lines;
pub use pipelines::{Joiner, Pipeline, split_pipelines, writes_file};

/// Returns the 32-bit hash by which the index identifies a command, a path or an error.
pub fn short_hash(text: &str) -> u32 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32
}
