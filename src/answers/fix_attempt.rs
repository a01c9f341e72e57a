//! Reads what an agent did after one occurrence of an error, for `fix`.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;

use super::answer::Answer;
use super::fix_rerun::{CommandLine, ShellDirectory};
use super::message_finder::MessageHit;
use crate::history::{History, Transcript};
use crate::index::{indexed_text, path_within};
use crate::model::{FileChange, Message, Role, ToolClass};
use crate::search::subject_terms;
use crate::util::shell;
use crate::util::text::{strip_recall_blocks, to_single_line, truncate_bytes};

/// The words of a query are taken from this much of its start.
const MAX_QUERY_BYTES: usize = 400;

/// Reading starts this many messages before the error, to find the call that caused it.
const MESSAGES_BEFORE_ERROR: usize = 24;
// Reading stops this far after the error, if the command has not passed by then.
const MESSAGES_AFTER_ERROR: usize = 80;
const TURNS_AFTER_ERROR: usize = 2;
/// A shorter reply explains nothing, so the next one replaces it.
const MIN_REPLY_BYTES: usize = 40;

/// An output with one of these is that of a command which has not ended yet.
const STILL_RUNNING_MARKERS: &[&str] = &["running in background", "running with session ID"];
const STILL_RUNNING_SCAN_BYTES: usize = 200;

// These limit what an answer shows.
const MAX_SHOWN_STEPS: usize = 6;
const MAX_SHOWN_CHANGED_LINES: usize = 3;
const ERROR_LINE_BYTES: usize = 240;
const FAILED_COMMAND_BYTES: usize = 160;
const REPLY_BYTES: usize = 300;
const STEP_COMMAND_BYTES: usize = 200;
const CHANGED_LINES_BYTES: usize = 120;

/// The error that the user asked about, in the forms by which it is looked up.
pub struct ErrorQuery {
    text: String,
    /// The signatures of its error lines, in order.
    pub signatures: Vec<u32>,
}

impl ErrorQuery {
    pub fn new(error: &str) -> Self {
        // Shorten the text as the index shortens a command's output, so that the same lines remain.
        let output = Message {
            class: Some(ToolClass::Command),
            ..Message::new(Role::ToolOutput, error, None)
        };
        let text = indexed_text(&output).into_owned();
        let lines = shell::error_lines(&text, true);
        let signatures = lines.iter().map(|line| line.signature).collect();
        Self { text, signatures }
    }

    /// Returns the index terms of the words at the start of the error.
    pub fn terms(&self) -> Vec<String> {
        subject_terms(truncate_bytes(&self.text, MAX_QUERY_BYTES))
    }

    /// Returns the line of an old output that is this error: one with the same signature, or else
    /// the first of those that share the most words with it.
    fn closest_line<'o>(&self, output: &'o str) -> &'o str {
        let error_lines = shell::error_lines(output, true);
        let with_signature =
            |signature: &u32| error_lines.iter().find(|line| line.signature == *signature);
        if let Some(line) = self.signatures.iter().find_map(with_signature) {
            return line.text;
        }
        let error_terms = self.terms();
        let shared_terms = |line: &&str| {
            let terms = subject_terms(line);
            terms
                .iter()
                .filter(|term| error_terms.contains(term))
                .count()
        };
        output
            .lines()
            .rev()
            .max_by_key(shared_terms)
            .unwrap_or_default()
    }
}

/// What happened after one occurrence of an error.
#[derive(Default)]
pub struct FixAttempt {
    error_line: String,
    /// The command that failed. It is empty if its call was not found.
    command: String,
    command_line: CommandLine,
    /// The assistant's reply to the error.
    reply: String,
    steps: Vec<FixStep>,
    outcome: Outcome,
    /// The offset in the session of the output in which it passed.
    passed_at: Option<usize>,
}

/// How the failed command ended when it was last run again.
#[derive(Clone, Copy, Default, PartialEq)]
enum Outcome {
    #[default]
    NotRunAgain,
    Failed,
    /// It ran after this many steps without showing the error, but its exit status is not known.
    Unconfirmed {
        step_count: usize,
    },
    Passed,
}

