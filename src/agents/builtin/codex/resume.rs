//! Giving Codex a session that it does not have.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{AGENT, CodexFormat};
use crate::agents::Resumer;
use crate::model::{Message, Role, Session};
use crate::util::env::Env;

impl Resumer for CodexFormat {
    /// Codex finds a rollout by the id in its name, in the folder of any day.
    fn session_folder(&self, env: &Env, _: &str, _: &Path) -> PathBuf {
        let today = Timestamp::now().strftime("sessions/%Y/%m/%d");
        AGENT.home(env).join(today.to_string())
    }

    fn rebuild_native_files(
        &self,
        session: &Session,
        directory: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)> {
        let line = |kind: &str, payload: Value, time: Option<Timestamp>| {
            let time = format!("{:.3}", time.unwrap_or(session.started));
            format!(
                "{}\n",
                json!({"timestamp": time, "type": kind, "payload": payload})
            )
        };
        let header = json!({
            "id": session.id, "timestamp": session.started, "cwd": directory,
            "originator": "deja", "cli_version": AGENT.evidence.version, "source": "cli",
        });
        let mut rollout = line("session_meta", header, None);
        for (key, messages) in turns {
            for (position, message) in messages.iter().enumerate() {
                let Some(mut item) = response_item(message) else {
                    continue;
                };
                if position == 0 && message.role == Role::User {
                    // Only an id of Codex's own shape is taken by its provider.
                    item["id"] = match key.starts_with("msg_") {
                        true => json!(key),
                        false => json!(format!("msg_{key}")),
                    };
                }
                rollout += &line("response_item", item, message.time);
                rollout.extend(
                    display_event(message).map(|event| line("event_msg", event, message.time)),
                );
            }
        }
        let time = Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S");
        vec![(format!("rollout-{time}-{}.jsonl", session.id), rollout)]
    }
}

/// What the model sees.
fn response_item(message: &Message) -> Option<Value> {
    let Message {
        text,
        call_id: call,
        ..
    } = message;
    let said = |role: &str, kind: &str| json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]});
    Some(match message.role {
        Role::User => said("user", "input_text"),
        Role::Assistant => said("assistant", "output_text"),
        Role::ToolCall => json!({
            "type": "function_call", "name": message.tool, "call_id": call.as_ref()?,
            "arguments": message.args.as_ref()?.to_string(),
        }),
        Role::ToolOutput => {
            json!({"type": "function_call_output", "call_id": call.as_ref()?, "output": text})
        }
        Role::Summary => return None,
    })
}

/// What the person sees.
fn display_event(message: &Message) -> Option<Value> {
    let kind = match message.role {
        Role::User => "user_message",
        Role::Assistant => "agent_message",
        _ => return None,
    };
    Some(json!({"type": kind, "message": message.text}))
}
