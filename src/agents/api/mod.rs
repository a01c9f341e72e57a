//! The traits and types that an agent implements, and that the rest of deja calls.

pub mod discovery;
pub mod events;
pub mod format;
pub mod source;
pub mod store_paths;
pub mod wiring;
