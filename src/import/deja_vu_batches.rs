//! Imports the batches that deja-vu's `sync export` writes. A batch is a file of JSON lines, and a
//! session's messages can be spread over several batches. deja-vu is deja's predecessor.

use std::collections::{BTreeMap, HashSet};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::fields::{parse_session_key, parse_time};
use super::line_reader::JsonLineReader;
use super::run::run_import;
use crate::agents::Event;
use crate::app::App;
use crate::history::{History, Transcript};
use crate::model::{FileChange, Message, Role, Session, SessionKey, ToolClass};
use crate::notes;
use crate::snapshot::{ImportedSession, SessionImporter, SnapshotReport};
use crate::util::files;
use crate::util::progress::Progress;

/// One line of a batch, which holds one message.
#[derive(Deserialize)]
#[serde(expecting = "struct Record")]
struct BatchRecord {
    #[serde(rename = "harness")]
    agent: String,
    session_id: String,
    #[serde(default)]
    project: String,
    role: String,
    text: String,
    #[serde(default)]
    time: Value,
    /// The name of the machine that the session came from.
    #[serde(default)]
    origin: Value,
}

/// Everything that the batches hold about one session.
#[derive(Default)]
struct CollectedSession {
    project: String,
    machine: Option<String>,
    messages: Vec<Message>,
    /// The hash of each record that was added, with the number of times that it had already
    /// occurred in its batch. Batches overlap, but one batch can also hold the same message twice.
    seen: HashSet<(u128, usize)>,
}

/// Imports one batch, or every batch in a folder.
///
/// It also returns the number of sessions that were skipped because the archive already has them
/// from their agent.
pub fn import_deja_vu_batches(
    app: &App,
    path: &Path,
    progress: &dyn Progress,
) -> Result<(SnapshotReport, usize)> {
    let mut sessions = BTreeMap::new();
    let mut problems = Vec::new();
    for file in find_batch_files(path)? {
        read_batch(&file, &mut sessions, &mut problems)?;
    }
    let history = app.fresh_history(progress)?;
    let archived_notes = archived_note_texts(&history)?;
    let mut skipped_count = 0;
    let mut report = run_import(app, progress, |importer| {
        for (key, collected) in sessions {
            // A batch has only what deja-vu indexed, which is less than the agent's own log has.
            if history.has_session(&key) && !importer.was_imported(&key) {
                skipped_count += 1;
            } else {
                import_session(app, importer, key, collected, &archived_notes)?;
            }
        }
        Ok(())
    })?;
    report.failures.extend(problems);
    Ok((report, skipped_count))
}

/// Passes one session to the importer, without any notes that the archive already has.
fn import_session(
    app: &App,
    importer: &mut SessionImporter,
    key: SessionKey,
    collected: CollectedSession,
    archived_notes: &[String],
) -> Result<()> {
    let is_note = key.agent == notes::NOTE_AGENT;
    let mut messages = collected.messages;
    if is_note {
        messages.retain(|message| {
            !archived_notes
                .iter()
                .any(|note| message.text.contains(note))
        });
    }
    if messages.iter().all(|message| message.time.is_some()) {
        messages.sort_by_key(|message| message.time);
    }
    let machine = collected.machine.unwrap_or_else(|| app.machine_name());
    let mut session = Session::new(key, machine, Default::default());
    session.note = is_note.then(Default::default);
    let project_name = collected.project.trim_start_matches("imported:");
    let imported = ImportedSession {
        session,
        project_name: (!project_name.is_empty()).then(|| project_name.to_owned()),
        has_times: false,
    };
    importer.add_session(
        imported,
        messages.into_iter().flat_map(message_events).map(Ok),
    )
}

/// Returns the text of every archived note, without its tags. deja-vu exports the same notes that
/// deja also takes from its `notes.jsonl`, and they must not be archived twice.
fn archived_note_texts(history: &History) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for (_, row) in history.rows().filter(|(_, row)| row.note_state.is_some()) {
        Transcript::new(history.open_session(row)?)?.for_each_message(0..usize::MAX, |entry| {
            texts.extend(entry.message.text.split(" #").next().map(str::to_owned));
            Ok(true)
        })?;
    }
    Ok(texts)
}

