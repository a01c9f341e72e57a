//! The labels that a user gives a session: its name, star, pin and tags.

use serde::{Deserialize, Serialize};

use super::serde_helpers::{UnknownFields, is_default};
use super::session::SessionKey;

/// The agent under which deja archives its own records: notes and label changes.
pub const OWN_AGENT: &str = "deja";
const LABEL_CHANGE_PREFIX: &str = "label_";

/// The labels that a session has now, which are the result of all its [`LabelChange`]s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    pub name: Option<String>,
    pub is_starred: bool,
    /// The session is a note that every session start in its project includes.
    pub is_pinned: bool,
    /// The tags are in lower case. Those that a note was saved with come first.
    pub tags: Vec<String>,
}

impl Labels {
    /// Returns whether the session has this name, ignoring case and the amount of white space.
    pub fn has_name(&self, typed: &str) -> bool {
        self.name.as_ref().is_some_and(|name| {
            let typed_words = typed.split_whitespace().map(str::to_lowercase);
            name.split_whitespace()
                .map(str::to_lowercase)
                .eq(typed_words)
        })
    }

    pub fn has_tag(&self, typed: &str) -> bool {
        !self.tags.is_empty() && self.tags.contains(&normalize_tag(typed))
    }

    /// Formats a title with the labels, as in `★ pelican-release: Deploy the shop #incident`.
    pub fn decorate(&self, title: &str) -> String {
        let star = if self.is_starred { "★ " } else { "" };
        let pin = if self.is_pinned { "(pinned) " } else { "" };
        let name = self.name.as_ref().map(|name| format!("{name}: "));
        let tags: String = self.tags.iter().map(|tag| format!(" #{tag}")).collect();
        format!("{star}{pin}{}{title}{tags}", name.unwrap_or_default())
    }
}

/// Returns a tag as it is stored: in lower case, and without a leading `#`.
pub fn normalize_tag(typed: &str) -> String {
    typed.trim().trim_start_matches('#').to_lowercase()
}

/// Returns whether text could be the start of a UUID or a hash. Such text is never a name.
pub fn is_hexadecimal_id(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

/// One change to a session's labels. What it leaves out stays as it was.
///
/// It is archived as a session without turns that never changes, so that every version of deja
/// syncs and scrubs it, and no two machines ever write the same file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelChange {
    /// The key under which the labelled session is archived.
    pub session: SessionKey,
    /// The id of the diverged copy that is labelled, if it is not the session itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fork: Option<String>,
    /// An empty name removes the name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub starred: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub added_tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed_tags: Vec<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl LabelChange {
    /// Creates a change that changes nothing yet.
    pub fn new(session: SessionKey, fork: Option<String>) -> Self {
        Self {
            session,
            fork,
            name: None,
            starred: None,
            pinned: None,
            added_tags: Vec::new(),
            removed_tags: Vec::new(),
            unknown: UnknownFields::new(),
        }
    }

    /// Returns a random key under which to archive a change.
    pub fn new_key() -> SessionKey {
        let id = uuid::Uuid::new_v4().simple();
        SessionKey::new(OWN_AGENT, format!("{LABEL_CHANGE_PREFIX}{id}"))
    }

    /// Returns the key under which the labelled session is listed.
    pub fn listed_key(&self) -> SessionKey {
        let id = self.fork.as_ref().unwrap_or(&self.session.id);
        SessionKey::new(&self.session.agent, id)
    }

    /// Iterates over the texts that the user typed.
    pub fn into_texts(self) -> impl Iterator<Item = String> {
        let tags = self.added_tags.into_iter().chain(self.removed_tags);
        self.name.into_iter().chain(tags)
    }
}

impl SessionKey {
    /// Returns whether this is the key of a [`LabelChange`], which users never see as a session.
    pub fn is_label_change(&self) -> bool {
        self.agent == OWN_AGENT && self.id.starts_with(LABEL_CHANGE_PREFIX)
    }
}
