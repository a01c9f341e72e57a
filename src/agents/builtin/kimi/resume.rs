//! Writes an archived session into Kimi Code's store, so that `kimi --session` can open it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{AGENT, KimiFormat};
use crate::agents::api::Resumer;
use crate::model::{Message, Role, Session};
use crate::util::env::Env;
use crate::util::files;
use crate::util::text::to_hex;

/// The length limit of the readable part of a [`directory_key`].
const MAX_SLUG_CHARS: usize = 40;
/// How much of the path's SHA-256 hash is in a [`directory_key`].
const KEY_HASH_BYTES: usize = 6;

impl Resumer for KimiFormat {
    fn new_id(&self) -> String {
        format!("session_{}", uuid::Uuid::new_v4())
    }

    fn session_folder(&self, env: &Env, id: &str, directory: &Path) -> Option<PathBuf> {
        let key = directory_key(&directory.to_string_lossy());
        Some(AGENT.home(env).join("sessions").join(key).join(id))
    }

    /// The log gets no record of a model or a profile, so Kimi Code uses its defaults.
    fn rebuild_native_files(
        &self,
        _: &Env,
        session: &Session,
        _: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)> {
        let created = session.started.as_millisecond();
        let header = json!({"type": "metadata", "protocol_version": "1.4", "created_at": created});
        let mut wire = format!("{header}\n");
        for (key, messages) in turns {
            for record in turn_records(key, messages) {
                wire += &format!("{record}\n");
            }
        }
        let state = json!({
            "createdAt": session.started, "updatedAt": session.updated, "title": session.display_title(),
            "isCustomTitle": session.title.is_some(), "custom": {},
        });
        vec![
            ("state.json".to_owned(), state.to_string()),
            ("agents/main/wire.jsonl".to_owned(), wire),
        ]
    }

    fn register(&self, env: &Env, id: &str, directory: &Path, folder: &Path) -> Result<()> {
        update_state_file(folder, directory)?;
        let entry = json!({"sessionId": id, "sessionDir": folder, "workDir": directory});
        append_to_index(&AGENT.home(env).join("session_index.jsonl"), &entry)
    }
}

/// Makes the paths in `state.json` right for this machine, or creates the file if it is unusable.
fn update_state_file(session_folder: &Path, directory: &Path) -> Result<()> {
    let path = session_folder.join("state.json");
    let existing = serde_json::from_str(&files::read_text_or_empty(&path)?).ok();
    let mut state: Value = existing.filter(Value::is_object).unwrap_or_else(|| {
        let now = jiff::Timestamp::now();
        json!({"createdAt": now, "updatedAt": now, "custom": {}})
    });
    let directory_field = if state.get("cwd").is_some() {
        "cwd"
    } else {
        "workDir"
    };
    state[directory_field] = json!(directory);

    // Each agent's folder is recorded as an absolute path, and Kimi's home may have moved since.
    let agent_folder = |name: &str| session_folder.join("agents").join(name);
    let mut agents = state["agents"].as_object().cloned().unwrap_or_default();
    agents
        .entry("main")
        .or_insert(json!({"type": "main", "parentAgentId": null}));
    agents.retain(|name, agent| agent.is_object() && agent_folder(name).is_dir());
    for (name, agent) in &mut agents {
        agent["homedir"] = json!(agent_folder(name));
    }
    state["agents"] = agents.into();
    files::write_atomic(&path, state.to_string().as_bytes())
}

/// Appends an entry to the index of sessions, on a new line even if the last one is incomplete.
fn append_to_index(index: &Path, entry: &Value) -> Result<()> {
    let existing = files::read_text_or_empty(index)?;
    let line = if existing.is_empty() || existing.ends_with('\n') {
        format!("{entry}\n")
    } else {
        format!("\n{entry}\n")
    };
    let file = File::options().append(true).create(true).open(index);
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .with_context(|| format!("cannot write {}", index.display()))
}

/// Converts one turn to `context.append_message` records. Summaries, and outputs that belong to no
/// call, are left out.
fn turn_records(turn_key: &str, messages: &[Message]) -> Vec<Value> {
    let mut records: Vec<Value> = Vec::new();
    for (position, message) in messages.iter().enumerate() {
        let content = json!([{"type": "text", "text": message.text}]);
        let mut body = json!({"role": "assistant", "content": content, "toolCalls": []});
        match message.role {
            Role::User => {
                body["role"] = json!("user");
                body["origin"] = json!({"kind": "user"});
                if position == 0 {
                    body["id"] = json!(turn_key);
                }
            }
            Role::Assistant => {}
            Role::ToolCall => {
                let call = stored_tool_call(message);
                // Providers want a reply's calls in one message, followed by their results.
                if let Some(calls) = calls_of_last_reply(&mut records) {
                    calls.push(call);
                    continue;
                }
                body = json!({"role": "assistant", "content": [], "toolCalls": [call]});
            }
            Role::ToolOutput if message.call_id.is_some() => {
                body["role"] = json!("tool");
                body["toolCallId"] = json!(message.call_id);
                if message.is_error {
                    body["isError"] = json!(true);
                }
            }
            Role::ToolOutput | Role::Summary => continue,
        }
        let mut record = json!({"type": "context.append_message", "message": body});
        if let Some(time) = message.time {
            record["time"] = json!(time.as_millisecond());
        }
        records.push(record);
    }
    records
}

/// Converts a call to an item of a message's `toolCalls`.
fn stored_tool_call(call: &Message) -> Value {
    let arguments = call.args.as_ref().map(Value::to_string);
    json!({"type": "function", "id": call.call_id, "name": call.tool, "arguments": arguments})
}

/// Returns the list of calls in the last record, if that record is the assistant's.
fn calls_of_last_reply(records: &mut [Value]) -> Option<&mut Vec<Value>> {
    let message = &mut records.last_mut()?["message"];
    if message["role"] != "assistant" {
        return None;
    }
    message["toolCalls"].as_array_mut()
}

/// Returns the name of the folder in which Kimi keeps the sessions of one working directory:
/// `wd_<slug of its name>_<hash of its path>`.
pub fn directory_key(directory: &str) -> String {
    let path = directory.replace('\\', "/");
    let path = path.trim_end_matches('/');
    let slug = slugify(path.rsplit('/').next().unwrap_or_default());
    let hash = &Sha256::digest(path)[..KEY_HASH_BYTES];
    let hash = to_hex(hash);
    format!("wd_{slug}_{hash}")
}

/// Converts a name to lower case, and each run of characters outside `a-z0-9._-` to one hyphen.
fn slugify(name: &str) -> String {
    let name = name.to_lowercase();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let words = name
        .split(|c| !is_allowed(c))
        .filter(|word| !word.is_empty());
    let joined = Vec::from_iter(words).join("-");
    let slug: String = joined
        .trim_matches('-')
        .chars()
        .take(MAX_SLUG_CHARS)
        .collect();
    match slug.trim_matches('-') {
        "" | "." | ".." => "workspace".to_owned(),
        slug => slug.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::directory_key;

    #[test]
    fn directory_keys_are_those_of_the_real_client() {
        assert_eq!(directory_key("/home/dev/shop/"), "wd_shop_e828acfc792e");
        assert_eq!(
            directory_key("/home/dev/laptop/My Shop"),
            "wd_my-shop_158bce2c45a0"
        );
        assert!(directory_key("/home/dev/商店").starts_with("wd_workspace_"));
    }
}
