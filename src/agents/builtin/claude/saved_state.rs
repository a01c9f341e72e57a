//! The state that the transcript reader saves, so that a later snapshot can continue in mid-file.

use serde::{Deserialize, Serialize};

use super::queue::PromptQueue;
use super::unsaved_text::UnsavedText;
use crate::model::TokenUsage;

/// The reader's state between two records. Each `u64` is the hash of an id or of a text. It is
/// cached with postcard, which relies on the order of the fields.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedState {
    /// The first record that had a uuid.
    pub first_record: Option<u64>,
    /// The latest record that had a uuid.
    pub last_record: u64,
    /// The reply that `counted_usage` belongs to.
    pub current_reply: u64,
    /// The tokens of that reply that have been counted. Each of its records repeats its usage.
    pub counted_usage: TokenUsage,
    /// The user has named the session, so generated titles are ignored.
    pub has_custom_title: bool,
    /// A turn has started.
    pub has_turn: bool,
    /// The latest time of a message so far, in milliseconds.
    pub latest_time: Option<i64>,
    pub queue: PromptQueue,
    /// The titles whose last record has not been read yet. Most belong to other sessions.
    pub pending_titles: Vec<PendingTitle>,
}

/// A generated title that applies only if a certain record is in this transcript.
#[derive(Serialize, Deserialize)]
pub struct PendingTitle {
    /// The last record of the conversation that the title describes.
    pub leaf_record: u64,
    pub title: UnsavedText,
}
