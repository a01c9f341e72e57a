//! Replaces secrets with `[redacted:<kind>]` before anything reaches the archive.
//!
//! [`Redactor`] is the entry point. A text goes through these steps:
//!
//! 1. `trigger` makes one fast pass and finds the few places where a secret could be.
//! 2. `scan` applies a rule at each place. `token` and `pem` know secrets by their shape, and
//!    `assignment` and `login` know them by their surroundings. For JSON, `json` does this string
//!    by string, so that the result is still valid.
//! 3. `custom` adds the user's own patterns and exceptions.
//! 4. `scrubber` removes what the user has scrubbed: strings, which it knows by their `fingerprint`,
//!    and secrets in earlier history, which it knows by a `patch`.

mod assignment;
mod bytes;
mod custom;
mod escape;
mod fingerprint;
mod inspect;
mod json;
mod literal;
mod login;
mod matches;
mod name;
mod patch;
mod pattern;
mod pem;
mod redactor;
mod scan;
mod scrub_json;
mod scrub_matcher;
mod scrubber;
mod stream;
mod stream_masks;
mod streamed_text;
#[cfg(test)]
mod tests;
mod token;
mod trigger;
mod value;

pub use custom::CustomRedactionRules;
pub use fingerprint::{MAX_SCRUB_BYTES, ScrubAnchors, ScrubFingerprint};
pub use inspect::Inspection;
pub use matches::{redacted_kinds, without_marker_kinds};
pub use patch::RedactionPatch;
pub use redactor::{Redacted, Redactor};
pub use scrubber::ScrubRule;
pub use stream::StreamScanner;
pub use stream_masks::StreamMasks;
pub use streamed_text::StreamedText;
