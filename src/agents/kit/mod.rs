//! Parsers and helpers that the readers of several agents share.

pub mod blocks;
pub mod chat;
pub mod content;
pub mod database;
mod diff_command;
pub mod exec_tool;
pub mod exit_status;
pub mod function_call;
pub mod google_parts;
pub mod json_repair;
pub mod json_value;
pub mod lenient_serde;
pub mod lineage;
pub mod markup;
pub mod metadata_file;
pub mod mixed_stores;
pub mod patch;
pub mod paths;
mod revised_database;
pub mod shell_patch;
pub mod speaker;
pub mod sqlite;
pub mod time;
pub mod tool_calls;
pub mod tool_result;
pub mod usage;
pub mod vscode;
