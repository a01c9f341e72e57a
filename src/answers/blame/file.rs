//! Blames a whole file: lists the sessions that edited it.

use std::cmp::Reverse;

use anyhow::Result;

use super::report::{Attribution, BlameReport, answer_with_context};
use crate::answers::answer::Answer;
use crate::answers::message_finder::{MessageFinder, MessageHit};
use crate::answers::target_file::TargetFile;
use crate::search::MatchTier;
use crate::util::text::pluralize;

/// Returns one answer for each session that edited the file, most recent first.
pub fn blame_file<'h>(
    finder: &MessageFinder<'h>,
    file: &TargetFile,
    limit: usize,
) -> Result<BlameReport<'h>> {
    let edits = finder.find_successful_edits(&file.name)?;
    let mut sessions: Vec<_> = edits.chunk_by(|a, b| a.session == b.session).collect();
    sessions.sort_by_key(|edits| Reverse((edits.last().map(|edit| edit.time), &edits[0].row.key)));

    let mut report = BlameReport::default();
    for edits in sessions {
        report.answers.extend(session_answer(finder, file, edits)?);
        if report.answers.len() == limit {
            break;
        }
    }
    if report.answers.is_empty() {
        report.caveats.push(format!(
            "No recorded edit touches {}, and it is no commit here.",
            file.name
        ));
    }
    Ok(report)
}

/// Summarises one session's edits. The index matches paths by their ends only, so this returns
/// `None` if they all turn out to be edits of another file.
fn session_answer<'h>(
    finder: &MessageFinder<'h>,
    file: &TargetFile,
    candidates: &[MessageHit<'h>],
) -> Result<Option<Answer<'h>>> {
    let mut edits = Vec::new();
    for (edit, call) in candidates.iter().zip(finder.load_messages(candidates)?) {
        let mut changes = call.changes.iter();
        if changes.any(|change| file.matches_recorded_path(&change.path, edit.row)) {
            edits.push(edit);
        }
    }
    let Some(last_edit) = edits.last() else {
        return Ok(None);
    };
    let headline = format!("{} of {}", pluralize(edits.len(), "edit"), file.name);
    let attribution = Attribution {
        count: edits.len(),
        score: edits.len() as f32,
        tier: MatchTier::Exact,
    };
    answer_with_context(finder.history, last_edit, headline, attribution).map(Some)
}
