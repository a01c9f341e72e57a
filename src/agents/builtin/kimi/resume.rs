//! Starting Kimi Code on old work, and giving it back a session that it has deleted.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{AGENT, KimiFormat};
use crate::agents::Resumer;
use crate::model::{Message, Role, Session};
use crate::util::env::Env;
use crate::util::files;

impl Resumer for KimiFormat {
    fn new_id(&self) -> String {
        format!("session_{}", uuid::Uuid::new_v4())
    }

    fn session_folder(&self, env: &Env, id: &str, directory: &Path) -> PathBuf {
        let key = directory_key(&directory.to_string_lossy());
        AGENT.home(env).join("sessions").join(key).join(id)
    }

    /// No model or profile record: Kimi then supplies its own.
    fn rebuild_native_files(
        &self,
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

    fn register(&self, env: &Env, id: &str, directory: &Path, base: &Path) -> Result<()> {
        let path = base.join("state.json");
        let archived = serde_json::from_str(&files::read_text_or_empty(&path)?).ok();
        let mut state: Value = archived.filter(Value::is_object).unwrap_or_else(|| {
            let now = jiff::Timestamp::now();
            json!({"createdAt": now, "updatedAt": now, "custom": {}})
        });
        let field = if state.get("cwd").is_some() {
            "cwd"
        } else {
            "workDir"
        };
        state[field] = json!(directory);
        // Each agent's folder is recorded in full, and Kimi's home may have moved since.
        let mut agents = state["agents"].as_object().cloned().unwrap_or_default();
        agents
            .entry("main")
            .or_insert(json!({"type": "main", "parentAgentId": null}));
        agents.retain(|name, agent| agent.is_object() && base.join("agents").join(name).is_dir());
        for (name, agent) in &mut agents {
            agent["homedir"] = json!(base.join("agents").join(name));
        }
        state["agents"] = agents.into();
        files::write_atomic(&path, state.to_string().as_bytes())?;

        let list = AGENT.home(env).join("session_index.jsonl");
        let torn = files::read_text_or_empty(&list)?
            .bytes()
            .last()
            .is_some_and(|b| b != b'\n');
        let line = json!({"sessionId": id, "sessionDir": base, "workDir": directory});
        let line = format!("{}{line}\n", if torn { "\n" } else { "" });
        let file = File::options().append(true).create(true).open(&list);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| format!("cannot write {}", list.display()))
    }
}

fn turn_records(key: &str, messages: &[Message]) -> Vec<Value> {
    let mut records: Vec<Value> = Vec::new();
    for (position, message) in messages.iter().enumerate() {
        let content = json!([{"type": "text", "text": message.text}]);
        let mut body = json!({"role": "assistant", "content": content, "toolCalls": []});
        match message.role {
            Role::User => {
                body["role"] = json!("user");
                body["origin"] = json!({"kind": "user"});
                if position == 0 {
                    body["id"] = json!(key);
                }
            }
            Role::Assistant => {}
            Role::ToolCall => {
                let arguments = message.args.as_ref().map(Value::to_string);
                let call = json!({
                    "type": "function", "id": message.call_id, "name": message.tool,
                    "arguments": arguments,
                });
                // Providers want a reply's calls in one message, followed by their results.
                let reply = records.last_mut().map(|record| &mut record["message"]);
                let reply = reply.filter(|reply| reply["role"] == "assistant");
                if let Some(calls) = reply.and_then(|reply| reply["toolCalls"].as_array_mut()) {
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

/// The folder in which Kimi keeps the sessions of one working directory.
fn directory_key(directory: &str) -> String {
    let path = directory.replace('\\', "/");
    let path = path.trim_end_matches('/');
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let runs: Vec<_> = name
        .split(|c| !allowed(c))
        .filter(|run| !run.is_empty())
        .collect();
    let slug: String = runs.join("-").trim_matches('-').chars().take(40).collect();
    let slug = match slug.trim_matches('-') {
        "" | "." | ".." => "workspace",
        slug => slug,
    };
    let hash = Sha256::digest(path);
    let hash: String = hash[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("wd_{slug}_{hash}")
}

#[cfg(test)]
mod tests {
    use super::directory_key;

    #[test]
    fn keys_are_those_of_the_real_client() {
        assert_eq!(directory_key("/home/dev/shop/"), "wd_shop_e828acfc792e");
        assert_eq!(
            directory_key("/home/dev/laptop/My Shop"),
            "wd_my-shop_158bce2c45a0"
        );
        assert!(directory_key("/home/dev/商店").starts_with("wd_workspace_"));
    }
}
