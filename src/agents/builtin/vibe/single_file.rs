//! Reads the sessions of Mistral Vibe 1.x. Each is one JSON file, with `metadata` and `messages`.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};

use super::legacy::VibeLegacyReader;
use super::metadata;
use crate::agents::api::{
    Discovery, Event, Extent, Extract, ExtractWriter, Format, Framing, ListedSession, Reader,
    Source,
};
use crate::agents::kit::metadata_file::read_json;

/// The layout of the store in 1.x.
pub struct SingleFileFormat;

/// A session's file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionFile {
    metadata: serde_json::Map<String, Value>,
    messages: Option<Vec<Value>>,
}

impl Format for SingleFileFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        // The user can configure the `session` with which the name starts.
        discovery.walk_files(store, 0, &|name, entry, discovery| {
            if name.ends_with(".json") && name.contains('_') && !name.starts_with('.') {
                discovery.add_unlisted(entry.path(), entry.metadata());
            }
        });
    }

    /// Reads the session's id. The file's name has only the start of it.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        // The caller names the file, so only the cause is passed on.
        let session: SessionFile =
            read_json(&file.log).map_err(|error| anyhow!("{}", error.root_cause()))?;
        let name = file.log.file_stem().unwrap_or_default().to_string_lossy();
        let id = session.metadata.get("session_id").and_then(Value::as_str);
        Ok(vec![ListedSession {
            extent: Extent::Extracted,
            ..ListedSession::whole_file(id.unwrap_or(&name), file)
        }])
    }

    /// Writes the metadata and then each message. Of the settings it keeps only the model, because
    /// they can hold the credentials of MCP servers.
    fn extract(&self, source: &Source) -> Result<Extract> {
        let session: SessionFile = read_json(&source.log)?;
        let messages = session.messages.context("it has no list of messages")?;
        let mut description = Value::Object(session.metadata);
        description["agent_config"] = json!({"active_model": metadata::model(&description)});
        description["tools_available"] = Value::Null;
        let mut writer = ExtractWriter::new();
        for record in [&description].into_iter().chain(&messages) {
            writer.add(record)?;
        }
        writer.finish()
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(SingleFileReader::default()))
    }
}

/// Turns the lines of an extract into events.
#[derive(Default)]
struct SingleFileReader {
    /// The session's token counts, once its metadata has been read.
    usage: Option<Event>,
}

impl Reader for SingleFileReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        if self.usage.is_some() {
            return VibeLegacyReader.read(record, events);
        }
        let description: Value = serde_json::from_str(record)?;
        metadata::emit_description(&description, events);
        self.usage = Some(metadata::legacy_usage(&description));
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        events.extend(self.usage.take());
    }
}
