//! The [`Reader`] trait, which turns an agent's records into [`Event`]s.
//! Readers know nothing of git or of the index.

use jiff::Timestamp;

use crate::model::{Message, Role, SessionKind, TokenUsage};

/// One fact about a session, in a form that is the same for every agent.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// A new turn begins. The value is the agent's own id for it, if there is one.
    TurnStarted(Option<String>),
    /// A message is added to the current turn.
    Message(Message),
    /// This text is appended to the reply that is being written.
    ReplyContinued(String),
    /// The reply that was being written is complete.
    ReplyEnded,
    /// A turn is marked as undone (`true`) or as restored (`false`). Turns are numbered from zero,
    /// starting with the first one that this reader opened.
    TurnUndone(usize, bool),
    /// Every turn so far is a copy of one of the parent session's.
    TurnsInherited,
    /// This session is a fork or a subagent of the session with this id.
    Parent(SessionKind, String),
    /// The session has this title, which replaces any earlier one.
    Title(String),
    /// The agent worked in this directory.
    Directory(String),
    /// The agent worked on this git branch.
    Branch(String),
    /// The session's first directory had this git remote, given as a URL.
    Remote(String),
    /// The session's first directory was at the git commit with this full id.
    Commit(String),
    /// The session was created at this time.
    Started(Timestamp),
    /// The session was active at this time.
    Updated(Timestamp),
    /// The named model used these tokens, which are added to the session's total.
    Usage(String, TokenUsage),
    /// This many of the cache writes in the model's last `Usage` went to the one-hour cache, which
    /// costs more.
    OneHourCacheWrite(String, u64),
    /// The log must be read again from its start, because the reader began where the last snapshot
    /// stopped and has met a record that refers to an earlier one.
    NeedsFullRead,
    /// The record, or a part of it, is ignored by the rule with this name.
    Ignored(&'static str),
    /// The record, or a part of it, is of this kind, which the reader does not know.
    Unknown(String),
    /// This version of the agent wrote the record.
    ClientVersion(String),
}

impl Event {
    /// Creates a message event, or `None` if the text is blank.
    pub fn text_message(
        role: Role,
        text: impl Into<String>,
        time: Option<Timestamp>,
    ) -> Option<Self> {
        Self::unless_blank(Message::new(role, text, time))
    }

    /// Creates the events that start a turn with the user's prompt, or none if the text is blank.
    pub fn prompt(key: Option<String>, text: &str, time: Option<Timestamp>) -> Vec<Self> {
        match Self::text_message(Role::User, text, time) {
            Some(message) => vec![Self::TurnStarted(key), message],
            None => Vec::new(),
        }
    }

    /// Creates the event for the assistant's reply, or `None` if the text is blank. A partial reply
    /// is one that was cut short.
    pub fn reply(text: String, is_partial: bool, time: Option<Timestamp>) -> Option<Self> {
        Self::unless_blank(Message {
            is_partial,
            ..Message::new(Role::Assistant, text, time)
        })
    }

    fn unless_blank(message: Message) -> Option<Self> {
        (!message.text.trim().is_empty()).then_some(Self::Message(message))
    }
}

/// Turns the records of one session into events, one record at a time.
pub trait Reader {
    /// Reads one record. If it fails, it must have changed no state and emitted no event.
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()>;

    /// Writes what a new reader needs in order to continue from here. This is called before every
    /// record and the result is cached, so it must be small and hold no text of the conversation.
    fn save_state(&self, _out: &mut Vec<u8>) -> postcard::Result<()> {
        Ok(())
    }

    /// Emits the events that the reader has held back, once there are no more records.
    fn finish(&mut self, _events: &mut Vec<Event>) {}

    /// Says whether a message has been read and not yet emitted. Thinking that is read meanwhile
    /// comes after that message.
    fn holds_message(&self) -> bool {
        false
    }

    /// A reader whose log holds changes to its records returns the finished records here. They
    /// stand in for [`Self::finish`] when deja looks for thinking.
    fn assembled_records(&self) -> Vec<AssembledRecord> {
        Vec::new()
    }
}

/// A record that a reader has put together from several, and the events that it makes of it.
pub struct AssembledRecord {
    pub json: String,
    pub events: Vec<Event>,
}

/// Hashes an id or a text, so that a reader's state can refer to it in eight bytes.
pub fn hash_id(id: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes())
}
