//! Finds the directory of a session in a hashed folder. Until 0.28, Gemini CLI named a project's
//! folder after the SHA-256 of its path, and wrote the path itself nowhere.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use crate::util::files;
use crate::util::text::to_hex;

/// A text that is longer than this is a file's content, and is not searched for paths.
const MAX_SEARCHED_BYTES: usize = 4096;
const HASH_BYTES: usize = 32;

/// A JSON object whose keys are directories.
type Directories = BTreeMap<String, IgnoredAny>;

/// The file `projects.json`, in which later releases list the directories that they ran in.
#[derive(Deserialize)]
struct ProjectRegistry {
    projects: Directories,
}

/// The SHA-256 of a project's path.
pub struct ProjectHash(Vec<u8>);

impl ProjectHash {
    /// Returns the hash that names a project's folder, or `None` if it has a readable name.
    pub fn of_folder(folder: &Path) -> Option<Self> {
        let name = folder.file_name()?.to_str()?;
        if name.len() != 2 * HASH_BYTES {
            return None;
        }
        let byte = |index: usize| u8::from_str_radix(name.get(2 * index..2 * index + 2)?, 16).ok();
        (0..HASH_BYTES).map(byte).collect::<Option<_>>().map(Self)
    }

    /// Returns the name of a directory's hashed folder.
    pub fn name_for(directory: &Path) -> String {
        let hash = Sha256::digest(directory.to_string_lossy().as_bytes());
        to_hex(&hash)
    }

    /// Returns the project's directory, if the text is or mentions a path in it.
    pub fn find_in_text(&self, text: &str) -> Option<String> {
        if text.len() > MAX_SEARCHED_BYTES {
            return None;
        }
        let words = text.split([' ', '\n', '"', '\'', '`', ';', '(', ')']);
        let words = words.map(|word| word.trim_end_matches([':', ',', '.']));
        let mut paths = std::iter::once(text).chain(words);
        paths.find_map(|path| self.find_above(path))
    }

    /// Returns the project's directory, if one of Gemini CLI's own lists of directories has it.
    pub fn find_in_home(&self, home: &Path) -> Option<String> {
        let read = |name: &str| files::read_text_or_empty(&home.join(name)).unwrap_or_default();
        let registry = serde_json::from_str::<ProjectRegistry>(&read("projects.json"));
        let trusted = serde_json::from_str::<Directories>(&read("trustedFolders.json"));
        let lists = [registry.map(|registry| registry.projects), trusted];
        let mut paths = lists.iter().flatten().flat_map(BTreeMap::keys);
        paths.find_map(|path| self.find_above(path))
    }

    /// Returns the path itself, or the folder above it, that has this hash.
    fn find_above(&self, path: &str) -> Option<String> {
        let folders = Path::new(path).ancestors().take_while(|f| f.is_absolute());
        let mut names = folders.filter_map(Path::to_str);
        let directory = names.find(|name| Sha256::digest(name)[..] == self.0[..])?;
        Some(directory.to_owned())
    }
}
