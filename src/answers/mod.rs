//! The commands that answer a question directly, where a search would only find the conversation:
//! `blame`, `files`, `fix`, `friction`, `how` and `restore`.

mod answer;
pub mod blame;
mod files;
mod fix;
mod fix_attempt;
mod fix_rerun;
mod friction;
mod how;
mod message_finder;
pub mod restore;
mod target_file;

pub use answer::Answer;
pub use files::files_for_topic;
pub use fix::past_fixes;
pub use friction::recurring_errors;
pub use how::working_commands;
pub use target_file::TargetFile;
