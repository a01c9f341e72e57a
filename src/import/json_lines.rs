//! Imports deja's own JSON lines format: one line for a session, then one for each of its messages.

use std::collections::{HashSet, VecDeque};
use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::fields::{parse_session_key, parse_time};
use super::line_reader::JsonLineReader;
use super::run::run_import;
use crate::agents::{self, Event};
use crate::app::App;
use crate::model::{Message, Role, Session, TurnFlags};
use crate::snapshot::{ImportedSession, SessionImporter, SnapshotReport};
use crate::util::progress::Progress;
use crate::util::text::to_single_line;

/// One parsed line of the input.
type JsonObject = Map<String, Value>;

/// Imports every session in `input`. After an invalid line nothing is imported, and the error gives
/// the line's number.
pub fn import_json_lines(
    app: &App,
    mut input: impl BufRead,
    progress: &dyn Progress,
) -> Result<SnapshotReport> {
    // Wait for input before taking the lock. It may come from another deja process that needs the
    // lock first.
    input.fill_buf()?;
    let mut input = JsonLineReader::new(input);
    let report = run_import(app, progress, |importer| {
        add_sessions(app, &mut input, importer)
    });
    report.with_context(|| format!("line {}", input.line_number.max(1)))
}

/// Streams each session's lines to the importer.
fn add_sessions(
    app: &App,
    input: &mut JsonLineReader<impl BufRead>,
    importer: &mut SessionImporter,
) -> Result<()> {
    let mut session_line = input.next_record::<JsonObject>()?;
    ensure!(session_line.is_some(), "it holds no session");
    let mut seen_keys = HashSet::new();
    while let Some(line) = session_line.take() {
        let imported = parse_session_line(app, line)?;
        let key = imported.session.key();
        ensure!(
            seen_keys.insert(key.clone()),
            "{key} came before; keep a session's lines together"
        );
        let mut parser = MessageLineParser::default();
        let mut next_event = || {
            while parser.events.is_empty() {
                match input.next_record::<JsonObject>()? {
                    Some(line) if !line.contains_key("harness") => parser.add_line(line)?,
                    // The next session starts here, or the input ends.
                    other => {
                        session_line = other;
                        break;
                    }
                }
            }
            Ok(parser.events.pop_front())
        };
        importer.add_session(imported, std::iter::from_fn(|| next_event().transpose()))?;
    }
    Ok(())
}

/// Parses the line that starts a session. It can have the fields of `session.json`, and also
/// `project` and `directory`.
fn parse_session_line(app: &App, mut line: JsonObject) -> Result<ImportedSession> {
    let required_text = |name: &str| {
        let found = line.get(name).and_then(Value::as_str);
        found.with_context(|| {
            format!(
                "a session starts with a line that has `harness` and `id`, but `{name}` is missing"
            )
        })
    };
    let key = parse_session_key(required_text("harness")?, required_text("id")?)?;
    let mut take = |name: &str| line.remove(name).unwrap_or_default();
    let (started, updated) = (parse_time(&take("started"))?, parse_time(&take("updated"))?);
    let (project, directory) = (take("project"), take("directory"));
    for name in ["harness", "id", "path"] {
        line.remove(name);
    }
    let mut defaults = Session::new(
        key,
        app.machine_name(),
        started.or(updated).unwrap_or_default(),
    );
    defaults.updated = updated.unwrap_or(defaults.started);
    defaults
        .directories
        .extend(directory.as_str().map(str::to_owned));
    // The line's remaining fields override the defaults.
    let mut fields = json!(defaults);
    for (name, value) in line.into_iter().filter(|(_, value)| !value.is_null()) {
        fields[name] = value;
    }
    let mut session: Session = serde_json::from_value(fields)?;
    session.unknown.clear();
    for label in [&mut session.title, &mut session.headline]
        .into_iter()
        .flatten()
    {
        // Redact before shortening, because half a secret would not be recognised.
        *label = to_single_line(
            &app.config.redactor(&[])?.redact_str(label),
            Session::MAX_TITLE_LENGTH,
        );
    }
    Ok(ImportedSession {
        session,
        project_name: project.as_str().map(str::to_owned),
        has_times: started.or(updated).is_some(),
    })
}

/// Converts the message lines of one session to events.
#[derive(Default)]
struct MessageLineParser {
    /// The events that the importer has not taken yet.
    events: VecDeque<Event>,
    turn_count: usize,
    /// The `turn` field of the line that started the current turn, or null.
    current_turn_number: Value,
}

impl MessageLineParser {
    /// Queues the events for one line. A turn starts at each prompt, unless the lines number their
    /// turns.
    fn add_line(&mut self, mut line: JsonObject) -> Result<()> {
        let mut take = |name: &str| line.remove(name).unwrap_or_default();
        let (number, key, time) = (take("turn"), take("key"), parse_time(&take("time"))?);
        if let Some(Value::String(role)) = line.get_mut("role") {
            *role = role.to_ascii_lowercase().replace('_', "-");
        }
        if line.get("role").is_some_and(|role| role == "tool-call") {
            line.entry("text").or_insert(json!(""));
        }
        let line = Value::Object(line);
        let (flags, mut message) = (TurnFlags::deserialize(&line)?, Message::deserialize(&line)?);
        message.time = time;
        // A tool call without a class is classified by its tool's name.
        if let (Role::ToolCall, None, Some(tool)) = (message.role, message.class, &message.tool) {
            let args = message
                .args
                .take()
                .unwrap_or_else(|| json!({"command": message.text}));
            message = agents::tool_call(tool, message.call_id.as_deref(), args, time);
        }
        let starts_turn = match number {
            Value::Null => message.role == Role::User,
            _ => number != self.current_turn_number,
        };
        if starts_turn || self.turn_count == 0 {
            self.events
                .push_back(Event::TurnStarted(key.as_str().map(str::to_owned)));
            self.events.extend(
                flags
                    .is_undone
                    .then_some(Event::TurnUndone(self.turn_count, true)),
            );
            self.events
                .extend(flags.is_inherited.then_some(Event::TurnsInherited));
            self.turn_count += 1;
            self.current_turn_number = number;
        }
        self.events.push_back(Event::Message(message));
        Ok(())
    }
}
