//! Reconstructs turns from the records of Kimi Code's `wire.jsonl`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::records::{
    AnnouncedPrompt, CONVERSATION_TYPES, ContextMessage, LoopEvent, MessageOrigin, StoredToolCall,
    WireRecord,
};
use super::{dialog_replies, ignored};
use crate::agents::api::{Event, Reader, hash_id, parse_record};
use crate::agents::kit::content::TextBlock;
use crate::agents::kit::{chat, markup, speaker, tool_calls};
use crate::model::{Message, Role, SessionKind};

/// The state that lets a later snapshot continue in mid-file. It is cached with postcard, which
/// relies on the order of the fields.
#[derive(Serialize, Deserialize)]
pub struct SavedState {
    /// The reader is past the context that a subagent's log copies from the main agent. This is
    /// always true in the main agent's log.
    is_past_copied_context: bool,
    /// The last message is a reply whose step has not ended, so more text may follow.
    is_replying: bool,
    /// The next message starts a new turn even if it is not a prompt, as after an undo.
    is_turn_closed: bool,
    /// The hashed ids of the calls that have asked the user questions and have no result yet.
    open_questions: Vec<u64>,
    /// A prompt has been announced, and no message has followed yet.
    is_prompt_announced: bool,
}

/// Reads the log of one agent of a session: the main one, a subagent or a side question.
pub struct WireReader {
    /// The id of the session that this log belongs to, or `None` for the main agent's log.
    parent_id: Option<String>,
    state: SavedState,
    /// Reading began at a resume point, so earlier turns are unknown.
    is_resumed: bool,
    /// The turns that have not been undone, oldest first.
    live_turns: Vec<LiveTurn>,
    /// How many turns this reader has started.
    turn_count: usize,
    /// The announced prompt and its time. It is not saved, because it has not been redacted.
    announced_prompt: Option<(AnnouncedPrompt, Option<Timestamp>)>,
}

/// A turn that a later `/undo` may still undo.
struct LiveTurn {
    number: usize,
    /// `/undo` counts the turn as a prompt. It undoes the other turns on its way without counting.
    counts_for_undo: bool,
}

impl Reader for WireReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Option<WireRecord> =
            parse_record(line, CONVERSATION_TYPES, ignored::RECORDS, events)?;
        let Some(record) = record else {
            return Ok(());
        };
        if !self.state.is_past_copied_context {
            self.read_copied_context(&record, events);
        }
        if self.state.is_past_copied_context {
            self.track_announced_prompt(&record, line, events);
            self.read_own_record(record, events);
        } else {
            events.push(Event::Ignored("context copied from the main agent"));
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}

impl WireReader {
    pub fn new(parent_id: Option<&str>, saved: Option<SavedState>) -> Self {
        Self {
            parent_id: parent_id.map(str::to_owned),
            is_resumed: saved.is_some(),
            state: saved.unwrap_or(SavedState {
                is_past_copied_context: parent_id.is_none(),
                is_replying: false,
                is_turn_closed: true,
                open_questions: Vec::new(),
                is_prompt_announced: false,
            }),
            live_turns: Vec::new(),
            turn_count: 0,
            announced_prompt: None,
        }
    }

    /// Looks in the copied context only for what kind of agent this is, and for where the copy ends.
    fn read_copied_context(&mut self, record: &WireRecord, events: &mut Vec<Event>) {
        let parent_id = || self.parent_id.clone().unwrap_or_default();
        let origin = record
            .message
            .as_ref()
            .and_then(|message| message.origin.as_ref());
        if record.kind == "metadata" {
            events.push(Event::Parent(SessionKind::Subagent, parent_id()));
        } else if origin.is_some_and(MessageOrigin::is_side_question) {
            events.push(Event::Parent(SessionKind::Fork, parent_id()));
        }
        self.state.is_past_copied_context =
            record.kind == "turn.prompt" || origin.is_some_and(MessageOrigin::is_subagent_task);
    }

    /// Takes a prompt from its announcement if the reply begins without the message that repeats
    /// it, as in a log that a tool has trimmed.
    fn track_announced_prompt(&mut self, record: &WireRecord, line: &str, events: &mut Vec<Event>) {
        match &*record.kind {
            "turn.prompt" => {
                let prompt = serde_json::from_str::<AnnouncedPrompt>(line).ok();
                let typed = prompt.filter(|prompt| prompt.origin.kind == "user");
                self.state.is_prompt_announced = typed.is_some();
                self.announced_prompt = typed.map(|prompt| (prompt, record.timestamp()));
            }
            "context.append_message" | "turn.cancel" | "turn.ended" => {
                self.state.is_prompt_announced = false;
            }
            "context.append_loop_event" if std::mem::take(&mut self.state.is_prompt_announced) => {
                let Some((prompt, time)) = self.announced_prompt.take() else {
                    return events.push(Event::NeedsFullRead);
                };
                let (text, key) = (prompt.input.into_text(), turn_key_from_time(time));
                self.read_prompt(&text, Some(&prompt.origin), key, time, events);
            }
            _ => {}
        }
    }

