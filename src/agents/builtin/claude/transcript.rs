//! Reconstructs turns from a Claude Code transcript.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::prompt;
use super::records::{ApiMessage, CONVERSATION_TYPES, TranscriptRecord};
use crate::agents::api::events::{hash_id, parse_record};
use crate::agents::kit::lineage::RewindTracker;
use crate::agents::kit::{markup, tool_calls};
use crate::agents::{Event, Reader};
use crate::model::{Message, Role, SessionKind, TokenUsage};

/// How many titles and queued prompts may wait at once. Both lists are saved with every record.
const MAX_WAITING: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct SavedState {
    last_uuid: u64,
    /// Every line of a reply repeats its usage, which is counted once.
    reply: u64,
    counted: TokenUsage,
    named_by_user: bool,
    /// The last prompt taken from the queue, which newer clients also attach.
    steer: u64,
    /// Prompts typed while the agent was busy. Their text stays out of the saved state.
    queue: VecDeque<UnsavedText>,
    /// Titles whose last message has not come. Most belong to other sessions.
    titles: Vec<(u64, UnsavedText)>,
}

#[derive(Default)]
struct UnsavedText(Option<String>);

// By hand, because serde ignores `skip` on the only field of a tuple struct.
impl Serialize for UnsavedText {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_unit()
    }
}

impl<'de> Deserialize<'de> for UnsavedText {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <()>::deserialize(from).map(|()| Self(None))
    }
}

pub struct TranscriptReader {
    is_subagent: bool,
    is_resumed: bool,
    state: SavedState,
    rewinds: RewindTracker,
}

impl TranscriptReader {
    pub fn new(is_subagent: bool, saved: Option<SavedState>) -> Self {
        Self {
            is_subagent,
            is_resumed: saved.is_some(),
            rewinds: (saved
                .as_ref()
                .map(|s| RewindTracker::resume_after(s.last_uuid)))
            .unwrap_or_default(),
            state: saved.unwrap_or_default(),
        }
    }

    fn read_user(
        &mut self,
        record: &mut TranscriptRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let mut texts = Vec::new();
        let mut answers_tool = false;
        for block in record.message.take().unwrap_or_default().take_blocks() {
            if block.kind == "tool_result" {
                let text = prompt::output_text(block.content.into_text());
                let (id, failed) = (block.tool_use_id.as_deref(), block.is_error == Some(true));
                events.push(Event::Message(tool_calls::output_message(
                    id, text, failed, time,
                )));
                answers_tool = true;
            }
            texts.extend(block.text);
        }
        if record.is_compact_summary == Some(true) {
            let summary =
                Message::new(Role::Summary, prompt::summary_text(&texts.join("\n")), time);
            return events.push(Event::Message(summary));
        }
        let typed: Vec<_> = texts
            .iter()
            .filter_map(|text| prompt::typed_text(text))
            .collect();
        if typed.is_empty() || record.is_meta == Some(true) {
            return;
        }
        let typed = typed.join("\n");
        if !markup::read_shell_markup(&typed, record.uuid.clone(), time, events) {
            // Words that come with a tool's result are feedback within the turn.
            events.extend((!answers_tool).then(|| Event::TurnStarted(record.uuid.clone())));
            events.push(Event::Message(Message::new(Role::User, typed, time)));
        }
        if matches!(events[..], [.., Event::TurnStarted(_), _]) {
            self.rewinds
                .start_turn(record.parent_uuid.as_deref().map(hash_id), events);
        }
    }

    fn read_assistant(
        &mut self,
        record: &mut TranscriptRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let mut message = record.message.take().unwrap_or_default();
        let failed = record.is_api_error_message == Some(true);
        if message.model.as_deref() == Some("<synthetic>") && !failed {
            return;
        }
        for block in message.take_blocks() {
            if block.kind.ends_with("tool_use") {
                let call =
                    tool_calls::call_message(&block.name, block.id.as_deref(), block.input, time);
                events.push(Event::Message(call));
            } else if let Some(text) = block.text.filter(|text| !text.trim().is_empty()) {
                let mut reply = Message::new(Role::Assistant, text, time);
                reply.is_error = failed;
                events.push(Event::Message(reply));
            }
        }
        // A fork copies its parent's lines, and only a reply says which session asked for it.
        match record.request_session_id.take() {
            Some(asker) if !self.is_subagent && record.session_id.as_ref() != Some(&asker) => {
                events.extend([
                    Event::TurnsInherited,
                    Event::Parent(SessionKind::Fork, asker),
                ]);
            }
            _ if failed => {}
            _ => self.count_usage(message, events),
        }
    }

    fn count_usage(&mut self, message: ApiMessage, events: &mut Vec<Event>) {
        let Some(usage) = message.usage.map(TokenUsage::from) else {
            return;
        };
        let reply = message.id.as_deref().map(hash_id);
        if reply != Some(self.state.reply) {
            (self.state.reply, self.state.counted) = (reply.unwrap_or(0), TokenUsage::default());
        }
        let new = usage.combine(self.state.counted, u64::saturating_sub);
        self.state.counted = usage.combine(self.state.counted, u64::max);
        events.push(Event::Usage(message.model.unwrap_or_default(), new));
    }

