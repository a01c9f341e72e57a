//! Types for fields that agents fill loosely: missing, null, or of another type in another release.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A string that accepts any JSON. Null is the empty string. Any other value becomes its JSON
/// text, which restores a text column of a database that happened to parse as JSON.
#[derive(Clone, Debug, Default)]
pub struct LenientString(pub String);

impl LenientString {
    /// Returns the string, or `None` if it is empty.
    pub fn non_empty(self) -> Option<String> {
        (!self.is_empty()).then_some(self.0)
    }
}

impl std::ops::Deref for LenientString {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for LenientString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            Value::Null => String::new(),
            other => other.to_string(),
        }))
    }
}

/// A count that accepts any JSON. Anything but a whole number that is not negative counts as zero.
#[derive(Clone, Copy, Default)]
pub struct LenientCount(pub u64);

impl<'de> Deserialize<'de> for LenientCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Ok(Self(value.as_u64().unwrap_or(0)))
    }
}
