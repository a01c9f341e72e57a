//! Reconstructs turns from the events of `wire.jsonl`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::records::{
    CONVERSATION_TYPES, ContextMessage, LoopEvent, MessageOrigin, ToolCall, WireRecord,
};
use crate::agents::api::events::parse_record;
use crate::agents::kit::{markup, tool_calls};
use crate::agents::{Event, Reader};
use crate::model::{Message, Role, SessionKind};

#[derive(Default, Serialize, Deserialize)]
pub struct SavedState {
    /// In a sub-agent's file, the context copied from the main agent has ended.
    own_turns: bool,
    /// The last message is a reply whose step has not ended.
    replying: bool,
    /// What comes next is not part of the last turn, even if no prompt opens it.
    turn_closed: bool,
}

pub struct WireReader {
    parent_id: Option<String>,
    state: SavedState,
    is_resumed: bool,
    /// The turns not yet undone, and whether `/undo` counts each.
    live_turns: Vec<(usize, bool)>,
    turn_count: usize,
}

impl WireReader {
    pub fn new(owner: Option<&str>, saved: Option<SavedState>) -> Self {
        Self {
            parent_id: owner.map(str::to_owned),
            is_resumed: saved.is_some(),
            state: saved.unwrap_or(SavedState {
                own_turns: owner.is_none(),
                replying: false,
                turn_closed: true,
            }),
            live_turns: Vec::new(),
            turn_count: 0,
        }
    }

    /// Passes over the copied context, which says only what kind of agent this is.
    fn read_copied_context(&mut self, record: &WireRecord, events: &mut Vec<Event>) {
        let owner = || self.parent_id.clone().unwrap_or_default();
        let origin = record.message.as_ref().and_then(|m| m.origin.as_ref());
        if record.kind == "metadata" {
            events.push(Event::Parent(SessionKind::Subagent, owner()));
        } else if origin.is_some_and(|origin| origin.is("btw")) {
            events.push(Event::Parent(SessionKind::Fork, owner()));
        }
        self.state.own_turns =
            record.kind == "turn.prompt" || origin.is_some_and(|origin| origin.is("subagent"));
    }

    fn open_turn(&mut self, key: Option<String>, counted: bool, events: &mut Vec<Event>) {
        events.push(Event::TurnStarted(key));
        self.track_new_turn(counted);
    }

    fn track_new_turn(&mut self, counted: bool) {
        self.live_turns.push((self.turn_count, counted));
        self.turn_count += 1;
        self.state.turn_closed = false;
        self.state.replying = false;
    }

    fn emit_message(&mut self, message: Message, events: &mut Vec<Event>) {
        if self.state.turn_closed {
            self.open_turn(time_key(message.time), false, events);
        }
        self.state.replying = false;
        events.push(Event::Message(message));
    }

    fn read_message(
        &mut self,
        message: ContextMessage,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let text = message.content.into_text();
        let origin = message.origin.as_ref();
        match message.role.as_str() {
            "user" => {
                let key = message.id.or_else(|| time_key(time));
                self.read_prompt(&text, origin, key, time, events);
            }
            // A hook that blocks a prompt answers in the assistant's name.
            "assistant" if origin.is_none_or(|origin| origin.kind != "hook_result") => {
                if !text.trim().is_empty() {
                    let mut reply = Message::new(Role::Assistant, text, time);
                    reply.is_partial = message.partial == Some(true);
                    self.emit_message(reply, events);
                }
                for call in message.tool_calls.unwrap_or_default() {
                    self.emit_message(stored_call(call, time), events);
                }
            }
            "tool" => {
                let (id, failed) = (message.tool_call_id, message.is_error == Some(true));
                self.emit_message(
                    tool_calls::output_message(id.as_deref(), text, failed, time),
                    events,
                );
            }
            _ => {}
        }
    }

    /// Only the origin tells what a person typed: anyone can paste a tag.
    fn read_prompt(
        &mut self,
        text: &str,
        origin: Option<&MessageOrigin>,
        key: Option<String>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let Some(origin) = origin else {
            self.open_turn(key, true, events);
            return self.emit_message(Message::new(Role::User, text, time), events);
        };
        let by_slash = origin.trigger.as_deref() == Some("user-slash");
        let (typed, counted) = match origin.kind.as_str() {
            "user" => (text.to_owned(), !origin.in_turn),
            "system_trigger" if origin.is("subagent") || origin.is("btw") => (
                markup::trim_elements(text, &["git-context"]).to_owned(),
                false,
            ),
            "skill_activation" if by_slash => {
                let name = origin.skill_name.as_deref().unwrap_or_default();
                (
                    markup::slash_command(name, origin.skill_args.as_deref()),
                    true,
                )
            }
            "shell_command" => {
                markup::read_shell_markup(text.trim_start(), key, time, events);
                if matches!(events[..], [.., Event::TurnStarted(_), _]) {
                    self.track_new_turn(false);
                }
                return;
            }
            // Its text is generated, but `/undo` counts it.
            "plugin_command" => return self.open_turn(key, by_slash, events),
            _ => return,
        };
        self.open_turn(key, counted, events);
        if !typed.trim().is_empty() {
            self.emit_message(Message::new(Role::User, typed, time), events);
        }
    }

