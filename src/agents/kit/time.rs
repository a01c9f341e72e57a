//! Parses a timestamp in any of the forms that agents write.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A timestamp in RFC 3339, or in seconds, milliseconds or microseconds since 1970. Any other value
/// is `None`, and not an error.
#[derive(Clone, Copy, Default)]
pub struct LenientTime(pub Option<Timestamp>);

/// A number this large is taken as milliseconds. It is then in 1973; as seconds it would be in 5138.
const MIN_MILLISECONDS: f64 = 1e11;
/// The same instant in microseconds.
const MIN_MICROSECONDS: f64 = 1e3 * MIN_MILLISECONDS;

impl LenientTime {
    /// Parses a JSON string or number. The size of a number tells its unit.
    pub fn parse_value(value: &Value) -> Option<Timestamp> {
        match value.as_f64() {
            Some(us) if us >= MIN_MICROSECONDS => Timestamp::from_microsecond(us as i64).ok(),
            Some(ms) if ms >= MIN_MILLISECONDS => Timestamp::from_millisecond(ms as i64).ok(),
            Some(seconds) => Timestamp::from_millisecond((seconds * 1e3) as i64).ok(),
            None => value.as_str()?.parse().ok(),
        }
    }

    /// Parses RFC 3339, or a date and time without an offset as this machine's local time.
    pub fn parse_local(text: &str) -> Option<Timestamp> {
        let local = || TimeZone::system().to_timestamp(text.parse().ok()?).ok();
        text.parse().ok().or_else(local)
    }
}

impl<'de> Deserialize<'de> for LenientTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Self::parse_value(&Value::deserialize(deserializer)?)))
    }
}