    /// A queued prompt that is removed, not dequeued, was handed to the model in mid-turn.
    fn read_queue_operation(
        &mut self,
        record: &mut TranscriptRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let text = std::mem::take(&mut record.content).into_text();
        let queue = &mut self.state.queue;
        match record.operation.as_deref() {
            Some("enqueue") if queue.len() < MAX_WAITING => {
                queue.push_back(UnsavedText(Some(text)))
            }
            Some("dequeue") => drop(queue.pop_front()),
            Some("popAll") => queue.clear(),
            Some("remove") => match queue.pop_front() {
                _ if !text.is_empty() => self.emit_mid_turn_prompt(&text, time, events),
                Some(UnsavedText(Some(text))) => self.emit_mid_turn_prompt(&text, time, events),
                Some(UnsavedText(None)) => events.push(Event::NeedsFullRead),
                None => {}
            },
            _ => {}
        }
    }

    fn emit_mid_turn_prompt(
        &mut self,
        text: &str,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if let Some(typed) = prompt::typed_text(text)
            && std::mem::replace(&mut self.state.steer, hash_id(&typed)) != hash_id(&typed)
        {
            events.push(Event::Message(Message::new(Role::User, typed, time)));
        }
    }

    fn read_summary_title(&mut self, record: &mut TranscriptRecord, events: &mut Vec<Event>) {
        let leaf = hash_id(record.leaf_uuid.as_deref().unwrap_or_default());
        if self.rewinds.has_record(leaf) {
            self.emit_generated_title(record.summary.take(), events);
        } else if self.is_resumed {
            events.push(Event::NeedsFullRead);
        } else if self.state.titles.len() < MAX_WAITING {
            self.state
                .titles
                .push((leaf, UnsavedText(record.summary.take())));
        }
    }

    fn emit_generated_title(&self, title: Option<String>, events: &mut Vec<Event>) {
        events.extend(
            title
                .filter(|_| !self.state.named_by_user)
                .map(Event::Title),
        );
    }

    fn track_record(&mut self, record: &TranscriptRecord, events: &mut Vec<Event>) {
        let Some(uuid) = record.uuid.as_deref().map(hash_id) else {
            return;
        };
        let is_message = events
            .iter()
            .any(|event| matches!(event, Event::Message(_)));
        self.rewinds.add_record(uuid, record.parent(), is_message);
        self.state.last_uuid = uuid;
        match self.state.titles.iter().rfind(|(leaf, _)| *leaf == uuid) {
            Some((_, UnsavedText(None))) if self.is_resumed => events.push(Event::NeedsFullRead),
            Some((_, UnsavedText(title))) => self.emit_generated_title(title.clone(), events),
            None => {}
        }
    }
}

impl TranscriptRecord<'_> {
    fn parent(&self) -> Option<u64> {
        let parent = self
            .parent_uuid
            .as_ref()
            .or(self.logical_parent_uuid.as_ref());
        parent.map(|uuid| hash_id(uuid))
    }
}

impl Reader for TranscriptReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(mut record) = parse_record::<TranscriptRecord>(record, CONVERSATION_TYPES)? else {
            return Ok(());
        };
        // Before 2.0, sub-agents wrote into the main file.
        if record.is_sidechain == Some(true) && !self.is_subagent {
            return Ok(());
        }
        // The missing parent may be an earlier turn's, which would make this a rewind.
        let orphan = record
            .parent()
            .is_some_and(|uuid| !self.rewinds.has_record(uuid));
        let time = record
            .timestamp
            .as_deref()
            .and_then(|time| time.parse().ok());
        match &*record.kind {
            "user" => self.read_user(&mut record, time, events),
            "assistant" => self.read_assistant(&mut record, time, events),
            "queue-operation" => self.read_queue_operation(&mut record, time, events),
            "summary" => self.read_summary_title(&mut record, events),
            "ai-title" => self.emit_generated_title(record.ai_title.take(), events),
            "custom-title" => {
                self.state.named_by_user = true;
                events.extend(record.custom_title.take().map(Event::Title));
            }
            "attachment" => {
                if let Some(queued) = record.attachment.take_if(|a| a.kind == "queued_command") {
                    self.emit_mid_turn_prompt(&queued.prompt.into_text(), time, events);
                }
            }
            _ => {}
        }
        let opens_turn = events
            .iter()
            .any(|event| matches!(event, Event::TurnStarted(_)));
        let within_turn = !opens_turn && events.iter().any(|e| matches!(e, Event::Message(_)));
        if self.is_resumed && orphan && !within_turn && record.kind != "progress" {
            events.push(Event::NeedsFullRead);
        }
        self.track_record(&record, events);
        if CONVERSATION_TYPES.contains(&&*record.kind) {
            events.extend(record.cwd.map(Event::Directory));
            events.extend(record.git_branch.map(Event::Branch));
            let parent = record.session_id.filter(|_| self.is_subagent);
            events.extend(parent.map(|parent| Event::Parent(SessionKind::Subagent, parent)));
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}
