//! Notes that the user or an agent saves. Each is archived as a session of the agent `deja`, so it
//! is synced, searched and forgotten like any other. Every change to a note adds a turn.

mod entry;
mod legacy;
mod merge_copies;
mod promote;
mod question;
mod save;
mod writer;

pub use entry::NOTE_AGENT;
pub use legacy::import_legacy_notes;
pub use merge_copies::merge_diverged_notes;
pub use promote::{PromotedNote, Promotion, promote};
pub use question::is_question;
pub use save::remember;
