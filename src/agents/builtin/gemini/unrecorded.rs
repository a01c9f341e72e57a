//! Reads what is left of the sessions before 0.4, which recorded no chats: the prompts in `logs.json`,
//! and the conversations that the user kept with `/chat save`, in `checkpoint-<tag>.json`.
//!
//! Later releases write both files too, but there they only repeat a recorded chat.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::project::ProjectHash;
use super::prompt_log::{self, LogEntry, PromptLog};
use super::prompts;
use crate::agents::api::{
    Event, Extent, Extract, ExtractWriter, ListedSession, Reader, Source, hash_id,
};
use crate::agents::kit::google_parts::{self, GooglePart, PartList};
use crate::agents::kit::metadata_file::read_json;
use crate::model::Role;

/// No build of Gemini CLI recorded chats before 3 September 2025.
const FIRST_RECORDING: Timestamp = Timestamp::constant(1_756_857_600, 0);
/// A checkpoint is identified by this many messages: the context, the first prompt and their replies.
const OPENING_MESSAGES: usize = 4;

/// Returns whether a file in a project's folder is the log of prompts or a checkpoint.
pub fn is_file_name(name: &str) -> bool {
    name == prompt_log::FILE_NAME || checkpoint_tag(name).is_some()
}

/// Returns the tag in a checkpoint's name. It is empty for a chat that was saved without one.
fn checkpoint_tag(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("checkpoint")?.strip_suffix(".json")?;
    rest.strip_prefix('-').or(rest.is_empty().then_some(rest))
}

fn tag_of(file: &Path) -> Option<&str> {
    checkpoint_tag(file.file_name()?.to_str()?)
}

/// Returns whether a session of that time left no recorded chat. A missing file would not prove it,
/// because Gemini CLI deletes old chats.
fn is_unrecorded(project: &Path, time: Option<Timestamp>) -> bool {
    let has_only_old_releases =
        ProjectHash::of_folder(project).is_some() && !project.join("chats").exists();
    has_only_old_releases || time.is_some_and(|time| time < FIRST_RECORDING)
}

/// Lists the sessions in one of these files that no recorded chat has.
pub fn list_sessions(project: &Path, file: &Source) -> Result<Vec<ListedSession>> {
    if let Some(tag) = tag_of(&file.log) {
        return list_checkpoint(project, file, tag);
    }
    let log = PromptLog::of_project(project)?;
    let mut sessions = Vec::new();
    for id in log.sessions.keys() {
        if !is_unrecorded(project, log.first_prompt_time(id)) {
            continue;
        }
        let records = unsaved_records(project, &log, id);
        let is_command = |record| LogEntry::deserialize(record).is_ok_and(|e| !e.is_prompt());
        if !records.iter().copied().all(is_command) {
            let json = serde_json::to_string(&records)?;
            sessions.push(ListedSession {
                id: id.clone(),
                extent: Extent::Extracted,
                size: json.len() as u64,
                stamp: hash_id(&json),
            });
        }
    }
    Ok(sessions)
}

fn list_checkpoint(project: &Path, file: &Source, tag: &str) -> Result<Vec<ListedSession>> {
    if !is_unrecorded(project, save_time(project, tag).or_else(|| file.modified())) {
        return Ok(Vec::new());
    }
    let messages = checkpoint_messages(&file.log)?;
    let opening = &messages[..messages.len().min(OPENING_MESSAGES)];
    let hash = hash_id(tag) ^ hash_id(&serde_json::to_string(opening)?);
    Ok(vec![ListedSession {
        extent: Extent::Extracted,
        ..ListedSession::whole_file(&format!("checkpoint-{hash:016x}"), file)
    }])
}

fn save_time(project: &Path, tag: &str) -> Option<Timestamp> {
    Some(PromptLog::of_project(project).ok()?.last_save(tag)?.1)
}

/// Returns a checkpoint's messages. The file is a list of them, or has that list as `history`.
fn checkpoint_messages(file: &Path) -> Result<Vec<Value>> {
    let mut checkpoint: Value = read_json(file)?;
    let history = checkpoint.get_mut("history").map(Value::take);
    serde_json::from_value(history.unwrap_or(checkpoint)).context("it has no list of messages")
}

