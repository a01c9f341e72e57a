//! Reads the files in Hermes' folder `sessions`, whose messages have the fields of the database's
//! rows. They record no directory and no token counts.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::reader::HermesReader;
use crate::agents::api::{Discovery, Event, Format, Framing, Reader, Source};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_result;

/// The two kinds of file.
pub enum SessionFileFormat {
    /// `<id>.jsonl`, which the gateway to chat platforms appended to.
    Transcript,
    /// `session_<id>.json`, which the agent rewrote after each step.
    Snapshot,
}

impl Format for SessionFileFormat {
    /// The database shares the reader, and is read again with the files.
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.add_logs_in(&store.join("sessions"), 0, &|name| match self {
            Self::Transcript => name.strip_suffix(".jsonl"),
            Self::Snapshot => name.strip_prefix("session_")?.strip_suffix(".json"),
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        match self {
            Self::Transcript => Framing::JsonLines,
            Self::Snapshot => Framing::JsonDocument(&["messages"]),
        }
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(SessionFileReader(HermesReader::default())))
    }
}

/// Converts each message of a file to a row, and passes it to the reader of rows.
struct SessionFileReader(HermesReader);

impl Reader for SessionFileReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record = Value::Object(serde_json::from_str::<Map<String, Value>>(record)?);
        if record["messages"].is_array() {
            events.extend(local_time(&record["session_start"]).map(Event::Started));
            events.extend(local_time(&record["last_updated"]).map(Event::Updated));
            return Ok(());
        }
        if let Some(time) = local_time(&record["timestamp"]) {
            record["timestamp"] = time.to_string().into();
        }
        if record["content"].is_array() {
            record["content"] = tool_result::result_text(&record["content"]).into();
        }
        self.0
            .read_message_row(serde_json::from_value(record)?, events);
        Ok(())
    }
}

fn local_time(time: &Value) -> Option<Timestamp> {
    LenientTime::parse_local(time.as_str()?)
}
