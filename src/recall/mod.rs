//! Recall: turns history into cited text for an agent, within a byte budget. It serves the hooks,
//! the MCP server, `deja ctx` and `deja handoff`.

mod activity;
mod answers;
mod builder;
mod citation;
mod conclusion;
mod digest;
mod digest_sections;
mod excerpt;
mod exchange;
mod generated_prompt;
mod hit_quote;
mod muted;
mod note_quote;
mod outcome;
mod overview;
mod pinned_notes;
mod reaction;
pub mod recall_log;
mod routine_prompt;
mod routine_words;
mod search_results;
mod section;
mod setback;
mod topic;
mod transcript;

pub use activity::{outline_page, recap_page};
pub use answers::{cite_answers, known_fix};
pub use builder::RecallText;
pub use conclusion::{Conclusion, ConclusionFinder, TurnChoice};
pub use digest::{digest_of_best_match, handoff_prompt, session_digest};
pub use digest_sections::describe_open_item;
pub use muted::MutedSessions;
pub use note_quote::state_change_text;
pub use overview::{pinned_notes_without_room, project_overview};
pub use search_results::{precedents_for_subject, search_page, subject_to_recall};
pub use transcript::transcript_page;
