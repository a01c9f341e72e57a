//! Replaces secrets with `[redacted:<kind>]` before anything reaches the archive.
//!
//! [`Redactor`] is the entry point. A text goes through these steps:
//!
//! 1. `trigger` makes one fast pass and finds the few places where a secret could be.
//! 2. `scan` applies a rule at each place. `token` and `pem` know secrets by their shape.
//!    `command` and `login` know them by their place. `assignment`, `statement`, `pair`,
//!    `sentence` and `table` find the value that belongs to a telling `name`, and `value` judges
//!    it. For JSON, `json` does all this string by string, so that the result is still valid.
//! 3. `custom` adds the user's own patterns and exceptions.
//! 4. `scrubber` removes what the user has scrubbed: strings, which it knows by their `fingerprint`,
//!    and secrets in earlier history, which it knows by a `patch`.

mod assignment;
mod bytes;
mod color;
mod command;
mod command_table;
mod custom;
mod escape;
mod fingerprint;
mod harmless;
mod inspect;
mod json;
mod literal;
mod literal_search;
mod login;
mod matches;
mod name;
mod pair;
mod password;
mod patch;
mod pattern;
mod pem;
mod redactor;
mod scan;
mod scrub_json;
mod scrub_matcher;
mod scrubber;
mod sentence;
mod statement;
mod stream;
mod stream_masks;
mod streamed_text;
mod table;
#[cfg(test)]
mod tests;
mod token;
mod token_shapes;
mod trigger;
mod value;
mod vocabulary;

pub use custom::CustomRedactionRules;
pub use fingerprint::{MAX_SCRUB_BYTES, ScrubAnchors, ScrubFingerprint};
pub use inspect::Inspection;
pub use matches::{is_redaction_of, redacted_kinds, without_marker_kinds};
pub use patch::RedactionPatch;
pub use redactor::{Redacted, Redactor};
pub use scrubber::ScrubRule;
pub use stream::StreamScanner;
pub use stream_masks::StreamMasks;
pub use streamed_text::StreamedText;
