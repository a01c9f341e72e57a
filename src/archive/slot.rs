//! Where one copy of a session is kept.
//!
//! Each copy is written from one log on one machine, so copies never need merging.

use serde::{Deserialize, Serialize};

use super::layout::{escape_name, unescape_name};
use crate::model::SessionKey;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CopyLocation {
    pub key: SessionKey,
    /// The agent's id for it, if it was rebuilt under a fresh one.
    #[serde(rename = "native")]
    pub native_id: Option<String>,
    /// The id of the machine that writes it, if that is not the one which holds this name.
    pub machine: Option<String>,
}

impl CopyLocation {
    /// The copy that this machine makes of the agent's session with this very id.
    pub fn local(key: SessionKey) -> Self {
        Self {
            key,
            native_id: None,
            machine: None,
        }
    }

    pub fn native_key(&self) -> SessionKey {
        SessionKey::new(
            &self.key.agent,
            self.native_id.as_ref().unwrap_or(&self.key.id),
        )
    }

    pub fn path(&self) -> String {
        let SessionKey { agent: harness, id } = &self.key;
        let bucket = blake3::hash(id.as_bytes()).as_bytes()[0];
        let mut path = format!(
            "sessions/{}/{bucket:02x}/{}",
            escape_name(harness),
            escape_name(id)
        );
        for (mark, part) in [('@', &self.native_id), ('~', &self.machine)] {
            path.extend(
                part.as_deref()
                    .map(|part| format!("{mark}{}", escape_name(part))),
            );
        }
        path
    }

    pub(super) fn from_folder_names(harness: &str, folder: &str) -> Self {
        fn split(name: &str, mark: char) -> (&str, Option<String>) {
            name.split_once(mark).map_or((name, None), |(start, end)| {
                (start, Some(unescape_name(end)))
            })
        }
        let (rest, machine) = split(folder, '~');
        let (id, native) = split(rest, '@');
        let key = SessionKey::new(unescape_name(harness), unescape_name(id));
        Self {
            key,
            native_id: native,
            machine,
        }
    }

    /// Takes only what [`Self::path`] gives.
    pub fn from_path(path: &str) -> Option<Self> {
        let ["sessions", harness, _, folder] = path.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let slot = Self::from_folder_names(harness, folder);
        let named = !slot.key.agent.is_empty() && !slot.key.id.is_empty();
        (named && slot.path() == path).then_some(slot)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_path_gives_its_slot_back(
            id in "[a@~/.%é]{1,6}",
            native in proptest::option::of("[a@~/]{1,4}"),
            machine in proptest::option::of("[a@~/]{1,4}"),
        ) {
            let slot = CopyLocation { key: SessionKey::new("kimi", id), native_id: native, machine };
            prop_assert_eq!(CopyLocation::from_path(&slot.path()), Some(slot));
        }
    }
}
