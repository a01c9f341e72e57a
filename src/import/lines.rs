//! deja's own JSON lines: a line for a session, then one for each of its messages.

use std::collections::{HashSet, VecDeque};
use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{JsonLineReader, parse_session_key, parse_time, run_import};
use crate::agents::{self, Event};
use crate::app::App;
use crate::model::{Message, Role, Session, TurnFlags};
use crate::snapshot::{ImportedSession, SnapshotReport};
use crate::util::progress::Progress;
use crate::util::text::to_single_line;

type JsonObject = Map<String, Value>;

pub fn import_json_lines(
    deja: &App,
    mut input: impl BufRead,
    progress: &dyn Progress,
) -> Result<SnapshotReport> {
    // Before the lock is taken: the input may come from another deja that needs it first.
    input.fill_buf()?;
    let mut input = JsonLineReader::new(input);
    let report = run_import(deja, progress, |feeder| {
        let (mut next, mut seen) = (input.next_record::<JsonObject>()?, HashSet::new());
        ensure!(next.is_some(), "it holds no session");
        while let Some(line) = next.take() {
            let fed = parse_session_line(deja, line)?;
            let key = fed.session.key();
            ensure!(
                seen.insert(key.clone()),
                "{key} came before; keep a session's lines together"
            );
            let mut turns = MessageLineParser::default();
            let mut event = || {
                while turns.events.is_empty() {
                    match input.next_record::<JsonObject>()? {
                        Some(line) if !line.contains_key("harness") => turns.add_line(line)?,
                        other => {
                            next = other;
                            break;
                        }
                    }
                }
                Ok(turns.events.pop_front())
            };
            feeder.add_session(fed, std::iter::from_fn(|| event().transpose()))?;
        }
        Ok(())
    });
    report.with_context(|| format!("line {}", input.line_number.max(1)))
}

fn parse_session_line(deja: &App, mut line: JsonObject) -> Result<ImportedSession> {
    let text = |name: &str| {
        let found = line.get(name).and_then(Value::as_str);
        found.with_context(|| {
            format!(
                "a session starts with a line that has `harness` and `id`, but `{name}` is missing"
            )
        })
    };
    let key = parse_session_key(text("harness")?, text("id")?)?;
    let mut take = |name: &str| line.remove(name).unwrap_or_default();
    let (started, updated) = (parse_time(&take("started"))?, parse_time(&take("updated"))?);
    let (project, directory) = (take("project"), take("directory"));
    for name in ["harness", "id", "path"] {
        line.remove(name);
    }
    let mut blank = Session::new(
        key,
        deja.machine_name(),
        started.or(updated).unwrap_or_default(),
    );
    blank.updated = updated.unwrap_or(blank.started);
    blank
        .directories
        .extend(directory.as_str().map(str::to_owned));
    let mut fields = json!(blank);
    for (name, value) in line.into_iter().filter(|(_, value)| !value.is_null()) {
        fields[name] = value;
    }
    let mut session: Session = serde_json::from_value(fields)?;
    session.unknown.clear();
    for label in [&mut session.title, &mut session.headline]
        .into_iter()
        .flatten()
    {
        // Before it is cut, since half a secret is not recognised.
        *label = to_single_line(
            &deja.config.redactor(&[]).redact_str(label),
            Session::MAX_TITLE_LENGTH,
        );
    }
    Ok(ImportedSession {
        session,
        project_name: project.as_str().map(str::to_owned),
        has_times: started.or(updated).is_some(),
    })
}

#[derive(Default)]
struct MessageLineParser {
    events: VecDeque<Event>,
    turn_count: usize,
    current_turn_number: Value,
}

impl MessageLineParser {
    /// A turn starts at each prompt, unless the lines number their turns.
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
        if let (Role::ToolCall, None, Some(tool)) = (message.role, message.class, &message.tool) {
            let args = message
                .args
                .take()
                .unwrap_or_else(|| json!({"command": message.text}));
            message = agents::tool_call(tool, message.call_id.as_deref(), args, time);
        }
        let starts = match number {
            Value::Null => message.role == Role::User,
            _ => number != self.current_turn_number,
        };
        if starts || self.turn_count == 0 {
            self.events
                .push_back(Event::TurnStarted(key.as_str().map(str::to_owned)));
            self.events.extend(
                flags
                    .is_undone
                    .then_some(Event::TurnUndone(self.turn_count, true)),
            );
            self.events
                .extend(flags.is_inherited.then_some(Event::TurnsInherited));
            (self.turn_count, self.current_turn_number) = (self.turn_count + 1, number);
        }
        self.events.push_back(Event::Message(message));
        Ok(())
    }
}
