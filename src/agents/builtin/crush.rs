//! Crush: a database in each project, `.crush/crush.db`, and a list of them in `projects.json`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::agents::api::wiring::{self, JsonServer, Wiring};
use crate::agents::kit::lenient_serde::{LenientCount, LenientString, read_json};
use crate::agents::kit::sqlite::{self, RowExtractor, RowRecord};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, tool_calls};
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Extract, Format, Framing, ListedSession, Reader, Source,
};
use crate::model::{Role, SessionKind};

pub const AGENT: Agent = Agent {
    home: &[
        "$CRUSH_GLOBAL_DATA",
        "$XDG_DATA_HOME/crush",
        "windows:<local>/crush",
        "<data>/crush",
    ],
    stores: &["$DEJA_CRUSH_ROOT", "<home>", "<projects>/.crush"],
    resume_template: &["crush", "--session", "{id}"],
    wiring: Wiring::without_hooks(
        &[wiring::WiringEntry::json_server(
            &["<config>/crush/crush.json"],
            JsonServer {
                allows_comments: false,
                ..JsonServer::in_settings(&["mcp"]).with_stdio_type()
            },
        )],
        Some("<config>/crush/skills"),
    ),
    ..Agent::new("crush", "Crush", &Crush, EvidenceGrade::Recorded, "0.46.1")
};

const DATABASE: &str = "crush.db";

/// A reply is rewritten while it streams, and times are whole seconds, so its length counts too.
const SESSIONS: &str = "
    SELECT s.id, sum(octet_length(m.parts)), count(*), max(m.updated_at), s.title
    FROM sessions s JOIN messages m ON m.session_id = s.id GROUP BY s.id";

struct Crush;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Registry {
    projects: Option<Vec<Project>>,
}

#[derive(Deserialize)]
struct Project {
    path: PathBuf,
    data_dir: PathBuf,
}

impl Format for Crush {
    /// The one format that opens a file here: nothing else tells where the databases are.
    fn discover(&self, store: &Path, found: &mut Discovery) {
        let registry = read_json::<Registry>(&store.join("projects.json"));
        let registry = registry.map_err(|error| found.problems.push(format!("{error:#}")));
        let projects = registry.unwrap_or_default().projects.into_iter().flatten();
        let folders = projects.map(|project| project.path.join(project.data_dir));
        for file in folders.chain([store.to_owned()]).map(|f| f.join(DATABASE)) {
            if found.sources.iter().all(|source| source.log != file) {
                found.add_database(file);
            }
        }
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        sqlite::list_sessions(&file.log, SESSIONS)
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        let messages = "SELECT * FROM messages WHERE session_id = ?1 ORDER BY created_at, rowid";
        RowExtractor::extract(&source.log, |rows| {
            rows.add_rows(
                "sessions",
                "SELECT * FROM sessions WHERE id = ?1",
                &source.id,
            )?;
            rows.add_rows("messages", messages, &source.id)
        })
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Messages))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let folder = source.log.parent().filter(|f| f.ends_with(".crush"));
        let project = folder.and_then(Path::parent);
        events.extend(project.map(|p| Event::Directory(p.to_string_lossy().into_owned())));
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    id: LenientString,
    title: LenientString,
    parent_session_id: LenientString,
    role: LenientString,
    parts: Vec<Part>,
    created_at: LenientTime,
    is_summary_message: LenientCount,
}

#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type")]
    kind: String,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    text: LenientString,
    #[serde(alias = "tool_call_id")]
    id: Option<String>,
    name: LenientString,
    input: LenientString,
    content: LenientString,
    is_error: bool,
    reason: LenientString,
    command: LenientString,
    output: LenientString,
    exit_code: i64,
}

struct Messages;

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        let columns: Columns = row.columns()?;
        if row.table == "messages" {
            message(columns, events);
            return Ok(());
        }
        let is_placeholder = matches!(&*columns.title, "New Session" | "Untitled Session");
        events.extend((!is_placeholder).then_some(Event::Title(columns.title.0)));
        let parent = columns.parent_session_id.non_empty();
        events.extend(parent.map(|parent| Event::Parent(SessionKind::Subagent, parent)));
        Ok(())
    }
}

fn message(message: Columns, events: &mut Vec<Event>) {
    let (time, key) = (message.created_at.0, message.id.non_empty());
    let finish = message.parts.iter().find(|part| part.kind == "finish");
    let is_open = finish.is_none();
    let is_cut = finish.is_none_or(|part| matches!(&*part.data.reason, "canceled" | "error"));
    for Part { kind, data } in message.parts {
        let id = data.id.as_deref();
        match kind.as_str() {
            "text" if &*message.role == "user" => {
                events.extend(Event::prompt(key.clone(), &data.text, time));
            }
            "text" if message.is_summary_message.0 != 0 => {
                events.extend(
                    Event::text_message(Role::Summary, data.text.0, time).filter(|_| !is_open),
                );
            }
            "text" => events.extend(Event::reply(data.text.0, is_cut, time)),
            // Until then its arguments, and the text before it, can still grow.
            "tool_call" if !is_open => {
                let arguments = tool_calls::parse_arguments(data.input.0);
                events.push(Event::Message(tool_calls::call_message(
                    &data.name, id, arguments, time,
                )));
            }
            "tool_result" => {
                let (text, directory) = without_directory(&data.content);
                let last = text.lines().next_back().unwrap_or_default();
                let failed = data.is_error || directory.is_some() && last.starts_with("Exit code ");
                events.extend(directory.map(|directory| Event::Directory(directory.to_owned())));
                let output = tool_calls::output_message(id, text.to_owned(), failed, time);
                events.push(Event::Message(output));
            }
            "shell_command" => {
                let failed = data.exit_code != 0;
                events.push(Event::TurnStarted(key.clone()));
                events.extend(markup::user_command_events(
                    &data.command,
                    &data.output,
                    failed,
                    time,
                ));
            }
            _ => {}
        }
    }
}

/// A command's output ends with the directory that it ran in.
fn without_directory(output: &str) -> (&str, Option<&str>) {
    let tagged = output.strip_suffix("</cwd>");
    match tagged.and_then(|text| text.rsplit_once("<cwd>")) {
        Some((text, directory)) => (text.trim_end(), Some(directory)),
        None => (output, None),
    }
}
