//! Reads Amp. Each session is one JSON document, `threads/<thread>.json`.
//!
//! Releases since early 2026 keep threads only on Amp's server, but `amp threads export` writes the
//! same document.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::wiring::{JsonServer, Wiring, WiringEntry};
use crate::agents::api::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::agents::kit::blocks::ContentBlock;
use crate::agents::kit::content::Content;
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::paths::path_from_uri;
use crate::agents::kit::time::LenientTime;
use crate::model::TokenUsage;

pub const AGENT: Agent = Agent {
    home: &["$AMP_DATA_HOME", "<data>/amp"],
    stores: &["$DEJA_AMP_ROOT", "<home>/threads"],
    resume_template: &["amp", "threads", "continue", "{id}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::json_server(
            &["<config>/amp/settings.json"],
            JsonServer::in_settings(&["amp.mcpServers"]),
        )],
        None,
    ),
    ..Agent::new(
        "amp",
        "Amp",
        &AmpFormat,
        EvidenceGrade::Descriptions,
        "to early 2026",
    )
};

/// The layout of Amp's store.
struct AmpFormat;

impl Format for AmpFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.add_logs_in(store, 0, &|name| name.strip_suffix(".json"));
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&["messages"])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(AmpReader))
    }
}

/// A message if it has a role, and otherwise the thread's own fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ThreadOrMessage {
    title: LenientString,
    created: LenientTime,
    env: Value,
    meta: Value,
    role: LenientString,
    content: Content<ContentBlock>,
    usage: Option<AmpUsage>,
}

/// A reply's token counts. Amp records the reply's model and time among them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AmpUsage {
    model: LenientString,
    timestamp: LenientTime,
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_input_tokens: LenientCount,
    cache_creation_input_tokens: LenientCount,
}

impl AmpUsage {
    fn tokens(&self) -> TokenUsage {
        TokenUsage {
            input: self.input_tokens.0,
            output: self.output_tokens.0,
            cache_read: self.cache_read_input_tokens.0,
            cache_write: self.cache_creation_input_tokens.0,
        }
    }
}

/// Turns a thread and its messages into events.
struct AmpReader;

impl Reader for AmpReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: ThreadOrMessage = serde_json::from_str(record)?;
        match &*record.role {
            "" => read_thread(record, events),
            "user" => {
                let prompt = record.content.emit_tool_results(None, events);
                events.extend(Event::prompt(None, &prompt, None));
            }
            "assistant" => {
                let usage = record.usage.unwrap_or_default();
                events.extend(record.content.into_reply_events(usage.timestamp.0));
                let tokens = usage.tokens();
                events.push(Event::Usage(usage.model.0, tokens));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Emits the thread's title, its directories, and the times at which it began and last changed.
fn read_thread(thread: ThreadOrMessage, events: &mut Vec<Event>) {
    events.push(Event::Title(thread.title.0));
    events.extend(thread.created.0.map(Event::Started));
    for tree in array_items(&thread.env["initial"]["trees"]) {
        let directory = tree["uri"].as_str().map(path_from_uri);
        events.extend(directory.map(Event::Directory));
    }
    let traces = array_items(&thread.meta["traces"]).iter();
    let end_times = traces.filter_map(|trace| LenientTime::parse_value(&trace["endTime"]));
    events.extend(end_times.max().map(Event::Updated));
}
