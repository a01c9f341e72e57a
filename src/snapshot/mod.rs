//! Takes snapshots, which copy what is new in the agents' stores into the archive.
//!
//! `scan` finds the sources, `run` picks those that have changed, `capture` turns each one into a
//! new version of its session, and `batch` commits those versions. `read_state` remembers how far
//! each source was read.

mod accounting;
mod batch;
mod capture;
mod capture_result;
mod checkpoint;
mod choose_projects;
mod copied_messages;
mod directories;
mod document;
mod drift;
mod facts;
mod fork_candidates;
mod git_output;
mod importer;
mod input;
mod joined_chunks;
mod left_out;
mod link_forks;
mod link_worktrees;
mod listing;
mod memory_files;
mod memory_owner;
mod memory_version;
mod merge;
mod namesakes;
mod native_file;
mod problems;
mod read_pass;
mod read_state;
mod reader_upgrade;
mod record_tally;
mod replay;
mod report;
mod reread;
mod restore_facts;
mod run;
mod scan;
mod side_files;
mod skipped_turns;
mod stale_copies;
mod stand_ins;
mod standalone;
mod stream_survey;
#[cfg(test)]
mod tests;
mod turn_builder;
pub mod unattended;
mod unmarked_forks;
mod watch_list;

pub use accounting::{
    AgentAccount, UNKNOWN_FILES_ADVICE, UNKNOWN_RECORDS_ADVICE, agent_accounts,
    take_new_unknown_warnings,
};
pub use fork_candidates::purge_fork_candidates;
pub use importer::{ImportedSession, SessionImporter};
pub use left_out::left_out_sessions;
pub use memory_version::{
    MemoryFileContent, is_same_memory_text, read_memory_file, redact_memory_text,
};
pub use problems::{FORMAT_DRIFT_ADVICE, known_problems};
pub use read_state::LeftOutSessions;
pub use read_state::{follow_compaction, purge_read_state};
pub use replay::{ReplayedRecord, replay_log};
pub use report::SnapshotReport;
pub use reread::source_from_archive;
pub use run::take_snapshot;
pub use scan::StoreScan;
pub use stand_ins::is_stand_in_for_reclaimed_log;
pub use standalone::{count_messages_by_turn, recapture_sessions};
pub use unmarked_forks::{UnmarkedFork, find_unmarked_forks, parents_of_forks};
