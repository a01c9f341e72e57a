//! Decides what may be archived, shown, recalled and synced. Every way into the archive, out of
//! the index and onto the remote asks [`Exclusions`].
//!
//! `rule` reads a rule, `pattern` matches it, and `canonical` gives the form in which paths are
//! compared. deja's own tombstones are in the archive's catalog.

mod canonical;
mod deleted_worktrees;
mod exclude_file;
mod exclusions;
mod list_file;
mod pattern;
mod rule;
mod rule_set;
pub mod visibility;

pub use canonical::is_absolute;
pub use exclude_file::{ExcludeFile, rule_for_path};
pub use exclusions::{Exclusions, Purpose, SessionOutline};
pub use rule::{Rule, RuleId};
pub use rule_set::RuleSet;
