//! An edit as the lines that it kept, removed and added.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::model::FileChange;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DiffLine<'a> {
    Kept(&'a str),
    Removed(&'a str),
    Added(&'a str),
    /// Stands for unchanged lines, or for what lies between two edits of one call.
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

/// With this many unchanged lines around each change.
pub fn diff_lines(changes: &[FileChange], context: usize) -> Vec<DiffLine<'_>> {
    let mut lines = Vec::new();
    for change in changes {
        let [old, new] = [change.old.as_deref().unwrap_or_default(), &change.new]
            .map(|text| text.lines().collect::<Vec<_>>());
        let mut config = TextDiff::configure();
        let config = config.timeout(Duration::from_millis(200));
        for group in config.diff_slices(&old, &new).grouped_ops(context) {
            lines.extend((!lines.is_empty()).then_some(DiffLine::Gap));
            let changed = group.iter().flat_map(|op| op.iter_changes(&old, &new));
            lines.extend(changed.map(|line| match line.tag() {
                ChangeTag::Equal => DiffLine::Kept(line.value()),
                ChangeTag::Delete => DiffLine::Removed(line.value()),
                ChangeTag::Insert => DiffLine::Added(line.value()),
            }));
        }
    }
    lines
}

/// How many lines were added, and how many removed.
pub fn count_added_and_removed(lines: &[DiffLine]) -> (usize, usize) {
    let count = |wanted: fn(&&DiffLine) -> bool| lines.iter().filter(wanted).count();
    (
        count(|line| matches!(line, DiffLine::Added(_))),
        count(|line| matches!(line, DiffLine::Removed(_))),
    )
}
