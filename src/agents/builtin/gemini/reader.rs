//! Reconstructs turns from a recorded chat, in which a message is written again whenever it changes.

use std::collections::{HashSet, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::project::ProjectHash;
use super::prompts;
use super::records::{GeminiRecord, GeminiToolCall};
use crate::agents::api::{Event, IgnoreRule, Reader, Source, hash_id};
use crate::agents::kit::google_parts::{self, GooglePart, PartList};
use crate::agents::kit::tool_calls;
use crate::model::{Role, SessionKind};

const IGNORED_RECORDS: &[IgnoreRule] = &[IgnoreRule::new(
    "notices in the interface",
    &["error", "info", "warning"],
)];
/// A message is written again only while its tools run, so remembering this many items is enough.
const MAX_RECENT_ITEMS: usize = 256;

/// A message whose content has been reduced to its text.
struct GeminiMessage {
    /// What the user typed, or what the model said.
    text: String,
    answers_tool: bool,
    unknown_parts: Vec<Event>,
    record: GeminiRecord,
}

impl GeminiMessage {
    fn new(mut record: GeminiRecord) -> Self {
        let parts = std::mem::take(&mut record.content).into_parts();
        let displayed = record.display_content.take().map(PartList::into_parts);
        let text = match record.kind.as_str() {
            "user" => prompts::typed_text(&parts, displayed.as_deref()),
            _ => parts.iter().filter_map(GooglePart::visible_text).collect(),
        };
        Self {
            text,
            answers_tool: prompts::answers_tool(&parts),
            unknown_parts: google_parts::unknown_parts(&parts).collect(),
            record,
        }
    }

    /// Returns the hashes by which a checkpoint's copy is recognised. The copy can have a new id.
    fn fingerprints(&self) -> impl Iterator<Item = u64> {
        let values = [self.record.id.as_str(), self.text.trim()].into_iter();
        values
            .filter(|value| !value.is_empty())
            .map(|value| hash_id(value) ^ hash_id(&self.record.kind))
    }
}

/// Hashes of the texts, calls, results and token counts that were emitted last. Gemini CLI writes a
/// whole message again whenever it changes, so most of a record can be a repeat.
#[derive(Default, Serialize, Deserialize)]
pub struct RecentItems(VecDeque<u64>);

impl RecentItems {
    /// Remembers the item of this kind and id, and returns whether it is new. One without an id is.
    fn insert(&mut self, kind: &str, id: &str) -> bool {
        let hash = hash_id(id) ^ hash_id(kind);
        if !id.is_empty() && self.0.contains(&hash) {
            return false;
        }
        self.0
            .drain(..self.0.len().saturating_sub(MAX_RECENT_ITEMS));
        self.0.push_back(hash);
        true
    }
}

/// Turns the records of a session into events.
pub struct GeminiReader {
    is_subagent: bool,
    /// Whether reading continues from saved state, so that earlier prompts are unknown.
    is_resumed: bool,
    emitted: RecentItems,
    /// The hash of the prompt's id, for each turn read so far.
    prompt_hashes: Vec<u64>,
    session_id: String,
    /// The fingerprints of the messages read so far.
    seen_messages: HashSet<u64>,
    /// The hash that names the session's folder, until a path in the session has matched it.
    unresolved_project: Option<ProjectHash>,
}

impl GeminiReader {
    pub fn new(
        source: &Source,
        is_subagent: bool,
        unresolved_project: Option<ProjectHash>,
        saved_state: Option<RecentItems>,
    ) -> Self {
        Self {
            is_subagent,
            is_resumed: saved_state.is_some(),
            emitted: saved_state.unwrap_or_default(),
            prompt_hashes: Vec::new(),
            session_id: source.id.clone(),
            seen_messages: HashSet::new(),
            unresolved_project,
        }
    }

    /// Links a file that continues an earlier one to the session whose id they share.
    fn read_header(&self, header: &GeminiRecord, events: &mut Vec<Event>) {
        let shared_id = header
            .session_id
            .clone()
            .filter(|id| *id != self.session_id);
        let kind = match header.session_kind.as_deref() {
            Some("subagent") => SessionKind::Subagent,
            _ => SessionKind::Fork,
        };
        events.extend(shared_id.map(|id| Event::Parent(kind, id)));
    }

    /// Reads the messages of a checkpoint that no earlier record had.
    fn read_checkpoint(&mut self, records: Vec<GeminiRecord>, events: &mut Vec<Event>) {
        if self.is_resumed {
            return events.push(Event::NeedsFullRead);
        }
        let mut messages = Vec::from_iter(records.into_iter().map(GeminiMessage::new));
        messages.retain(|message| {
            !message
                .fingerprints()
                .any(|hash| self.seen_messages.contains(&hash))
        });
        for message in messages {
            self.read_message(message, events);
        }
    }

    fn read_message(&mut self, mut message: GeminiMessage, events: &mut Vec<Event>) {
        events.append(&mut message.unknown_parts);
        if message.record.id.is_empty() && !message.text.is_empty() {
            events.push(Event::unknown("message without an id"));
        }
        self.seen_messages.extend(message.fingerprints());
        self.look_for_project(&message.text, events);
        match message.record.kind.as_str() {
            "user" => self.read_user_message(message, events),
            // Early releases of Qwen Code write this format under their own name.
            "gemini" | "qwen" => self.read_reply(message, events),
            kind => events.push(Event::unused(kind, IGNORED_RECORDS)),
        }
    }

    /// Emits the directory of a session in a hashed folder, once a text has a path in it.
    fn look_for_project(&mut self, text: &str, events: &mut Vec<Event>) {
        if let Some(hash) = &self.unresolved_project
            && let Some(directory) = hash.find_in_text(text)
        {
            events.push(Event::Directory(directory));
            self.unresolved_project = None;
        }
    }

    fn read_user_message(&mut self, message: GeminiMessage, events: &mut Vec<Event>) {
        let (typed, record) = (message.text, message.record);
        let time = record.timestamp.0;
        let is_first_message = self.emitted.0.is_empty();
        if typed.is_empty() || (typed == prompts::NUDGE && !is_first_message) {
            return events.push(Event::Ignored(prompts::GENERATED));
        }
        if !self.emitted.insert("text", &record.id) {
            return events.push(Event::Ignored("repeat of an earlier record"));
        }
        if let Some(summary) = prompts::summary(&typed) {
            return events.extend(Event::text_message(Role::Summary, summary, time));
        }
        // Words that come with a tool's result steer the current turn.
        if !message.answers_tool {
            self.prompt_hashes.push(hash_id(&record.id));
            events.push(Event::TurnStarted(Some(record.id)));
        }
        events.extend(Event::text_message(Role::User, typed, time));
    }

    fn read_reply(&mut self, message: GeminiMessage, events: &mut Vec<Event>) {
        let (text, record) = (message.text, message.record);
        let time = record.timestamp.0;
        if !text.is_empty()
            && !prompts::ACKNOWLEDGEMENTS.contains(&text.as_str())
            && self.emitted.insert("text", &record.id)
        {
            events.extend(Event::text_message(Role::Assistant, text, time));
        }
        self.read_tool_calls(record.tool_calls.unwrap_or_default(), time, events);
        if let Some(usage) = record.tokens
            && self.emitted.insert("tokens", &record.id)
        {
            events.push(Event::Usage(
                record.model.unwrap_or_default(),
                usage.tokens(),
            ));
        }
    }

    /// Emits the calls that are new, followed by the results that are new.
    fn read_tool_calls(
        &mut self,
        calls: Vec<GeminiToolCall>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let mut outputs = Vec::new();
        for call in calls {
            let arguments = call.args.as_object().into_iter().flatten();
            for text in arguments.filter_map(|(_, value)| value.as_str()) {
                self.look_for_project(text, events);
            }
            let id = Some(call.id.as_str());
            if self.emitted.insert("call", &call.id) {
                events.push(Event::Message(tool_calls::call_message(
                    &call.name, id, call.args, time,
                )));
            }
            let mut result = call.result.into_parts().into_iter();
            if let Some(mut response) = result.find_map(|part| part.function_response)
                && self.emitted.insert("result", &call.id)
            {
                response.id = Some(call.id);
                outputs.push(response.output_message(None, call.status == "error", time));
            }
        }
        for output in &outputs {
            self.look_for_project(&output.text, events);
        }
        events.extend(outputs.into_iter().map(Event::Message));
    }

    /// Marks the turn of a prompt, and every later turn, as undone.
    fn read_rewind(&self, prompt_id: &str, events: &mut Vec<Event>) {
        match self
            .prompt_hashes
            .iter()
            .rposition(|&id| id == hash_id(prompt_id))
        {
            Some(first) => {
                events.extend(
                    (first..self.prompt_hashes.len()).map(|turn| Event::TurnUndone(turn, true)),
                );
            }
            None => events.extend(self.is_resumed.then_some(Event::NeedsFullRead)),
        }
    }
}

impl Reader for GeminiReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record: GeminiRecord = serde_json::from_str(record)?;
        // A summary is the session's title, except in a subagent, where it is the final answer.
        let is_metadata = record.set.is_some() || record.session_id.is_some();
        let update = record.set.take().unwrap_or_default();
        let summary = record.summary.take().or(update.summary);
        events.extend(summary.filter(|_| !self.is_subagent).map(Event::Title));
        self.read_header(&record, events);
        if let Some(prompt_id) = &record.rewind_to {
            self.read_rewind(prompt_id, events);
        } else if let Some(messages) = update.messages {
            self.read_checkpoint(messages, events);
        } else if record.patch.is_some() {
            events.push(Event::Ignored("changes to the model's context"));
        } else if is_metadata && record.kind.is_empty() {
            events.push(Event::Ignored("session state"));
        } else {
            self.read_message(GeminiMessage::new(record), events);
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.emitted, out).map(drop)
    }
}
