//! `deja scrub` and `deja secrets`: finding secrets in the archive, and removing them from it.
//!
//! Both write rules to the catalog, and leave the removal to the purge in `forget`. Afterwards they
//! search the objects again, so that what they report is what the archive holds.

mod findings;
mod scrub;
mod streamed;

pub use findings::{Findings, SecretCounts, find_secrets, redact_findings};
pub use scrub::{ScrubReport, scrub_strings};
