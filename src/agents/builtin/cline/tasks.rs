//! The extensions' tasks: `tasks/<task>/api_conversation_history.json`, the messages as the model
//! got them. The agent talks through tools, and the user's words come inside their results.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::xml;
use crate::agents::kit::blocks::{BlockKind, ContentBlock};
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString, folder_name, read_json};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, tool_calls, tool_result};
use crate::agents::{Discovery, Event, Format, Framing, Reader, SideFile, Source};
use crate::model::{Role, SessionKind, TokenUsage};

pub const FILE: &str = "api_conversation_history.json";
const ITEM: &str = "history_item.json";

/// The tools with which the agent speaks, and the argument that has its words.
const SPEECH: &[(&str, &str, Role)] = &[
    ("attempt_completion", "result", Role::Assistant),
    ("ask_followup_question", "question", Role::Assistant),
    ("plan_mode_respond", "response", Role::Assistant),
    ("plan_mode_response", "response", Role::Assistant),
    ("act_mode_respond", "response", Role::Assistant),
    ("summarize_task", "context", Role::Summary),
    ("condense", "context", Role::Summary),
];
const TYPED: [&str; 4] = ["task", "user_message", "feedback", "answer"];

pub struct Tasks;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HistoryItem {
    id: LenientString,
    ts: LenientTime,
    #[serde(alias = "cwdOnTaskInitialization")]
    workspace: LenientString,
    parent_task_id: LenientString,
    model_id: LenientString,
    tokens_in: LenientCount,
    tokens_out: LenientCount,
    cache_reads: LenientCount,
    cache_writes: LenientCount,
}

/// Roo keeps it with the task, and Cline in one list for all.
fn history_item(source: &Source) -> Result<Option<HistoryItem>> {
    if let Some(item) = read_json(&source.log.with_file_name(ITEM))? {
        return Ok(Some(item));
    }
    let root = source.log.ancestors().nth(3).unwrap_or(&source.log);
    let all: Vec<HistoryItem> = read_json(&root.join("state/taskHistory.json"))?;
    Ok(all.into_iter().find(|item| *item.id == source.id))
}

impl Format for Tasks {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        if store.ends_with("tasks") {
            found.for_each_entry(store, |task, found| {
                found.add_log_with_metadata(folder_name(task, 0), task.join(FILE), ITEM);
            });
        }
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&[])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Messages::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        // Cline names a task after the time, and long gave its messages none.
        let named = source
            .id
            .parse::<u64>()
            .ok()
            .filter(|_| source.id.len() == 13);
        events.extend(
            named
                .and_then(|ms| LenientTime::parse_value(&ms.into()))
                .map(Event::Started),
        );
        let Some(item) = history_item(source)? else {
            return Ok(());
        };
        events.extend(item.workspace.non_empty().map(Event::Directory));
        events.extend(item.ts.0.map(Event::Updated));
        let parent = item.parent_task_id.non_empty();
        events.extend(parent.map(|parent| Event::Parent(SessionKind::Subagent, parent)));
        let (input, read, written) = (item.tokens_in.0, item.cache_reads.0, item.cache_writes.0);
        let mut tokens = TokenUsage::from_total_input(input, read, written);
        // Only some releases count the cache into the input.
        if input < read.saturating_add(written) {
            tokens.input = input;
        }
        tokens.output = item.tokens_out.0;
        events.push(Event::Usage(item.model_id.0, tokens));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_file_name(ITEM))]
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    role: LenientString,
    content: Content<ContentBlock>,
    ts: LenientTime,
    is_summary: bool,
    is_truncation_marker: bool,
}

#[derive(Default)]
struct Messages {
    time: Option<Timestamp>,
    /// The calls of the last reply that have no result yet: id and tool.
    open: Vec<(String, String)>,
    calls: usize,
}

impl Messages {
    fn call(&mut self, tool: &str, id: Option<&str>, args: Value, events: &mut Vec<Event>) {
        self.calls += 1;
        let id = id.map_or_else(|| format!("call-{}", self.calls), str::to_owned);
        events.extend(match SPEECH.iter().find(|(name, ..)| *name == tool) {
            Some(&(_, field, role)) => {
                Event::text_message(role, tool_result::result_text(&args[field]), self.time)
            }
            None => Some(Event::Message(tool_calls::call_message(
                tool,
                Some(&id),
                args,
                self.time,
            ))),
        });
        self.open.push((id, tool.to_owned()));
    }

