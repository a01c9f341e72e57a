//! Reconstructs turns from a Codex rollout.
//!
//! A rollout has the conversation twice: as the model saw it, in `response_item` records, and as the
//! user saw it, in `event_msg` records. Prompts and replies are taken from the former.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::calls::CallTracker;
use super::ignored::{self, IGNORED_RECORDS, PromptEchoes};
use super::parent_messages::ParentMessages;
use super::prompt;
use super::records::{CodexBlock, CodexUsage, Payload, PayloadType, RolloutRecord, TokenCountInfo};
use crate::agents::api::{Event, Reader, Source, hash_id};
use crate::agents::kit::markup;
use crate::agents::kit::metadata_file::string_event;
use crate::agents::kit::time::LenientTime;
use crate::model::{Role, SessionKind};

/// The state that lets a later snapshot continue in mid-file. It is cached with postcard, which
/// relies on the order of the fields.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedState {
    /// The session's own header has been read.
    has_header: bool,
    /// The hash of the session's id, for as long as a copied header may still reveal a parent.
    id_without_parent: Option<u64>,
    /// The header names the working directory, as in all but the first releases.
    has_directory: bool,
    /// The model of the current turn.
    model: String,
    calls: CallTracker,
    /// In a subagent, the records with a lower ordinal are copies of the parent's.
    first_own_ordinal: Option<u64>,
    /// In a fork with unmarked copies, every message so far has matched the parent's.
    is_in_copied_history: bool,
    /// The rollout has a record for each request's usage, as in newer releases. The running counts
    /// then only repeat those.
    has_usage_records: bool,
    /// The total in the last `token_count` event. An event that leaves it unchanged is a repeat.
    last_total: CodexUsage,
    /// The model's summary for the coming compaction has been emitted already.
    has_summary: bool,
    prompt_echoes: PromptEchoes,
}

/// Reads the rollout of one session.
pub struct RolloutReader {
    /// The source is needed to find a fork's parent. It is `None` in the reader of that parent.
    source: Option<Source>,
    /// Reading began at a resume point, so earlier turns are unknown.
    is_resumed: bool,
    state: SavedState,
    /// The parent to compare with, for a fork whose copied history is not marked.
    parent: Option<ParentMessages>,
    /// The numbers of the turns that no rollback has undone.
    live_turns: Vec<usize>,
    /// How many turns this reader has started.
    turn_count: usize,
}

impl Reader for RolloutReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: RolloutRecord = serde_json::from_str(line)?;
        let (kind, payload_json) = match record.payload {
            Some(payload) => (&*record.kind, payload.get()),
            // The first releases wrote the header and the response items with no record around them.
            None if record.kind.is_empty() => ("bare_header", line),
            None => ("response_item", line),
        };
        let parse_payload = || serde_json::from_str::<Payload>(payload_json);
        let time = record.timestamp.0;
        match kind {
            "session_meta" => self.read_header(parse_payload()?, events),
            "bare_header" => self.read_bare_header(&record, parse_payload()?, events),
            "response_item" => self.read_response_item(&record, parse_payload()?, events),
            "event_msg" => match parse_payload() {
                Ok(event) => self.read_event(event, time, events),
                // Events that deja does not use can give any field any shape.
                Err(_) => {
                    let event: PayloadType = serde_json::from_str(payload_json)?;
                    events.push(ignored::unused(kind, &event.kind));
                }
            },
            "turn_context" => {
                let context = parse_payload()?;
                self.state.model = context.model.unwrap_or_default();
                events.extend(context.cwd.map(Event::Directory));
            }
            "token_usage_record" => self.read_usage_record(parse_payload()?, events),
            "compacted" => self.read_compaction(parse_payload()?, time, events),
            _ => events.push(Event::unused(kind, IGNORED_RECORDS)),
        }
        self.mark_inherited(record.ordinal, events);
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}

impl RolloutReader {
    pub fn new(source: Option<Source>, saved: Option<SavedState>) -> Self {
        Self {
            source,
            is_resumed: saved.is_some(),
            state: saved.unwrap_or_default(),
            parent: None,
            live_turns: Vec::new(),
            turn_count: 0,
        }
    }

