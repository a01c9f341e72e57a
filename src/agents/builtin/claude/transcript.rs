//! Reconstructs turns from a Claude Code transcript.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::prompt::{self, ApprovedPlan};
use super::records::{
    ApiMessage, Attachment, CONVERSATION_TYPES, ClaudeBlock, TranscriptRecord, is_automatic,
};
use super::saved_state::{PendingTitle, SavedState};
use super::unsaved_text::UnsavedText;
use super::{dialog_replies, ignored};
use crate::agents::api::{Event, Reader, hash_id, parse_record};
use crate::agents::kit::content::unused_block;
use crate::agents::kit::lineage::RewindTracker;
use crate::agents::kit::{markup, speaker, tool_calls};
use crate::model::{Message, Role, SessionKind, TokenUsage};

/// The limit on pending titles, which are saved with every record.
const MAX_PENDING_TITLES: usize = 64;

/// When its request for a title fails, Claude Code saves the error as the title.
const FAILED_TITLE_PREFIXES: &[&str] = &[
    "API Error",
    "Invalid API key ·",
    "Credit balance is too low",
    "Prompt is too long",
];

/// Whose conversation a transcript holds.
#[derive(Clone, Copy, PartialEq)]
pub enum TranscriptKind {
    Main,
    Subagent,
    /// A request that Claude Code makes beside the conversation, such as a `/btw` question. Its
    /// transcript repeats the parent's, and only the last turn is its own.
    SideRequest,
}

/// Reads the transcript of one session or subagent.
pub struct TranscriptReader {
    kind: TranscriptKind,
    /// Reading began at a resume point, so earlier records are unknown.
    is_resumed: bool,
    /// The latest time of a message before the resume point, in milliseconds.
    resumed_at: Option<i64>,
    state: SavedState,
    rewinds: RewindTracker,
    /// The fingerprints of the records that were read in this pass.
    seen_records: HashSet<u64>,
    /// The tokens that have been counted for each reply, by the hash of its id.
    usage_by_reply: HashMap<u64, TokenUsage>,
}

impl Reader for TranscriptReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Option<TranscriptRecord> =
            parse_record(line, CONVERSATION_TYPES, ignored::RECORDS, events)?;
        let Some(mut record) = record else {
            return Ok(());
        };
        if record.is_sidechain == Some(true) && !self.is_subagent() {
            events.push(Event::Ignored("read as a sub-agent's session"));
            return Ok(());
        }
        let fingerprint = record.fingerprint();
        if fingerprint.is_some_and(|fingerprint| !self.seen_records.insert(fingerprint)) {
            self.read_repeated_record(record, events);
            return Ok(());
        }
        let time = record.time();
        if CONVERSATION_TYPES.contains(&&*record.kind) {
            let millisecond = time.map(Timestamp::as_millisecond);
            if self.may_repeat_record_before_resume_point(&record, millisecond) {
                events.push(Event::NeedsFullRead);
            }
            self.state.latest_time = self.state.latest_time.max(millisecond);
        }
        self.read_by_type(&mut record, line, time, events);
        if self.may_rewind_past_resume_point(&record, events) {
            events.push(Event::NeedsFullRead);
        }
        self.track_record(&record, events);
        if CONVERSATION_TYPES.contains(&&*record.kind) {
            events.extend(record.version.non_empty().map(Event::ClientVersion));
            events.extend(record.cwd.map(Event::Directory));
            events.extend(record.git_branch.map(Event::Branch));
            // A subagent's records carry the id of the session that started it.
            let parent = record.session_id.filter(|_| self.is_subagent());
            events.extend(parent.map(|parent| Event::Parent(SessionKind::Subagent, parent)));
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}

impl TranscriptReader {
    pub fn new(kind: TranscriptKind, saved: Option<SavedState>) -> Self {
        let rewinds = match &saved {
            Some(saved) => RewindTracker::resume_after(saved.last_record),
            None => RewindTracker::default(),
        };
        let is_resumed = saved.is_some();
        let state = saved.unwrap_or_default();
        Self {
            kind,
            is_resumed,
            resumed_at: state.latest_time,
            rewinds,
            seen_records: HashSet::new(),
            usage_by_reply: HashMap::from([(state.current_reply, state.counted_usage)]),
            state,
        }
    }

