//! Accounts for the records and files that a reader does not use. Each is either ignored by a named
//! rule or unknown, and unknown ones are reported to the user.

use serde::Deserialize;

use super::events::Event;

/// The kind of a record that does not say what it is.
const UNTYPED_KIND: &str = "(no type)";

/// Lists kinds of records, or globs of files, that hold nothing for deja to read.
pub struct IgnoreRule {
    /// Says why they are ignored, as in "interface state".
    pub name: &'static str,
    pub patterns: &'static [&'static str],
}

impl IgnoreRule {
    pub const fn new(name: &'static str, patterns: &'static [&'static str]) -> Self {
        Self { name, patterns }
    }

    /// Returns whether the rule lists a kind of record. A trailing `*` matches any ending.
    fn lists_kind(&self, kind: &str) -> bool {
        self.patterns
            .iter()
            .any(|pattern| match pattern.strip_suffix('*') {
                Some(prefix) => kind.starts_with(prefix),
                None => kind == *pattern,
            })
    }
}

impl Event {
    /// Accounts for a record, or a part of one, that the reader has no use for.
    pub fn unused(kind: &str, rules: &[IgnoreRule]) -> Self {
        match rules.iter().find(|rule| rule.lists_kind(kind)) {
            Some(rule) => Self::Ignored(rule.name),
            None => Self::unknown(kind),
        }
    }

    /// Accounts for a record, or a part of one, that the reader does not understand.
    pub fn unknown(kind: impl AsRef<str>) -> Self {
        Self::Unknown(match kind.as_ref() {
            "" => UNTYPED_KIND.to_owned(),
            kind if kind.ends_with('/') => format!("{kind}{UNTYPED_KIND}"),
            kind => kind.to_owned(),
        })
    }

    /// Returns whether the event is about how a record was read, and not about the session.
    pub fn is_accounting(&self) -> bool {
        matches!(
            self,
            Self::Ignored(_) | Self::Unknown(_) | Self::ClientVersion(_)
        )
    }
}

/// Parses a record. Records of types other than `required_types` can give any field any shape, so
/// one that does not parse is no error. It is accounted for by `rules`, and the result is `None`.
pub fn parse_record<'a, T: Deserialize<'a>>(
    record: &'a str,
    required_types: &[&str],
    rules: &[IgnoreRule],
    events: &mut Vec<Event>,
) -> serde_json::Result<Option<T>> {
    #[derive(Deserialize)]
    struct TypeOnly {
        #[serde(rename = "type", default)]
        kind: String,
    }
    serde_json::from_str(record).map(Some).or_else(|error| {
        match serde_json::from_str::<TypeOnly>(record) {
            Ok(TypeOnly { kind }) if !required_types.contains(&kind.as_str()) => {
                events.push(Event::unused(&kind, rules));
                Ok(None)
            }
            _ => Err(error),
        }
    })
}
