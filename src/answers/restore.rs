//! Implements `restore`, which recovers earlier versions of a file from recorded tool calls.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::answer::Answer;
use super::message_finder::{MessageFinder, MessageHit};
use super::target_file::TargetFile;
use crate::history::{History, SessionFilter};
use crate::index::TextOrigin;
use crate::model::{FileChange, Message, ToolClass};
use crate::util::text::{pluralize, to_single_line};

/// A call's output is looked for among this many messages after it.
const MAX_MESSAGES_TO_OUTPUT: usize = 24;
/// Agents cut a long file off at a multiple of this many lines.
const READ_LIMIT_LINES: usize = 1000;
/// If one of these follows the numbered lines of a read, the file was cut off.
const TRUNCATION_NOTICES: [&str; 3] = ["truncated", "max ", "more lines"];
const PREVIEW_BYTES: usize = 100;

/// How a version of a file was recovered.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileVersionKind {
    /// The whole file, as an agent wrote it.
    Written,
    /// The whole file, worked out by applying a session's edits.
    Edited,
    /// The whole file, as an agent read it.
    Read,
    /// Only the text that one edit removed.
    Replaced,
}

/// The content of a file, or a part of it, at one point in a session.
pub struct FileVersion<'h> {
    pub kind: FileVersionKind,
    pub text: String,
    /// The tool call that it was recovered from.
    call: MessageHit<'h>,
}

/// Returns the distinct versions of a file that can be recovered, latest first.
pub fn file_versions<'h>(
    history: &'h History,
    file: &TargetFile,
    filter: &SessionFilter,
    limit: usize,
) -> Result<Vec<FileVersion<'h>>> {
    let finder = MessageFinder::new(history, filter)?;
    let mut calls = finder.find_calls_on_file(&file.name)?;
    calls.retain(|call| !call.has_failed);
    let last_time = |calls: &[MessageHit]| calls.last().map_or(0, |call| call.time);
    let mut sessions: Vec<_> = calls.chunk_by(|a, b| a.session == b.session).collect();
    sessions.sort_by_key(|calls| (Reverse(last_time(calls)), &calls[0].row.key));

    let mut versions: Vec<FileVersion> = Vec::new();
    for calls in sessions {
        // Stop once the remaining sessions are too old to get within the limit.
        let last_within_limit = versions.get(limit.saturating_sub(1));
        if last_within_limit.is_some_and(|version| version.call.time > last_time(calls)) {
            break;
        }
        versions.extend(replay_session(&finder, calls, file)?.into_iter().rev());
        versions.sort_by_key(|version| Reverse(version.call.time));
        let mut seen = HashSet::new();
        versions.retain(|version| seen.insert(blake3::hash(version.text.as_bytes())));
    }
    versions.truncate(limit);
    Ok(versions)
}

/// Returns the versions that one session's calls reveal, oldest first.
fn replay_session<'h>(
    finder: &MessageFinder<'h>,
    calls: &[MessageHit<'h>],
    file: &TargetFile,
) -> Result<Vec<FileVersion<'h>>> {
    let mut replay = FileReplay::default();
    for (&call, message) in calls.iter().zip(finder.load_messages(calls)?) {
        if call.origin == TextOrigin::FileRead
            && file.matches_recorded_path(&message.text, call.row)
        {
            if let Some(text) = whole_file_from_read(finder.history, &call, &message)? {
                replay.set_content(FileVersionKind::Read, text, call);
            }
            continue;
        }
        for change in &message.changes {
            if file.matches_recorded_path(&change.path, call.row) {
                replay.apply_change(change, call);
            }
        }
    }
    Ok(replay.versions)
}

/// Tracks a file's content through the calls of one session.
#[derive(Default)]
struct FileReplay<'h> {
    versions: Vec<FileVersion<'h>>,
    /// The whole file as it stands, if that is known.
    content: Option<String>,
}

impl<'h> FileReplay<'h> {
    fn set_content(&mut self, kind: FileVersionKind, text: String, call: MessageHit<'h>) {
        self.content = Some(text.clone());
        self.versions.push(FileVersion { kind, text, call });
    }

    fn apply_change(&mut self, change: &FileChange, call: MessageHit<'h>) {
        let Some(old) = &change.old else {
            return self.set_content(FileVersionKind::Written, change.new.clone(), call);
        };
        let content = self.content.take().filter(|content| content.contains(old));
        if content.is_some() {
            self.remove_intermediate_version();
        }
        if !change.new.contains(old) {
            self.versions.push(FileVersion {
                kind: FileVersionKind::Replaced,
                text: old.clone(),
                call,
            });
        }
        // The edit succeeded, so its old text either occurred once or was replaced everywhere.
        if let Some(content) = content.filter(|_| !old.is_empty()) {
            self.set_content(
                FileVersionKind::Edited,
                content.replace(old, &change.new),
                call,
            );
        }
    }

