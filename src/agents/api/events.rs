//! What a reader says about a log. Readers know nothing of git or of the index.

use jiff::Timestamp;

use crate::model::{Message, Role, SessionKind, TokenUsage};

#[derive(Debug, PartialEq)]
pub enum Event {
    /// Opens a turn, with the agent's own id for it if there is one.
    TurnStarted(Option<String>),
    Message(Message),
    /// More text for the reply that is being written.
    ReplyContinued(String),
    /// That reply is whole.
    ReplyEnded,
    /// Sets the flag on a turn, counted from the first one that this reader opened.
    TurnUndone(usize, bool),
    /// Every turn so far is a copy of the parent's.
    TurnsInherited,
    Parent(SessionKind, String),
    Title(String),
    Directory(String),
    Branch(String),
    Started(Timestamp),
    Updated(Timestamp),
    Usage(String, TokenUsage),
    /// A reader that began midway has met a record that refers to what came before.
    NeedsFullRead,
}

impl Event {
    /// None if there are no words.
    pub fn text_message(
        role: Role,
        text: impl Into<String>,
        time: Option<Timestamp>,
    ) -> Option<Self> {
        let message = Message::new(role, text, time);
        (!message.text.trim().is_empty()).then_some(Self::Message(message))
    }

    /// Opens a turn with what a person typed, if there are words.
    pub fn prompt(key: Option<String>, text: &str, time: Option<Timestamp>) -> Vec<Self> {
        let said = Self::text_message(Role::User, text, time);
        said.map_or_else(Vec::new, |said| vec![Self::TurnStarted(key), said])
    }

    /// None if there are no words.
    pub fn reply(text: String, partial: bool, time: Option<Timestamp>) -> Option<Self> {
        let message = Message {
            is_partial: partial,
            ..Message::new(Role::Assistant, text, time)
        };
        (!message.text.trim().is_empty()).then_some(Self::Message(message))
    }
}

pub trait Reader {
    /// Takes one record. When it fails, it must have changed and reported nothing.
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()>;

    /// Writes what a new reader needs in order to go on from here. It is called before every
    /// record and lands in the cache, so it must be small and hold no text.
    fn save_state(&self, _out: &mut Vec<u8>) -> postcard::Result<()> {
        Ok(())
    }

    /// Reports what it has held back, once there are no more records.
    fn finish(&mut self, _events: &mut Vec<Event>) {}
}

/// Parses a record in one pass, and forgives one of a type that the reader does not use:
/// those can give any field any shape.
pub fn parse_record<'a, T: serde::Deserialize<'a>>(
    record: &'a str,
    used: &[&str],
) -> serde_json::Result<Option<T>> {
    #[derive(serde::Deserialize)]
    struct Typed {
        #[serde(rename = "type", default)]
        kind: String,
    }
    serde_json::from_str(record).map(Some).or_else(|error| {
        match serde_json::from_str::<Typed>(record) {
            Ok(Typed { kind }) if !used.contains(&kind.as_str()) => Ok(None),
            _ => Err(error),
        }
    })
}

/// Stands for an id in a reader's state.
pub fn hash_id(id: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes())
}