    /// Reads a record that has no type. It is the header if it has a time, and else saved state.
    fn read_bare_header(
        &mut self,
        record: &RolloutRecord,
        header: Payload,
        events: &mut Vec<Event>,
    ) {
        let document_time = || LenientTime::parse_value(&record.session["timestamp"]);
        if !self.state.has_header
            && header.role.is_empty()
            && let Some(started) = record.timestamp.0.or_else(document_time)
        {
            events.push(Event::Started(started));
            self.read_header(header, events);
        } else {
            let kind = record.record_type.as_deref().unwrap_or_default();
            events.push(Event::unused(kind, IGNORED_RECORDS));
        }
    }

    fn read_header(&mut self, header: Payload, events: &mut Vec<Event>) {
        events.extend(string_event(&header.cli_version, Event::ClientVersion));
        if self.state.has_header {
            return self.read_copied_header(header, events);
        }
        self.state.has_header = true;
        self.state.has_directory = header.cwd.is_some();
        match parent_event(&header) {
            Some(parent) => events.push(parent),
            None => self.state.id_without_parent = header.id.as_deref().map(hash_id),
        }
        events.extend(header.cwd.map(Event::Directory));
        events.extend(string_event(&header.git["branch"], Event::Branch));
        events.extend(string_event(&header.git["repository_url"], Event::Remote));
        events.extend(string_event(&header.git["commit_hash"], Event::Commit));

        let has_history_base = !header.history_base.is_null();
        self.state.first_own_ordinal = header.subagent_history_start_ordinal;
        self.state.has_usage_records = has_history_base;
        let may_have_unmarked_copies = !has_history_base && self.state.first_own_ordinal.is_none();
        if may_have_unmarked_copies && let Some(parent_id) = &header.forked_from_id {
            self.compare_with_parent(parent_id);
        }
    }

    /// Reads a header after the first. Before `forked_from_id` existed, this copy of the parent's
    /// header was the only sign of a fork.
    fn read_copied_header(&mut self, header: Payload, events: &mut Vec<Event>) {
        if let (Some(own_id), Some(parent_id)) = (self.state.id_without_parent, header.id)
            && own_id != hash_id(&parent_id)
        {
            self.state.id_without_parent = None;
            self.compare_with_parent(&parent_id);
            events.push(Event::Parent(SessionKind::Fork, parent_id));
        }
    }

    /// Starts to compare the messages with the parent's, if its rollout still exists.
    fn compare_with_parent(&mut self, parent_id: &str) {
        if let Some(source) = &self.source {
            let parent_reader = Box::new(Self::new(None, None));
            self.parent = ParentMessages::open(source, parent_id, parent_reader);
            self.state.is_in_copied_history = self.parent.is_some();
        }
    }

    /// Reads an item of the conversation as the model saw it.
    fn read_response_item(
        &mut self,
        record: &RolloutRecord,
        item: Payload,
        events: &mut Vec<Event>,
    ) {
        let time = record.timestamp.0;
        if item.role == "assistant" || item.kind.ends_with("_call") {
            events.extend(self.state.prompt_echoes.observe_answer());
        }
        match (item.kind.as_str(), item.role.as_str()) {
            ("message", "user") => self.read_user_message(item, time, events),
            ("message", "assistant") => {
                let is_summary = record.metadata["compaction_output"] == true;
                self.state.has_summary = is_summary;
                let role = if is_summary {
                    Role::Summary
                } else {
                    Role::Assistant
                };
                let inline_call = item.function_call;
                events.extend(inline_call.map(|_| Event::unknown("message/function_call")));
                let blocks = item.content.into_blocks();
                events.extend(blocks_without_text(&blocks));
                let text = String::from_iter(blocks.into_iter().filter_map(|block| block.text));
                events.extend(Event::text_message(role, text, time));
            }
            ("message", role) => events.push(ignored::unused("message", role)),
            ("agent_message", _) => {
                self.state.prompt_echoes.observe_item();
                if let Some(task) = prompt::delegated_task(&item.content.into_blocks()) {
                    self.start_turn(item.id, events);
                    events.extend(Event::text_message(Role::User, task, time));
                } else {
                    events.push(ignored::unused("response_item", &item.kind));
                }
            }
            (
                "function_call" | "custom_tool_call" | "local_shell_call" | "web_search_call"
                | "tool_search_call",
                _,
            ) => {
                self.state.calls.read_call(item, time, events);
            }
            ("function_call_output" | "custom_tool_call_output" | "local_shell_call_output", _) => {
                self.state.calls.read_output(item, time, events);
            }
            (kind, _) => events.push(ignored::unused("response_item", kind)),
        }
    }

