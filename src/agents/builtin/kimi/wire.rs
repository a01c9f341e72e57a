//! Reconstructs turns from the events of `wire.jsonl`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::records::{ContextMessage, LoopEvent, Origin, Record, ToolCall, USED};
use crate::agents::api::events::parse;
use crate::agents::kit::{markup, tool_calls};
use crate::agents::{Event, Reader};
use crate::model::{Kind, Message, Role};

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    /// In a sub-agent's file, the context copied from the main agent has ended.
    own_turns: bool,
    /// The last message is a reply whose step has not ended.
    replying: bool,
    /// What comes next is not part of the last turn, even if no prompt opens it.
    turn_closed: bool,
}

pub struct Wire {
    owner: Option<String>,
    state: Saved,
    midway: bool,
    /// The turns not yet undone, and whether `/undo` counts each.
    live: Vec<(usize, bool)>,
    opened: usize,
}

impl Wire {
    pub fn new(owner: Option<&str>, saved: Option<Saved>) -> Self {
        Self {
            owner: owner.map(str::to_owned),
            midway: saved.is_some(),
            state: saved.unwrap_or(Saved {
                own_turns: owner.is_none(),
                replying: false,
                turn_closed: true,
            }),
            live: Vec::new(),
            opened: 0,
        }
    }

    /// Passes over the copied context, which says only what kind of agent this is.
    fn before_own_turns(&mut self, record: &Record, events: &mut Vec<Event>) {
        let owner = || self.owner.clone().unwrap_or_default();
        let origin = record.message.as_ref().and_then(|m| m.origin.as_ref());
        if record.kind == "metadata" {
            events.push(Event::Lineage(Kind::Subagent, owner()));
        } else if origin.is_some_and(|origin| origin.is("btw")) {
            events.push(Event::Lineage(Kind::Fork, owner()));
        }
        self.state.own_turns =
            record.kind == "turn.prompt" || origin.is_some_and(|origin| origin.is("subagent"));
    }

    fn open_turn(&mut self, key: Option<String>, counted: bool, events: &mut Vec<Event>) {
        events.push(Event::Turn(key));
        self.opened_turn(counted);
    }

    fn opened_turn(&mut self, counted: bool) {
        self.live.push((self.opened, counted));
        self.opened += 1;
        self.state.turn_closed = false;
        self.state.replying = false;
    }

    fn say(&mut self, message: Message, events: &mut Vec<Event>) {
        if self.state.turn_closed {
            self.open_turn(time_key(message.time), false, events);
        }
        self.state.replying = false;
        events.push(Event::Message(message));
    }

    fn message(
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
                self.prompt(&text, origin, key, time, events);
            }
            // A hook that blocks a prompt answers in the assistant's name.
            "assistant" if origin.is_none_or(|origin| origin.kind != "hook_result") => {
                if !text.trim().is_empty() {
                    let mut reply = Message::new(Role::Assistant, text, time);
                    reply.partial = message.partial == Some(true);
                    self.say(reply, events);
                }
                for call in message.tool_calls.unwrap_or_default() {
                    self.say(stored_call(call, time), events);
                }
            }
            "tool" => {
                let (id, failed) = (message.tool_call_id, message.is_error == Some(true));
                self.say(
                    tool_calls::output(id.as_deref(), text, failed, time),
                    events,
                );
            }
            _ => {}
        }
    }

    /// Only the origin tells what a person typed: anyone can paste a tag.
    fn prompt(
        &mut self,
        text: &str,
        origin: Option<&Origin>,
        key: Option<String>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let Some(origin) = origin else {
            self.open_turn(key, true, events);
            return self.say(Message::new(Role::User, text, time), events);
        };
        let by_slash = origin.trigger.as_deref() == Some("user-slash");
        let (typed, counted) = match origin.kind.as_str() {
            "user" => (text.to_owned(), !origin.in_turn),
            "system_trigger" if origin.is("subagent") || origin.is("btw") => {
                (markup::trim(text, &["git-context"]).to_owned(), false)
            }
            "skill_activation" if by_slash => {
                let name = origin.skill_name.as_deref().unwrap_or_default();
                (markup::slash(name, origin.skill_args.as_deref()), true)
            }
            "shell_command" => {
                markup::shell(text.trim_start(), key, time, events);
                if matches!(events[..], [.., Event::Turn(_), _]) {
                    self.opened_turn(false);
                }
                return;
            }
            // Its text is generated, but `/undo` counts it.
            "plugin_command" => return self.open_turn(key, by_slash, events),
            _ => return,
        };
        self.open_turn(key, counted, events);
        if !typed.trim().is_empty() {
            self.say(Message::new(Role::User, typed, time), events);
        }
    }

    fn step(&mut self, event: LoopEvent, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let id = event.tool_call_id.as_deref();
        match event.kind.as_str() {
            "step.begin" => self.state.replying = false,
            "content.part" => match event.part.and_then(|part| part.text) {
                Some(text) if self.state.replying => events.push(Event::MoreReply(text)),
                Some(text) if !text.trim().is_empty() => {
                    let mut reply = Message::new(Role::Assistant, text, time);
                    reply.partial = true;
                    self.say(reply, events);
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
                self.say(tool_calls::call(&event.name, id, event.args, time), events);
            }
            "tool.result" => {
                let result = event.result.unwrap_or_default();
                let (text, failed) = (result.output.into_text(), result.is_error == Some(true));
                self.say(tool_calls::output(id, text, failed, time), events);
            }
            _ => {}
        }
    }

    fn undo(&mut self, mut prompts: usize, events: &mut Vec<Event>) {
        while prompts > 0 {
            let Some((turn, counted)) = self.live.pop() else {
                events.extend(self.midway.then_some(Event::NeedsStart));
                break;
            };
            events.push(Event::Undone(turn, true));
            prompts -= usize::from(counted);
        }
        self.state.turn_closed = true;
    }
}

impl Reader for Wire {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(record) = parse::<Record>(record, USED)? else {
            return Ok(());
        };
        if !self.state.own_turns {
            self.before_own_turns(&record, events);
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
                if let (Some(owner), Some(origin)) = (&self.owner, &message.origin)
                    && origin.is("btw")
                {
                    events.push(Event::Lineage(Kind::Fork, owner.clone()));
                }
                self.message(message, time, events);
            }
            "context.append_loop_event" => {
                self.step(record.event.unwrap_or_default(), time, events)
            }
            "context.apply_compaction" => {
                let summary = record.summary.unwrap_or_default();
                self.say(Message::new(Role::Summary, summary, time), events);
            }
            "context.undo" => self.undo(record.count.unwrap_or(1), events),
            "forked" => {
                events.push(Event::Inherited);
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

    fn save(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}

impl Origin {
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
    let args = tool_calls::arguments(arguments);
    tool_calls::call(&call.name, id.as_deref(), args, time)
}