    fn read_loop_event(
        &mut self,
        event: LoopEvent,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let id = event.tool_call_id.as_deref();
        match event.kind.as_str() {
            "step.begin" => self.state.replying = false,
            "content.part" => match event.part.and_then(|part| part.text) {
                Some(text) if self.state.replying => events.push(Event::ReplyContinued(text)),
                Some(text) if !text.trim().is_empty() => {
                    let mut reply = Message::new(Role::Assistant, text, time);
                    reply.is_partial = true;
                    self.emit_message(reply, events);
                    self.state.replying = true;
                }
                _ => {}
            },
            "step.end" => {
                let cut = matches!(
                    event.finish_reason.as_deref(),
                    Some("interrupted" | "error")
                );
                if std::mem::take(&mut self.state.replying) && !cut {
                    events.push(Event::ReplyEnded);
                }
            }
            "tool.call" => {
                if self.state.replying {
                    events.push(Event::ReplyEnded);
                }
                self.emit_message(
                    tool_calls::call_message(&event.name, id, event.args, time),
                    events,
                );
            }
            "tool.result" => {
                let result = event.result.unwrap_or_default();
                let (text, failed) = (result.output.into_text(), result.is_error == Some(true));
                self.emit_message(tool_calls::output_message(id, text, failed, time), events);
            }
            _ => {}
        }
    }

    fn undo(&mut self, mut prompts: usize, events: &mut Vec<Event>) {
        while prompts > 0 {
            let Some((turn, counted)) = self.live_turns.pop() else {
                events.extend(self.is_resumed.then_some(Event::NeedsFullRead));
                break;
            };
            events.push(Event::TurnUndone(turn, true));
            prompts -= usize::from(counted);
        }
        self.state.turn_closed = true;
    }
}

impl Reader for WireReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(record) = parse_record::<WireRecord>(record, CONVERSATION_TYPES)? else {
            return Ok(());
        };
        if !self.state.own_turns {
            self.read_copied_context(&record, events);
            if !self.state.own_turns {
                return Ok(());
            }
        }
        let time = record
            .time
            .and_then(|ms| Timestamp::from_millisecond(ms as i64).ok());
        match &*record.kind {
            "context.append_message" => {
                let message = record.message.unwrap_or_default();
                if let (Some(owner), Some(origin)) = (&self.parent_id, &message.origin)
                    && origin.is("btw")
                {
                    events.push(Event::Parent(SessionKind::Fork, owner.clone()));
                }
                self.read_message(message, time, events);
            }
            "context.append_loop_event" => {
                self.read_loop_event(record.event.unwrap_or_default(), time, events)
            }
            "context.apply_compaction" => {
                let summary = record.summary.unwrap_or_default();
                self.emit_message(Message::new(Role::Summary, summary, time), events);
            }
            "context.undo" => self.undo(record.count.unwrap_or(1), events),
            "forked" => {
                events.push(Event::TurnsInherited);
                self.state.turn_closed = true;
            }
            "usage.record" => {
                let model = record.model.unwrap_or_default();
                events.extend(record.usage.map(|usage| Event::Usage(model, usage.into())));
            }
            _ => {
                let directory = record.environment_disclosure.and_then(|d| d.cwd);
                events.extend(directory.map(Event::Directory));
            }
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}

impl MessageOrigin {
    fn is(&self, purpose: &str) -> bool {
        let field = match self.kind.as_str() {
            "injection" => &self.variant,
            "system_trigger" => &self.name,
            _ => return false,
        };
        field.as_deref() == Some(purpose)
    }
}

/// Before 0.43 a prompt has no id. Its time serves, and unlike its text survives redaction.
fn time_key(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| format!("t{}", time.as_millisecond()))
}

/// A call as imported and rebuilt sessions store it.
fn stored_call(mut call: ToolCall, time: Option<Timestamp>) -> Message {
    let id = call.id.take();
    let call = call.function.take().map_or(call, |nested| *nested);
    let arguments = call.arguments.unwrap_or_else(|| "{}".to_owned());
    let args = tool_calls::parse_arguments(arguments);
    tool_calls::call_message(&call.name, id.as_deref(), args, time)
}
