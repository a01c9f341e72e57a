//! Gives an archived session to opencode through `opencode import`. deja never writes to the
//! database itself, because its schema changes between releases and opencode may have it open.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{AGENT, OpenCodeFormat};
use crate::agents::api::{Resumer, first_path};
use crate::agents::kit::steps::{AnsweredCall, Reply, Step, group_into_steps};
use crate::model::{Message, Session};
use crate::util::env::Env;
use crate::util::{files, platform};

const IMPORT_FILE: &str = "session.json";
/// opencode's default agent, which every message has to name.
const DEFAULT_AGENT: &str = "build";
/// An id's sortable part counts in this many steps for each millisecond, and keeps 48 bits.
const IDS_PER_MILLISECOND: u64 = 1 << 12;
const SORTABLE_BITS: u64 = (1 << 48) - 1;
const RANDOM_ID_DIGITS: usize = 14;

impl Resumer for OpenCodeFormat {
    /// The ids of sessions descend, so that the newest sorts first.
    fn new_id(&self) -> String {
        format_id("ses", !sortable_time(Timestamp::now().as_millisecond()))
    }

    fn session_folder(&self, _: &Env, _: &str, _: &Path) -> Option<PathBuf> {
        None
    }

    fn can_write(&self, env: &Env) -> bool {
        AGENT.is_installed(env)
    }

    /// The file has the shape that `opencode export` prints.
    fn rebuild_native_files(
        &self,
        env: &Env,
        session: &Session,
        directory: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)> {
        let steps = Vec::from_iter(turns.iter().flat_map(|(_, turn)| group_into_steps(turn)));
        let now = Timestamp::now().as_millisecond();
        let times = ascending_times(&steps, now);
        let mut writer = MessageWriter {
            session_id: &session.id,
            directory,
            model: default_model(env, directory),
            // Some releases order messages by id, so these must sort before any new one.
            last_id: sortable_time(now - 1000),
            prompt_id: None,
        };
        let timed_steps = steps.iter().zip(&times);
        let messages = Vec::from_iter(timed_steps.map(|(step, &time)| writer.message(step, time)));
        let info = json!({
            "id": session.id, "slug": "deja", "title": session.display_title(),
            "projectID": "global", "directory": directory, "version": AGENT.evidence.version,
            // A message that is older than its session would be read as copied by a fork.
            "time": {"created": times.first().unwrap_or(&now), "updated": now},
        });
        let export = json!({"info": info, "messages": messages});
        vec![(IMPORT_FILE.to_owned(), export.to_string())]
    }

    /// opencode files the session under the project in which the import runs.
    fn register(&self, env: &Env, id: &str, directory: &Path, folder: &Path) -> Result<()> {
        let file = folder.join(IMPORT_FILE);
        let imported = run_opencode(env, directory, &["import", &file.to_string_lossy()]);
        let confirmed = imported.and_then(|output| {
            ensure!(output.contains(id), "it printed: {}", output.trim());
            Ok(())
        });
        if confirmed.is_err() {
            // An import is not atomic. The id is new, so this can delete nothing else.
            let _ = run_opencode(env, directory, &["session", "delete", id]);
        }
        confirmed.context("`opencode import` failed; use `deja handoff --to opencode` instead")
    }
}

