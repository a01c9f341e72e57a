//! Where one copy of a session is kept.
//!
//! Each copy is written from one log on one machine, so copies never need merging.

use serde::{Deserialize, Serialize};

use super::layout::{escape, unescape};
use crate::model::SessionKey;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot {
    pub key: SessionKey,
    /// The agent's id for it, if it was rebuilt under a fresh one.
    pub native: Option<String>,
    /// The id of the machine that writes it, if that is not the one which holds this name.
    pub machine: Option<String>,
}

impl Slot {
    /// The copy that this machine makes of the agent's session with this very id.
    pub fn own(key: SessionKey) -> Self {
        Self {
            key,
            native: None,
            machine: None,
        }
    }

    pub fn native_key(&self) -> SessionKey {
        SessionKey::new(
            &self.key.harness,
            self.native.as_ref().unwrap_or(&self.key.id),
        )
    }

    pub fn path(&self) -> String {
        let SessionKey { harness, id } = &self.key;
        let bucket = blake3::hash(id.as_bytes()).as_bytes()[0];
        let mut path = format!("sessions/{}/{bucket:02x}/{}", escape(harness), escape(id));
        for (mark, part) in [('@', &self.native), ('~', &self.machine)] {
            path.extend(
                part.as_deref()
                    .map(|part| format!("{mark}{}", escape(part))),
            );
        }
        path
    }

    pub(super) fn from_names(harness: &str, folder: &str) -> Self {
        fn split(name: &str, mark: char) -> (&str, Option<String>) {
            name.split_once(mark)
                .map_or((name, None), |(start, end)| (start, Some(unescape(end))))
        }
        let (rest, machine) = split(folder, '~');
        let (id, native) = split(rest, '@');
        let key = SessionKey::new(unescape(harness), unescape(id));
        Self {
            key,
            native,
            machine,
        }
    }

    /// Takes only what [`Self::path`] gives.
    pub fn parse(path: &str) -> Option<Self> {
        let ["sessions", harness, _, folder] = path.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let slot = Self::from_names(harness, folder);
        let named = !slot.key.harness.is_empty() && !slot.key.id.is_empty();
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
            let slot = Slot { key: SessionKey::new("kimi", id), native, machine };
            prop_assert_eq!(Slot::parse(&slot.path()), Some(slot));
        }
    }
}
