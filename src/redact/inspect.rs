//! Finds what the built-in and custom rules would redact in a text that is archived already.

use std::borrow::Cow;

use super::bytes::{has_letter_and_digit, looks_random};
use super::escape::decode_escapes;
use super::fingerprint::ScrubFingerprint;
use super::matches::replace_with_markers;
use super::patch::RedactionPatch;
use super::redactor::{MAX_PASSES, Redactor, looks_like_json};

/// A value with a letter and a digit is distinctive from this length on, even if it is not random.
const MIN_DISTINCTIVE_BYTES: usize = 16;

/// The secrets that a text still holds.
pub struct Inspection {
    pub secrets: Vec<FoundSecret>,
    /// The patch that redacts them. There is none if the text holds nothing else.
    pub patch: Option<RedactionPatch>,
}

pub struct FoundSecret {
    pub kind: &'static str,
    /// The secret, if it is so distinctive that it can be scrubbed wherever it occurs. A password
    /// such as `postgres` is not.
    pub distinctive_value: Option<String>,
}

impl Redactor {
    /// Inspects an archived object, which may be JSON or plain text.
    pub fn inspect_object(&self, bytes: &[u8]) -> Inspection {
        self.inspect(bytes, looks_like_json(bytes))
    }

    /// Inspects decoded text, such as a title.
    pub fn inspect_text(&self, text: &str) -> Inspection {
        self.inspect(text.as_bytes(), false)
    }

    fn inspect(&self, bytes: &[u8], is_json: bool) -> Inspection {
        let mut current = Cow::Borrowed(bytes);
        let mut secrets = Vec::new();
        let mut passes = Vec::new();
        while passes.len() < MAX_PASSES {
            let found = self.find_secrets(&current, is_json);
            if found.is_empty() {
                break;
            }
            secrets.extend(found.iter().map(|secret| FoundSecret {
                kind: secret.kind,
                distinctive_value: distinctive_value(&current[secret.range.clone()]),
            }));
            current = Cow::Owned(replace_with_markers(&current, &found));
            passes.push(found);
        }
        let patch = RedactionPatch::new(bytes.len(), &passes, &current);
        Inspection { secrets, patch }
    }
}

fn distinctive_value(raw: &[u8]) -> Option<String> {
    let value = String::from_utf8(decode_escapes(raw).unwrap_or_else(|| raw.to_vec())).ok()?;
    let bytes = value.as_bytes();
    let is_distinctive = looks_random(bytes)
        || (bytes.len() >= MIN_DISTINCTIVE_BYTES && has_letter_and_digit(bytes));
    (is_distinctive && ScrubFingerprint::from_secret(&value).is_ok()).then_some(value)
}