    fn is_subagent(&self) -> bool {
        self.kind != TranscriptKind::Main
    }

    /// Reads a record that Claude Code has written again. Only a reply's tokens can have grown.
    fn read_repeated_record(&mut self, record: TranscriptRecord, events: &mut Vec<Event>) {
        events.push(Event::Ignored("records that were written again"));
        if let Some(message) = record.message
            && let Some(id) = &message.id
            && self.usage_by_reply.contains_key(&hash_id(id))
        {
            self.count_usage(message, events);
        }
    }

    /// Returns whether only a read from the start can tell if the message is a repeat. Most repeats keep
    /// their time, which is no later than the resume point.
    fn may_repeat_record_before_resume_point(
        &self,
        record: &TranscriptRecord,
        millisecond: Option<i64>,
    ) -> bool {
        let has_known_parent = record
            .parent()
            .is_some_and(|parent| self.rewinds.has_record(parent));
        let is_old =
            millisecond < self.resumed_at || (millisecond == self.resumed_at && !has_known_parent);
        self.is_resumed && self.state.has_turn && is_old
    }

    /// Emits the messages and titles in a record, according to its type.
    fn read_by_type(
        &mut self,
        record: &mut TranscriptRecord,
        line: &str,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        match &*record.kind {
            kind @ ("user" | "assistant") if record.message.is_none() => {
                events.push(Event::unknown(format!("{kind}/(no message)")));
            }
            "user" => self.read_user(record, line, time, events),
            "assistant" => self.read_assistant(record, time, events),
            "system" => self.read_system(record, time, events),
            "queue-operation" => {
                let operation = record.operation.as_deref().unwrap_or_default();
                let text = record.content.text();
                self.state
                    .queue
                    .read_operation(operation, &text, time, events);
                if events.is_empty() {
                    events.push(Event::Ignored("the state of the queue of prompts"));
                }
            }
            "summary" => self.read_summary_title(record, events),
            "ai-title" => self.emit_generated_title(record.ai_title.take(), events),
            "custom-title" => {
                self.state.has_custom_title = true;
                events.extend(record.custom_title.take().map(Event::Title));
            }
            "attachment" => {
                self.read_attachment(record.attachment.take().unwrap_or_default(), time, events);
            }
            kind => events.push(Event::unused(kind, ignored::RECORDS)),
        }
    }

    /// Reads a `system` record. Only one about a slash command can hold the user's words.
    fn read_system(
        &mut self,
        record: &TranscriptRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        match record.subtype.as_deref() {
            Some("local_command") => {
                let text = record.content.text();
                match prompt::typed_text(&text).filter(|_| text.starts_with("<command-")) {
                    Some(command) => {
                        self.start_turn(record, Message::new(Role::User, command, time), events);
                    }
                    None => events.push(speaker::CLIENT_TEXT),
                }
            }
            // The notices of release 1.0 have no subtype.
            subtype => {
                let kind = format!("system/{}", subtype.unwrap_or("informational"));
                events.push(Event::unused(&kind, ignored::RECORDS));
            }
        }
    }

    fn read_attachment(
        &mut self,
        attachment: Attachment,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if attachment.kind != "queued_command" {
            let kind = format!("attachment/{}", attachment.kind);
            events.push(Event::unused(&kind, ignored::RECORDS));
        } else if attachment.is_typed_prompt() {
            events.extend(attachment.prompt.unused_blocks());
            let text = attachment.prompt.into_text();
            self.state.queue.read_attachment(&text, time, events);
        } else {
            events.push(speaker::CLIENT_TEXT);
        }
    }

