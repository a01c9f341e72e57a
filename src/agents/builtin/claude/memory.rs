//! Where Claude Code keeps its memory and plan files.

use std::path::{Path, PathBuf};

use super::resume::{MAX_FOLDER_NAME_CHARS, project_folder_name};
use crate::agents::api::{MemoryLocation, MemoryOwner, ProjectFolders};
use crate::model::MemoryKind;

pub const LOCATIONS: &[MemoryLocation] = &[
    MemoryLocation::instructions("CLAUDE.md"),
    MemoryLocation {
        kind: MemoryKind::Memory,
        root: "<store>",
        folder: "{project}/memory",
        files: "**/*.md",
        owner: MemoryOwner::InPath(ProjectFolders {
            directories_of,
            name_for,
        }),
    },
    MemoryLocation {
        kind: MemoryKind::Plan,
        root: "<home>",
        folder: "plans",
        files: "*.md",
        owner: MemoryOwner::NamedInLog(r#""slug": ?"([^"]+)""#),
    },
];

/// A name that was truncated ends with a hash, which deja does not compute.
fn name_for(_: &Path, directory: &Path) -> Option<String> {
    Some(project_folder_name(directory)).filter(|name| name.len() < MAX_FOLDER_NAME_CHARS)
}

/// Finds every existing directory that would get this folder. The name cannot simply be decoded,
/// because a hyphen in it stands for any punctuation.
fn directories_of(folder: &Path) -> Vec<PathBuf> {
    let wanted = folder.file_name().unwrap_or_default().to_string_lossy();
    let mut found = Vec::new();
    let mut unvisited = Vec::from_iter(folder.ancestors().last().map(Path::to_owned));
    while let Some(directory) = unvisited.pop() {
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            match wanted.strip_prefix(&project_folder_name(&path)) {
                Some("") if path.is_dir() => found.push(path),
                Some(rest) if rest.starts_with('-') => unvisited.push(path),
                _ => {}
            }
        }
    }
    found.sort();
    found
}
