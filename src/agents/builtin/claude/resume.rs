//! Starting Claude Code on old work, and giving it back a session that it has deleted.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{AGENT, ClaudeFormat};
use crate::agents::Resumer;
use crate::model::{Message, Role, Session};
use crate::util::env::Env;

impl Resumer for ClaudeFormat {
    fn session_folder(&self, env: &Env, _: &str, directory: &Path) -> PathBuf {
        // The client works in UTF-16 units, and cuts a long name. It finds a session in any folder.
        let path = directory.to_string_lossy();
        let units = path
            .encode_utf16()
            .take(200)
            .map(|unit| u8::try_from(unit).ok());
        let plain = units.map(|unit| unit.filter(u8::is_ascii_alphanumeric).unwrap_or(b'-'));
        AGENT
            .home(env)
            .join("projects")
            .join(String::from_iter(plain.map(char::from)))
    }

    fn rebuild_native_files(
        &self,
        session: &Session,
        directory: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)> {
        let (mut transcript, mut parent, mut reply) = (String::new(), None, String::new());
        for (key, messages) in turns {
            for (position, message) in messages.iter().enumerate() {
                let uuid = match position {
                    0 => key.clone(),
                    _ => uuid::Uuid::new_v4().to_string(),
                };
                let Some((role, block)) = role_and_block(message) else {
                    continue;
                };
                let mut body = json!({"role": role, "content": [block]});
                match role {
                    // Lines with one id are one reply, so parallel calls stay together.
                    "assistant" => body["id"] = json!(format!("msg_{reply}")),
                    _ => reply.clone_from(&uuid),
                }
                let record = json!({
                    "type": role, "uuid": uuid, "parentUuid": parent, "sessionId": session.id,
                    "isSidechain": false, "cwd": directory, "message": body,
                    "timestamp": message.time.unwrap_or(session.started),
                });
                transcript += &format!("{record}\n");
                parent = Some(uuid);
            }
        }
        vec![(format!("{}.jsonl", session.id), transcript)]
    }
}

fn role_and_block(message: &Message) -> Option<(&'static str, serde_json::Value)> {
    let Message {
        text,
        call_id: call,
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
            json!({"type": "tool_use", "id": call, "name": tool, "input": args}),
        ),
        Role::ToolOutput => {
            let id = call.as_ref()?;
            let result = json!({
                "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error,
            });
            ("user", result)
        }
        Role::Summary => return None,
    })
}
