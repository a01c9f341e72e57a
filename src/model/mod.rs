//! Sessions, turns and messages, the same for every agent. No I/O.

mod message;
mod note;
mod project;
mod session;

pub use message::{FileChange, Message, Role, ToolClass, TurnFlags};
pub use note::{Note, NoteState};
pub use project::{Project, ProjectId};
pub use session::{Session, SessionKey, SessionKind, TokenUsage};

/// Fields written by a later deja, kept when the record is rewritten.
pub type UnknownFields = serde_json::Map<String, serde_json::Value>;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