/// A tool call that waits for its output.
struct PendingCall {
    message: Message,
    /// This is empty unless the call runs a command.
    command_line: CommandLine,
}

/// Something that the agent did successfully after the error.
#[derive(PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum FixStep {
    Command(String),
    /// `old` and `new` hold only the first few lines that differ.
    Edit {
        path: String,
        old: String,
        new: String,
    },
}

impl FixAttempt {
    /// Follows the session from the output that reported the error until the command passes.
    pub fn read(history: &History, output: &MessageHit, error: &ErrorQuery) -> Result<Self> {
        let transcript = Transcript::new(history.open_session(output.row)?)?;
        let error_turn = output.position.turn + 1;
        let error_offset = transcript.offset_of_turn(error_turn) + output.position.message;
        let offsets =
            error_offset.saturating_sub(MESSAGES_BEFORE_ERROR)..error_offset + MESSAGES_AFTER_ERROR;

        let mut attempt = Self::default();
        let mut shell_directory = ShellDirectory::new(&output.row.directory);
        let mut unanswered_calls = HashMap::new();
        transcript.for_each_message(offsets, |entry| {
            let message = entry.message;
            match message.role {
                Role::ToolCall => {
                    let command_line = match message.class {
                        Some(ToolClass::Command) => shell_directory.read_call(&message),
                        _ => CommandLine::default(),
                    };
                    let call = PendingCall {
                        message,
                        command_line,
                    };
                    unanswered_calls.insert(call.message.call_id.clone(), call);
                }
                _ if entry.offset < error_offset => {}
                Role::ToolOutput => {
                    let call = unanswered_calls.remove(&message.call_id);
                    if entry.offset == error_offset {
                        attempt.record_error(call, &message, error);
                    } else if let Some(call) = call {
                        attempt.record_later_call(&call, &message, &output.row.directory);
                    }
                }
                Role::Assistant
                    if attempt.reply.len() < MIN_REPLY_BYTES && !attempt.has_steps() =>
                {
                    attempt.reply =
                        to_single_line(&strip_recall_blocks(&message.text), REPLY_BYTES);
                }
                _ => {}
            }
            attempt.passed_at = attempt.has_passed().then_some(entry.offset);
            Ok(!attempt.has_passed() && entry.turn <= error_turn + TURNS_AFTER_ERROR)
        })?;
        // What the agent did once the error was gone is other work.
        if let Outcome::Unconfirmed { step_count } = attempt.outcome {
            attempt.steps.truncate(step_count);
        }
        Ok(attempt)
    }

    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Returns whether the failed command was run again and passed.
    pub fn has_passed(&self) -> bool {
        self.outcome == Outcome::Passed
    }

    /// Returns whether the failed command was run again and the error did not return.
    pub fn has_ended_error(&self) -> bool {
        matches!(self.outcome, Outcome::Passed | Outcome::Unconfirmed { .. })
    }

    fn record_error(&mut self, call: Option<PendingCall>, output: &Message, error: &ErrorQuery) {
        if let Some(call) = call {
            self.command = shell::bare_command(&call.message.text).to_owned();
            self.command_line = call.command_line;
        }
        self.error_line =
            to_single_line(error.closest_line(&indexed_text(output)), ERROR_LINE_BYTES);
    }

    fn record_later_call(&mut self, call: &PendingCall, output: &Message, directory: &str) {
        if !output.is_error {
            let edits = call.message.changes.iter();
            self.steps
                .extend(edits.map(|change| FixStep::from_change(change, directory)));
        }
        if call.message.class == Some(ToolClass::Command) {
            self.record_later_command(call, output);
        }
        self.steps.dedup();
    }

