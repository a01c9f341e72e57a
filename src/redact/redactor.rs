//! Combines the built-in rules, the user's own rules and the scrubbed strings into one redactor.

use std::borrow::Cow;

use super::custom::CustomRedactionRules;
use super::json::find_secrets_in_json;
use super::matches::{SecretMatch, replace_with_markers};
use super::scan::find_secrets_in_text;
use super::scrubber::{ScrubRule, Scrubber};

/// A replacement changes the context of its neighbours and can expose another secret, so redaction
/// repeats until nothing is found. This limit keeps the time linear.
pub(super) const MAX_PASSES: usize = 8;

/// Removes secrets from text and JSON. Input without secrets is returned without being copied.
pub struct Redactor {
    /// The built-in and custom rules apply. Scrubbed strings are removed either way.
    is_enabled: bool,
    custom: CustomRedactionRules,
    scrubber: Scrubber,
}

impl Redactor {
    /// Creates a redactor with the built-in rules. One that is not enabled changes nothing.
    pub fn new(is_enabled: bool) -> Self {
        Self {
            is_enabled,
            custom: CustomRedactionRules::default(),
            scrubber: Scrubber::default(),
        }
    }

    pub fn with_custom_rules(mut self, custom: &CustomRedactionRules) -> Self {
        self.custom.clone_from(custom);
        self
    }

    /// Makes the redactor remove these scrubbed strings, even if it is not enabled.
    pub fn with_scrubs(mut self, scrubs: &[ScrubRule]) -> Self {
        self.scrubber = Scrubber::new(scrubs);
        self
    }

    pub fn has_scrub_rules(&self) -> bool {
        !self.scrubber.is_empty()
    }

    /// Applies only the scrub rules, to a name or a path that the other rules must leave alone.
    pub fn scrub_str<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.scrubber.scrub(Cow::Borrowed(text.as_bytes()), false) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// Returns whether an archived file or a name holds a scrubbed string.
    pub fn holds_scrubbed_string(&self, bytes: &[u8]) -> bool {
        self.scrubber.is_found_in(bytes, looks_like_json(bytes))
    }

    /// Redacts decoded text, such as a title or a prompt.
    pub fn redact_str<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.redact_plain(text.as_bytes()).bytes {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// Redacts a text file, which need not be UTF-8.
    pub fn redact_plain<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        self.redact(bytes, false)
    }

    /// Redacts JSON lines or a JSON document, even a damaged one. Each line is redacted on its own.
    pub fn redact_json<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        self.redact(bytes, true)
    }

    /// Redacts an archived object, which may be JSON or plain text.
    pub fn redact_json_or_plain<'a>(&self, bytes: &'a [u8]) -> Redacted<'a> {
        self.redact(bytes, looks_like_json(bytes))
    }

    fn redact<'a>(&self, bytes: &'a [u8], is_json: bool) -> Redacted<'a> {
        let mut bytes = Cow::Borrowed(bytes);
        for _ in 0..MAX_PASSES {
            let secrets = self.find_secrets(&bytes, is_json);
            if secrets.is_empty() {
                break;
            }
            bytes = Cow::Owned(replace_with_markers(&bytes, &secrets));
        }
        // Scrubbing comes last, so that scrubbing the archive gives the same result as reading the
        // source again.
        let bytes = self.scrubber.scrub(bytes, is_json);
        Redacted { bytes }
    }

    /// Finds what the built-in and custom rules match, or nothing if the redactor is not enabled.
    pub(super) fn find_secrets(&self, bytes: &[u8], is_json: bool) -> Vec<SecretMatch> {
        if !self.is_enabled {
            return Vec::new();
        }
        let built_in = if is_json {
            find_secrets_in_json(bytes)
        } else {
            find_secrets_in_text(bytes)
        };
        self.custom.apply(bytes, built_in, is_json)
    }

    /// Finds the strings that the user has scrubbed in plain text.
    pub(super) fn find_scrubbed(&self, text: &[u8]) -> Vec<SecretMatch> {
        self.scrubber.find_in_text(text)
    }
}

/// Returns whether an archived object starts like JSON. A chunk of a JSON document can start between
/// two items of its list.
pub(super) fn looks_like_json(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let first = bytes
        .iter()
        .find(|b| !b.is_ascii_whitespace() && **b != b',');
    matches!(first, Some(b'{' | b'[' | b']'))
}

/// Bytes that have been through a [`Redactor`]. The archive accepts content only as this type.
pub struct Redacted<'a> {
    pub(super) bytes: Cow<'a, [u8]>,
}

impl Redacted<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
