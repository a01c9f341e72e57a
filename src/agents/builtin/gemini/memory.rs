//! Where Gemini CLI keeps its memory and plan files.

use std::path::{Path, PathBuf};

use crate::agents::api::{MemoryLocation, MemoryOwner, ProjectFolders};
use crate::model::MemoryKind;
use crate::util::files;

pub const LOCATIONS: &[MemoryLocation] = &[
    MemoryLocation {
        // The model adds what it is told to remember, in any project.
        owner: MemoryOwner::Unknown,
        ..MemoryLocation::instructions("GEMINI.md")
    },
    MemoryLocation {
        kind: MemoryKind::Memory,
        root: "<store>",
        folder: "tmp/{project}/memory",
        files: "**/*.md",
        owner: OWNER,
    },
    MemoryLocation {
        kind: MemoryKind::Plan,
        root: "<store>",
        folder: "tmp/{project}/{session}/plans",
        files: "*.md",
        owner: OWNER,
    },
];

const OWNER: MemoryOwner = MemoryOwner::InPath(ProjectFolders {
    directories_of,
    name_for,
});

fn directories_of(folder: &Path) -> Vec<PathBuf> {
    let text = files::read_text_or_empty(&folder.join(".project_root")).unwrap_or_default();
    let root = Some(text.trim()).filter(|root| !root.is_empty());
    Vec::from_iter(root.map(PathBuf::from))
}

/// Gemini CLI names a project's folder when it first runs there, so only an existing one is found.
fn name_for(parent: &Path, directory: &Path) -> Option<String> {
    let mut folders = parent.read_dir().ok()?.flatten();
    let folder = folders.find(|folder| directories_of(&folder.path()) == [directory])?;
    folder.file_name().into_string().ok()
}
