//! Amp: `threads/<thread>.json`. Releases since early 2026 keep threads only on Amp's server;
//! `amp threads export` writes the same document.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::wiring::{JsonServer, Part, Wiring};
use crate::agents::kit::blocks::Block;
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::{Count, Text, path_in};
use crate::agents::kit::time::Time;
use crate::agents::{Event, Format, Found, Framing, Grade, Harness, Reader, Source};
use crate::model::Tokens;

pub const AGENT: Harness = Harness {
    home: &["$AMP_DATA_HOME", "<data>/amp"],
    stores: &["$DEJA_AMP_ROOT", "<home>/threads"],
    resume: &["amp", "threads", "continue", "{id}"],
    wiring: Wiring::tool(
        &[Part::server(
            &["<config>/amp/settings.json"],
            JsonServer::under(&["amp.mcpServers"]),
        )],
        None,
    ),
    ..Harness::new("amp", "Amp", &Amp, Grade::Descriptions, "to early 2026")
};

struct Amp;

impl Format for Amp {
    fn discover(&self, store: &Path, found: &mut Found) {
        found.add_files(store, 0, &|name| name.strip_suffix(".json"));
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::Document(&["messages"])
    }

    fn reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Thread))
    }
}

/// The thread, or a message if it has a role.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    title: Text,
    created: Time,
    env: Value,
    meta: Value,
    role: Text,
    content: Content<Block>,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    model: Text,
    timestamp: Time,
    input_tokens: Count,
    output_tokens: Count,
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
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
                events.extend(uris.map(|uri| Event::Directory(path_in(uri))));
                let traces = record.meta["traces"].as_array().into_iter().flatten();
                let ends = traces.filter_map(|trace| Time::of(&trace["endTime"]));
                events.extend(ends.max().map(Event::Updated));
            }
            "user" => {
                let typed = record.content.results(None, events);
                events.extend(Event::prompt(None, &typed, None));
            }
            "assistant" => {
                let usage = record.usage.unwrap_or_default();
                events.extend(record.content.reply(usage.timestamp.0));
                let tokens = Tokens {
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
