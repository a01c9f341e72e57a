//! Cuts a session's conversation into the passages that are embedded. Tool activity is left out,
//! because it is many times longer and is found by its exact words.
//!
//! A passage depends only on what comes before it, so a session that grows keeps its vectors.

use std::collections::HashSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::prose::{self, Sentence};
use crate::history::History;
use crate::index::{MessagePosition, SessionRow, full_text};
use crate::model::Role;

/// Short messages are joined, and long ones split, into passages of up to this size.
const PASSAGE_BYTES: usize = 560;
/// The model reads at most this much of a passage. Few passages are longer.
pub const MAX_PASSAGE_TOKENS: usize = 192;
/// Only this much of a message's prose is embedded, so that a pasted document costs little.
const MAX_MESSAGE_BYTES: usize = 3400;
// A person remembers their own words best, so the start of a prompt is also embedded by itself.
const MIN_PROMPT_BYTES: usize = 40;
const MAX_PROMPT_BYTES: usize = 280;

/// Where the text of a passage is in its session.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PassageLocation {
    turn: usize,
    message: usize,
    /// The byte offset in the message's [`full_text`].
    pub offset: usize,
}

impl PassageLocation {
    fn new(position: MessagePosition, offset: usize) -> Self {
        Self {
            turn: position.turn,
            message: position.message,
            offset,
        }
    }

    pub fn position(self) -> MessagePosition {
        MessagePosition {
            turn: self.turn,
            message: self.message,
        }
    }
}

/// Text that is embedded as one vector.
pub struct Passage {
    pub text: String,
    /// The start of the message that gave the passage most of its text.
    pub location: PassageLocation,
}

/// All the text of a session that is embedded.
pub struct SessionPassages {
    pub title: String,
    /// The whole conversation, in order.
    pub conversation: Vec<Passage>,
    /// The start of each prompt that is not already a passage by itself.
    pub prompts: Vec<Passage>,
}

impl SessionPassages {
    pub fn passages(&self) -> impl Iterator<Item = &Passage> {
        self.conversation.iter().chain(&self.prompts)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let passages = self.passages().map(|passage| passage.text.as_str());
        passages.chain([self.title.as_str()])
    }
}

/// Returns a session's passages. As in a search by words, the turns that a fork has inherited are
/// found in its parent.
pub fn session_passages(history: &History, row: &SessionRow) -> Result<SessionPassages> {
    let stored = history.open_session(row)?;
    let has_parent = history.has_parent(row);
    let mut cutter = PassageCutter::default();
    let mut prompts = Vec::new();
    for (number, turn) in stored.turns()?.iter().enumerate() {
        if turn.flags.is_inherited && has_parent {
            continue;
        }
        for (position, message) in stored.conversation_messages(turn)? {
            if !message.is_error {
                let position = MessagePosition {
                    turn: number,
                    message: position,
                };
                let text = full_text(&message);
                cutter.add_message(&text, message.role, position);
                if message.role == Role::User {
                    prompts.extend(prompt_passage(&text, position));
                }
            }
        }
    }
    let whole_passages: HashSet<_> = cutter
        .passages
        .iter()
        .map(|passage| &passage.text)
        .collect();
    prompts.retain(|prompt| !whole_passages.contains(&prompt.text));
    Ok(SessionPassages {
        title: prose::plain_words(&row.title),
        conversation: cutter.passages,
        prompts,
    })
}

fn prompt_passage(prompt: &str, position: MessagePosition) -> Option<Passage> {
    let mut text = String::new();
    for sentence in prose::sentences(prompt) {
        text.extend([if text.is_empty() { "" } else { " " }, &sentence.text]);
        if text.len() >= MAX_PROMPT_BYTES {
            break;
        }
    }
    text.truncate(text.floor_char_boundary(MAX_PROMPT_BYTES));
    let location = PassageLocation::new(position, 0);
    (text.len() >= MIN_PROMPT_BYTES).then_some(Passage { text, location })
}

#[derive(Default)]
struct PassageCutter {
    passages: Vec<Passage>,
    /// How many bytes of the last passage come from the message that its location names.
    located_bytes: usize,
}

impl PassageCutter {
    fn add_message(&mut self, text: &str, role: Role, position: MessagePosition) {
        // A prompt often changes the subject, so it joins only a passage that is still short.
        let mut must_start_passage = role == Role::User && self.last_length() >= PASSAGE_BYTES / 2;
        let mut message_bytes = 0;
        // This message's share of the last passage: where it starts, and its size.
        let (mut share_offset, mut share_bytes) = (0, 0);
        for Sentence { offset, text } in prose::sentences(text) {
            message_bytes += text.len();
            if message_bytes > MAX_MESSAGE_BYTES {
                break;
            }
            must_start_passage |= self.last_length() + text.len() > PASSAGE_BYTES;
            if must_start_passage || share_bytes == 0 {
                (share_offset, share_bytes) = (offset, 0);
            }
            share_bytes += text.len();
            let location = PassageLocation::new(position, share_offset);
            match self.passages.last_mut() {
                Some(last) if !must_start_passage => {
                    last.text.extend([" ", &text]);
                    if share_bytes > self.located_bytes {
                        (last.location, self.located_bytes) = (location, share_bytes);
                    }
                }
                _ => {
                    self.passages.push(Passage { text, location });
                    self.located_bytes = share_bytes;
                }
            }
            must_start_passage = false;
        }
    }

    fn last_length(&self) -> usize {
        self.passages.last().map_or(0, |last| last.text.len())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn cut(messages: &[String]) -> Vec<String> {
        let mut cutter = PassageCutter::default();
        for (turn, text) in messages.iter().enumerate() {
            let role = [Role::User, Role::Assistant][turn % 2];
            cutter.add_message(text, role, MessagePosition { turn, message: 0 });
        }
        Vec::from_iter(cutter.passages.into_iter().map(|passage| passage.text))
    }

    proptest! {
        #![proptest_config(crate::seeded(50))]

        #[test]
        fn a_new_message_changes_at_most_the_last_passage(
            messages in prop::collection::vec("([a-z]{1,9}[ .\n] ?){0,200}", 1..8)
        ) {
            let before = cut(&messages[..messages.len() - 1]);
            let after = cut(&messages);
            prop_assert!(after.starts_with(&before[..before.len().saturating_sub(1)]));
            prop_assert!(after.iter().all(|text| text.len() <= PASSAGE_BYTES + 1));
        }
    }
}
