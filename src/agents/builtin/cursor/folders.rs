//! Finds the folder that a chat of Cursor's editor belongs to. Cursor calls a chat a "composer".
//!
//! Up to Cursor 2, each workspace's database listed its own chats. Up to 3.6, one list in the
//! global database had them all. Later releases have the table `composerHeaders`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde_json::Value;

use crate::agents::api::{Source, path_with_suffix};
use crate::agents::kit::{sqlite, vscode};

const HEADER_QUERY: &str = "SELECT CAST(value AS TEXT) FROM composerHeaders WHERE composerId = ?1";
const ITEM_QUERY: &str = "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = ?1";

/// Maps a chat's id to its folder.
type FoldersByChat = HashMap<String, String>;

/// The result of [`read_chat_lists`], with what is needed to tell whether it is still current.
struct CachedFolders {
    database: PathBuf,
    /// When the database and its write-ahead log were last modified.
    modified: [Option<SystemTime>; 2],
    folders: FoldersByChat,
}

/// Looks for a chat's folder in the table of headers, and then in the lists of older releases.
pub fn find_chat_folder(source: &Source) -> Option<String> {
    match query_json(&source.log, HEADER_QUERY, &source.id) {
        Some(header) => folder_in_header(&header),
        None => folder_in_chat_lists(&source.log, &source.id),
    }
}

/// Returns the folder that a chat's header, or the chat itself, names.
pub fn folder_in_header(header: &Value) -> Option<String> {
    vscode::path_from_uri_value(&header["workspaceIdentifier"]["uri"])
}

fn folder_in_chat_lists(database: &Path, chat_id: &str) -> Option<String> {
    // Reading the lists opens a database for each workspace, so it is done once for all chats.
    static CACHE: Mutex<Option<CachedFolders>> = Mutex::new(None);
    let files = [database.to_owned(), path_with_suffix(database, "-wal")];
    let modified = files.map(|file| file.metadata().and_then(|meta| meta.modified()).ok());
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    cache.take_if(|cached| cached.database != database || cached.modified != modified);
    let cached = cache.get_or_insert_with(|| CachedFolders {
        database: database.to_owned(),
        modified,
        folders: read_chat_lists(database),
    });
    cached.folders.get(chat_id).cloned()
}

/// Reads each workspace's list of chats and then the global list, which overrides them.
fn read_chat_lists(global_database: &Path) -> FoldersByChat {
    let mut folders = FoldersByChat::new();
    let mut add_list = |database: &Path, key, default_folder: Option<String>| {
        let list = query_json(database, ITEM_QUERY, key).unwrap_or_default();
        for header in list["allComposers"].as_array().into_iter().flatten() {
            let id = header["composerId"].as_str().map(str::to_owned);
            let folder = folder_in_header(header).or_else(|| default_folder.clone());
            folders.extend(id.zip(folder));
        }
    };
    let user_folder = global_database
        .ancestors()
        .nth(2)
        .unwrap_or(global_database);
    let workspaces = user_folder.join("workspaceStorage").read_dir();
    for entry in workspaces.into_iter().flatten().flatten() {
        let storage = entry.path();
        let folder = vscode::workspace_folder(&storage).unwrap_or_default();
        add_list(
            &storage.join("state.vscdb"),
            "composer.composerData",
            folder,
        );
    }
    add_list(global_database, "composer.composerHeaders", None);
    folders
}

/// Runs a query that selects one JSON value. Any failure, such as a missing table, gives `None`.
fn query_json(database: &Path, query: &str, key: &str) -> Option<Value> {
    let text = sqlite::read_database(database, |connection| {
        Ok(connection.query_row(query, [key], |row| row.get::<_, String>(0))?)
    });
    text.ok()?.parse().ok()
}
