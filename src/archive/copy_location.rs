//! The path of one copy of a session within its project's repository.
//!
//! Each copy is written from one log on one machine, so copies never need merging.

use serde::{Deserialize, Serialize};

use super::layout::{bucketed_path, escape_name, unescape_name};
use crate::model::SessionKey;

/// Identifies one copy of a session, and with it the folder that holds the copy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CopyLocation {
    pub key: SessionKey,
    /// The id that the copy has in the agent, if the session was rebuilt under a new id. Imports
    /// and records without turns also use it, to get a copy of their own.
    #[serde(rename = "native")]
    pub native_id: Option<String>,
    /// The id of the machine that writes the copy, if it came here by sync.
    pub machine: Option<String>,
}

impl CopyLocation {
    /// Returns the location of this machine's ordinary copy of a session.
    pub fn local(key: SessionKey) -> Self {
        Self {
            key,
            native_id: None,
            machine: None,
        }
    }

    /// Returns the key under which the agent knows this copy.
    pub fn native_key(&self) -> SessionKey {
        SessionKey::new(
            &self.key.agent,
            self.native_id.as_ref().unwrap_or(&self.key.id),
        )
    }

    /// Returns the copy's folder: `sessions/<agent>/<bucket>/<id>[@<native id>][~<machine>]`.
    pub fn path(&self) -> String {
        let mut path = format!("sessions/{}", bucketed_path(&self.key));
        for (separator, suffix) in [('@', &self.native_id), ('~', &self.machine)] {
            if let Some(suffix) = suffix {
                path.push(separator);
                path.push_str(&escape_name(suffix));
            }
        }
        path
    }

    /// Parses the escaped names of an agent's folder and of a copy's folder below it.
    pub(super) fn from_folder_names(agent: &str, folder: &str) -> Self {
        fn split_suffix(name: &str, separator: char) -> (&str, Option<String>) {
            name.split_once(separator)
                .map_or((name, None), |(start, end)| {
                    (start, Some(unescape_name(end)))
                })
        }
        let (rest, machine) = split_suffix(folder, '~');
        let (id, native_id) = split_suffix(rest, '@');
        let key = SessionKey::new(unescape_name(agent), unescape_name(id));
        Self {
            key,
            native_id,
            machine,
        }
    }

    /// Parses a path. It accepts only what [`Self::path`] would return.
    pub fn from_path(path: &str) -> Option<Self> {
        let ["sessions", agent, _, folder] = path.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let location = Self::from_folder_names(agent, folder);
        let has_key = !location.key.agent.is_empty() && !location.key.id.is_empty();
        (has_key && location.path() == path).then_some(location)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_location_is_parsed_back_from_its_path(
            id in "[a@~/.%é]{1,6}",
            native_id in proptest::option::of("[a@~/]{1,4}"),
            machine in proptest::option::of("[a@~/]{1,4}"),
        ) {
            let location = CopyLocation { key: SessionKey::new("kimi", id), native_id, machine };
            prop_assert_eq!(CopyLocation::from_path(&location.path()), Some(location));
        }
    }
}
