//! Reconstructs turns from a Claude Code transcript.

use jiff::Timestamp;

use super::prompt;
use super::records::{ApiMessage, CONVERSATION_TYPES, TranscriptRecord};
use super::saved_state::{PendingTitle, SavedState, UnsavedText};
use crate::agents::api::{Event, Reader, hash_id, parse_record};
use crate::agents::kit::lineage::RewindTracker;
use crate::agents::kit::{markup, tool_calls};
use crate::model::{Message, Role, SessionKind, TokenUsage};

/// The limit on pending titles, and on queued prompts. Both lists are saved with every record.
const MAX_PENDING: usize = 64;

/// Reads the transcript of one session or subagent.
pub struct TranscriptReader {
    is_subagent: bool,
    /// Reading began at a resume point, so earlier records are unknown.
    is_resumed: bool,
    state: SavedState,
    rewinds: RewindTracker,
}

impl Reader for TranscriptReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(mut record) = parse_record::<TranscriptRecord>(record, CONVERSATION_TYPES)? else {
            return Ok(());
        };
        // Before Claude Code 2.0, subagents wrote into the main session's file.
        if record.is_sidechain == Some(true) && !self.is_subagent {
            return Ok(());
        }
        self.read_by_type(&mut record, events);
        if self.may_rewind_past_resume_point(&record, events) {
            events.push(Event::NeedsFullRead);
        }
        self.track_record(&record, events);
        if CONVERSATION_TYPES.contains(&&*record.kind) {
            events.extend(record.cwd.map(Event::Directory));
            events.extend(record.git_branch.map(Event::Branch));
            // A subagent's records carry the id of the session that started it.
            let parent = record.session_id.filter(|_| self.is_subagent);
            events.extend(parent.map(|parent| Event::Parent(SessionKind::Subagent, parent)));
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}

impl TranscriptReader {
    pub fn new(is_subagent: bool, saved: Option<SavedState>) -> Self {
        let rewinds = match &saved {
            Some(saved) => RewindTracker::resume_after(saved.last_record),
            None => RewindTracker::default(),
        };
        Self {
            is_subagent,
            is_resumed: saved.is_some(),
            state: saved.unwrap_or_default(),
            rewinds,
        }
    }

    /// Emits the messages and titles in a record, according to its type.
    fn read_by_type(&mut self, record: &mut TranscriptRecord, events: &mut Vec<Event>) {
        let time = record
            .timestamp
            .as_deref()
            .and_then(|time| time.parse().ok());
        match &*record.kind {
            "user" => self.read_user(record, time, events),
            "assistant" => self.read_assistant(record, time, events),
            "queue-operation" => self.read_queue_operation(record, time, events),
            "summary" => self.read_summary_title(record, events),
            "ai-title" => self.emit_generated_title(record.ai_title.take(), events),
            "custom-title" => {
                self.state.has_custom_title = true;
                events.extend(record.custom_title.take().map(Event::Title));
            }
            "attachment" => {
                if let Some(attachment) = record.attachment.take()
                    && attachment.kind == "queued_command"
                {
                    self.emit_mid_turn_prompt(&attachment.prompt.into_text(), time, events);
                }
            }
            _ => {}
        }
    }

    /// Reads a record with the user's role: tool results, a prompt or a compaction's summary.
    fn read_user(
        &mut self,
        record: &mut TranscriptRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let mut texts = Vec::new();
        let mut has_tool_result = false;
        let message = record.message.take().unwrap_or_default();
        for block in message.content.into_blocks() {
            if block.kind == "tool_result" {
                let call_id = block.tool_use_id.as_deref();
                let text = prompt::output_text(block.content.into_text());
                let is_error = block.is_error == Some(true);
                let output = tool_calls::output_message(call_id, text, is_error, time);
                events.push(Event::Message(output));
                has_tool_result = true;
            }
            texts.extend(block.text);
        }
        if record.is_compact_summary == Some(true) {
            let text = texts.join("\n");
            let summary = Message::new(Role::Summary, prompt::summary_text(&text), time);
            events.push(Event::Message(summary));
            return;
        }
        let typed = Vec::from_iter(texts.iter().filter_map(|text| prompt::typed_text(text)));
        if typed.is_empty() || record.is_meta == Some(true) {
            return;
        }
        let typed = typed.join("\n");
        let is_shell = markup::read_shell_markup(&typed, record.uuid.clone(), time, events);
        if !is_shell {
            // Text that comes with a tool's result is feedback within the current turn.
            if !has_tool_result {
                events.push(Event::TurnStarted(record.uuid.clone()));
            }
            events.push(Event::Message(Message::new(Role::User, typed, time)));
        }
        let has_started_turn = matches!(events[..], [.., Event::TurnStarted(_), _]);
        if has_started_turn {
            let parent = record.parent_uuid.as_deref().map(hash_id);
            self.rewinds.start_turn(parent, events);
        }
    }

