//! A time, however an agent spells it.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// RFC 3339, or a count since 1970 in s, ms or µs. Anything else is no time, and no error.
#[derive(Clone, Copy, Default)]
pub struct LenientTime(pub Option<Timestamp>);

/// As seconds this is in the year 5138, and as milliseconds in 1973.
const MIN_MILLISECONDS: f64 = 1e11;

impl LenientTime {
    pub fn parse_value(value: &Value) -> Option<Timestamp> {
        match value.as_f64() {
            Some(us) if us >= 1e3 * MIN_MILLISECONDS => Timestamp::from_microsecond(us as i64).ok(),
            Some(ms) if ms >= MIN_MILLISECONDS => Timestamp::from_millisecond(ms as i64).ok(),
            Some(seconds) => Timestamp::from_millisecond((seconds * 1e3) as i64).ok(),
            None => value.as_str()?.parse().ok(),
        }
    }

    /// For agents that leave the offset out when it is this machine's.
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
