//! Presentation logic that the command line, the terminal UI and the web pages share: session
//! listings, transcripts as steps, diffs and statistics.

mod completion;
pub mod diff;
mod family;
mod labels;
mod listing;
mod part;
pub mod stats;
mod step;
mod thinking;

pub use family::{SessionFamily, SubagentTask};
pub use labels::{agent_name, snippet_label, turn_flag_labels};
pub use listing::{ListingEntry, SessionListing, distinct_values, find_sessions};
pub use part::TranscriptPart;
pub use step::{TranscriptStep, strip_ansi_colours};
pub use thinking::Thinking;
