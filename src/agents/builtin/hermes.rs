//! Hermes Agent: rows of `sessions` and `messages` in `state.db`, one database for each profile.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::events::hash_id;
use crate::agents::api::store_paths::GROUP_SEPARATOR;
use crate::agents::api::wiring::{EntryFormat, OWN_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::blocks::FunctionCall;
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_result;
use crate::agents::{Agent, Event, EvidenceGrade, Reader};
use crate::model::{Role, SessionKind, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$HERMES_HOME", "windows:<local>/hermes", "~/.hermes"],
    stores: &[
        "$DEJA_HERMES_DB",
        "$DEJA_HERMES_HOME",
        "<home>",
        GROUP_SEPARATOR,
        "$DEJA_HERMES_DB",
        "$DEJA_HERMES_PROFILES_ROOT/*",
        "$DEJA_HERMES_HOME/profiles/*",
        "<home>/profiles/*",
    ],
    resume_template: &["hermes", "--resume", "{id}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry {
            file: &["<home>/config.yaml"],
            format: EntryFormat::YamlServer("mcp_servers", "command: {deja}\nargs: [mcp]"),
        }],
        OWN_SKILLS,
    ),
    ..Agent::new(
        "hermes",
        "Hermes",
        &DATABASE,
        EvidenceGrade::Recorded,
        "0.19.0",
    )
};

const DATABASE: DatabaseFormat = DatabaseFormat {
    file_name: "state.db",
    sessions_query: "
        SELECT s.id, 1000 * count(*), max(m.id), s.title, s.message_count, s.output_tokens
        FROM sessions s JOIN messages m ON m.session_id = s.id GROUP BY s.id",
    extract_rows: |rows, id| {
        rows.add_rows("sessions", "SELECT * FROM sessions WHERE id = ?1", id)?;
        if rows.has_column("sessions", "cwd")? {
            rows.add_rows("parent", PARENT_DIRECTORY, id)?;
        }
        rows.add_rows("compactions", COMPACTIONS, id)?;
        let messages = "SELECT * FROM messages WHERE session_id = ?1 ORDER BY id";
        rows.add_rows("messages", messages, id)
    },
    reader: |_| Box::new(Messages::default()),
};

/// A sub-agent records no directory.
const PARENT_DIRECTORY: &str = "
    SELECT parent.cwd FROM sessions s JOIN sessions parent ON parent.id = s.parent_session_id
    WHERE s.id = ?1 AND s.cwd IS NULL";

const COMPACTIONS: &str = "
    SELECT timestamp FROM messages WHERE session_id = ?1 AND role != 'tool'
    AND (instr(content, '[CONTEXT COMPACTION') OR instr(content, '[CONTEXT SUMMARY]'))";

const SUMMARY_STARTS: [&str; 2] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:"];
const SUMMARY_END: &str = "--- END OF CONTEXT SUMMARY";

#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionRow {
    source: LenientString,
    model: LenientString,
    model_config: Value,
    parent_session_id: LenientString,
    started_at: LenientTime,
    title: LenientString,
    cwd: LenientString,
    git_branch: LenientString,
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_tokens: LenientCount,
    cache_write_tokens: LenientCount,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MessageRow {
    role: LenientString,
    content: Value,
    tool_call_id: Option<String>,
    tool_calls: Option<Vec<FunctionCall>>,
    timestamp: LenientTime,
    active: Option<u8>,
    compacted: LenientCount,
}

impl MessageRow {
    fn text(&self) -> String {
        let parts = self
            .content
            .as_str()
            .and_then(|t| t.strip_prefix("\0json:"));
        match (parts.map(serde_json::from_str), &self.content) {
            (Some(Ok(parts)), _) => tool_result::result_text(&parts),
            (_, Value::Object(_) | Value::Array(_)) => self.content.to_string(),
            (_, text) => tool_result::result_text(text),
        }
    }

    /// The same in a copy, in which a tool's output may have been shortened.
    fn identity(&self) -> u64 {
        let call = self.tool_calls.iter().flatten().next();
        let id = self.tool_call_id.as_deref().or(call.map(|call| &*call.id));
        hash_id(&self.role) ^ id.map_or_else(|| hash_id(&self.text()), hash_id)
    }
}

