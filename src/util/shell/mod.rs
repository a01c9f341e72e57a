//! What can be told from a recorded command and its output, for any agent.

mod command;
mod errors;

pub use command::{bare_command, is_git_commit, is_inspection};
pub use errors::error_lines;

/// Stands for a text in the index.
pub fn short_hash(text: &str) -> u32 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32
}
