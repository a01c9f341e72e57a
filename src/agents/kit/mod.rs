//! Parsers and helpers that several agents share.

pub mod blocks;
pub mod chat;
pub mod content;
pub mod database;
pub mod google_parts;
pub mod json_repair;
pub mod lenient_serde;
pub mod lineage;
pub mod lines;
pub mod markup;
pub mod metadata_file;
pub mod mixed_stores;
pub mod patch;
pub mod sqlite;
pub mod time;
pub mod tool_calls;
pub mod tool_result;
pub mod vscode;