/// Returns a session's records, without the prompts that one of its checkpoints has with their replies.
fn unsaved_records<'a>(project: &Path, log: &'a PromptLog, id: &str) -> Vec<&'a Value> {
    let mut saved_prompts = HashSet::new();
    let mut unsaved = Vec::new();
    // A checkpoint holds only what came before it, so the records are visited from the last.
    for record in log.records(id).iter().rev() {
        let entry = LogEntry::deserialize(record).ok();
        if let Some(tag) = entry.as_ref().and_then(LogEntry::saved_tag)
            && log.last_save(tag).is_some_and(|(saver, _)| saver == id)
        {
            saved_prompts.extend(checkpoint_prompts(project, tag));
        }
        if !entry.is_some_and(|entry| saved_prompts.contains(&entry.message)) {
            unsaved.push(record);
        }
    }
    unsaved.reverse();
    unsaved
}

/// Returns the prompts of a checkpoint. One that cannot be read is reported when it is listed.
fn checkpoint_prompts(project: &Path, tag: &str) -> Vec<String> {
    let name = match tag {
        "" => "checkpoint.json".to_owned(),
        tag => format!("checkpoint-{tag}.json"),
    };
    let messages = checkpoint_messages(&project.join(name)).unwrap_or_default();
    let messages = messages.iter().flat_map(SavedMessage::deserialize);
    let sent = messages.filter(|message| message.role == "user");
    Vec::from_iter(sent.map(|message| prompts::typed_text(&message.parts.into_parts(), None)))
}

pub fn extract(project: &Path, source: &Source) -> Result<Extract> {
    let mut writer = ExtractWriter::new();
    if tag_of(&source.log).is_some() {
        for message in checkpoint_messages(&source.log)? {
            writer.add(&message)?;
        }
    } else {
        let log = PromptLog::of_project(project)?;
        for record in unsaved_records(project, &log, &source.id) {
            writer.add(record)?;
        }
    }
    writer.finish()
}

/// Returns when a checkpoint was saved, which is the only time that is known of it.
pub fn checkpoint_time(project: &Path, source: &Source) -> Option<Timestamp> {
    save_time(project, tag_of(&source.log)?)
}

pub fn new_reader(source: &Source) -> Box<dyn Reader> {
    match tag_of(&source.log) {
        Some(_) => Box::new(CheckpointReader),
        None => Box::new(PromptLogReader),
    }
}

/// Makes a turn of each prompt in `logs.json`.
struct PromptLogReader;

impl Reader for PromptLogReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let entry: LogEntry = serde_json::from_str(record)?;
        match entry.is_prompt() {
            true => events.extend(Event::prompt(None, &entry.message, entry.timestamp.0)),
            false => events.push(Event::Ignored("slash command")),
        }
        Ok(())
    }
}

/// A message of a checkpoint, as Google's API has it.
#[derive(Deserialize)]
struct SavedMessage {
    role: String,
    #[serde(default)]
    parts: PartList,
}

/// Turns the messages of a checkpoint into events.
struct CheckpointReader;

impl Reader for CheckpointReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let message: SavedMessage = serde_json::from_str(record)?;
        let parts = message.parts.into_parts();
        events.extend(google_parts::unknown_parts(&parts));
        match message.role.as_str() {
            "user" => read_saved_prompt(&parts, events),
            "model" => {
                let text: String = parts.iter().filter_map(GooglePart::visible_text).collect();
                if !prompts::ACKNOWLEDGEMENTS.contains(&text.as_str()) {
                    events.extend(Event::text_message(Role::Assistant, text, None));
                }
            }
            role => events.push(Event::unknown(format!("checkpoint/{role}"))),
        }
        for part in parts {
            let call = part.function_call.map(|call| call.call_message(None));
            let response = part.function_response;
            let output = response.map(|response| response.output_message(None, false, None));
            events.extend(call.or(output).map(Event::Message));
        }
        Ok(())
    }
}

fn read_saved_prompt(parts: &[GooglePart], events: &mut Vec<Event>) {
    let context = parts.first().and_then(GooglePart::visible_text);
    let directory = context.and_then(prompts::working_directory);
    events.extend(directory.map(|directory| Event::Directory(directory.to_owned())));
    let typed = prompts::typed_text(parts, None);
    if let Some(summary) = prompts::summary(&typed) {
        events.extend(Event::text_message(Role::Summary, summary, None));
    } else if typed.is_empty() || typed == prompts::NUDGE || directory.is_some() {
        events.push(Event::Ignored(prompts::GENERATED));
    } else {
        events.extend(Event::prompt(None, &typed, None));
    }
}
