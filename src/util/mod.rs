//! Small helpers that know nothing about sessions or the archive.

pub mod allocator;
pub mod dates;
pub mod detached;
pub mod env;
pub mod files;
pub mod http;
pub mod loopback;
pub mod markdown;
pub mod panic;
pub mod platform;
pub mod progress;
pub mod sentences;
pub mod shell;
pub mod text;