    /// Reads part of a reply, or an API error that stands in its place.
    fn read_assistant(
        &mut self,
        record: &mut TranscriptRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let mut message = record.message.take().unwrap_or_default();
        let is_error = record.is_api_error_message == Some(true);
        // Claude Code wrote a synthetic message itself. Of those, only errors are worth keeping.
        if message.model.as_deref() == Some("<synthetic>") && !is_error {
            return;
        }
        for block in std::mem::take(&mut message.content).into_blocks() {
            if block.kind.ends_with("tool_use") {
                let call =
                    tool_calls::call_message(&block.name, block.id.as_deref(), block.input, time);
                events.push(Event::Message(call));
            } else if let Some(text) = block.text.filter(|text| !text.trim().is_empty()) {
                let mut reply = Message::new(Role::Assistant, text, time);
                reply.is_error = is_error;
                events.push(Event::Message(reply));
            }
        }
        // A fork copies its parent's records, and only a reply says which session requested it.
        if let Some(requester) = record.request_session_id.take()
            && !self.is_subagent
            && record.session_id.as_ref() != Some(&requester)
        {
            events.push(Event::TurnsInherited);
            events.push(Event::Parent(SessionKind::Fork, requester));
        } else if !is_error {
            self.count_usage(message, events);
        }
    }

    /// Emits the tokens that earlier records of the same reply have not reported yet.
    fn count_usage(&mut self, message: ApiMessage, events: &mut Vec<Event>) {
        let Some(usage) = message.usage.map(|usage| usage.tokens()) else {
            return;
        };
        let state = &mut self.state;
        let reply = message.id.as_deref().map(hash_id);
        if reply != Some(state.current_reply) {
            state.current_reply = reply.unwrap_or(0);
            state.counted_usage = TokenUsage::default();
        }
        let uncounted = usage.combine(state.counted_usage, u64::saturating_sub);
        state.counted_usage = usage.combine(state.counted_usage, u64::max);
        events.push(Event::Usage(message.model.unwrap_or_default(), uncounted));
    }

    /// Follows the queue of prompts typed while the agent was busy. A dequeued prompt gets a record
    /// of its own later, whereas a removed one was delivered to the model in mid-turn.
    fn read_queue_operation(
        &mut self,
        record: &mut TranscriptRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let text = std::mem::take(&mut record.content).into_text();
        let queue = &mut self.state.queued_prompts;
        match record.operation.as_deref() {
            Some("enqueue") if queue.len() < MAX_PENDING => {
                queue.push_back(UnsavedText(Some(text)))
            }
            Some("dequeue") => drop(queue.pop_front()),
            Some("popAll") => queue.clear(),
            Some("remove") => match queue.pop_front() {
                _ if !text.is_empty() => self.emit_mid_turn_prompt(&text, time, events),
                Some(UnsavedText(Some(queued))) => self.emit_mid_turn_prompt(&queued, time, events),
                Some(UnsavedText(None)) => events.push(Event::NeedsFullRead),
                None => {}
            },
            _ => {}
        }
    }

    /// Adds a prompt to the current turn, unless it repeats the last such prompt.
    fn emit_mid_turn_prompt(
        &mut self,
        text: &str,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let Some(typed) = prompt::typed_text(text) else {
            return;
        };
        let hash = hash_id(&typed);
        if hash != self.state.last_mid_turn_prompt {
            self.state.last_mid_turn_prompt = hash;
            events.push(Event::Message(Message::new(Role::User, typed, time)));
        }
    }

    /// Reads a `summary` record, whose title applies only if its leaf record is in this transcript.
    fn read_summary_title(&mut self, record: &mut TranscriptRecord, events: &mut Vec<Event>) {
        let leaf_record = hash_id(record.leaf_uuid.as_deref().unwrap_or_default());
        if self.rewinds.has_record(leaf_record) {
            self.emit_generated_title(record.summary.take(), events);
        } else if self.is_resumed {
            events.push(Event::NeedsFullRead);
        } else if self.state.pending_titles.len() < MAX_PENDING {
            let title = UnsavedText(record.summary.take());
            self.state
                .pending_titles
                .push(PendingTitle { leaf_record, title });
        }
    }

    fn emit_generated_title(&self, title: Option<String>, events: &mut Vec<Event>) {
        if !self.state.has_custom_title {
            events.extend(title.map(Event::Title));
        }
    }

    /// Returns whether the record's parent may be in a turn before the resume point, which would
    /// make it a rewind. `events` are the record's own.
    fn may_rewind_past_resume_point(&self, record: &TranscriptRecord, events: &[Event]) -> bool {
        if !self.is_resumed || record.kind == "progress" {
            return false;
        }
        let has_unknown_parent =
            parent_record(record).is_some_and(|parent| !self.rewinds.has_record(parent));
        let starts_turn = events
            .iter()
            .any(|event| matches!(event, Event::TurnStarted(_)));
        let continues_turn = !starts_turn && has_message(events);
        has_unknown_parent && !continues_turn
    }

    /// Adds the record to the rewind tracker, and emits a title that was waiting for it.
    fn track_record(&mut self, record: &TranscriptRecord, events: &mut Vec<Event>) {
        let Some(id) = record.uuid.as_deref().map(hash_id) else {
            return;
        };
        self.rewinds
            .add_record(id, parent_record(record), has_message(events));
        self.state.last_record = id;
        let mut pending_titles = self.state.pending_titles.iter();
        let Some(pending) = pending_titles.rfind(|pending| pending.leaf_record == id) else {
            return;
        };
        match &pending.title {
            UnsavedText(None) if self.is_resumed => events.push(Event::NeedsFullRead),
            UnsavedText(title) => self.emit_generated_title(title.clone(), events),
        }
    }
}

/// Returns the hashed id of the record that precedes this one, also across a compaction.
fn parent_record(record: &TranscriptRecord) -> Option<u64> {
    let parent = record.parent_uuid.as_deref();
    parent
        .or(record.logical_parent_uuid.as_deref())
        .map(hash_id)
}

fn has_message(events: &[Event]) -> bool {
    events
        .iter()
        .any(|event| matches!(event, Event::Message(_)))
}
