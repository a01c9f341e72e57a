//! Describes where an agent keeps its memory and plan files, finds them, and works out where one
//! belongs on this machine.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::discovery::file_stamp;
use super::store_paths;
use super::types::{Agent, Discovery};
use crate::model::{MemoryFile, MemoryKind};
use crate::util::env::Env;
use crate::util::platform;

/// In a folder's pattern, these stand for a project's folder and for a session's id.
const PROJECT_PLACEHOLDER: &str = "{project}";
const SESSION_PLACEHOLDER: &str = "{session}";
/// The pattern `**/*.md` reaches this many folders down.
const MAX_DEPTH: usize = 4;
/// Up to this many folders are searched on one thread, because starting threads would cost more.
const MAX_SEQUENTIAL_FOLDERS: usize = 128;

/// One place in which an agent keeps memory or plan files.
pub struct MemoryLocation {
    pub kind: MemoryKind,
    /// The agent's folder: `<store>`, `<home>` or another [path pattern](super::store_paths).
    pub root: &'static str,
    /// The folder below the root. A name in it may be `{project}` or `{session}`.
    pub folder: &'static str,
    /// The files in that folder: one name, `*<ending>`, or `**/*<ending>` to include subfolders.
    pub files: &'static str,
    pub owner: MemoryOwner,
}

