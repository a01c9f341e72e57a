//! Chooses the folder below `tmp` in which Gemini CLI will look for the chats of a directory.
//!
//! `projects.json` is never written, because Gemini CLI locks it. It adds a folder to that file by
//! itself once it finds the directory in the folder's `.project_root`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::project::ProjectHash;
use crate::util::files;

/// The file that names the directory to which a folder belongs.
pub const OWNER_FILE: &str = ".project_root";
/// A project has a folder of the same name in each of these.
const PARENT_FOLDERS: [&str; 2] = ["tmp", "history"];

/// The file `projects.json`, which maps each directory to its folder's name.
#[derive(Default, Deserialize)]
struct FolderNames {
    projects: BTreeMap<String, String>,
}

/// Returns the directory's folder, which need not exist. `home` is Gemini CLI's own folder.
pub fn folder_for(home: &Path, directory: &Path) -> PathBuf {
    let folder = home.join("tmp").join(folder_name(home, directory));
    // Gemini CLI copies the hashed folder of an early release only while the new one has no chats.
    let hashed = folder.with_file_name(ProjectHash::name_for(directory));
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    if hashed.is_dir() && entries.all(|entry| entry.file_name() == OWNER_FILE) {
        return hashed;
    }
    folder
}

/// Marks the folder as the directory's, unless it has an owner or is named after its hash.
pub fn claim_folder(folder: &Path, directory: &Path) -> Result<()> {
    let file = folder.join(OWNER_FILE);
    if file.exists() || ProjectHash::of_folder(folder).is_some() {
        return Ok(());
    }
    files::write_atomic(&file, owner_name(directory).as_bytes())
}

/// Returns the name that the directory has been given, or else the first that is free.
fn folder_name(home: &Path, directory: &Path) -> String {
    let owner = owner_name(directory);
    let read = |path: PathBuf| files::read_text_or_empty(&path).unwrap_or_default();
    let owners_of = |name: &str| {
        let owners =
            PARENT_FOLDERS.map(|parent| read(home.join(parent).join(name).join(OWNER_FILE)));
        let owners = owners.into_iter().map(|text| text.trim().to_owned());
        Vec::from_iter(owners.filter(|other| !other.is_empty()))
    };
    let has_no_other_owner = |name: &str| owners_of(name).iter().all(|other| *other == owner);

    let listed: FolderNames =
        serde_json::from_str(&read(home.join("projects.json"))).unwrap_or_default();
    let listed_name = listed.projects.get(&owner);
    if let Some(name) = listed_name.filter(|name| **name == slug(name) && has_no_other_owner(name))
    {
        return name.clone();
    }
    let folders = PARENT_FOLDERS.map(|parent| home.join(parent).read_dir());
    let entries = folders.into_iter().flatten().flatten().flatten();
    let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    if let Some(name) = names.find(|name| owners_of(name).contains(&owner)) {
        return name;
    }
    let base = slug(&directory.file_name().unwrap_or_default().to_string_lossy());
    let is_listed = |name: &str| listed.projects.values().any(|other| other == name);
    let (mut name, mut number) = (base.clone(), 0);
    while is_listed(&name) || !has_no_other_owner(&name) {
        number += 1;
        name = format!("{base}-{number}");
    }
    name
}

/// Returns the directory as Gemini CLI records it.
fn owner_name(directory: &Path) -> String {
    match cfg!(windows) {
        true => directory.to_string_lossy().to_lowercase(),
        false => directory.to_string_lossy().into_owned(),
    }
}

/// Reduces a name to lower-case letters and digits, with single hyphens between them.
fn slug(name: &str) -> String {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    match Vec::from_iter(words.filter(|word| !word.is_empty())).join("-") {
        slug if slug.is_empty() => "project".to_owned(),
        slug => slug,
    }
}
