//! What deja-vu's `sync export` writes: the messages of many sessions, in any number of files.

use std::collections::{BTreeMap, HashSet};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{JsonLineReader, parse_session_key, parse_time, run_import};
use crate::agents::Event;
use crate::app::App;
use crate::history::{History, Transcript};
use crate::model::{FileChange, Message, Role, Session, SessionKey, ToolClass};
use crate::notes;
use crate::snapshot::{ImportedSession, SnapshotReport};
use crate::util::files;
use crate::util::progress::Progress;

#[derive(Deserialize)]
struct Record {
    harness: String,
    session_id: String,
    #[serde(default)]
    project: String,
    role: String,
    text: String,
    #[serde(default)]
    time: Value,
    #[serde(default)]
    origin: Value,
}

#[derive(Default)]
struct Gathered {
    project: String,
    machine: Option<String>,
    messages: Vec<Message>,
    /// Batches overlap, but one batch can hold the same words twice.
    seen: HashSet<(u128, usize)>,
}

/// Also returns how many sessions were left alone, since the archive has them from their agent.
pub fn import_deja_vu_batches(
    deja: &App,
    path: &Path,
    progress: &dyn Progress,
) -> Result<(SnapshotReport, usize)> {
    let (mut sessions, mut problems) = (BTreeMap::new(), Vec::new());
    for file in batch_files(path)? {
        gather(&file, &mut sessions, &mut problems)?;
    }
    let (history, mut known) = (deja.fresh_history(progress)?, 0);
    let notes = note_texts(&history)?;
    let mut report = run_import(deja, progress, |feeder| {
        for (
            key,
            Gathered {
                project,
                machine,
                mut messages,
                ..
            },
        ) in sessions
        {
            // A batch has only what deja-vu indexed, which is less.
            if history.has_session(&key) && !feeder.was_imported(&key) {
                known += 1;
                continue;
            }
            if key.agent == notes::NOTE_AGENT {
                messages.retain(|message| !notes.iter().any(|note| message.text.contains(note)));
            }
            if messages.iter().all(|message| message.time.is_some()) {
                messages.sort_by_key(|message| message.time);
            }
            let mut session = Session::new(
                key,
                machine.unwrap_or_else(|| deja.machine_name()),
                Default::default(),
            );
            session.note = (session.agent == notes::NOTE_AGENT).then(Default::default);
            let name = project.trim_start_matches("imported:");
            let project = Some(name.to_owned()).filter(|name| !name.is_empty());
            let fed = ImportedSession {
                session,
                project_name: project,
                has_times: false,
            };
            feeder.add_session(fed, messages.into_iter().flat_map(events).map(Ok))?;
        }
        Ok(())
    })?;
    report.failures.extend(problems);
    Ok((report, known))
}

/// Without their tags. deja-vu exports the notes that deja also takes from its `notes.jsonl`.
fn note_texts(history: &History) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for (_, row) in history.rows().filter(|(_, row)| row.note_state.is_some()) {
        Transcript::new(history.open_session(row)?)?.for_each_message(0..usize::MAX, |placed| {
            texts.extend(placed.message.text.split(" #").next().map(str::to_owned));
            Ok(true)
        })?;
    }
    Ok(texts)
}

fn batch_files(path: &Path) -> Result<Vec<PathBuf>> {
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
            .is_some_and(|end| end.eq_ignore_ascii_case("jsonl"))
    });
    found.sort();
    ensure!(
        !found.is_empty(),
        "{} holds no batch; deja-vu's `sync export DIR --full` writes them",
        path.display()
    );
    Ok(found)
}

/// A bad line costs only itself: the batch may be the last copy of the others.
fn gather(
    file: &Path,
    sessions: &mut BTreeMap<SessionKey, Gathered>,
    problems: &mut Vec<String>,
) -> Result<()> {
    let unreadable = || format!("cannot read {}", file.display());
    let mut input =
        JsonLineReader::new(BufReader::new(files::open(file).with_context(unreadable)?));
    let mut repeats: BTreeMap<u128, usize> = BTreeMap::new();
    let mut add = |record: Record| -> Result<()> {
        let (key, time) = (
            parse_session_key(&record.harness, &record.session_id)?,
            parse_time(&record.time)?,
        );
        let words = format!("{key}\n{}\n{time:?}\n{}", record.role, record.text);
        let digest = xxhash_rust::xxh3::xxh3_128(words.as_bytes());
        let repeat = repeats.entry(digest).and_modify(|n| *n += 1).or_default();
        let session = sessions.entry(key).or_default();
        if session.seen.insert((digest, *repeat)) {
            session.project = record.project;
            session.machine = record
                .origin
                .as_str()
                .filter(|name| !name.is_empty())
                .map(Into::into);
            let messages = messages(&record.role, &record.text).into_iter();
            session
                .messages
                .extend(messages.map(|message| Message { time, ..message }));
        }
        Ok(())
    };
    while let Some(record) = input.next_record().transpose() {
        match record.and_then(&mut add) {
            Err(error) if error.is::<std::io::Error>() => {
                return Err(error).with_context(unreadable);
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

fn messages(role: &str, text: &str) -> Vec<Message> {
    let call = |class, text: &str| Message {
        class: Some(class),
        tool: Some(role.to_owned()),
        ..Message::new(Role::ToolCall, text, None)
    };
    let said = |role| vec![Message::new(role, text, None)];
    match &*role.to_ascii_lowercase() {
        "user" => said(Role::User),
        "summary" => said(Role::Summary),
        "tool" | "tool-output" => said(Role::ToolOutput),
        "command" => vec![call(
            ToolClass::Command,
            text.strip_prefix("$ ").unwrap_or(text),
        )],
        "files" => text
            .lines()
            .map(|path| call(ToolClass::Read, path))
            .collect(),
        // The path, and then the text that was replaced. What replaced it was not kept.
        "edit" => {
            let (path, old) = text.split_once('\n').unwrap_or((text, ""));
            let changes = vec![FileChange {
                path: path.into(),
                old: Some(old.into()),
                new: String::new(),
            }];
            vec![Message {
                changes,
                ..call(ToolClass::Edit, path)
            }]
        }
        _ => said(Role::Assistant),
    }
}

fn events(message: Message) -> impl Iterator<Item = Event> {
    let key = message
        .time
        .map(|time| format!("t{}", time.as_millisecond()));
    let turn = (message.role == Role::User).then_some(Event::TurnStarted(key));
    turn.into_iter().chain([Event::Message(message)])
}
