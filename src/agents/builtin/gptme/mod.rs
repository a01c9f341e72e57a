//! Reads gptme: `logs/<name>/conversation.jsonl`, with a `config.toml` beside it.

mod replies;

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, Source,
};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::agents::kit::{exit_status, markup, metadata_file, speaker, tool_calls};
use crate::util::files;

/// Where gptme keeps its history, and how to start it. Version 0.35.1 wrote the test fixtures.
pub const AGENT: Agent = Agent {
    home: &["<data>/gptme"],
    stores: &[
        "$DEJA_GPTME_ROOT",
        "$GPTME_LOGS_HOME",
        "<home>/logs",
        "<local>/gptme/logs",
        "<local>/gptme/gptme/logs",
    ],
    companion_files: &["*/config.toml"],
    ignored_files: IGNORED_FILES,
    resume_template: &["gptme", "--name", "{id}"],
    prompt_template: &["gptme", "{prompt}"],
    ..Agent::new(
        "gptme",
        "gptme",
        &GptmeFormat,
        EvidenceGrade::Recorded,
        "0.35.1",
    )
};

/// The file with a session's title and directory. It is not archived, because it can hold keys.
const CONFIG_FILE: &str = "config.toml";

/// The names of the token counts in a reply's `metadata.usage`.
const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "input_tokens",
    output: "output_tokens",
    cache_read: Some("cache_read_tokens"),
    cache_write: Some("cache_creation_tokens"),
    input_count: InputCount::ExcludesCache,
};

/// The other files in a session's folder. Named branches, and `lossless.jsonl` with the messages
/// from before a compaction, are left out because they hold conversations that are not read.
const IGNORED_FILES: &[IgnoreRule] = &[
    IgnoreRule::new(
        "copies of a session",
        &[
            "*/branches/*-{edit,undo}-*.jsonl",
            "*/views/**",
            "*/events.jsonl",
            "*/RESUME.md",
        ],
    ),
    IgnoreRule::new(
        "attachments and working files",
        &[
            "*/attachments/**",
            "*/files/**",
            "*/tool-outputs/**",
            "*/workspace/**",
        ],
    ),
    IgnoreRule::new(
        "state of a running session",
        &[
            "*/{control,conv-checkpoints,lesson-emissions,progress,prompt-queue}.jsonl",
            "*/phase0-shadow.jsonl*",
            "*/prompt-queue-closed",
            "*/tui.log",
        ],
    ),
];

/// The layout of gptme's store.
struct GptmeFormat;

impl Format for GptmeFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        metadata_file::add_session_folders(
            store,
            "conversation.jsonl",
            Some(CONFIG_FILE),
            discovery,
        );
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let has_replied = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(GptmeReader {
            has_replied: has_replied.unwrap_or(false),
        }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let text = files::read_text_or_empty(&source.log.with_file_name(CONFIG_FILE))?;
        let config: toml_edit::DocumentMut = text.parse().unwrap_or_default();
        let chat_setting = |name| Some(config.get("chat")?.get(name)?.as_str()?.to_owned());
        events.extend(chat_setting("name").map(Event::Title));
        // A path with `~` does not say whose home it was. The system prompt has the full path.
        let workspace = chat_setting("workspace").filter(|path| !path.starts_with('~'));
        events.extend(workspace.map(Event::Directory));
        Ok(())
    }
}

/// One line of the log.
#[derive(Deserialize)]
struct GptmeMessage {
    role: String,
    content: String,
    /// This can be a local time without an offset.
    #[serde(default)]
    timestamp: String,
    /// The message is not shown to the user.
    #[serde(default)]
    hide: bool,
    call_id: Option<String>,
    #[serde(default)]
    metadata: Value,
}

/// Turns the lines of a log into events.
struct GptmeReader {
    /// System messages are instructions before the first reply, and tool output after it.
    has_replied: bool,
}

impl Reader for GptmeReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let message: GptmeMessage = serde_json::from_str(record)?;
        let text = message.content.as_str();
        let time = LenientTime::parse_local(&message.timestamp);
        match message.role.as_str() {
            "system" if !self.has_replied => {
                let mut lines = text.lines();
                let directory = lines.find_map(|line| line.strip_prefix("**Working Directory:** "));
                events.extend(directory.map(|path| Event::Directory(path.to_owned())));
            }
            _ if message.hide => events.push(speaker::CLIENT_TEXT),
            "system" => {
                let call_id = message.call_id.as_deref();
                let is_error = text.starts_with("Error")
                    || exit_status::is_nonzero_in_last_lines(text, "Return code:");
                let output = tool_calls::output_message(call_id, text.into(), is_error, time);
                events.push(Event::Message(output));
            }
            "user" => {
                let key = time.map(|time| format!("t{}", time.as_millisecond()));
                let typed = speaker::typed_text(markup::trim_elements(text, &["system"]));
                if typed.is_empty() {
                    events.push(speaker::CLIENT_TEXT);
                }
                events.extend(Event::prompt(key, &typed, time));
            }
            "assistant" => {
                self.has_replied = true;
                let reply = markup::trim_elements(text, &["think", "thinking"]);
                replies::read_reply(reply, time, events);
                if let Some(model) = message.metadata["model"].as_str() {
                    let tokens = USAGE_KEYS.read(&message.metadata["usage"]);
                    events.push(Event::Usage(model.to_owned(), tokens));
                }
            }
            role => events.push(Event::unknown(format!("message/{role}"))),
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.has_replied, out).map(drop)
    }
}
