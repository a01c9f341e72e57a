//! Text that the transcript reader holds in memory but leaves out of its saved state.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Text that is left out of the saved state, which must hold none of the conversation. It is `None`
/// after loading, and a reader that then needs it asks for a full read.
pub struct UnsavedText(pub Option<String>);

// These are written by hand, because serde ignores `skip` on the only field of a tuple struct.
impl Serialize for UnsavedText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_unit()
    }
}

impl<'de> Deserialize<'de> for UnsavedText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <()>::deserialize(deserializer).map(|()| Self(None))
    }
}
