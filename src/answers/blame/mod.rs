//! Implements `blame`, which finds the sessions behind a file, some of its lines, or a commit.
//!
//! It matches recorded edits against the code and its git history, so it needs no commit hook.

mod commit;
mod commit_evidence;
mod edits;
mod file;
mod git;
mod lines;
mod report;

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

pub use report::BlameReport;

use super::message_finder::MessageFinder;
use super::target_file::TargetFile;
use crate::history::{History, SessionFilter};

/// Blames `target`, which is a path, a path with `:<line>` or `:<line>-<line>`, or a commit. The
/// name of an existing file is never read as one of the other forms.
pub fn blame<'h>(
    history: &'h History,
    target: &str,
    filter: &SessionFilter,
    limit: usize,
) -> Result<BlameReport<'h>> {
    let env = &history.app.env;
    let finder = MessageFinder::new(history, filter)?;
    let target_file = TargetFile::new(env, target);
    if !target_file.path.exists() {
        if let Some((path, suffix)) = target.rsplit_once(':')
            && let Some(range) = parse_line_range(suffix)
        {
            ensure!(
                *range.start() > 0 && !range.is_empty(),
                "lines count from 1, and a range goes upwards"
            );
            return lines::blame_lines(&finder, &TargetFile::new(env, path), range);
        }
        if let Some(commit) = git::Commit::find(&env.cwd, target)? {
            return commit::blame_commit(&finder, &commit, limit);
        }
    }
    file::blame_file(&finder, &target_file, limit)
}

/// Parses `12`, `12-20` or `12,20`.
fn parse_line_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once(['-', ',']).unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}