    /// Removes the latest whole version if it came from an edit, because only the state after a
    /// whole run of edits is worth listing.
    fn remove_intermediate_version(&mut self) {
        let is_whole = |version: &FileVersion| version.kind != FileVersionKind::Replaced;
        if let Some(latest) = self.versions.iter().rposition(is_whole)
            && self.versions[latest].kind == FileVersionKind::Edited
        {
            self.versions.remove(latest);
        }
    }
}

/// Returns the file's content from the output of a call, if the call read all of it.
fn whole_file_from_read(
    history: &History,
    hit: &MessageHit,
    call: &Message,
) -> Result<Option<String>> {
    // A numeric argument is an offset or a limit, whatever the agent calls it.
    let args = call.args.as_ref().and_then(Value::as_object);
    let is_partial_read = args.is_some_and(|args| args.values().any(Value::is_number));
    if is_partial_read || call.class != Some(ToolClass::Read) {
        return Ok(None);
    }
    let stored = history.open_session(hit.row)?;
    let turn = stored.turn(hit.position.turn)?;
    let later_positions: Vec<_> = (hit.position.message + 1..turn.message_count())
        .take(MAX_MESSAGES_TO_OUTPUT)
        .collect();
    let output = stored
        .messages_at(&turn, &later_positions)?
        .into_iter()
        .find(|message| message.call_id == call.call_id);
    Ok(output.and_then(|output| strip_line_numbers(&output.text)))
}

/// Returns the file that an output shows with numbered lines. Returns `None` if the numbers do not
/// start at 1, or if the file may have been cut off.
fn strip_line_numbers(output: &str) -> Option<String> {
    let mut text = String::new();
    let mut line_count: usize = 0;
    for line in output.split('\n') {
        let after_number = line
            .trim_start()
            .strip_prefix(&(line_count + 1).to_string());
        let Some(content) = after_number.and_then(|rest| rest.strip_prefix(['→', '\t'])) else {
            break;
        };
        text.extend([content, "\n"]);
        line_count += 1;
    }
    let trailer = output
        .split('\n')
        .skip(line_count)
        .collect::<String>()
        .to_lowercase();
    let has_notice = TRUNCATION_NOTICES
        .iter()
        .any(|notice| trailer.contains(notice));
    if has_notice || line_count == 0 || line_count.is_multiple_of(READ_LIMIT_LINES) {
        return None;
    }
    // Some agents give a number to the empty line after the last newline.
    if text.ends_with("\n\n") {
        text.pop();
    }
    Some(text)
}

impl<'h> FileVersion<'h> {
    /// Returns whether a secret in the text was replaced by a marker when it was archived.
    pub fn is_redacted(&self) -> bool {
        self.text.contains("[redacted:")
    }

    /// Describes the version. `number` is its place in the list, by which `--span` selects it.
    pub fn to_answer(&self, number: usize) -> Answer<'h> {
        let lines = self.text.lines().count();
        let fields = json!({
            "span": number,
            "kind": self.kind,
            "lines": lines,
            "bytes": self.text.len(),
            "redacted": self.is_redacted(),
        });
        let description = match self.kind {
            FileVersionKind::Written => "the whole file, as written",
            FileVersionKind::Edited => "the whole file, after the session's edits",
            FileVersionKind::Read => "the whole file, as read",
            FileVersionKind::Replaced => "text that an edit replaced",
        };
        let mut headline = format!("{number}. {description}: {}", pluralize(lines, "line"));
        if self.is_redacted() {
            headline += ", with a secret redacted";
        }
        let preview = match self.kind {
            FileVersionKind::Replaced => to_single_line(&self.text, PREVIEW_BYTES),
            _ => String::new(),
        };
        Answer::new(&self.call, headline, fields).with_detail("", preview)
    }
}

#[cfg(test)]
mod tests {
    use super::strip_line_numbers;

    #[test]
    fn a_read_gives_the_file_only_if_all_of_it_was_shown() {
        assert_eq!(
            strip_line_numbers("     1→a\n     2→\tb\n     3→\n\n<note>").unwrap(),
            "a\n\tb\n"
        );
        assert_eq!(strip_line_numbers("1\ta\r\n2\tb\r").unwrap(), "a\r\nb\r\n");
        assert_eq!(strip_line_numbers("7\ta\n8\tb"), None);
        assert_eq!(strip_line_numbers("1\ta\n… 900 more lines"), None);
    }
}