    fn reply(&mut self, blocks: Vec<ContentBlock>, events: &mut Vec<Event>) {
        self.open.clear();
        for mut block in blocks {
            let input = block.input.take();
            match block.block_kind() {
                BlockKind::ToolCall => self.call(&block.name, block.call_id(), input, events),
                BlockKind::Text => {
                    for piece in xml::pieces(&block.text) {
                        match piece {
                            xml::Piece::Call(tool, args) => self.call(tool, None, args, events),
                            xml::Piece::Text(text) => {
                                events.extend(Event::text_message(
                                    Role::Assistant,
                                    text,
                                    self.time,
                                ));
                            }
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn user(&mut self, blocks: Vec<ContentBlock>, events: &mut Vec<Event>) {
        let mut typed = Vec::new();
        let mut blocks = blocks.into_iter();
        while let Some(block) = blocks.next() {
            if matches!(block.block_kind(), BlockKind::ToolResult) {
                let (id, text) = (block.call_id(), tool_result::result_text(&block.content));
                let at = self.open.iter().position(|(open, _)| Some(&**open) == id);
                let text = result_header(&text).map_or(&*text, |(_, rest)| rest);
                typed.extend(self.result(at, text, block.is_error(), events));
            } else if let Some((tool, rest)) = result_header(&block.text) {
                let at = self.open.iter().position(|(_, open)| open == tool);
                // The result follows its header, in the same block or in the next.
                let next = rest.is_empty().then(|| blocks.next()).flatten();
                let text = next.as_ref().map_or(rest, |next| &next.text);
                typed.extend(self.result(at, text, false, events));
            } else if block.text.starts_with("<environment_details>") {
                events.extend(directory(&block.text).map(Event::Directory));
            } else if !block.text.starts_with("<file_content") {
                typed.extend(tagged(&block.text));
            }
        }
        events.extend(Event::prompt(None, &typed.join("\n"), self.time));
    }

    /// Returns what the user said in it.
    fn result(
        &mut self,
        at: Option<usize>,
        text: &str,
        is_error: bool,
        events: &mut Vec<Event>,
    ) -> Option<String> {
        let (id, tool) = at.map(|at| self.open.remove(at)).unwrap_or_default();
        if SPEECH.iter().any(|(name, ..)| *name == tool) {
            return tagged(text);
        }
        let status = text
            .starts_with("{\"status\":")
            .then(|| text.parse::<Value>().ok());
        let status = status.flatten().unwrap_or_default();
        let first = text.lines().next().unwrap_or_default();
        let exit = first
            .rsplit_once("xit code")
            .map(|(_, code)| code.trim_matches([':', ' ', '.']));
        let failed = is_error
            || matches!(status["status"].as_str(), Some("error" | "denied"))
            || first.starts_with("The tool execution failed")
            || first.starts_with("The user denied")
            || first.contains("Command execution was not successful")
            || first.starts_with("Command") && exit.is_some_and(|code| code != "0");
        let id = (!id.is_empty()).then_some(&*id);
        let output = tool_calls::output_message(id, text.to_owned(), failed, self.time);
        events.push(Event::Message(output));
        // A file that was read can have such tags too.
        let is_answer = first.starts_with("The user ") || first.starts_with("Command is still");
        let feedback = status["feedback"].as_str().map(str::to_owned);
        feedback.or_else(|| tagged(text).filter(|_| is_answer))
    }
}

/// `[read_file for 'a.py'] Result:` gives the tool, and what follows.
fn result_header(text: &str) -> Option<(&str, &str)> {
    let header = text.strip_prefix('[')?;
    let tool = &header[..header.find([' ', ']'])?];
    let is_tool = tool.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    let (_, rest) = header.split_once("] Result:").filter(|_| is_tool)?;
    Some((tool, rest.trim_start_matches(['\r', '\n'])))
}

/// The first element that holds a person's words. What follows it is what a mention pasted in.
fn tagged(text: &str) -> Option<String> {
    let found = TYPED.map(|tag| Some((text.find(&format!("<{tag}>"))?, tag)));
    let (_, tag) = found.into_iter().flatten().min()?;
    Some(markup::element_text(text, tag)?.trim().to_owned())
}

fn directory(details: &str) -> Option<String> {
    let mut headings = details
        .lines()
        .filter_map(|l| l.strip_prefix("# Current Work"));
    let path = headings.find_map(|l| l.split_once(" Directory (")?.1.strip_suffix(") Files"))?;
    (!path.starts_with("Primary: ")).then(|| path.to_owned())
}

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        self.time = record.ts.0;
        let blocks = record.content.into_blocks();
        if record.is_summary {
            let text = blocks
                .iter()
                .map(|block| &*block.text)
                .find(|text| !text.is_empty());
            let summary = text
                .unwrap_or_default()
                .trim_start_matches("## Conversation Summary");
            events.extend(Event::text_message(
                Role::Summary,
                summary.trim(),
                self.time,
            ));
        } else if &*record.role == "assistant" && !record.is_truncation_marker {
            self.reply(blocks, events);
        } else if &*record.role == "user" {
            self.user(blocks, events);
        }
        Ok(())
    }
}
