//! The output formats that several commands share.

pub mod answers;
pub mod file;
pub mod json;
pub mod outline;
pub mod progress;
pub mod recalls;
pub mod recap;
pub mod reports;
pub mod sessions;
pub mod styles;
pub mod table;
pub mod transcript;
