//! Side files: the files that are archived with a session besides its log.

use std::path::PathBuf;

/// A file that belongs to a session but is not its log.
pub struct SideFile {
    pub path: PathBuf,
    pub kind: SideFileKind,
}

/// What a side file holds, which decides how it is archived.
#[derive(Clone, Copy, PartialEq)]
pub enum SideFileKind {
    /// The file is JSON that the agent overwrites as it goes. Only the latest version matters.
    State,
    /// The file is a tool's output that was too long for the log.
    Output,
}

impl SideFile {
    /// Creates a side file of the kind [`SideFileKind::State`].
    pub fn state(path: PathBuf) -> Self {
        let kind = SideFileKind::State;
        Self { path, kind }
    }

    /// Lists the files at any depth in a folder of tool outputs. A `.json` file counts as state.
    pub fn outputs_under(folder: PathBuf) -> impl Iterator<Item = Self> {
        let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|entry| Self {
            kind: match entry.path().extension() {
                Some(extension) if extension == "json" => SideFileKind::State,
                _ => SideFileKind::Output,
            },
            path: entry.into_path(),
        })
    }
}