    /// Reads a record that is not part of the copied context.
    fn read_own_record(&mut self, record: WireRecord, events: &mut Vec<Event>) {
        let time = record.timestamp();
        match &*record.kind {
            "context.append_message" => {
                self.read_message(record.message.unwrap_or_default(), time, events)
            }
            "context.append_loop_event" => {
                self.read_loop_event(record.event.unwrap_or_default(), time, events)
            }
            "context.apply_compaction" => {
                let summary = record.summary.unwrap_or_default();
                self.emit_message(Message::new(Role::Summary, summary, time), events);
            }
            "context.undo" => self.undo_prompts(record.count.unwrap_or(1), events),
            "forked" => {
                events.push(Event::TurnsInherited);
                self.state.is_turn_closed = true;
            }
            "usage.record" => {
                let model = record.model.unwrap_or_default();
                events.extend(
                    record
                        .usage
                        .map(|usage| Event::Usage(model, usage.tokens())),
                );
            }
            kind => {
                events.push(Event::unused(kind, ignored::RECORDS));
                let environment = record.environment_disclosure.unwrap_or_default();
                let configured = record.cwd.filter(|_| kind == "config.update");
                events.extend(environment.cwd.or(configured).map(Event::Directory));
            }
        }
    }

    /// Reads a complete message of any role.
    fn read_message(
        &mut self,
        mut message: ContextMessage,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        message.remove_skill_bodies();
        events.extend(message.content.unused_blocks());
        let origin = message.origin.as_ref();
        if let Some(parent_id) = &self.parent_id
            && origin.is_some_and(MessageOrigin::is_side_question)
        {
            events.push(Event::Parent(SessionKind::Fork, parent_id.clone()));
        }
        let text = message.content.into_text();
        match message.role.as_str() {
            "user" => {
                let turn_key = message.id.or_else(|| turn_key_from_time(time));
                self.read_prompt(&text, origin, turn_key, time, events);
            }
            // A hook that blocks a prompt answers with the assistant's role, but is not a reply.
            "assistant" if origin.is_some_and(|origin| origin.kind == "hook_result") => {
                events.push(speaker::CLIENT_TEXT);
            }
            "assistant" => {
                if !text.trim().is_empty() {
                    let mut reply = Message::new(Role::Assistant, text, time);
                    reply.is_partial = message.partial == Some(true);
                    self.emit_message(reply, events);
                }
                for call in message.tool_calls.unwrap_or_default() {
                    self.emit_call(stored_call_message(call, time), events);
                }
            }
            "tool" => {
                let call_id = message.tool_call_id.as_deref();
                let is_error = message.is_error == Some(true);
                let output = tool_calls::output_message(call_id, text, is_error, time);
                self.emit_output(output, events);
            }
            role => events.push(chat::unused_role(role)),
        }
    }

    /// Reads a message with the user's role. Its origin decides whether a person typed it, and not
    /// the tags in its text, since anyone can paste those.
    fn read_prompt(
        &mut self,
        text: &str,
        origin: Option<&MessageOrigin>,
        turn_key: Option<String>,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let Some(origin) = origin else {
            // An imported message has no origin, so only its text can tell. `/undo` counts it anyway.
            self.start_turn(turn_key, true, events);
            let typed = speaker::typed_part(markup::trim_elements(text, &["system"]));
            let prompt = Event::text_message(Role::User, typed, time);
            return events.push(prompt.unwrap_or(speaker::CLIENT_TEXT));
        };
        let is_slash_command = origin.trigger.as_deref() == Some("user-slash");
        let (typed, counts_for_undo) = match origin.kind.as_str() {
            "user" => (text.to_owned(), !origin.in_turn),
            "system_trigger" if origin.is_subagent_task() || origin.is_side_question() => {
                let task = markup::trim_elements(text, &["git-context"]);
                (task.to_owned(), false)
            }
            "skill_activation" if is_slash_command => {
                let name = origin.skill_name.as_deref().unwrap_or_default();
                let command = markup::slash_command(name, origin.skill_args.as_deref());
                (command, true)
            }
            // The text of a plugin's command is generated, but `/undo` counts its turn.
            "plugin_command" => (plugin_command(origin).unwrap_or_default(), is_slash_command),
            "shell_command" => {
                markup::read_shell_markup(text.trim_start(), turn_key, time, events);
                let has_started_turn = matches!(events[..], [.., Event::TurnStarted(_), _]);
                if has_started_turn {
                    self.track_new_turn(false);
                }
                return;
            }
            _ => return events.push(Event::unused(&origin.accounting_kind(), ignored::RECORDS)),
        };
        self.start_turn(turn_key, counts_for_undo, events);
        if !typed.trim().is_empty() {
            self.emit_message(Message::new(Role::User, typed, time), events);
        }
    }