/// Returns `path` if it is a file, or else the `.jsonl` files in that folder, sorted by name.
fn find_batch_files(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path
        .read_dir()
        .with_context(|| format!("cannot read {}", path.display()))?;
    let mut found = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    found.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
    });
    found.sort();
    ensure!(
        !found.is_empty(),
        "{} holds no batch; deja-vu's `sync export DIR --full` writes them",
        path.display()
    );
    Ok(found)
}

/// Adds a batch's messages to `sessions`. An invalid line is reported in `problems` and skipped,
/// because the batch may be the last copy of the other lines.
fn read_batch(
    file: &Path,
    sessions: &mut BTreeMap<SessionKey, CollectedSession>,
    problems: &mut Vec<String>,
) -> Result<()> {
    let cannot_read = || format!("cannot read {}", file.display());
    let opened = files::open(file).with_context(cannot_read)?;
    let mut input = JsonLineReader::new(BufReader::new(opened));
    let mut repeats = BTreeMap::new();
    while let Some(record) = input.next_record().transpose() {
        match record.and_then(|record| collect_record(record, sessions, &mut repeats)) {
            Err(error) if error.is::<std::io::Error>() => {
                return Err(error).with_context(cannot_read);
            }
            Err(error) => problems.push(format!(
                "{}, line {}: {error:#}",
                file.display(),
                input.line_number
            )),
            Ok(()) => {}
        }
    }
    Ok(())
}

/// Adds a record to its session, unless an earlier batch had it too. `repeats` counts, by hash, how
/// often each record has recurred in the current batch.
fn collect_record(
    record: BatchRecord,
    sessions: &mut BTreeMap<SessionKey, CollectedSession>,
    repeats: &mut BTreeMap<u128, usize>,
) -> Result<()> {
    let key = parse_session_key(&record.agent, &record.session_id)?;
    let time = parse_time(&record.time)?;
    let identity = format!("{key}\n{}\n{time:?}\n{}", record.role, record.text);
    let hash = xxhash_rust::xxh3::xxh3_128(identity.as_bytes());
    let repeat = repeats
        .entry(hash)
        .and_modify(|count| *count += 1)
        .or_default();
    let session = sessions.entry(key).or_default();
    if session.seen.insert((hash, *repeat)) {
        session.project = record.project;
        let machine = record.origin.as_str().filter(|name| !name.is_empty());
        session.machine = machine.map(Into::into);
        for message in convert_to_messages(&record.role, &record.text) {
            session.messages.push(Message { time, ..message });
        }
    }
    Ok(())
}

/// Converts a record's role and text to messages. A `files` record gives one message for each path.
fn convert_to_messages(role: &str, text: &str) -> Vec<Message> {
    let tool_call = |class, text: &str| Message {
        class: Some(class),
        tool: Some(role.to_owned()),
        ..Message::new(Role::ToolCall, text, None)
    };
    let text_message = |role| vec![Message::new(role, text, None)];
    match &*role.to_ascii_lowercase() {
        "user" => text_message(Role::User),
        "summary" => text_message(Role::Summary),
        "tool" | "tool-output" => text_message(Role::ToolOutput),
        "command" => vec![tool_call(
            ToolClass::Command,
            text.strip_prefix("$ ").unwrap_or(text),
        )],
        "files" => text
            .lines()
            .map(|path| tool_call(ToolClass::Read, path))
            .collect(),
        // The first line is the path and the rest is the old text. deja-vu did not keep the new
        // text.
        "edit" => {
            let (path, old) = text.split_once('\n').unwrap_or((text, ""));
            let changes = vec![FileChange {
                path: path.into(),
                old: Some(old.into()),
                new: String::new(),
            }];
            vec![Message {
                changes,
                ..tool_call(ToolClass::Edit, path)
            }]
        }
        _ => text_message(Role::Assistant),
    }
}

/// Returns the events for one message. A prompt also starts a turn, whose key is the prompt's time.
fn message_events(message: Message) -> impl Iterator<Item = Event> {
    let key = message
        .time
        .map(|time| format!("t{}", time.as_millisecond()));
    let turn = (message.role == Role::User).then_some(Event::TurnStarted(key));
    turn.into_iter().chain([Event::Message(message)])
}
