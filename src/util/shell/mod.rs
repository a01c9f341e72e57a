//! What can be told from a recorded command and its output, for any agent.

mod command;
mod errors;

pub use command::{core, is_commit, only_looks};
pub use errors::complaints;

/// Stands for a text in the index.
pub fn digest(text: &str) -> u32 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32
}
