//! Computes the line diff of a tool call's file edits.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::model::FileChange;

/// After this long, the diff of one edit settles for a result that may not be minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// One line of a diff.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DiffLine<'a> {
    Kept(&'a str),
    Removed(&'a str),
    Added(&'a str),
    /// A separator between two hunks, or between two edits of one call.
    Gap,
}

impl<'a> DiffLine<'a> {
    pub fn text(self) -> &'a str {
        match self {
            Self::Kept(text) | Self::Removed(text) | Self::Added(text) => text,
            Self::Gap => "",
        }
    }
}

/// Diffs each change in turn, keeping `context` unchanged lines around every hunk.
pub fn diff_lines(changes: &[FileChange], context: usize) -> Vec<DiffLine<'_>> {
    let mut lines = Vec::new();
    for change in changes {
        let [old, new] = [change.old.as_deref().unwrap_or_default(), &change.new]
            .map(|text| text.lines().collect::<Vec<_>>());
        let mut config = TextDiff::configure();
        let config = config.timeout(DIFF_TIMEOUT);
        for hunk in config.diff_slices(&old, &new).grouped_ops(context) {
            if !lines.is_empty() {
                lines.push(DiffLine::Gap);
            }
            let hunk_lines = hunk.iter().flat_map(|op| op.iter_changes(&old, &new));
            lines.extend(hunk_lines.map(|line| match line.tag() {
                ChangeTag::Equal => DiffLine::Kept(line.value()),
                ChangeTag::Delete => DiffLine::Removed(line.value()),
                ChangeTag::Insert => DiffLine::Added(line.value()),
            }));
        }
    }
    lines
}

/// Returns the number of added lines and the number of removed lines.
pub fn count_added_and_removed(lines: &[DiffLine]) -> (usize, usize) {
    let count = |wanted: fn(&&DiffLine) -> bool| lines.iter().filter(wanted).count();
    (
        count(|line| matches!(line, DiffLine::Added(_))),
        count(|line| matches!(line, DiffLine::Removed(_))),
    )
}
