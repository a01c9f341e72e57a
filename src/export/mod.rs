//! Writes one session, redacted, as Markdown for people or as JSON Lines for other programs.

mod json_lines;
mod markdown;
mod redactor;

pub use json_lines::write_json_lines;
pub use markdown::{MarkdownDetail, write_markdown};
pub use redactor::export_redactor;
