//! Serde helpers shared by the archive's JSON records.

/// Fields that a later version of deja wrote. They are kept when the record is rewritten.
pub type UnknownFields = serde_json::Map<String, serde_json::Value>;

/// Tells `skip_serializing_if` to leave out a field that is empty or false.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
