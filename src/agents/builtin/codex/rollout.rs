//! Reconstructs turns from a Codex rollout, which has the conversation twice: as the model saw it,
//! which is what is read, and as the user did.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::calls::CallTracker;
use super::copied::ParentMessages;
use super::prompt;
use super::records::{Payload, RolloutRecord};
use crate::agents::kit::markup;
use crate::agents::{Event, Reader, Source};
use crate::model::{Role, SessionKind};

#[derive(Default, Serialize, Deserialize)]
pub struct SavedState {
    has_header: bool,
    model: String,
    calls: CallTracker,
    /// Records with a lower ordinal are the parent's.
    own_from: Option<u64>,
    /// All so far has been a copy of the parent's.
    copying: bool,
    /// Newer releases record each request's usage, and then repeat it as a running count.
    has_usage_records: bool,
    counted: u64,
    /// The model's own words for the coming compaction have been reported.
    has_summary: bool,
}

pub struct RolloutReader {
    /// None when this is itself a parent that is being compared.
    source: Option<Source>,
    is_resumed: bool,
    state: SavedState,
    parent: Option<Box<ParentMessages>>,
    /// The turns that no rollback has dropped.
    live_turns: Vec<usize>,
    turn_count: usize,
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

    /// A copy of the parent's header may follow the session's own.
    fn read_header(&mut self, meta: Payload, events: &mut Vec<Event>) {
        if std::mem::replace(&mut self.state.has_header, true) {
            return;
        }
        let spawner = meta.source["subagent"]["thread_spawn"]["parent_thread_id"].as_str();
        let spawner = meta.parent_thread_id.or(spawner.map(str::to_owned));
        let lineage = spawner.map(|id| Event::Parent(SessionKind::Subagent, id));
        let forked = meta.forked_from_id.clone();
        events.extend(lineage.or(forked.map(|id| Event::Parent(SessionKind::Fork, id))));
        events.extend(meta.cwd.map(Event::Directory));
        events.extend(meta.git["branch"].as_str().map(|b| Event::Branch(b.into())));

        self.state.own_from = meta.subagent_history_start_ordinal;
        self.state.has_usage_records = !meta.history_base.is_null();
        if let (Some(source), Some(id)) = (&self.source, meta.forked_from_id)
            && meta.history_base.is_null()
            && self.state.own_from.is_none()
        {
            self.parent = ParentMessages::find(source, &id).map(Box::new);
            self.state.copying = self.parent.is_some();
        }
    }

    fn open_turn(&mut self, key: Option<String>, events: &mut Vec<Event>) {
        self.state.calls.flush(events);
        self.live_turns.push(self.turn_count);
        self.turn_count += 1;
        events.push(Event::TurnStarted(key));
    }

    fn read_user_message(
        &mut self,
        message: Payload,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let blocks = message.content.into_blocks();
        let first = blocks.first().and_then(|block| block.text.as_deref());
        if let Some(run) = first.filter(|text| text.starts_with("<user_shell_command>")) {
            let [command, result] = ["command", "result"].map(|tag| markup::element_text(run, tag));
            let result = result.unwrap_or_default().trim();
            let output = result.split_once("Output:\n").map_or(result, |(_, o)| o);
            let failed = !result.starts_with("Exit code: 0");
            let command = command.unwrap_or_default().trim();
            return events.extend(markup::user_command_events(command, output, failed, time));
        }
        let labels = message.labels.unwrap_or_default().content_item_kinds;
        let typed = prompt::typed_text(&blocks, &labels);
        if !typed.trim().is_empty() {
            self.open_turn(message.id, events);
            events.extend(Event::text_message(Role::User, typed, time));
        }
    }

