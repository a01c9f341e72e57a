use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Note, UnknownFields, is_default};

/// Names a session everywhere, written `<harness>:<id>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionKey {
    #[serde(rename = "harness")]
    pub agent: String,
    pub id: String,
}

impl SessionKey {
    pub fn new(harness: impl Into<String>, id: impl Into<String>) -> Self {
        Self {
            agent: harness.into(),
            id: id.into(),
        }
    }

    /// The session that an id of the form `<session>:<agent>` is part of.
    pub fn owning_session(&self) -> Option<Self> {
        let (session, _) = self.id.split_once(':')?;
        Some(Self::new(&self.agent, session))
    }

    /// The id without a constant lead such as `session_`, which tells no two sessions apart.
    pub fn id_without_prefix(&self) -> &str {
        match self.id.split_once(['_', '-']) {
            Some((lead, rest)) if rest.len() >= 16 && is_non_hex_word(lead) => rest,
            _ => &self.id,
        }
    }
}

/// Tells `session` from the first group of a UUID, which can be all letters too.
fn is_non_hex_word(text: &str) -> bool {
    text.bytes().all(|b| b.is_ascii_alphabetic()) && !text.bytes().all(|b| b.is_ascii_hexdigit())
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.agent, self.id)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionKind {
    #[default]
    Main,
    Fork,
    Subagent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenUsage {
    /// Input that no cache served.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl TokenUsage {
    /// From a count of input that includes what the cache read and wrote.
    pub fn from_total_input(input: u64, cache_read: u64, cache_write: u64) -> Self {
        Self {
            input: input.saturating_sub(cache_read.saturating_add(cache_write)),
            output: 0,
            cache_read,
            cache_write,
        }
    }

    pub fn combine(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            input: join(self.input, other.input),
            output: join(self.output, other.output),
            cache_read: join(self.cache_read, other.cache_read),
            cache_write: join(self.cache_write, other.cache_write),
        }
    }
}

/// All that is known of a session besides its turns. Fields that change with every turn come
/// last, which keeps the deltas between its versions small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    #[serde(rename = "harness")]
    pub agent: String,
    pub id: String,
    pub kind: SessionKind,
    /// The id of the session that this one was forked or started from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<String>,
    /// The parent's agent, if that is another.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "parent_harness")]
    pub parent_agent: Option<String>,
    /// The title given in the agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: Option<String>,
    /// The opening of its first own prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headline: Option<String>,
    /// Where it worked; the first is where it started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directories: Vec<String>,
    /// The git branches that it worked on, in order of first use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branches: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<Note>,
    pub machine: String,
    /// The agent's log file on that machine.
    pub path: String,
    pub started: Timestamp,
    pub updated: Timestamp,
    /// By model, without what a fork inherited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens: BTreeMap<String, TokenUsage>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Session {
    pub const MAX_TITLE_LENGTH: usize = 200;

    pub fn new(key: SessionKey, machine: String, time: Timestamp) -> Self {
        Self {
            agent: key.agent,
            id: key.id,
            kind: SessionKind::Main,
            parent: None,
            parent_agent: None,
            title: None,
            headline: None,
            directories: Vec::new(),
            branches: Vec::new(),
            note: None,
            machine,
            path: String::new(),
            started: time,
            updated: time,
            tokens: BTreeMap::new(),
            unknown: UnknownFields::new(),
        }
    }

    pub fn key(&self) -> SessionKey {
        SessionKey::new(&self.agent, &self.id)
    }

    pub fn parent_key(&self) -> Option<SessionKey> {
        let harness = self.parent_agent.as_ref().unwrap_or(&self.agent);
        Some(SessionKey::new(harness, self.parent.as_ref()?))
    }

    /// The id of the session that started this one, if this is a sub-agent.
    pub fn subagent_parent_id(&self) -> Option<&str> {
        self.parent
            .as_deref()
            .filter(|_| self.kind == SessionKind::Subagent)
    }

    pub fn display_title(&self) -> &str {
        let label = self.title.as_deref().or(self.headline.as_deref());
        label.unwrap_or("(untitled)")
    }
}
