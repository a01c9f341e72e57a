//! Extracts from a session what someone needs in order to continue it. It uses simple rules, and
//! calls no model.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::history::{History, Transcript};
use crate::index::{DejaCallDetector, SessionRow, path_within};
use crate::model::{Message, Role, ToolClass};
use crate::util::shell;
use crate::util::text::{cut_at_sentence, strip_recall_blocks, to_single_line, truncate_bytes};

/// A list keeps this many entries besides its newest.
const MAX_OLDER_ENTRIES: usize = 40;

// Each kind of text is cut to one of these lengths.
const GOAL_BYTES: usize = 1200;
const LAST_REQUEST_BYTES: usize = 600;
const LAST_REPLY_BYTES: usize = 1400;
const SUMMARY_BYTES: usize = 900;
const DECISION_BYTES: usize = 220;
const LIST_ENTRY_BYTES: usize = 160;

/// A prompt no longer than this, such as "yes, go on", is not listed as a request.
const MAX_TRIVIAL_PROMPT_BYTES: usize = 24;
const MIN_DECISION_BYTES: usize = 24;
const MAX_DECISIONS_PER_REPLY: usize = 2;
/// Only this much of a reply is searched for decisions.
const MAX_SCANNED_REPLY_BYTES: usize = 16 << 10;

/// Matches the words that suggest that a sentence states a decision or a cause.
static DECISION_CUE: LazyLock<Regex> = LazyLock::new(|| {
    let cues = "decided|decision|chose|instead of|rather than|root cause|the (?:fix|cause|problem|issue|bug|reason) (?:is|was)|because|go with|going with|switched to|settled on|trade-?off";
    Regex::new(&format!(r"(?i-u:\b(?:{cues})\b)|决定|原因|改为")).expect("valid")
});

/// The main points of a session. Each list has only its latest entries, oldest first.
#[derive(Default)]
pub struct SessionOutline {
    /// The first prompt.
    pub goal: String,
    pub later_requests: Vec<String>,
    /// The summary from the agent's last compaction of its context.
    pub summary: String,
    /// Sentences from the assistant's replies that state a decision or a cause.
    pub decisions: Vec<String>,
    pub changed_files: Vec<String>,
    /// The commands whose latest run succeeded.
    pub working_commands: Vec<String>,
    /// The commands that failed at some point, even if they passed later.
    pub failed_commands: Vec<FailedCommand>,
    pub last_request: String,
    /// The last reply to `last_request`. It is empty if there was none.
    pub last_reply: String,
    /// Whether the session stops before the agent had finished answering.
    pub is_unfinished: bool,
    /// The tool calls whose output has not been read yet, by call id.
    unanswered_calls: HashMap<String, Message>,
}

/// A command, and the error line from its latest failure.
#[derive(PartialEq)]
pub struct FailedCommand {
    pub command: String,
    pub error: String,
}

impl SessionOutline {
    /// Reads the whole session, except for undone turns and calls to deja.
    pub fn read(history: &History, row: &SessionRow) -> Result<Self> {
        let transcript = Transcript::new(history.open_session(row)?)?;
        let mut outline = Self::default();
        let mut deja_calls = DejaCallDetector::default();
        transcript.for_each_message(0..usize::MAX, |entry| {
            if !entry.flags.is_undone && !deja_calls.is_deja_activity(&entry.message) {
                outline.add_message(entry.message, &row.directory);
            }
            Ok(true)
        })?;
        Ok(outline)
    }

