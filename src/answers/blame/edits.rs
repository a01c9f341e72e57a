//! Loads the recorded edits of a file, and normalises code so that it still matches after a
//! formatter has run.

use anyhow::Result;

use crate::answers::message_finder::{MessageFinder, MessageHit};
use crate::answers::target_file::TargetFile;

/// An agent's clock and git's may differ by this much.
pub const CLOCK_TOLERANCE_SECONDS: i64 = 60;
const MIN_SIGNIFICANT_BYTES: usize = 4;

/// Removes the whitespace, quotes, commas and semicolons that formatters add, remove or change.
pub fn strip_formatting(text: &str) -> String {
    text.chars()
        .filter(|c| !c.is_whitespace() && !",;'\"`".contains(*c))
        .collect()
}

/// Returns whether a line, after [`strip_formatting`], is long enough to be evidence. A line such
/// as `}` occurs in almost every edit.
pub fn is_significant(stripped_line: &str) -> bool {
    stripped_line.len() >= MIN_SIGNIFICANT_BYTES
}

/// One change that a tool call made to a file.
pub struct RecordedEdit<'h> {
    pub call: MessageHit<'h>,
    /// The text that was replaced. It is `None` if the whole file was written.
    pub old: Option<String>,
    pub new: String,
}

/// Loads the successful edits of a file. With `until`, in Unix seconds, later ones are left out.
pub fn load_edits<'h>(
    finder: &MessageFinder<'h>,
    file: &TargetFile,
    until: Option<i64>,
) -> Result<Vec<RecordedEdit<'h>>> {
    let mut calls = finder.find_successful_edits(&file.name)?;
    if let Some(until) = until {
        calls.retain(|call| call.time <= until.saturating_add(CLOCK_TOLERANCE_SECONDS));
    }
    let mut edits = Vec::new();
    for (&call, message) in calls.iter().zip(finder.load_messages(&calls)?) {
        for change in message.changes {
            if file.matches_recorded_path(&change.path, call.row) {
                edits.push(RecordedEdit {
                    call,
                    old: change.old,
                    new: change.new,
                });
            }
        }
    }
    Ok(edits)
}
