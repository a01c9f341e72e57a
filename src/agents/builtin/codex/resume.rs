//! Writes an archived session as a Codex rollout, so that `codex resume` can open it.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{AGENT, CodexFormat};
use crate::agents::api::Resumer;
use crate::model::{Message, Role, Session};
use crate::util::env::Env;

impl Resumer for CodexFormat {
    /// Today's folder serves, because Codex finds a rollout by the id in its name, under any day.
    fn session_folder(&self, env: &Env, _: &str, _: &Path) -> Option<PathBuf> {
        let today = Timestamp::now().strftime("sessions/%Y/%m/%d");
        Some(AGENT.home(env).join(today.to_string()))
    }

    fn rebuild_native_files(
        &self,
        _: &Env,
        session: &Session,
        directory: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)> {
        let record_line = |kind: &str, payload: Value, time: Option<Timestamp>| {
            let time = format!("{:.3}", time.unwrap_or(session.started));
            let record = json!({"timestamp": time, "type": kind, "payload": payload});
            format!("{record}\n")
        };
        let header = json!({
            "id": session.id, "timestamp": session.started, "cwd": directory,
            "originator": "deja", "cli_version": AGENT.evidence.version, "source": "cli",
        });
        let mut rollout = record_line("session_meta", header, None);
        for (turn_key, messages) in turns {
            for (position, message) in messages.iter().enumerate() {
                let Some(mut item) = response_item(message) else {
                    continue;
                };
                if position == 0 && message.role == Role::User {
                    item["id"] = json!(message_id(turn_key));
                }
                rollout += &record_line("response_item", item, message.time);
                if let Some(event) = display_event(message) {
                    rollout += &record_line("event_msg", event, message.time);
                }
            }
        }
        let time = Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S");
        vec![(format!("rollout-{time}-{}.jsonl", session.id), rollout)]
    }
}

/// Turns a turn's key into a message id. Codex's provider accepts only ids that start with `msg_`.
fn message_id(turn_key: &str) -> String {
    if turn_key.starts_with("msg_") {
        turn_key.to_owned()
    } else {
        format!("msg_{turn_key}")
    }
}

/// Converts a message to the item that the model sees. A summary gives `None`, as does tool
/// activity that lacks an id or arguments.
fn response_item(message: &Message) -> Option<Value> {
    let Message { text, call_id, .. } = message;
    let text_item = |role: &str, block_type: &str| {
        let block = json!({"type": block_type, "text": text});
        json!({"type": "message", "role": role, "content": [block]})
    };
    Some(match message.role {
        Role::User => text_item("user", "input_text"),
        Role::Assistant => text_item("assistant", "output_text"),
        Role::ToolCall => json!({
            "type": "function_call", "name": message.tool, "call_id": call_id.as_ref()?,
            "arguments": message.args.as_ref()?.to_string(),
        }),
        Role::ToolOutput => {
            json!({"type": "function_call_output", "call_id": call_id.as_ref()?, "output": text})
        }
        Role::Summary => return None,
    })
}

/// Converts a prompt or a reply to the event from which Codex shows it to the user.
fn display_event(message: &Message) -> Option<Value> {
    let kind = match message.role {
        Role::User => "user_message",
        Role::Assistant => "agent_message",
        _ => return None,
    };
    Some(json!({"type": kind, "message": message.text}))
}
