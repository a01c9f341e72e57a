//! The agents' recorded sessions under `fixtures/`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Home;

/// The files that an agent wrote, with an `expected.json` that lists the sessions in them.
pub struct Recording {
    /// The recording's folder in `fixtures/`, such as `kimi/2.1.0/chat`.
    pub name: String,
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

/// Returns the sorted paths of a folder's files, relative to it.
fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    let below = files.map(|file| file.path().strip_prefix(folder).unwrap().to_owned());
    let mut below: Vec<_> = below.collect();
    below.sort();
    below
}

impl Recording {
    pub fn named(name: &str) -> Self {
        Self { name: name.into() }
    }

    pub fn all() -> Vec<Self> {
        let files = files_below(&fixtures());
        let expected = files.iter().filter(|file| file.ends_with("expected.json"));
        let folders = expected.map(|file| file.parent().unwrap().to_str().unwrap());
        folders.map(Self::named).collect()
    }

    /// Returns the id of the agent that wrote the recording.
    pub fn agent(&self) -> &str {
        self.name.split('/').next().unwrap()
    }

    pub fn expected(&self) -> Value {
        let path = fixtures().join(&self.name).join("expected.json");
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
    }

    /// Returns the same store as it was before a newer release migrated it, if that was recorded.
    pub fn before(&self) -> Option<Self> {
        let name = format!("{}/before", self.name);
        fixtures().join(&name).is_dir().then_some(Self { name })
    }

    /// Returns each file's path in a home, and its bytes.
    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let folder = fixtures().join(&self.name);
        let is_kimi = self.name.starts_with("kimi/");
        let store = Path::new(if is_kimi { ".kimi-code" } else { "" });
        let mut files = files_below(&folder);
        files.retain(|file| !file.ends_with("expected.json") && !file.starts_with("before"));
        let read = |file| (store.join(file), fs::read(folder.join(file)).unwrap());
        files.iter().map(read).collect()
    }

    /// Writes the files into a home, where their agent would have.
    pub fn install(&self, home: &Home) {
        for (path, bytes) in self.files() {
            home.write(path, bytes);
        }
    }
}