    fn add_message(&mut self, mut message: Message, directory: &str) {
        self.is_unfinished = match message.role {
            Role::Assistant => message.is_partial || message.is_error,
            Role::Summary => false,
            _ => true,
        };
        match message.role {
            Role::User => self.add_prompt(&strip_recall_blocks(&message.text)),
            Role::Assistant if message.is_error => {}
            Role::Assistant => self.add_reply(&strip_recall_blocks(&message.text)),
            Role::Summary => {
                let text = strip_recall_blocks(&message.text);
                self.summary = cut_at_sentence(text.trim(), SUMMARY_BYTES).into_owned();
            }
            Role::ToolCall => {
                // These can be large, and are not needed.
                message.args = None;
                message.changes = Vec::new();
                if let Some(id) = message.call_id.clone() {
                    self.unanswered_calls.insert(id, message);
                }
            }
            Role::ToolOutput => {
                if let Some(id) = &message.call_id
                    && let Some(call) = self.unanswered_calls.remove(id)
                {
                    self.add_tool_result(&call, &message, directory);
                }
            }
        }
    }

    fn add_prompt(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        self.last_request = cut_at_sentence(text.trim(), LAST_REQUEST_BYTES).into_owned();
        self.last_reply.clear();
        if self.goal.is_empty() {
            self.goal = cut_at_sentence(text.trim(), GOAL_BYTES).into_owned();
        } else if text.len() > MAX_TRIVIAL_PROMPT_BYTES {
            push_latest(
                &mut self.later_requests,
                to_single_line(text, LIST_ENTRY_BYTES),
            );
        }
    }

    fn add_reply(&mut self, text: &str) {
        for sentence in find_decisions(text).take(MAX_DECISIONS_PER_REPLY) {
            push_latest(&mut self.decisions, sentence);
        }
        self.last_reply = cut_at_sentence(text.trim(), LAST_REPLY_BYTES).into_owned();
    }

    fn add_tool_result(&mut self, call: &Message, output: &Message, directory: &str) {
        match call.class {
            Some(ToolClass::Edit | ToolClass::Write) if !output.is_error => {
                let file = path_within(&call.text, directory).unwrap_or(&call.text);
                push_latest(&mut self.changed_files, file.to_owned());
            }
            Some(ToolClass::Command) if !shell::is_inspection(&call.text) => {
                let command = to_single_line(&call.text, LIST_ENTRY_BYTES);
                if output.is_error {
                    self.working_commands.retain(|other| *other != command);
                    self.failed_commands
                        .retain(|other| other.command != command);
                    let error = main_error_line(&output.text);
                    push_latest(&mut self.failed_commands, FailedCommand { command, error });
                } else {
                    push_latest(&mut self.working_commands, command);
                }
            }
            _ => {}
        }
    }
}

/// Moves or adds `entry` to the end of the list, and drops the oldest entries beyond the limit.
fn push_latest<T: PartialEq>(list: &mut Vec<T>, entry: T) {
    list.retain(|other| *other != entry);
    list.drain(..list.len().saturating_sub(MAX_OLDER_ENTRIES));
    list.push(entry);
}

/// Returns the first error line of a failed command's output, or else its last informative line.
fn main_error_line(output: &str) -> String {
    let is_informative =
        |line: &&str| !line.trim().is_empty() && !line.to_lowercase().contains("exit code");
    let first_error = shell::error_lines(output, true)
        .first()
        .map(|line| line.text);
    let line = first_error.or_else(|| output.lines().rfind(is_informative));
    to_single_line(line.unwrap_or("no output"), LIST_ENTRY_BYTES)
}

/// Returns the sentences of a reply that state a decision. Code blocks and tables are skipped.
fn find_decisions(reply: &str) -> impl Iterator<Item = String> {
    let outside_code_blocks = truncate_bytes(reply, MAX_SCANNED_REPLY_BYTES)
        .split("```")
        .step_by(2);
    let is_decision = |sentence: &&str| {
        sentence.len() >= MIN_DECISION_BYTES
            && !sentence.trim_end().ends_with([':', '?'])
            && DECISION_CUE.is_match(sentence)
    };
    outside_code_blocks
        .flat_map(str::lines)
        .filter(|line| !line.starts_with('|'))
        .flat_map(|line| line.split_inclusive(". "))
        .filter(is_decision)
        .map(|sentence| {
            to_single_line(sentence.trim_start_matches(['-', '#', ' ']), DECISION_BYTES)
        })
}