/// Runs a command of opencode in `directory`, and returns its output.
fn run_opencode(env: &Env, directory: &Path, args: &[&str]) -> Result<String> {
    let args = Vec::from_iter(args.iter().map(|arg| arg.to_string()));
    let mut command = platform::command_for(env, "opencode", &args)?;
    command.current_dir(directory).env("PWD", directory);
    // Without these, opencode would download plugins and their dependencies.
    command.envs([("OPENCODE_PURE", "1"), ("npm_config_offline", "true")]);
    // Until it has those dependencies, a short command exits while it holds a lock in the state
    // folder, and the next start waits a minute for that lock to expire.
    let spare_state = tempfile::tempdir().context("cannot create a temporary folder")?;
    let dependencies = first_path(env, &["<config>/opencode/node_modules"]);
    if !dependencies.is_some_and(|folder| folder.is_dir()) {
        command.env("XDG_STATE_HOME", spare_state.path());
    }
    let output = command.stdin(Stdio::null()).output();
    let output = output.context("cannot run opencode")?;
    if !output.status.success() {
        let error = String::from_utf8_lossy(&output.stderr);
        bail!("{}: {}", output.status, error.trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A model, as opencode names it.
struct Model {
    provider: String,
    id: String,
}

/// Returns the model of opencode's config, or else the one that the user chose last. Every prompt
/// has to name a model, and opencode continues with that of the last one.
fn default_model(env: &Env, directory: &Path) -> Model {
    let model = |provider: &str, id: &str| Model {
        provider: provider.to_owned(),
        id: id.to_owned(),
    };
    let configured = || {
        let config = run_opencode(env, directory, &["debug", "config"]).ok()?;
        let config: Value = serde_json::from_str(&config).ok()?;
        let (provider, id) = config["model"].as_str()?.split_once('/')?;
        Some(model(provider, id))
    };
    let last_chosen = || {
        let state = first_path(env, &["$XDG_STATE_HOME", "~/.local/state"])?;
        let choices = files::read_text_or_empty(&state.join("opencode/model.json")).ok()?;
        let choices: Value = serde_json::from_str(&choices).ok()?;
        let last = &choices["recent"][0];
        Some(model(
            last["providerID"].as_str()?,
            last["modelID"].as_str()?,
        ))
    };
    let found = configured().or_else(last_chosen);
    found.unwrap_or_else(|| model("deja", "unknown"))
}

/// Returns each step's time in milliseconds, moved back where that is needed to make them all
/// differ and precede `now`. opencode orders messages by time, and a prompt's time is its turn's key.
fn ascending_times(steps: &[Step], now: i64) -> Vec<i64> {
    let mut next = now;
    let mut times = Vec::from_iter(steps.iter().rev().map(|step| {
        let recorded = step.time().map(Timestamp::as_millisecond);
        let recorded = recorded.filter(|time| *time > steps.len() as i64);
        next = recorded.unwrap_or(next).min(next - 1);
        next
    }));
    times.reverse();
    times
}

fn sortable_time(milliseconds: i64) -> u64 {
    (milliseconds as u64).wrapping_mul(IDS_PER_MILLISECOND)
}

fn format_id(prefix: &str, sortable: u64) -> String {
    let random = uuid::Uuid::new_v4().simple().to_string();
    let random = &random[random.len() - RANDOM_ID_DIGITS..];
    format!("{prefix}_{:012x}{random}", sortable & SORTABLE_BITS)
}

/// Converts the steps of one session, in order, to messages with their parts.
struct MessageWriter<'a> {
    session_id: &'a str,
    directory: &'a Path,
    model: Model,
    /// The sortable part of the id that was given out last.
    last_id: u64,
    /// The id of the prompt that the following replies answer.
    prompt_id: Option<String>,
}

impl MessageWriter<'_> {
    fn next_id(&mut self, prefix: &str) -> String {
        self.last_id = self.last_id.wrapping_add(1);
        format_id(prefix, self.last_id)
    }

    fn message(&mut self, step: &Step, time: i64) -> Value {
        let id = self.next_id("msg");
        let (mut info, mut parts) = match step {
            Step::Prompt(prompt) => {
                self.prompt_id = Some(id.clone());
                let model = json!({"providerID": self.model.provider, "modelID": self.model.id});
                let info = json!({"role": "user", "time": {"created": time}, "model": model});
                (info, vec![json!({"type": "text", "text": prompt.text})])
            }
            Step::Reply(reply) => (self.reply_info(reply, &id, time), reply_parts(reply, time)),
        };
        info["id"] = json!(id);
        info["sessionID"] = json!(self.session_id);
        info["agent"] = json!(DEFAULT_AGENT);
        for part in &mut parts {
            part["id"] = json!(self.next_id("prt"));
            part["messageID"] = json!(id);
            part["sessionID"] = json!(self.session_id);
        }
        json!({"info": info, "parts": parts})
    }

    /// A reply has no tokens and no cost, because those belong to the session that it came from.
    fn reply_info(&self, reply: &Reply, id: &str, time: i64) -> Value {
        json!({
            "role": "assistant", "time": {"created": time, "completed": time},
            "parentID": self.prompt_id.as_deref().unwrap_or(id), "mode": DEFAULT_AGENT,
            "providerID": self.model.provider, "modelID": self.model.id,
            "path": {"cwd": self.directory, "root": self.directory},
            "finish": if reply.calls.is_empty() { "stop" } else { "tool-calls" }, "cost": 0,
            "tokens": {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}},
        })
    }
}

fn reply_parts(reply: &Reply, time: i64) -> Vec<Value> {
    let span = json!({"start": time, "end": time});
    let text = json!({"type": "text", "text": reply.text, "time": span});
    let text = Some(text).filter(|_| !reply.text.is_empty());
    let calls = reply.calls.iter().map(|call| tool_part(call, &span));
    text.into_iter().chain(calls).collect()
}

fn tool_part(answered: &AnsweredCall, span: &Value) -> Value {
    let (call, output, input) = (answered.call, answered.output, answered.arguments());
    let state = match output.is_error {
        true => json!({"status": "error", "input": input, "error": output.text, "time": span}),
        false => json!({
            "status": "completed", "input": input, "output": output.text, "time": span,
            "title": call.text, "metadata": {},
        }),
    };
    json!({"type": "tool", "callID": call.call_id, "tool": call.tool, "state": state})
}
