//! Helpers for readers that walk a JSON [`Value`] whose shape they cannot rely on.

use serde_json::Value;

/// Returns the items of an array. Any other value, such as a missing field, has none.
pub fn array_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