    /// Reads a record with the user's role: tool results, a prompt, or text that Claude Code wrote.
    fn read_user(
        &mut self,
        record: &mut TranscriptRecord,
        line: &str,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let mut texts = Vec::new();
        let mut has_tool_result = false;
        let mut dialog_replies = Vec::new();
        let message = record.message.take().unwrap_or_default();
        for block in message.content.into_blocks() {
            if block.kind == "tool_result" {
                dialog_replies.extend(read_tool_result(block, line, time, events));
                has_tool_result = true;
            } else if let Some(text) = block.text {
                texts.push(text);
            } else {
                events.push(unused_block(&block.kind));
            }
        }
        for reply in dialog_replies {
            events.push(Event::Message(Message::new(Role::User, reply, time)));
        }
        let text = texts.join("\n");
        let is_from_queue = self.state.queue.is_dequeuing();
        if !text.is_empty() {
            self.state.queue.observe_message(&text);
        }
        let is_meta = record.is_meta == Some(true);
        let is_marked = is_meta || is_automatic(&record.origin);
        if record.is_compact_summary == Some(true) || prompt::is_summary(&text) {
            let summary = Message::new(Role::Summary, prompt::summary_text(&text), time);
            events.push(Event::Message(summary));
        } else if let Some(plan) = ApprovedPlan::parse(&text, record.plan_content.is_some()) {
            self.read_plan(record, &plan, time, events);
        } else if prompt::is_from_another_agent(&text, is_marked) {
            self.read_agent_message(record, text, time, events);
        } else if is_meta || (is_marked && !self.is_subagent()) {
            events.push(speaker::CLIENT_TEXT);
        } else {
            // A subagent that was forked gets its task with the result of the call that made it.
            let is_fork_task = self.is_subagent() && text.starts_with("<fork-boilerplate>");
            events.extend(is_fork_task.then_some(Event::TurnsInherited));
            let typed = Vec::from_iter(texts.iter().filter_map(|text| prompt::typed_text(text)));
            if typed.is_empty() {
                events.extend((!texts.is_empty()).then_some(speaker::CLIENT_TEXT));
                return;
            }
            let message = Message::new(Role::User, typed.join("\n"), time);
            if has_tool_result && !is_fork_task {
                // Text that comes with a tool's result is feedback within the current turn.
                events.push(Event::Message(message));
            } else {
                self.read_prompt(record, message, is_from_queue, events);
            }
        }
    }

    /// Reads a prompt, or a shell command that the user ran with `!`, or that command's output.
    fn read_prompt(
        &mut self,
        record: &TranscriptRecord,
        message: Message,
        is_from_queue: bool,
        events: &mut Vec<Event>,
    ) {
        self.state.queue.start_turn(message.time, is_from_queue);
        if !markup::read_shell_markup(&message.text, record.uuid.clone(), message.time, events) {
            self.start_turn(record, message, events);
        } else if matches!(events[..], [.., Event::TurnStarted(_), _]) {
            self.track_turn(record, events);
        }
    }

    /// Reads an approved plan. It carries context into a cleared conversation, as a summary does.
    fn read_plan(
        &mut self,
        record: &TranscriptRecord,
        plan: &ApprovedPlan,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if !self.state.has_turn {
            self.emit_generated_title(Some(plan.heading().to_owned()), events);
        }
        self.start_turn(record, Message::new(Role::Summary, plan.plan, time), events);
        events.extend(Event::text_message(Role::User, plan.feedback, time));
    }

    /// Reads a message from another agent. To a subagent it is a task, and to the main session it is
    /// a report like that of a tool.
    fn read_agent_message(
        &mut self,
        record: &TranscriptRecord,
        text: String,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if self.is_subagent() {
            self.start_turn(record, Message::new(Role::User, text, time), events);
        } else {
            events.push(Event::Message(Message::new(Role::ToolOutput, text, time)));
        }
    }

    fn start_turn(&mut self, record: &TranscriptRecord, first: Message, events: &mut Vec<Event>) {
        if self.kind == TranscriptKind::SideRequest {
            events.push(Event::TurnsInherited);
        }
        events.push(Event::TurnStarted(record.uuid.clone()));
        events.push(Event::Message(first));
        self.track_turn(record, events);
    }

    /// Adds the turn that a record has started to the rewind tracker.
    fn track_turn(&mut self, record: &TranscriptRecord, events: &mut Vec<Event>) {
        self.state.has_turn = true;
        let parent = record.parent_uuid.as_deref().map(hash_id);
        self.rewinds.start_turn(parent, events);
    }

