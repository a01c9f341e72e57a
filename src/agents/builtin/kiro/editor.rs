//! Kiro's editor, and its command line's third engine: `<workspace>/sess_<id>/messages.jsonl`.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::lenient_serde::{LenientString, path_from_uri, read_json};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Discovery, Event, Format, Framing, Reader, SideFile, Source};
use crate::model::Role;

pub const LOG: &str = "messages.jsonl";
const HEADER: &str = "session.json";

pub struct Editor;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    title: LenientString,
    workspace_paths: Vec<String>,
}

impl Format for Editor {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, |workspace, found| {
            for (name, entry) in found.list_folder(workspace) {
                if name.starts_with("sess_") {
                    found.add_log_with_metadata(name, entry.path().join(LOG), HEADER);
                }
            }
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Payloads::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let header: Header = read_json(&source.log.with_file_name(HEADER))?;
        let workspace = header.workspace_paths.first();
        events.extend(workspace.map(|path| Event::Directory(path_from_uri(path))));
        events.push(Event::Title(header.title.0));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_file_name(HEADER))]
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    id: Option<String>,
    timestamp: LenientTime,
    payload: Option<Payload>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Payload {
    #[serde(rename = "type", alias = "role")]
    kind: LenientString,
    content: Value,
    operation_type: LenientString,
    tool_call_id: Option<String>,
    tool_name: LenientString,
    args: Value,
    success: Option<bool>,
}

#[derive(Default)]
struct Payloads {
    /// A call is written again for each state that it passes through.
    called: HashSet<String>,
}

impl Reader for Payloads {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(line)?;
        // Early releases had no envelope.
        let payload = record
            .payload
            .map_or_else(|| serde_json::from_str(line), Ok)?;
        let (time, id) = (record.timestamp.0, payload.tool_call_id.as_deref());
        let text = || tool_result::result_text(&payload.content);
        match (&*payload.kind, &*payload.operation_type) {
            ("user", _) => events.extend(Event::prompt(record.id, &text(), time)),
            ("assistant", "Say" | "") => {
                events.extend(Event::text_message(Role::Assistant, text(), time))
            }
            ("assistant", "Summary") => {
                events.extend(Event::text_message(Role::Summary, text(), time))
            }
            ("tool_call", _) if !payload.args.is_null() => {
                let is_new = id.is_none_or(|id| self.called.insert(id.to_owned()));
                let call = || tool_calls::call_message(&payload.tool_name, id, payload.args, time);
                events.extend(is_new.then(call).map(Event::Message));
            }
            ("tool_result", _) => {
                let failed = payload.success == Some(false);
                events.push(tool_result::output_event(
                    id,
                    &payload.content,
                    failed,
                    time,
                ));
            }
            _ => {}
        }
        Ok(())
    }
}
