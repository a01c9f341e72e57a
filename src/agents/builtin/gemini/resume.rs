//! Writes an archived session as a recorded chat, so that `gemini --resume` can open it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::project::ProjectHash;
use super::project_folder::{claim_folder, folder_for};
use super::prompt_log::PromptLog;
use super::{AGENT, Gemini};
use crate::agents::api::Resumer;
use crate::agents::kit::steps::{AnsweredCall, Step, group_into_steps};
use crate::model::{Message, Session};
use crate::util::env::Env;
use crate::util::text::truncate_bytes;

/// How much of the session's id is in its file's name.
const FILE_NAME_ID_BYTES: usize = 8;
/// When it resumes, Gemini CLI drops a prompt that starts like one of its own commands.
const COMMAND_PREFIXES: [char; 2] = ['/', '?'];

impl Resumer for Gemini {
    fn session_folder(&self, env: &Env, _: &str, directory: &Path) -> Option<PathBuf> {
        Some(folder_for(&AGENT.home(env), directory).join("chats"))
    }

    /// The replies name no model and no tokens, so Gemini CLI uses the model of its settings.
    fn rebuild_native_files(
        &self,
        env: &Env,
        session: &Session,
        directory: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)> {
        let header = json!({
            "sessionId": session.id, "projectHash": ProjectHash::name_for(directory),
            "startTime": format_time(session.started), "kind": "main",
            // Gemini CLI deletes a chat that was last updated 30 days ago.
            "lastUpdated": format_time(Timestamp::now()),
        });
        let mut chat = format!("{header}\n");
        for (turn_key, messages) in turns {
            for (position, step) in group_into_steps(messages).iter().enumerate() {
                let time = format_time(step.time().unwrap_or(session.started));
                let mut record = step_record(step, &time);
                // The prompt's id becomes the turn's key when the chat is read back.
                record["id"] = match position {
                    0 => json!(turn_key),
                    _ => json!(uuid::Uuid::new_v4().to_string()),
                };
                chat += &format!("{record}\n");
            }
        }
        if let Some(title) = &session.title {
            chat += &format!("{}\n", json!({"$set": {"summary": title}}));
        }
        vec![(file_name(env, session, directory), chat)]
    }

    fn register(&self, _: &Env, _: &str, directory: &Path, folder: &Path) -> Result<()> {
        claim_folder(folder.parent().unwrap_or(folder), directory)
    }
}

/// Names the file after the session's start. With a minute later than the session's first prompt
/// in `logs.json`, it would be read as the continuation of a deleted file.
fn file_name(env: &Env, session: &Session, directory: &Path) -> String {
    let log = PromptLog::of_project(&folder_for(&AGENT.home(env), directory)).ok();
    let first_prompt = log.and_then(|log| log.first_prompt_time(&session.id));
    let start = first_prompt.map_or(session.started, |time| time.min(session.started));
    let id_start = truncate_bytes(&session.id, FILE_NAME_ID_BYTES);
    let minute = start.strftime("%Y-%m-%dT%H-%M");
    format!("session-{minute}-{id_start}.jsonl")
}

fn format_time(time: Timestamp) -> String {
    format!("{time:.3}")
}

fn step_record(step: &Step, time: &str) -> Value {
    match step {
        Step::Prompt(Message { text, .. }) if text.trim_start().starts_with(COMMAND_PREFIXES) => {
            json!({
                "timestamp": time, "type": "user",
                "content": [{"text": format!("> {text}")}], "displayContent": [{"text": text}],
            })
        }
        Step::Prompt(prompt) => {
            json!({"timestamp": time, "type": "user", "content": [{"text": prompt.text}]})
        }
        Step::Reply(reply) => {
            let calls = Vec::from_iter(reply.calls.iter().map(|call| tool_call(call, time)));
            json!({"timestamp": time, "type": "gemini", "content": reply.text, "toolCalls": calls})
        }
    }
}

/// Gemini CLI makes the message that answers a call from the call's `result`.
fn tool_call(answered: &AnsweredCall, time: &str) -> Value {
    let (call, output) = (answered.call, answered.output);
    let (status, field) = match output.is_error {
        true => ("error", "error"),
        false => ("success", "output"),
    };
    let response = json!({"id": call.call_id, "name": call.tool, "response": {field: output.text}});
    json!({
        "id": call.call_id, "name": call.tool, "args": answered.arguments(), "status": status,
        "timestamp": time, "result": [{"functionResponse": response}],
        "description": call.text, "resultDisplay": output.text,
    })
}
