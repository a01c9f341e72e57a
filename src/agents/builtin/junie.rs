//! Junie: `sessions/<session>/events.jsonl`, in which each step is a block that is sent again
//! whenever it changes, and once more when its task ends.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::api::wiring::{OWN_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{chat, metadata_file, tool_calls};
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Message, Role};
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["$JUNIE_HOME", "~/.junie"],
    stores: &["$DEJA_JUNIE_ROOT", "<home>/sessions"],
    resume_template: &["junie", "--session-id", "{id}", "--resume"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::standard_server(&["<home>/mcp/mcp.json"])],
        OWN_SKILLS,
    ),
    ..Agent::new(
        "junie",
        "Junie",
        &Junie,
        EvidenceGrade::Descriptions,
        "3110.7",
    )
};

struct Junie;

impl Format for Junie {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        metadata_file::add_session_folders(store, "events.jsonl", None, found);
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Steps::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let index =
            files::read_text_or_empty(&self.base_folder(source).with_file_name("index.jsonl"))?;
        let own = index.lines().rev().filter(|line| line.contains(&source.id));
        let mut own = own.flat_map(serde_json::from_str::<Value>);
        if let Some(session) = own.find(|session| session["sessionId"] == source.id) {
            events.extend(metadata_file::string_event(
                &session["projectDir"],
                Event::Directory,
            ));
            events.extend(metadata_file::string_event(
                &session["taskName"],
                Event::Title,
            ));
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    kind: String,
    timestamp_ms: LenientTime,
    request_id: Option<String>,
    prompt: String,
    event: Value,
}

#[derive(Default)]
struct Steps {
    /// The latest state of each step of this turn, with the time at which it began.
    blocks: Vec<(Option<Timestamp>, Value)>,
    /// Each step's place in `blocks`, or none if its turn is over.
    places: HashMap<String, Option<usize>>,
}

impl Reader for Steps {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record: Record = serde_json::from_str(record)?;
        let time = record.timestamp_ms.0;
        if matches!(&*record.kind, "UserPromptEvent" | "UserResponseEvent") {
            self.flush(events);
            events.push(Event::TurnStarted(record.request_id));
            events.extend(Event::text_message(Role::User, record.prompt, time));
        } else if let Some(block) = record.event.get_mut("agentEvent").map(Value::take) {
            events.extend(metadata_file::string_event(
                &block["currentDirectory"],
                Event::Directory,
            ));
            let Some(step) = block["stepId"].as_str() else {
                return Ok(());
            };
            let next = Some(self.blocks.len());
            match *self.places.entry(step.to_owned()).or_insert(next) {
                place if place == next => self.blocks.push((time, block)),
                Some(place) => self.blocks[place].1 = block,
                None => {}
            }
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush(events);
    }
}

impl Steps {
    fn flush(&mut self, events: &mut Vec<Event>) {
        for (time, block) in self.blocks.drain(..) {
            let step = block["stepId"].as_str().unwrap_or_default();
            self.places.insert(step.to_owned(), None);
            report(&block, time, events);
        }
    }
}

fn report(block: &Value, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let text = |field| block[field].as_str().unwrap_or_default();
    let list = |field| block[field].as_array().into_iter().flatten();
    match text("kind") {
        "MarkdownBlockUpdatedEvent" => {
            events.extend(Event::text_message(Role::Assistant, text("text"), time))
        }
        "ResultBlockUpdatedEvent" => {
            let result = text("result").trim_start_matches("<!-- ANSWER -->");
            events.extend(Event::text_message(Role::Assistant, result, time));
        }
        "TerminalBlockUpdatedEvent" => {
            let (id, args) = (Some(text("stepId")), json!({"command": block["command"]}));
            events.push(chat::tool_call_event("terminal", id, args, time));
            if text("status") != "IN_PROGRESS" {
                let failed = text("status") == "FAILED";
                let output =
                    tool_calls::output_message(id, text("output").to_owned(), failed, time);
                events.push(Event::Message(output));
            }
        }
        "ViewFilesBlockUpdatedEvent" => {
            let view = |file: &Value| json!({"path": file["relativePath"]});
            events.extend(
                list("files").map(|file| chat::tool_call_event("view", None, view(file), time)),
            );
        }
        "FileChangesBlockUpdatedEvent" => {
            let changes = list("changes").filter_map(|change| edit(change, time));
            events.extend(changes.map(Event::Message));
        }
        _ => {}
    }
}

fn edit(change: &Value, time: Option<Timestamp>) -> Option<Message> {
    let path = change["afterRelativePath"].as_str();
    let path = path.or(change["beforeRelativePath"].as_str())?;
    let after = change["afterContent"]["text"].as_str().unwrap_or_default();
    let Some(before) = change["beforeContent"]["text"].as_str() else {
        let args = json!({"path": path, "content": after});
        return Some(tool_calls::call_message("create", None, args, time));
    };
    let (old, new) = changed_lines(before, after);
    let args = json!({"path": path, "old_text": old, "new_text": new});
    Some(tool_calls::call_message("edit", None, args, time))
}

/// Two versions of a file without the lines with which both start and end.
fn changed_lines(before: &str, after: &str) -> (String, String) {
    let [old, new] = [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[start..], &new[start..]);
    let ends = old.iter().rev().zip(new.iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count();
    (
        old[..old.len() - end].concat(),
        new[..new.len() - end].concat(),
    )
}