    fn record_later_command(&mut self, call: &PendingCall, output: &Message) {
        let text = indexed_text(output);
        let looks_clean = !output.is_error && shell::error_lines(&text, false).is_empty();
        let rerun = call.command_line.rerun_of(&self.command_line);
        let command = &call.message.text;
        // What a rerun adds, such as a variable or an earlier step, may be the fix.
        let is_step = match &rerun {
            Some(rerun) => rerun.has_additions,
            None => !shell::is_inspection(command) || shell::writes_file(command),
        };
        if is_step && looks_clean {
            // Output that goes to `tee` is dropped from a bare command, but here it may be the fix.
            let command = match shell::is_inspection(command) {
                true => command.trim(),
                false => shell::bare_command(command),
            };
            self.steps.push(FixStep::Command(command.to_owned()));
        }
        self.steps.dedup();
        let Some(rerun) = rerun else { return };

        let shows_error = !self.error_line.is_empty() && text.contains(&self.error_line);
        let start = truncate_bytes(&text, STILL_RUNNING_SCAN_BYTES);
        let is_running = STILL_RUNNING_MARKERS
            .iter()
            .any(|marker| start.contains(marker));
        self.outcome = if looks_clean && rerun.shows_status && !is_running {
            Outcome::Passed
        } else if shows_error || !looks_clean {
            Outcome::Failed
        } else if self.has_ended_error() {
            self.outcome
        } else {
            Outcome::Unconfirmed {
                step_count: self.steps.len(),
            }
        };
    }

    /// `is_same_error` says that `output` was found by its signature, and not just by its words.
    pub fn into_answer<'h>(self, output: &MessageHit<'h>, is_same_error: bool) -> Answer<'h> {
        let (passed, outcome) = match self.outcome {
            Outcome::Passed => (Some(true), "the command passed"),
            Outcome::Failed => (Some(false), "the command still failed"),
            Outcome::Unconfirmed { .. } => (
                None,
                "the command ran again without the error, but its exit status was hidden",
            ),
            Outcome::NotRunAgain => (None, "the command was not run again"),
        };
        let fields = json!({
            "error": self.error_line,
            "command": self.command,
            "said": self.reply,
            "steps": self.steps,
            "passed": passed,
            "ran_again": self.outcome != Outcome::NotRunAgain,
            "tier": if is_same_error { "error" } else { "close" },
        });
        let mut answer = Answer::new(output, self.error_line, fields)
            .with_detail("from", to_single_line(&self.command, FAILED_COMMAND_BYTES))
            .with_detail("agent", self.reply);
        answer.passed_at = self.passed_at;
        for step in self.steps.iter().take(MAX_SHOWN_STEPS) {
            let (label, text) = step.describe();
            answer = answer.with_detail(label, text);
        }
        if self.steps.len() > MAX_SHOWN_STEPS {
            answer = answer.with_detail(
                "",
                format!("and {} more", self.steps.len() - MAX_SHOWN_STEPS),
            );
        }
        answer.with_detail("then", outcome.to_owned())
    }
}

impl FixStep {
    fn from_change(change: &FileChange, directory: &str) -> Self {
        let old = change.old.as_deref().unwrap_or_default();
        Self::Edit {
            path: path_within(&change.path, directory)
                .unwrap_or(&change.path)
                .to_owned(),
            old: first_lines_only_in(old, &change.new),
            new: first_lines_only_in(&change.new, old),
        }
    }

    /// Returns the label and the text of the step's line in an answer.
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Command(command) => ("ran", to_single_line(command, STEP_COMMAND_BYTES)),
            Self::Edit { path, old, new } if old.is_empty() => {
                ("edited", format!("{path}: + {new}"))
            }
            Self::Edit { path, old, new } if new.is_empty() => {
                ("edited", format!("{path}: - {old}"))
            }
            Self::Edit { path, old, new } => ("edited", format!("{path}: {old} → {new}")),
        }
    }
}

/// Joins the first few lines of `text` that `other` lacks, ignoring indentation.
fn first_lines_only_in(text: &str, other: &str) -> String {
    let lines: Vec<_> = text
        .lines()
        .filter(|line| other.lines().all(|other| other.trim() != line.trim()))
        .take(MAX_SHOWN_CHANGED_LINES)
        .collect();
    to_single_line(&lines.join(" "), CHANGED_LINES_BYTES)
}
