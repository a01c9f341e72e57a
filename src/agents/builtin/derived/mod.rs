//! Agents that write another agent's format, in another place or with small differences. Each file
//! holds the agents that derive from one format.

pub mod claude;
mod deduplicate;
mod format;
pub mod kimi;
pub mod opencode;
pub mod pi;
pub mod qwen;
pub mod trae;
