//! Presentation logic that the command line, the terminal UI and the web pages share: session
//! listings, transcripts as steps, diffs and statistics.

mod completion;
pub mod diff;
mod family;
mod labels;
mod listing;
pub mod stats;
mod step;

pub use family::{SessionFamily, SubagentTask};
pub use labels::{agent_name, snippet_label, turn_flag_labels};
pub use listing::{ListingEntry, SessionListing, distinct_values, find_sessions};
pub use step::{TranscriptPart, TranscriptStep, strip_ansi_colours};
