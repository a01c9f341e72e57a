//! Antigravity and `agy`: `brain/<conversation>/.system_generated/logs/transcript_full.jsonl`, or
//! the shortened `transcript.jsonl` where that is all there is.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::api::wiring::{Wiring, WiringEntry};
use crate::agents::kit::lenient_serde::{LenientCount, LenientString, folder_name, read_json};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, tool_calls};
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Role, TokenUsage};
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["~/.gemini/antigravity"],
    stores: &["$DEJA_ANTIGRAVITY_ROOT", "~/.gemini/antigravity*"],
    resume_template: &["agy", "--conversation", "{id}"],
    prompt_template: &["agy", "-i", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::standard_server(&[
            "~/.gemini/config/mcp_config.json",
        ])],
        None,
    ),
    ..Agent::new(
        "antigravity",
        "Antigravity",
        &Antigravity,
        EvidenceGrade::Descriptions,
        "agy 1.3",
    )
};

const FULL: &str = "transcript_full.jsonl";
const INJECTED: [&str; 2] = ["ADDITIONAL_METADATA", "USER_SETTINGS_CHANGE"];

struct Antigravity;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Prompted {
    conversation_id: LenientString,
    workspace: LenientString,
}

impl Format for Antigravity {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(&store.join("brain"), |conversation, found| {
            let mut log = conversation.join(".system_generated/logs").join(FULL);
            let meta = log.metadata().or_else(|_| {
                log.set_file_name("transcript.jsonl");
                log.metadata()
            });
            found.add_log(folder_name(conversation, 0), log, meta, 0);
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(Steps {
            is_full: source.log.ends_with(FULL),
            open: saved.unwrap_or_default(),
        }))
    }

    /// The transcript names no workspace. The command line's lists do.
    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let store = source.log.ancestors().nth(5).unwrap_or(&source.log);
        let history = files::read_text_or_empty(&store.join("history.jsonl"))?;
        let lines = history.lines().filter(|line| line.contains(&source.id));
        let mut prompts = lines.filter_map(|line| serde_json::from_str::<Prompted>(line).ok());
        let prompt = prompts.find(|prompt| *prompt.conversation_id == source.id);
        let last: HashMap<String, LenientString> =
            read_json(&store.join("cache/last_conversations.json"))?;
        let folders = last.into_iter().filter(|(_, id)| **id == source.id);
        let workspace = prompt.and_then(|prompt| prompt.workspace.non_empty());
        let workspace = workspace.or(folders.map(|(folder, _)| folder).min());
        events.extend(workspace.map(Event::Directory));
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    step_index: LenientCount,
    source: LenientString,
    #[serde(rename = "type")]
    kind: LenientString,
    status: LenientString,
    created_at: LenientTime,
    content: LenientString,
    tool_calls: Option<Vec<Call>>,
    model: LenientString,
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_tokens: LenientCount,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    name: LenientString,
    args: serde_json::Map<String, Value>,
}

/// Calls have no ids: the steps after a reply answer its calls in order.
#[derive(Default, Serialize, Deserialize)]
struct Open {
    step: u64,
    calls: usize,
    answered: usize,
}

struct Steps {
    is_full: bool,
    open: Open,
}

impl Steps {
    fn reply(&mut self, step: Step, time: Option<Timestamp>, events: &mut Vec<Event>) {
        events.extend(Event::text_message(Role::Assistant, step.content.0, time));
        let calls = step.tool_calls.unwrap_or_default();
        self.open = Open {
            step: step.step_index.0,
            calls: calls.len(),
            answered: 0,
        };
        for (number, mut call) in calls.into_iter().enumerate() {
            // In the short transcript each argument is JSON in a string.
            for argument in call.args.values_mut().filter(|_| !self.is_full) {
                if let Value::String(json) = argument {
                    *argument = tool_calls::parse_arguments(std::mem::take(json));
                }
            }
            let directory = call.args.get("Cwd").and_then(Value::as_str);
            events.extend(directory.map(|directory| Event::Directory(directory.to_owned())));
            let id = format!("{}.{number}", self.open.step);
            let call = tool_calls::call_message(&call.name, Some(&id), call.args.into(), time);
            events.push(Event::Message(call));
        }
        let tokens = TokenUsage {
            input: step.input_tokens.0,
            output: step.output_tokens.0,
            cache_read: step.cache_read_tokens.0,
            cache_write: 0,
        };
        events.push(Event::Usage(step.model.0, tokens));
    }

    fn output(&mut self, step: &Step, time: Option<Timestamp>) -> Event {
        let open = &mut self.open;
        let id = (open.answered < open.calls).then(|| format!("{}.{}", open.step, open.answered));
        open.answered += 1;
        let is_stamp = |l: &&str| l.starts_with("Created At: ") || l.starts_with("Completed At: ");
        let lines = Vec::from_iter(step.content.lines().skip_while(is_stamp));
        let mut header = lines.iter().take(4);
        let exit = header.find_map(|line| line.split_once("ommand exited with code "));
        let failed = &*step.status == "ERROR" || exit.is_some_and(|(_, c)| !c.starts_with('0'));
        Event::Message(tool_calls::output_message(
            id.as_deref(),
            lines.join("\n"),
            failed,
            time,
        ))
    }
}

fn typed(content: &str) -> &str {
    let request = markup::element_text(content, "USER_REQUEST").unwrap_or(content);
    let starts = INJECTED.map(|tag| request.find(&format!("<{tag}>")));
    let end = starts.into_iter().flatten().min();
    request[..end.unwrap_or(request.len())].trim()
}

impl Reader for Steps {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let step: Step = serde_json::from_str(record)?;
        let time = step.created_at.0;
        match (&*step.source, &*step.kind) {
            (_, "CHECKPOINT") => {
                events.extend(Event::text_message(Role::Summary, step.content.0, time))
            }
            ("USER_EXPLICIT", "USER_INPUT" | "") => {
                events.extend(Event::prompt(None, typed(&step.content), time));
            }
            ("MODEL", "PLANNER_RESPONSE" | "") => self.reply(step, time, events),
            ("MODEL", _) => events.push(self.output(&step, time)),
            _ => {}
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.open, out).map(drop)
    }
}
