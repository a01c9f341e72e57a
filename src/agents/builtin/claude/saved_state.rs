//! The state that the transcript reader saves, so that a later snapshot can continue in mid-file.

use std::collections::VecDeque;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::TokenUsage;

/// The reader's state between two records. Each `u64` is the hash of an id or of a text. It is
/// cached with postcard, which relies on the order of the fields.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedState {
    /// The latest record that had a uuid.
    pub last_record: u64,
    /// The reply that `counted_usage` belongs to.
    pub current_reply: u64,
    /// The tokens of that reply that have been counted. Each of its records repeats its usage.
    pub counted_usage: TokenUsage,
    /// The user has named the session, so generated titles are ignored.
    pub has_custom_title: bool,
    /// The last prompt that was delivered in mid-turn. Newer releases record such a prompt twice:
    /// when it leaves the queue, and as an attachment.
    pub last_mid_turn_prompt: u64,
    /// The prompts that were typed while the agent was busy, oldest first.
    pub queued_prompts: VecDeque<UnsavedText>,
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

/// Text that is left out of the saved state, which must hold none of the conversation. It is `None`
/// after loading, and a reader that then needs it asks for a full read.
pub struct UnsavedText(pub Option<String>);

// These are written by hand, because serde ignores `skip` on the only field of a tuple struct.
impl Serialize for UnsavedText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_unit()
    }
}

impl<'de> Deserialize<'de> for UnsavedText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <()>::deserialize(deserializer).map(|()| Self(None))
    }
}
