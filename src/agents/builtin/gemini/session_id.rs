//! Gives each recorded chat its id. Early releases start a new file under the same id when they
//! compress or clear a chat. Such a file is a session of its own, with the id `<id>-<minute>`.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file_cache::FileCache;
use super::prompt_log::PromptLog;

/// The session's id is looked for in this many bytes at the start of its file.
const HEADER_BYTES: u64 = 4096;

/// The files of each `chats` folder, grouped by the start of the id in their names.
static FOLDERS: FileCache<HashMap<String, Vec<PathBuf>>> = FileCache::new();

/// Returns the id under which a chat is archived.
pub fn of_chat(file: &Path) -> Result<String> {
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    let id = read_session_id(file)?.unwrap_or_else(|| name.into_owned());
    Ok(match continuation_minute(file, &id) {
        Some(minute) => format!("{id}-{minute}"),
        None => id,
    })
}

/// Reads the session's id from inside a file, because the file's name has only its start.
fn read_session_id(file: &Path) -> Result<Option<String>> {
    let mut start = Vec::new();
    File::open(file)?
        .take(HEADER_BYTES)
        .read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let field = start.split_once("\"sessionId\"");
    let id = field.and_then(|(_, rest)| Some(rest.split_once('"')?.1.split_once('"')?.0));
    Ok(id.map(str::to_owned))
}

/// Splits the name `session-<minute>-<start of id>` into the minute and the start of the id.
fn parse_file_name(file: &Path) -> Option<(&str, &str)> {
    file.file_stem()?
        .to_str()?
        .strip_prefix("session-")?
        .rsplit_once('-')
}

/// Returns the minute in a file's name, if the session began in an earlier file.
fn continuation_minute<'a>(file: &'a Path, id: &str) -> Option<&'a str> {
    let (minute, id_start) = parse_file_name(file)?;
    let chats = file.parent()?;
    let is_earlier_part = |other: &PathBuf| {
        parse_file_name(other).is_some_and(|(time, _)| time < minute)
            && read_session_id(other).is_ok_and(|other_id| other_id.as_deref() == Some(id))
    };
    let files = FOLDERS.get(chats, || group_by_id_start(chats)).ok()?;
    let has_earlier_file = files
        .get(id_start)
        .into_iter()
        .flatten()
        .any(is_earlier_part);
    // Gemini CLI deletes old chats but never its log of prompts, which still shows the earlier part.
    let has_earlier_prompt = || {
        let log = PromptLog::of_project(chats.parent()?).ok()?;
        let first_time = log.first_prompt_time(id)?;
        Some(first_time.strftime("%Y-%m-%dT%H-%M").to_string().as_str() < minute)
    };
    (has_earlier_file || has_earlier_prompt() == Some(true)).then_some(minute)
}

fn group_by_id_start(chats: &Path) -> Result<HashMap<String, Vec<PathBuf>>> {
    let mut groups: HashMap<String, Vec<PathBuf>> = HashMap::new();
    for file in chats.read_dir()?.flatten().map(|entry| entry.path()) {
        if let Some((_, id_start)) = parse_file_name(&file) {
            groups.entry(id_start.to_owned()).or_default().push(file);
        }
    }
    Ok(groups)
}