    fn read_response_item(
        &mut self,
        record: &RolloutRecord,
        item: Payload,
        events: &mut Vec<Event>,
    ) {
        let time = record.timestamp.0;
        match (item.kind.as_str(), item.role.as_str()) {
            ("message", "user") => self.read_user_message(item, time, events),
            ("message", "assistant") => {
                self.state.has_summary = record.metadata["compaction_output"] == true;
                let role = if self.state.has_summary {
                    Role::Summary
                } else {
                    Role::Assistant
                };
                events.extend(Event::text_message(role, item.content.joined(), time));
            }
            ("agent_message", _) => {
                if let Some(task) = prompt::delegated_task(&item.content.into_blocks()) {
                    self.open_turn(item.id, events);
                    events.extend(Event::text_message(Role::User, task, time));
                }
            }
            ("function_call" | "custom_tool_call" | "local_shell_call" | "web_search_call", _) => {
                self.state.calls.read_call(item, time, events);
            }
            ("function_call_output" | "custom_tool_call_output", _) => {
                self.state.calls.read_output(item, time, events);
            }
            _ => {}
        }
    }

    fn read_event(&mut self, event: Payload, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let state = &mut self.state;
        match (event.kind.as_str(), event.item, event.info) {
            ("item_completed", Some(item), _) => state.calls.read_item(item, time, events),
            ("task_complete" | "turn_aborted", ..) => state.calls.flush(events),
            ("token_count", _, Some(info)) => {
                let total = info.total_token_usage.total_tokens;
                let is_new = std::mem::replace(&mut state.counted, total) != total;
                if is_new && !state.has_usage_records && !state.copying {
                    let tokens = info.last_token_usage.into();
                    events.push(Event::Usage(state.model.clone(), tokens));
                }
            }
            ("thread_rolled_back", ..) => {
                let kept = self.live_turns.len().checked_sub(event.num_turns);
                events.extend((kept.is_none() && self.is_resumed).then_some(Event::NeedsFullRead));
                let dropped = self.live_turns.drain(kept.unwrap_or(0)..);
                events.extend(dropped.map(|turn| Event::TurnUndone(turn, true)));
            }
            ("thread_name_updated", ..) => events.extend(event.thread_name.map(Event::Title)),
            _ => {}
        }
    }

    /// A prompt alone proves nothing, since a fork may ask the parent's next question again.
    fn mark_inherited(&mut self, ordinal: Option<u64>, events: &mut Vec<Event>) {
        if ordinal.is_some_and(|ordinal| Some(ordinal) < self.state.own_from) {
            return events.push(Event::TurnsInherited);
        }
        let Some(parent) = self.parent.as_mut().filter(|_| self.state.copying) else {
            return events.extend(self.state.copying.then_some(Event::NeedsFullRead));
        };
        let mut is_copy = false;
        for event in events.iter() {
            if let Event::Message(message) = event {
                self.state.copying = self.state.copying && parent.next_matches(message);
                is_copy = self.state.copying && message.role != Role::User;
            }
        }
        events.extend(is_copy.then_some(Event::TurnsInherited));
    }
}

impl Reader for RolloutReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: RolloutRecord = serde_json::from_str(line)?;
        // The first releases wrote the model's items bare.
        let (kind, payload) = match record.payload {
            Some(payload) => (&*record.kind, payload.get()),
            None => ("response_item", line),
        };
        let payload = || serde_json::from_str::<Payload>(payload);
        let time = record.timestamp.0;
        match kind {
            "session_meta" => self.read_header(payload()?, events),
            "response_item" => self.read_response_item(&record, payload()?, events),
            // Those that deja does not use can give any field any shape.
            "event_msg" => self.read_event(payload().unwrap_or_default(), time, events),
            "turn_context" => {
                let context = payload()?;
                self.state.model = context.model.unwrap_or_default();
                events.extend(context.cwd.map(Event::Directory));
            }
            "token_usage_record" => {
                let Payload { model, usage, .. } = payload()?;
                let model = model.unwrap_or_else(|| self.state.model.clone());
                self.state.has_usage_records = true;
                if !self.state.copying {
                    events.extend(usage.map(|usage| Event::Usage(model, usage.into())));
                }
            }
            "compacted" => {
                let message = payload()?.message;
                let summary = prompt::summary_text(message.as_str().unwrap_or_default());
                if !std::mem::take(&mut self.state.has_summary) {
                    events.extend(Event::text_message(Role::Summary, summary, time));
                }
            }
            _ => {}
        }
        self.mark_inherited(record.ordinal, events);
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}
