//! Reads numbers from MiniMax's JSON, which writes some of them as strings such as `"400.00"`.

/// Reads a finite number from a JSON number or string.
pub fn lenient_number(value: &serde_json::Value) -> Option<f64> {
    let parsed = || value.as_str()?.trim().parse().ok();
    value.as_f64().or_else(parsed).filter(|n| n.is_finite())
}

/// Reads a number like [`lenient_number`], and drops its fraction.
pub fn lenient_integer(value: &serde_json::Value) -> Option<i64> {
    lenient_number(value).map(|n| n as i64)
}