    /// Reads one event of a streamed reply. The reply stays partial until its step ends normally or
    /// a tool call follows it.
    fn read_loop_event(
        &mut self,
        event: LoopEvent,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let call_id = event.tool_call_id.as_deref();
        events.extend(event.part.as_ref().and_then(TextBlock::unused));
        match event.kind.as_str() {
            "step.begin" => self.state.is_replying = false,
            "content.part" => match event.part.and_then(|part| part.text) {
                Some(text) if self.state.is_replying => events.push(Event::ReplyContinued(text)),
                Some(text) if !text.trim().is_empty() => {
                    let mut reply = Message::new(Role::Assistant, text, time);
                    reply.is_partial = true;
                    self.emit_message(reply, events);
                    self.state.is_replying = true;
                }
                _ => {}
            },
            "step.end" => {
                let reason = event.finish_reason.as_deref();
                let is_cut_short = matches!(reason, Some("interrupted" | "error"));
                if self.state.is_replying && !is_cut_short {
                    events.push(Event::ReplyEnded);
                }
                self.state.is_replying = false;
            }
            "tool.call" => {
                if self.state.is_replying {
                    events.push(Event::ReplyEnded);
                }
                let call = tool_calls::call_message(&event.name, call_id, event.args, time);
                self.emit_call(call, events);
            }
            "tool.result" => {
                let result = event.result.unwrap_or_default();
                let text = result.output.into_text();
                let is_error = result.is_error == Some(true);
                let output = tool_calls::output_message(call_id, text, is_error, time);
                self.emit_output(output, events);
            }
            kind => events.push(Event::unknown(format!("context.append_loop_event/{kind}"))),
        }
    }

    /// Marks turns as undone, from the last one back, until `count` prompts have been undone.
    fn undo_prompts(&mut self, mut count: usize, events: &mut Vec<Event>) {
        while count > 0 {
            let Some(turn) = self.live_turns.pop() else {
                if self.is_resumed {
                    events.push(Event::NeedsFullRead);
                }
                break;
            };
            events.push(Event::TurnUndone(turn.number, true));
            if turn.counts_for_undo {
                count -= 1;
            }
        }
        self.state.is_turn_closed = true;
    }

    fn emit_call(&mut self, call: Message, events: &mut Vec<Event>) {
        if call.tool.as_deref() == Some(dialog_replies::QUESTION_TOOL) {
            let id = call.call_id.as_deref().map(hash_id);
            self.state.open_questions.extend(id);
        }
        self.emit_message(call, events);
    }

    /// Adds a tool's output, and then what the user typed into the dialog that the call opened.
    fn emit_output(&mut self, mut output: Message, events: &mut Vec<Event>) {
        let id = output.call_id.as_deref().map(hash_id);
        let questions = &mut self.state.open_questions;
        let words = match questions.iter().position(|&question| Some(question) == id) {
            Some(position) => {
                questions.remove(position);
                dialog_replies::answers(&output.text)
            }
            None => dialog_replies::take_refusal_reason(&mut output.text),
        };
        let reply = words.and_then(|words| Event::text_message(Role::User, words, output.time));
        self.emit_message(output, events);
        events.extend(reply);
    }

    /// Adds a message to the current turn, or to a new one if that is closed.
    fn emit_message(&mut self, message: Message, events: &mut Vec<Event>) {
        if self.state.is_turn_closed {
            self.start_turn(turn_key_from_time(message.time), false, events);
        }
        self.state.is_replying = false;
        events.push(Event::Message(message));
    }

    fn start_turn(&mut self, key: Option<String>, counts_for_undo: bool, events: &mut Vec<Event>) {
        events.push(Event::TurnStarted(key));
        self.track_new_turn(counts_for_undo);
    }

    /// Updates the reader's state after an [`Event::TurnStarted`] has been emitted.
    fn track_new_turn(&mut self, counts_for_undo: bool) {
        self.live_turns.push(LiveTurn {
            number: self.turn_count,
            counts_for_undo,
        });
        self.turn_count += 1;
        self.state.is_turn_closed = false;
        self.state.is_replying = false;
    }
}

/// Makes a key for a turn that has no id, as before release 0.43. The time is used and not the
/// text, because redaction cannot change it.
fn turn_key_from_time(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| format!("t{}", time.as_millisecond()))
}

/// Returns a plugin's command as the user typed it: `/plugin:command arguments`.
fn plugin_command(origin: &MessageOrigin) -> Option<String> {
    let name = format!(
        "{}:{}",
        origin.plugin_id.as_ref()?,
        origin.command_name.as_ref()?
    );
    Some(markup::slash_command(&name, origin.command_args.as_deref()))
}

/// Converts a call that is stored within a message, as in imported and rebuilt sessions.
fn stored_call_message(call: StoredToolCall, time: Option<Timestamp>) -> Message {
    let (name, arguments) = match call.function {
        Some(function) => (function.name, function.arguments),
        None => (call.name, call.arguments),
    };
    let args = tool_calls::parse_arguments(arguments.unwrap_or_else(|| "{}".to_owned()));
    tool_calls::call_message(&name, call.id.as_deref(), args, time)
}
