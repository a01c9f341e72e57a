//! The current time, in the unit that MiniMax uses.

/// Returns the milliseconds since the Unix epoch.
pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
