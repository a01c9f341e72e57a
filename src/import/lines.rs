//! deja's own JSON lines: a line for a session, then one for each of its messages.

use std::collections::{HashSet, VecDeque};
use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Numbered, feed, key, time};
use crate::agents::{self, Event};
use crate::app::Deja;
use crate::model::{Message, Role, Session, TurnFlags};
use crate::snapshot::{Fed, Report};
use crate::util::progress::Progress;
use crate::util::text::one_line;

type Line = Map<String, Value>;

pub fn lines(deja: &Deja, mut input: impl BufRead, progress: &dyn Progress) -> Result<Report> {
    // Before the lock is taken: the input may come from another deja that needs it first.
    input.fill_buf()?;
    let mut input = Numbered::new(input);
    let report = feed(deja, progress, |feeder| {
        let (mut next, mut seen) = (input.next::<Line>()?, HashSet::new());
        ensure!(next.is_some(), "it holds no session");
        while let Some(line) = next.take() {
            let fed = header(deja, line)?;
            let key = fed.session.key();
            ensure!(
                seen.insert(key.clone()),
                "{key} came before; keep a session's lines together"
            );
            let mut turns = Turns::default();
            let mut event = || {
                while turns.events.is_empty() {
                    match input.next::<Line>()? {
                        Some(line) if !line.contains_key("harness") => turns.add(line)?,
                        other => {
                            next = other;
                            break;
                        }
                    }
                }
                Ok(turns.events.pop_front())
            };
            feeder.add(fed, std::iter::from_fn(|| event().transpose()))?;
        }
        Ok(())
    });
    report.with_context(|| format!("line {}", input.number.max(1)))
}

fn header(deja: &Deja, mut line: Line) -> Result<Fed> {
    let text = |name: &str| {
        let found = line.get(name).and_then(Value::as_str);
        found.with_context(|| {
            format!(
                "a session starts with a line that has `harness` and `id`, but `{name}` is missing"
            )
        })
    };
    let key = key(text("harness")?, text("id")?)?;
    let mut take = |name: &str| line.remove(name).unwrap_or_default();
    let (started, updated) = (time(&take("started"))?, time(&take("updated"))?);
    let (project, directory) = (take("project"), take("directory"));
    for name in ["harness", "id", "path"] {
        line.remove(name);
    }
    let mut blank = Session::new(key, deja.machine(), started.or(updated).unwrap_or_default());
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
        *label = one_line(&deja.config.redactor(&[]).text(label), Session::MAX_TITLE);
    }
    Ok(Fed {
        session,
        project: project.as_str().map(str::to_owned),
        has_times: started.or(updated).is_some(),
    })
}

#[derive(Default)]
struct Turns {
    events: VecDeque<Event>,
    opened: usize,
    current: Value,
}

impl Turns {
    /// A turn starts at each prompt, unless the lines number their turns.
    fn add(&mut self, mut line: Line) -> Result<()> {
        let mut take = |name: &str| line.remove(name).unwrap_or_default();
        let (number, key, time) = (take("turn"), take("key"), time(&take("time"))?);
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
            message = agents::tool_call(tool, message.call.as_deref(), args, time);
        }
        let starts = match number {
            Value::Null => message.role == Role::User,
            _ => number != self.current,
        };
        if starts || self.opened == 0 {
            self.events
                .push_back(Event::Turn(key.as_str().map(str::to_owned)));
            self.events
                .extend(flags.undone.then_some(Event::Undone(self.opened, true)));
            self.events
                .extend(flags.inherited.then_some(Event::Inherited));
            (self.opened, self.current) = (self.opened + 1, number);
        }
        self.events.push_back(Event::Message(message));
        Ok(())
    }
}
