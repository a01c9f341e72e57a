//! Writes an archived session as a Claude Code transcript, so that `claude --resume` can open it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::prompt::ApprovedPlan;
use super::{AGENT, ClaudeFormat};
use crate::agents::api::Resumer;
use crate::model::{Message, Role, Session};
use crate::util::env::Env;

/// Claude Code truncates the name of a project's folder to this many characters.
pub const MAX_FOLDER_NAME_CHARS: usize = 200;

impl Resumer for ClaudeFormat {
    fn session_folder(&self, env: &Env, _: &str, directory: &Path) -> Option<PathBuf> {
        let projects = AGENT.home(env).join("projects");
        Some(projects.join(project_folder_name(directory)))
    }

    fn rebuild_native_files(
        &self,
        _: &Env,
        session: &Session,
        directory: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)> {
        let mut transcript = String::new();
        let mut parent_uuid = None;
        let mut last_user_uuid = String::new();
        for (turn_key, messages) in turns {
            for (position, message) in messages.iter().enumerate() {
                // The first record's uuid becomes the turn's key when the transcript is read back.
                let uuid = match position {
                    0 => turn_key.clone(),
                    _ => uuid::Uuid::new_v4().to_string(),
                };
                // Only an approved plan opens a turn with a summary. The turn `start` holds what
                // precedes the first prompt.
                let is_plan = position == 0 && message.role == Role::Summary && turn_key != "start";
                let (role, block) = if is_plan {
                    let text = ApprovedPlan::message_for(&message.text);
                    ("user", json!({"type": "text", "text": text}))
                } else if let Some(role_and_block) = role_and_block(message) {
                    role_and_block
                } else {
                    continue;
                };
                let mut api_message = json!({"role": role, "content": [block]});
                if role == "assistant" {
                    // Records with one message id are one reply, so parallel calls stay together.
                    api_message["id"] = json!(format!("msg_{last_user_uuid}"));
                } else {
                    last_user_uuid.clone_from(&uuid);
                }
                let mut record = json!({
                    "type": role, "uuid": uuid, "parentUuid": parent_uuid, "sessionId": session.id,
                    "isSidechain": false, "cwd": directory, "message": api_message,
                    "timestamp": message.time.unwrap_or(session.started),
                });
                if is_plan {
                    record["planContent"] = json!(message.text);
                }
                transcript += &format!("{record}\n");
                parent_uuid = Some(uuid);
            }
        }
        vec![(format!("{}.jsonl", session.id), transcript)]
    }
}

/// Names a directory's folder as Claude Code does: each UTF-16 unit that is not an ASCII letter or
/// digit becomes a hyphen. The match need not be exact, since it finds a session in any folder.
pub fn project_folder_name(directory: &Path) -> String {
    let to_char = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte),
        _ => '-',
    };
    let path = directory.to_string_lossy();
    path.encode_utf16()
        .take(MAX_FOLDER_NAME_CHARS)
        .map(to_char)
        .collect()
}

/// Converts a message to a role and a content block of Anthropic's API. A summary, or an output
/// that belongs to no call, gives `None`.
fn role_and_block(message: &Message) -> Option<(&'static str, Value)> {
    let Message {
        text,
        call_id,
        tool,
        args,
        is_error,
        ..
    } = message;
    Some(match message.role {
        Role::User => ("user", json!({"type": "text", "text": text})),
        Role::Assistant => ("assistant", json!({"type": "text", "text": text})),
        Role::ToolCall => (
            "assistant",
            json!({"type": "tool_use", "id": call_id, "name": tool, "input": args}),
        ),
        Role::ToolOutput => {
            let id = call_id.as_ref()?;
            let result = json!({
                "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error,
            });
            ("user", result)
        }
        Role::Summary => return None,
    })
}