    /// Reads part of a reply, or an API error that stands in its place.
    fn read_assistant(
        &mut self,
        record: &mut TranscriptRecord,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        self.state.queue.drop_dequeued();
        let mut message = record.message.take().unwrap_or_default();
        let is_error = record.is_api_error_message == Some(true);
        // Claude Code wrote a synthetic message itself. Of those, only errors are worth keeping.
        if message.model.as_deref() == Some("<synthetic>") && !is_error {
            return events.push(speaker::CLIENT_TEXT);
        }
        for block in std::mem::take(&mut message.content).into_blocks() {
            if block.kind.ends_with("tool_use") {
                let call =
                    tool_calls::call_message(&block.name, block.id.as_deref(), block.input, time);
                events.push(Event::Message(call));
            } else if block.text.is_none() {
                events.push(unused_block(&block.kind));
            } else if let Some(text) = block.text.filter(|text| !text.trim().is_empty()) {
                let mut reply = Message::new(Role::Assistant, text, time);
                reply.is_error = is_error;
                events.push(Event::Message(reply));
            }
        }
        // A fork copies its parent's records, and only a reply says which session requested it.
        if let Some(requester) = record.request_session_id.take()
            && !self.is_subagent()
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
        let Some(recorded) = message.usage else {
            return;
        };
        let usage = recorded.tokens();
        let mut uncounted = usage;
        if let Some(reply) = message.id.as_deref().map(hash_id) {
            let counted = self.usage_by_reply.entry(reply).or_default();
            uncounted = usage.combine(*counted, u64::saturating_sub);
            *counted = usage.combine(*counted, u64::max);
            (self.state.current_reply, self.state.counted_usage) = (reply, *counted);
        }
        let model = message.model.unwrap_or_default();
        let one_hour = recorded.one_hour_cache_writes().min(uncounted.cache_write);
        let one_hour = (one_hour > 0).then(|| Event::OneHourCacheWrite(model.clone(), one_hour));
        events.push(Event::Usage(model, uncounted));
        events.extend(one_hour);
    }

    /// Reads a `summary` record, whose title applies only if its leaf record is in this transcript.
    fn read_summary_title(&mut self, record: &mut TranscriptRecord, events: &mut Vec<Event>) {
        let leaf_record = hash_id(record.leaf_uuid.as_deref().unwrap_or_default());
        if self.rewinds.has_record(leaf_record) {
            self.emit_generated_title(record.summary.take(), events);
        } else if self.is_resumed {
            events.push(Event::NeedsFullRead);
        } else if self.state.pending_titles.len() < MAX_PENDING_TITLES {
            let title = UnsavedText(record.summary.take());
            self.state
                .pending_titles
                .push(PendingTitle { leaf_record, title });
        }
        if events.is_empty() {
            events.push(Event::Ignored(
                "titles of other sessions or of later records",
            ));
        }
    }

    fn emit_generated_title(&self, title: Option<String>, events: &mut Vec<Event>) {
        if !self.state.has_custom_title {
            let title =
                title.filter(|title| !speaker::starts_with_any(title, FAILED_TITLE_PREFIXES));
            events.extend(title.map(Event::Title));
        }
    }

    /// Returns whether the record's parent may be in a turn before the resume point, which would
    /// make it a rewind. `events` are the record's own.
    fn may_rewind_past_resume_point(&self, record: &TranscriptRecord, events: &[Event]) -> bool {
        if !self.is_resumed || record.kind == "progress" {
            return false;
        }
        let has_unknown_parent = record
            .parent()
            .is_some_and(|parent| !self.rewinds.has_record(parent));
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
            .add_record(id, record.parent(), has_message(events));
        // History that is written again from its start may have been given new times.
        if self.is_resumed && self.state.first_record == Some(id) {
            events.push(Event::NeedsFullRead);
        }
        self.state.first_record.get_or_insert(id);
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

/// Emits a tool's output, and returns what the user typed into the dialog that the call opened.
fn read_tool_result(
    block: ClaudeBlock,
    line: &str,
    time: Option<Timestamp>,
    events: &mut Vec<Event>,
) -> Option<String> {
    let mut text = prompt::output_text(block.content.into_text());
    let is_error = block.is_error == Some(true);
    let words = dialog_replies::take_user_words(&mut text, is_error, line);
    let output = tool_calls::output_message(block.tool_use_id.as_deref(), text, is_error, time);
    events.push(Event::Message(output));
    words
}

fn has_message(events: &[Event]) -> bool {
    events
        .iter()
        .any(|event| matches!(event, Event::Message(_)))
}
