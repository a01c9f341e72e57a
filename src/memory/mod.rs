//! Lists the archived memory and plan files, reads their versions, and puts them back where their
//! agent looks for them. `snapshot` archives them.

mod destination;
mod files;
mod restore;

pub use files::{ArchivedFile, FileVersion, find_file, list_files};
pub use restore::{RestoreOptions, RestoreOutcome, RestoreResult, restore_files};