#[derive(Default)]
struct Messages {
    /// What is older than a branch is a copy of its parent's.
    branched_at: Option<Timestamp>,
    compactions: Vec<Timestamp>,
    /// The times of each message that a compaction has put aside.
    compacted: HashMap<u64, HashSet<Option<Timestamp>>>,
    turns: usize,
}

impl Messages {
    fn session(&mut self, row: SessionRow, events: &mut Vec<Event>) {
        events.extend(row.title.non_empty().map(Event::Title));
        events.extend(row.cwd.non_empty().map(Event::Directory));
        events.extend(row.git_branch.non_empty().map(Event::Branch));
        if let Some(parent) = row.parent_session_id.non_empty() {
            let delegated = !row.model_config["_delegate_from"].is_null();
            let kind = match delegated || &*row.source == "subagent" {
                true => SessionKind::Subagent,
                false => SessionKind::Fork,
            };
            self.branched_at = row.started_at.0.filter(|_| kind == SessionKind::Fork);
            events.push(Event::Parent(kind, parent));
        }
        let tokens = TokenUsage {
            input: row.input_tokens.0,
            output: row.output_tokens.0,
            cache_read: row.cache_read_tokens.0,
            cache_write: row.cache_write_tokens.0,
        };
        events.push(Event::Usage(row.model.0, tokens));
    }

    /// A compaction writes the messages that it keeps again, with their old time or with its own.
    fn is_copy(&mut self, row: &MessageRow) -> bool {
        let (identity, time) = (row.identity(), row.timestamp.0);
        let near = |at: &Timestamp| time.is_some_and(|t| t.duration_since(*at).as_secs() == 0);
        let times = self.compacted.get(&identity);
        let is_copy = times.is_some_and(|t| t.contains(&time) || self.compactions.iter().any(near));
        if row.compacted.0 != 0 {
            self.compacted.entry(identity).or_default().insert(time);
        }
        is_copy
    }

    fn message(&mut self, row: MessageRow, events: &mut Vec<Event>) {
        let time = row.timestamp.0;
        if self.is_copy(&row) {
            return;
        }
        if &*row.role == "tool" {
            let id = row.tool_call_id.as_deref();
            let failed = row.content["error"].is_string();
            return events.push(tool_result::output_event(id, &row.content, failed, time));
        }
        let text = row.text();
        if let Some(summary) = summary(&text) {
            return events.extend(Event::text_message(Role::Summary, summary, time));
        }
        match &*row.role {
            "user" if !text.trim().is_empty() => {
                events.extend(Event::prompt(None, &text, time));
                let is_undone = row.active == Some(0) && row.compacted.0 == 0;
                events.extend(is_undone.then_some(Event::TurnUndone(self.turns, true)));
                self.turns += 1;
            }
            "assistant" => {
                events.extend(Event::text_message(Role::Assistant, text, time));
                let calls = row.tool_calls.into_iter().flatten();
                events.extend(calls.map(|call| call.into_event(time)));
            }
            _ => {}
        }
        if time.is_some() && time < self.branched_at {
            events.push(Event::TurnsInherited);
        }
    }
}

/// A summary stands between a line of instructions and an end mark. It can be merged with a
/// message that was kept, and that is a copy.
fn summary(text: &str) -> Option<&str> {
    let merged = text.split_once("COMPACTION SUMMARY BELOW]");
    let merged = merged.filter(|_| text.starts_with("[PRIOR CONTEXT"));
    let text = merged.map_or(text, |(_, summary)| summary.trim_start());
    let summary = match SUMMARY_STARTS.map(|start| text.strip_prefix(start)) {
        [Some(rest), _] => rest.split_once('\n')?.1,
        [_, rest] => rest?,
    };
    summary.split(SUMMARY_END).next().map(str::trim)
}

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        match row.table {
            "sessions" | "parent" => self.session(row.columns()?, events),
            "compactions" => {
                let compaction: MessageRow = row.columns()?;
                self.compactions.extend(compaction.timestamp.0);
            }
            _ => self.message(row.columns()?, events),
        }
        Ok(())
    }
}
