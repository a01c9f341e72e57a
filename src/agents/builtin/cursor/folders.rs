//! Which folder a chat of the editor belongs to. Cursor has kept that in three places.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde_json::Value;

use crate::agents::Source;
use crate::agents::kit::{sqlite, vscode};

const HEADER: &str = "SELECT CAST(value AS TEXT) FROM composerHeaders WHERE composerId = ?1";
const ITEM: &str = "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = ?1";

type Stamp = [Option<SystemTime>; 2];
type Folders = HashMap<String, String>;

pub fn of(source: &Source) -> Option<String> {
    // Reading the lists opens a database for each workspace, so it is done once for all chats.
    static LISTED: Mutex<Option<(PathBuf, Stamp, Folders)>> = Mutex::new(None);
    if let Some(header) = select(&source.log, HEADER, &source.id) {
        return in_header(&header);
    }
    let files = [source.log.clone(), sqlite::beside(&source.log, "-wal")];
    let stamp = files.map(|file| file.metadata().and_then(|meta| meta.modified()).ok());
    let mut listed = LISTED.lock().unwrap_or_else(PoisonError::into_inner);
    listed.take_if(|(log, then, _)| *log != source.log || *then != stamp);
    let read = || (source.log.clone(), stamp, in_lists(&source.log));
    listed.get_or_insert_with(read).2.get(&source.id).cloned()
}

/// The folder of `workspaceIdentifier`.
pub fn in_header(header: &Value) -> Option<String> {
    vscode::path_from_uri_value(&header["workspaceIdentifier"]["uri"])
}

/// Up to Cursor 2 each workspace listed its chats, and up to 3.6 one list had them all.
fn in_lists(global: &Path) -> Folders {
    let mut folders = Folders::new();
    let mut add = |database: &Path, key, folder: Option<String>| {
        let list = select(database, ITEM, key).unwrap_or_default();
        for header in list["allComposers"].as_array().into_iter().flatten() {
            let id = header["composerId"].as_str().map(str::to_owned);
            folders.extend(id.zip(in_header(header).or_else(|| folder.clone())));
        }
    };
    let user = global.ancestors().nth(2).unwrap_or(global);
    let workspaces = user
        .join("workspaceStorage")
        .read_dir()
        .into_iter()
        .flatten();
    for workspace in workspaces.flatten().map(|entry| entry.path()) {
        let folder = vscode::workspace_folder(&workspace).unwrap_or_default();
        add(
            &workspace.join("state.vscdb"),
            "composer.composerData",
            folder,
        );
    }
    add(global, "composer.composerHeaders", None);
    folders
}

fn select(database: &Path, query: &str, key: &str) -> Option<Value> {
    let text = sqlite::read_database(database, |database| {
        Ok(database.query_row(query, [key], |row| row.get::<_, String>(0))?)
    });
    text.ok()?.parse().ok()
}
