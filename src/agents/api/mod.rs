//! The traits and types that an agent implements, and that the rest of deja calls.
//! Start with `types.rs`, which defines the central ones.

mod accounting;
mod agent;
mod discovery;
mod events;
mod evidence;
mod extract;
pub mod lines;
mod live_sessions;
mod memory_files;
mod resumer;
mod side_file;
mod source;
mod store_paths;
mod thinking;
mod types;
mod unlisted_files;
mod watch;
pub mod wiring;

pub use accounting::{IgnoreRule, parse_record};
pub use discovery::{file_stamp, path_with_suffix};
pub use events::{AssembledRecord, Event, Reader, hash_id};
pub use evidence::{Evidence, EvidenceGrade};
pub use extract::{Extract, ExtractWriter, new_extract};
pub use lines::LineReader;
pub use memory_files::{FoundMemoryFile, MemoryLocation, MemoryOwner, ProjectFolders};
pub use resumer::Resumer;
pub use side_file::{SideFile, SideFileKind};
pub use store_paths::{GROUP_SEPARATOR, cache_project_folders, expand_variable, first_path};
pub use thinking::{Thought, thought_in_line, thoughts_in_record};
pub use types::{Agent, Discovery, Extent, Format, Framing, ListedSession, Source};
pub use watch::WatchedPath;