    /// Reads a message with the user's role: a prompt, or a shell command that the user ran.
    fn read_user_message(
        &mut self,
        message: Payload,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let blocks = message.content.into_blocks();
        events.extend(blocks_without_text(&blocks));
        let directory = blocks.iter().find_map(prompt::working_directory);
        if !self.state.has_directory {
            events.extend(directory.map(|directory| Event::Directory(directory.to_owned())));
        }
        let first_text = blocks.first().and_then(|block| block.text.as_deref());
        if let Some(text) = first_text.filter(|text| text.starts_with("<user_shell_command>")) {
            events.extend(shell_command_events(text, time));
            return;
        }
        let labels = message.labels.unwrap_or_default().content_item_kinds;
        let typed = prompt::typed_text(&blocks, &labels);
        let is_prompt = !typed.trim().is_empty();
        // No event shows the environment context, so it cannot be what an event repeats.
        if is_prompt || directory.is_none() {
            self.state.prompt_echoes.observe_item();
        }
        if is_prompt {
            self.start_turn(message.id, events);
            events.extend(Event::text_message(Role::User, typed, time));
        } else if blocks.is_empty() {
            events.push(Event::unknown("message/user"));
        } else {
            events.push(Event::Ignored(ignored::INJECTED));
        }
    }

    fn start_turn(&mut self, key: Option<String>, events: &mut Vec<Event>) {
        self.state.calls.finish_script(events);
        self.state.id_without_parent = None;
        self.live_turns.push(self.turn_count);
        self.turn_count += 1;
        events.push(Event::TurnStarted(key));
    }

    /// Reads an `event_msg` record for what the response items do not say.
    fn read_event(&mut self, event: Payload, time: Option<Timestamp>, events: &mut Vec<Event>) {
        match (event.kind.as_str(), event.item, event.info) {
            ("user_message", ..) => events.push(self.state.prompt_echoes.observe_event()),
            ("item_completed", Some(item), _) if item.kind == "UserMessage" => {
                events.push(self.state.prompt_echoes.observe_event());
            }
            ("item_completed", Some(item), _) => self.state.calls.read_item(item, time, events),
            ("task_complete" | "turn_complete" | "turn_aborted", ..) => {
                self.state.calls.finish_script(events)
            }
            ("token_count", _, Some(counts)) => self.read_token_count(&counts, events),
            ("token_count", _, None) => events.push(Event::Ignored("rate limits")),
            ("thread_rolled_back", ..) => self.undo_turns(event.num_turns, events),
            ("thread_name_updated", ..) => events.extend(event.thread_name.map(Event::Title)),
            (kind, ..) => events.push(ignored::unused("event_msg", kind)),
        }
    }

    /// Emits the latest request's usage from a running count, for releases without usage records.
    fn read_token_count(&mut self, counts: &TokenCountInfo, events: &mut Vec<Event>) {
        let state = &mut self.state;
        let total = counts.total_token_usage;
        let previous_total = std::mem::replace(&mut state.last_total, total);
        let is_repeat = total == previous_total && total != CodexUsage::default();
        if !is_repeat && !state.has_usage_records && !state.is_in_copied_history {
            let tokens = match counts.last_token_usage {
                Some(last_request) => last_request.tokens(),
                None => total.tokens_since(&previous_total),
            };
            events.push(Event::Usage(state.model.clone(), tokens));
        }
    }

    fn read_usage_record(&mut self, record: Payload, events: &mut Vec<Event>) {
        self.state.has_usage_records = true;
        if let Some(usage) = record.usage
            && !self.state.is_in_copied_history
        {
            let model = record.model.unwrap_or_else(|| self.state.model.clone());
            events.push(Event::Usage(model, usage.tokens()));
        }
    }

