//! Sessions, turns and messages, the same for every agent. No I/O.

mod message;
mod note;
mod project;
mod session;

pub use message::{Change, Class, Message, Role, TurnFlags};
pub use note::{Lifecycle, Note};
pub use project::{Project, ProjectId};
pub use session::{Kind, Session, SessionKey, Tokens};

/// Fields written by a later deja, kept when the record is rewritten.
pub type Unknown = serde_json::Map<String, serde_json::Value>;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
