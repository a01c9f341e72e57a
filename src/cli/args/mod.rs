//! Groups of arguments that several commands include with `#[command(flatten)]`.

mod export;
mod filters;
mod question;
mod session;

pub use export::SessionExportArgs;
pub use filters::FilterArgs;
pub use question::QuestionArgs;
pub use session::{SessionArgs, canonical_agent_id, find_session};