    /// Emits a compaction's summary, unless the model's reply before it was that summary.
    fn read_compaction(
        &mut self,
        record: Payload,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if !self.state.has_summary {
            let summary = prompt::summary_text(record.message.as_str().unwrap_or_default());
            events.extend(Event::text_message(Role::Summary, summary, time));
        }
        self.state.has_summary = false;
    }

    /// Marks the last `count` live turns as undone.
    fn undo_turns(&mut self, count: usize, events: &mut Vec<Event>) {
        if self.is_resumed && count > self.live_turns.len() {
            events.push(Event::NeedsFullRead);
        }
        let first_undone = self.live_turns.len().saturating_sub(count);
        let undone = self.live_turns.drain(first_undone..);
        events.extend(undone.map(|turn| Event::TurnUndone(turn, true)));
    }

    /// Marks the turns so far as inherited if the record that gave `events` is a copy of the parent's.
    fn mark_inherited(&mut self, ordinal: Option<u64>, events: &mut Vec<Event>) {
        let state = &mut self.state;
        if let (Some(ordinal), Some(first_own)) = (ordinal, state.first_own_ordinal)
            && ordinal < first_own
        {
            events.push(Event::TurnsInherited);
            return;
        }
        if !state.is_in_copied_history {
            return;
        }
        // A resumed reader has lost its place in the parent.
        let Some(parent) = &mut self.parent else {
            events.push(Event::NeedsFullRead);
            return;
        };
        let mut is_copy = false;
        for event in events.iter() {
            if let Event::Message(message) = event {
                state.is_in_copied_history =
                    state.is_in_copied_history && parent.next_matches(message);
                // A prompt alone proves nothing, since a fork may ask the parent's next question again.
                is_copy = state.is_in_copied_history && message.role != Role::User;
            }
        }
        if is_copy {
            events.push(Event::TurnsInherited);
        }
    }
}

/// Accounts for the blocks of a message from which no text can be taken.
fn blocks_without_text(blocks: &[CodexBlock]) -> impl Iterator<Item = Event> {
    let blocks = blocks.iter().filter(|block| block.text.is_none());
    blocks.map(|block| ignored::unused("content", block.kind.as_deref().unwrap_or_default()))
}

/// Returns the parent that a header names. A subagent may also be a fork, and counts as a subagent.
fn parent_event(header: &Payload) -> Option<Event> {
    let spawned_by = header.source["subagent"]["thread_spawn"]["parent_thread_id"].as_str();
    let forked_from = header.forked_from_id.as_deref();
    let (kind, id) = match header.parent_thread_id.as_deref().or(spawned_by) {
        Some(id) => (SessionKind::Subagent, id),
        None if is_started_by_codex(header) => {
            let root = header.session_id.as_str();
            let root = root.filter(|&root| Some(root) != header.id.as_deref());
            // The id stays empty if the header does not say which session this one worked for.
            (
                SessionKind::Subagent,
                forked_from.or(root).unwrap_or_default(),
            )
        }
        None => (SessionKind::Fork, forked_from?),
    };
    Some(Event::Parent(kind, id.to_owned()))
}

/// Returns whether Codex started the session for work of its own, such as reviewing an approval.
fn is_started_by_codex(header: &Payload) -> bool {
    let has_source = |name: &str| header.source.get(name).is_some();
    has_source("subagent")
        || has_source("internal")
        || matches!(
            header.thread_source.as_str(),
            Some("subagent" | "guardian_review" | "memory_consolidation")
        )
}

/// Converts a `<user_shell_command>` element to the user's command and its output.
fn shell_command_events(text: &str, time: Option<Timestamp>) -> [Event; 2] {
    let element = |tag| markup::element_text(text, tag).unwrap_or_default().trim();
    let result = element("result");
    let output = result
        .split_once("Output:\n")
        .map_or(result, |(_header, output)| output);
    let is_error = !result.starts_with("Exit code: 0");
    markup::user_command_events(element("command"), output, is_error, time)
}