/// How to tell which project a file belongs to.
#[derive(Clone, Copy)]
pub enum MemoryOwner {
    /// The user writes the file, for all projects.
    User,
    /// The agent writes about any project in the file, or nothing tells which one it is about.
    Unknown,
    /// The path has a `{project}`, and perhaps a `{session}`.
    InPath(ProjectFolders),
    /// The first group of this regular expression finds the id of a session in the file's text.
    SessionInText(&'static str),
    /// The first group of this regular expression finds the file's name in the log of its session.
    /// The name has no extension there, and the file's may go on after a hyphen.
    NamedInLog(&'static str),
}

/// Converts between a working directory and the folder that an agent keeps for it.
#[derive(Clone, Copy)]
pub struct ProjectFolders {
    /// Returns the directories that a folder may stand for, as far as the disk tells.
    pub directories_of: fn(folder: &Path) -> Vec<PathBuf>,
    /// Returns the name of a directory's folder within `parent`, unless only the agent can choose it.
    pub name_for: fn(parent: &Path, directory: &Path) -> Option<String>,
}

/// A memory or plan file that is on this machine now.
pub struct FoundMemoryFile {
    pub agent: &'static Agent,
    pub location: &'static MemoryLocation,
    pub path: PathBuf,
    /// The path below the location's folder, with `/` as the separator.
    pub name: String,
    /// The folder that `{project}` matched.
    pub project_folder: Option<PathBuf>,
    /// The name that `{session}` matched.
    pub session_id: Option<String>,
    pub stamp: u64,
}

/// A folder that matches a location's pattern so far.
#[derive(Clone, Default)]
struct MatchedFolder {
    path: PathBuf,
    project_folder: Option<PathBuf>,
    session_id: Option<String>,
}

impl MemoryLocation {
    /// Describes the file in an agent's home that has the user's instructions for all projects.
    pub const fn instructions(name: &'static str) -> Self {
        Self {
            kind: MemoryKind::Memory,
            root: "<home>",
            folder: "",
            files: name,
            owner: MemoryOwner::User,
        }
    }

    fn folder_names(&self) -> impl Iterator<Item = &'static str> {
        self.folder.split('/').filter(|name| !name.is_empty())
    }

    /// Returns whether a path below the folder is one of this location's files. No such path leads
    /// out of the folder, which matters because it may have come from another machine.
    fn has_file(&self, name: &str) -> bool {
        let max_depth = self.max_depth();
        let has_name = match self.files.rsplit_once('*') {
            Some((_, ending)) => name.ends_with(ending),
            None => name == self.files,
        };
        has_name && name.matches('/').count() <= max_depth && name.split('/').all(is_plain_name)
    }

    fn max_depth(&self) -> usize {
        match self.files.starts_with("**/") {
            true => MAX_DEPTH,
            false => 0,
        }
    }

    /// Returns the folders that the root stands for. A home counts only if one of the stores is in
    /// it, so that a variable which points deja at another store also keeps it out of the home.
    pub(in crate::agents) fn roots(
        &self,
        env: &Env,
        homes: &[PathBuf],
        stores: &[PathBuf],
    ) -> Vec<PathBuf> {
        let has_store = |home: &&PathBuf| stores.iter().any(|store| store.starts_with(home));
        let mut homes = homes.iter().filter(has_store).cloned();
        match self.root {
            "<store>" => stores.to_vec(),
            "<home>" => homes.collect(),
            pattern => Vec::from_iter(
                homes
                    .next()
                    .and_then(|_| store_paths::first_path(env, &[pattern])),
            ),
        }
    }

    /// Finds the files below `root`, with one `stat` for each. It opens none.
    pub(in crate::agents) fn find_files(
        &'static self,
        root: &Path,
        discovery: &mut Discovery,
    ) -> Vec<FoundMemoryFile> {
        let agent = discovery.agent;
        let search = |folder: &MatchedFolder| {
            let (mut found, mut discovery) = (Vec::new(), Discovery::new(agent));
            self.add_files(folder, "", &mut discovery, &mut found);
            (found, discovery)
        };
        let folders = self.matching_folders(root, discovery);
        let results: Vec<_> = if folders.len() > MAX_SEQUENTIAL_FOLDERS {
            folders.par_iter().map(search).collect()
        } else {
            folders.iter().map(search).collect()
        };
        let mut files = Vec::new();
        for (found, searched) in results {
            files.extend(found);
            discovery.append(searched);
        }
        files
    }

    fn matching_folders(&self, root: &Path, discovery: &mut Discovery) -> Vec<MatchedFolder> {
        let mut folders = vec![MatchedFolder {
            path: root.to_owned(),
            ..MatchedFolder::default()
        }];
        for part in self.folder_names() {
            if part != PROJECT_PLACEHOLDER && part != SESSION_PLACEHOLDER {
                folders.iter_mut().for_each(|folder| folder.path.push(part));
                continue;
            }
            for parent in std::mem::take(&mut folders) {
                for (name, entry) in discovery.list_folder(&parent.path) {
                    let mut folder = parent.clone();
                    folder.path = entry.path();
                    match part {
                        PROJECT_PLACEHOLDER => folder.project_folder = Some(entry.path()),
                        _ => folder.session_id = Some(name),
                    }
                    folders.push(folder);
                }
            }
        }
        folders
    }

    /// Adds the files in the subfolder `prefix`, which is empty or ends with a slash.
    fn add_files(
        &'static self,
        folder: &MatchedFolder,
        prefix: &str,
        discovery: &mut Discovery,
        found: &mut Vec<FoundMemoryFile>,
    ) {
        let names = if self.files.contains('*') {
            let entries = discovery.list_folder(&folder.path.join(prefix));
            entries.into_iter().map(|(name, _)| name).collect()
        } else {
            vec![self.files.to_owned()]
        };
        for name in names.into_iter().filter(|name| is_plain_name(name)) {
            let name = format!("{prefix}{name}");
            if !self.has_file(&name) {
                if prefix.matches('/').count() < self.max_depth() {
                    self.add_files(folder, &format!("{name}/"), discovery, found);
                }
                continue;
            }
            let path = folder.path.join(&name);
            let stat = discovery.ok_or_report(&path, path.metadata());
            discovery.observations.add_file(&path, stat.as_ref());
            if let Some(stat) = stat.filter(|stat| stat.is_file()) {
                found.push(FoundMemoryFile {
                    agent: discovery.agent,
                    location: self,
                    path,
                    name,
                    project_folder: folder.project_folder.clone(),
                    session_id: folder.session_id.clone(),
                    stamp: file_stamp(&stat),
                });
            }
        }
    }

    /// Returns the name that `{project}` has in the path of a file below `root`.
    pub fn project_folder_name(&self, root: &Path, file: &Path) -> Option<String> {
        let names = file.strip_prefix(root).ok()?.iter();
        let mut pairs = self.folder_names().zip(names);
        let (_, name) = pairs.find(|(part, _)| *part == PROJECT_PLACEHOLDER)?;
        name.to_str().map(str::to_owned)
    }

    /// Returns the name that `{project}` has for a working directory on this machine.
    pub fn project_folder_for(&self, root: &Path, directory: &Path) -> Option<String> {
        let MemoryOwner::InPath(folders) = self.owner else {
            return None;
        };
        let mut parent = root.to_owned();
        let names = self.folder_names();
        parent.extend(names.take_while(|part| *part != PROJECT_PLACEHOLDER));
        (folders.name_for)(&parent, directory)
    }

    /// Fills in the pattern. It returns `None` if a name is missing or could lead out of `root`.
    pub fn path_of(
        &self,
        root: &Path,
        project_folder: Option<&str>,
        session_id: Option<&str>,
        name: &str,
    ) -> Option<PathBuf> {
        let mut path = root.to_owned();
        for part in self.folder_names() {
            path.push(match part {
                PROJECT_PLACEHOLDER => project_folder.filter(|name| is_plain_name(name))?,
                SESSION_PLACEHOLDER => session_id.filter(|name| is_plain_name(name))?,
                _ => part,
            });
        }
        self.has_file(name).then(|| path.join(name))
    }
}

impl Agent {
    /// Returns the location that an archived file came from, if this version knows it.
    pub fn memory_location(&self, file: &MemoryFile) -> Option<&'static MemoryLocation> {
        let mut locations = self.memory_files.iter();
        locations.find(|location| location.folder == file.folder && location.has_file(&file.name))
    }
}

/// Returns whether a name stands for one entry of a folder, and that entry is not hidden.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && platform::is_valid_file_name(name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_archived_name_leads_out_of_the_folder(
            project in "[a./]{0,4}",
            session in "[a./]{0,4}",
            name in "[a./]{0,8}(\\.md)?",
        ) {
            let location = MemoryLocation {
                folder: "{project}/{session}/plans",
                ..MemoryLocation::instructions("**/*.md")
            };
            let root = Path::new("/agent");
            if let Some(path) = location.path_of(root, Some(&project), Some(&session), &name) {
                let names: Vec<_> = path.strip_prefix(root).unwrap().iter().collect();
                prop_assert!(names[2] == "plans" && names.iter().all(|name| *name != ".."));
                prop_assert!(name.ends_with(".md"));
            }
        }
    }
}
