//! The coding agents that deja knows. Each is an [`Agent`]: where its stores are, which format
//! they have, how it is wired to deja and how it resumes. No code outside this module names one.
//!
//! Imports point down this list:
//!
//! - `settings` matches the names in the user's settings to agents.
//! - `registry` lists the agents, and finds one by name.
//! - `builtin` has the definition and the reader of each agent.
//! - `kit` has the parsers that several readers share.
//! - `api` has the traits and types that readers implement and the rest of deja calls.

mod api;
mod builtin;
mod kit;
mod registry;
mod settings;

pub use api::{
    Agent, Event, Evidence, Extent, Framing, ListedSession, Reader, Resumer, SideFileKind, Source,
    cache_project_folders, expand_variable, file_stamp, hash_id, lines, new_extract, wiring,
};
#[cfg(test)]
pub use api::{Discovery, Extract, Format};
pub use api::{FoundMemoryFile, MemoryOwner, ProjectFolders, WatchedPath};
pub use api::{Thought, thought_in_line, thoughts_in_record};
pub use kit::json_repair::repair_json;
pub use kit::speaker::typed_part as typed_prompt;
pub use kit::time::LenientTime;
pub use kit::tool_calls::call_message as tool_call;
pub use registry::{all, find, hook_dialect, worktree_folders};
pub use settings::resolve_agent_names;
