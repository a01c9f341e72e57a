//! Picks out of a session what someone needs in order to go on with it. No model is called.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::archive::StoredSession;
use crate::history::{Transcript, TranscriptMessage};
use crate::index::{DejaCallDetector, SessionRow, path_within};
use crate::model::{Message, Role, ToolClass};
use crate::util::shell::{self, is_inspection};
use crate::util::text::{ellipsize, strip_recall_blocks, to_single_line, truncate_bytes};

/// Each list keeps its latest entries only.
const KEPT: usize = 40;

static DECISION: LazyLock<Regex> = LazyLock::new(|| {
    let cues = "decided|decision|chose|instead of|rather than|root cause|the (?:fix|cause|problem|issue|bug|reason) (?:is|was)|because|go with|going with|switched to|settled on|trade-?off";
    Regex::new(&format!(r"(?i-u:\b(?:{cues})\b)|决定|原因|改为")).expect("valid")
});

#[derive(Default)]
pub struct Outline {
    pub goal: String,
    pub requests: Vec<String>,
    pub summary: String,
    pub decisions: Vec<String>,
    pub files: Vec<String>,
    pub worked: Vec<String>,
    /// Each command that failed, and with what.
    pub failed: Vec<(String, String)>,
    pub last_request: String,
    pub last_reply: String,
    /// The session stops before the agent had answered.
    pub unfinished: bool,
    calls: HashMap<String, Message>,
}

impl Outline {
    pub fn of(transcript: &Transcript, row: &SessionRow) -> Result<Self> {
        let (mut outline, mut own) = (Self::default(), DejaCallDetector::default());
        transcript.for_each_message(
            0..usize::MAX,
            |TranscriptMessage { flags, message, .. }| {
                if !flags.is_undone && !own.is_deja_activity(&message) {
                    outline.add(message, row);
                }
                Ok(true)
            },
        )?;
        Ok(outline)
    }

    fn add(&mut self, mut message: Message, row: &SessionRow) {
        self.unfinished = message.role != Role::Assistant || message.is_partial || message.is_error;
        let text = strip_recall_blocks(&message.text);
        match message.role {
            Role::User if text.trim().is_empty() => {}
            Role::User => {
                self.last_request = ellipsize(text.trim(), 600).into_owned();
                self.last_reply.clear();
                if self.goal.is_empty() {
                    self.goal = ellipsize(text.trim(), 1200).into_owned();
                } else if text.len() > 24 {
                    remember(&mut self.requests, to_single_line(&text, 160));
                }
            }
            Role::Assistant if message.is_error => {}
            Role::Assistant => {
                decisions(&text)
                    .take(2)
                    .for_each(|sentence| remember(&mut self.decisions, sentence));
                self.last_reply = ellipsize(text.trim(), 1400).into_owned();
            }
            Role::Summary => {
                self.summary = ellipsize(text.trim(), 900).into_owned();
                self.unfinished = false;
            }
            Role::ToolCall => {
                (message.args, message.changes) = (None, Vec::new());
                self.calls
                    .extend(message.call_id.clone().map(|id| (id, message)));
            }
            Role::ToolOutput => {
                if let Some(call) = message
                    .call_id
                    .as_ref()
                    .and_then(|id| self.calls.remove(id))
                {
                    self.result(&call, &message, row);
                }
            }
        }
    }

    fn result(&mut self, call: &Message, output: &Message, row: &SessionRow) {
        match call.class {
            Some(ToolClass::Edit | ToolClass::Write) if !output.is_error => {
                remember(&mut self.files, relative(&call.text, row).to_owned());
            }
            Some(ToolClass::Command) if !is_inspection(&call.text) => {
                let command = to_single_line(&call.text, 160);
                if output.is_error {
                    self.worked.retain(|other| *other != command);
                    self.failed.retain(|(other, _)| *other != command);
                    remember(&mut self.failed, (command, complaint(&output.text)));
                } else {
                    remember(&mut self.worked, command);
                }
            }
            _ => {}
        }
    }
}

fn remember<T: PartialEq>(list: &mut Vec<T>, entry: T) {
    list.retain(|other| *other != entry);
    list.drain(..list.len().saturating_sub(KEPT));
    list.push(entry);
}

/// The line of a failed command's output that says what is wrong.
fn complaint(output: &str) -> String {
    let last = || {
        output
            .lines()
            .rfind(|line| !line.trim().is_empty() && !line.to_lowercase().contains("exit code"))
    };
    let first = shell::error_lines(output, true)
        .first()
        .map(|complaint| complaint.text);
    to_single_line(first.or_else(last).unwrap_or("no output"), 160)
}

fn decisions(reply: &str) -> impl Iterator<Item = String> {
    let prose = truncate_bytes(reply, 16 << 10)
        .split("```")
        .step_by(2)
        .flat_map(str::lines);
    let sentences = prose
        .filter(|line| !line.starts_with('|'))
        .flat_map(|line| line.split_inclusive(". "));
    let states =
        |s: &&str| s.len() >= 24 && !s.trim_end().ends_with([':', '?']) && DECISION.is_match(s);
    sentences
        .filter(states)
        .map(|s| to_single_line(s.trim_start_matches(['-', '#', ' ']), 220))
}

fn relative<'a>(path: &'a str, row: &SessionRow) -> &'a str {
    path_within(path, &row.directory).unwrap_or(path)
}

/// The files changed near a session's end, latest first. Its cost does not grow with the session.
pub fn recent_files(stored: &StoredSession, row: &SessionRow) -> Result<Vec<String>> {
    let turns = stored.turns_from(row.turns.saturating_sub(6))?;
    let parts = turns
        .iter()
        .filter(|turn| !turn.flags.is_undone)
        .flat_map(|turn| &turn.parts);
    let mut files = Vec::new();
    for part in parts.rev().take(6) {
        for message in stored.part_messages(part)?.iter().rev() {
            let changed = message
                .changes
                .iter()
                .map(|change| relative(&change.path, row).to_owned());
            changed.for_each(|file| files.extend((!files.contains(&file)).then_some(file)));
        }
    }
    Ok(files)
}
