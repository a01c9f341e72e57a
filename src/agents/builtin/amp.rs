//! Amp: `threads/<thread>.json`. Releases since early 2026 keep threads only on Amp's server;
//! `amp threads export` writes the same document.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::wiring::{JsonServer, Wiring, WiringEntry};
use crate::agents::kit::blocks::ContentBlock;
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString, path_from_uri};
use crate::agents::kit::time::LenientTime;
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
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
        &Amp,
        EvidenceGrade::Descriptions,
        "to early 2026",
    )
};

struct Amp;

impl Format for Amp {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.add_logs_in(store, 0, &|name| name.strip_suffix(".json"));
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&["messages"])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Thread))
    }
}

/// The thread, or a message if it has a role.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    title: LenientString,
    created: LenientTime,
    env: Value,
    meta: Value,
    role: LenientString,
    content: Content<ContentBlock>,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    model: LenientString,
    timestamp: LenientTime,
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_input_tokens: LenientCount,
    cache_creation_input_tokens: LenientCount,
}

struct Thread;

impl Reader for Thread {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        match &*record.role {
            "" => {
                events.push(Event::Title(record.title.0));
                events.extend(record.created.0.map(Event::Started));
                let trees = record.env["initial"]["trees"]
                    .as_array()
                    .into_iter()
                    .flatten();
                let uris = trees.filter_map(|tree| tree["uri"].as_str());
                events.extend(uris.map(|uri| Event::Directory(path_from_uri(uri))));
                let traces = record.meta["traces"].as_array().into_iter().flatten();
                let ends = traces.filter_map(|trace| LenientTime::parse_value(&trace["endTime"]));
                events.extend(ends.max().map(Event::Updated));
            }
            "user" => {
                let typed = record.content.emit_tool_results(None, events);
                events.extend(Event::prompt(None, &typed, None));
            }
            "assistant" => {
                let usage = record.usage.unwrap_or_default();
                events.extend(record.content.into_reply_events(usage.timestamp.0));
                let tokens = TokenUsage {
                    input: usage.input_tokens.0,
                    output: usage.output_tokens.0,
                    cache_read: usage.cache_read_input_tokens.0,
                    cache_write: usage.cache_creation_input_tokens.0,
                };
                events.push(Event::Usage(usage.model.0, tokens));
            }
            _ => {}
        }
        Ok(())
    }
}
