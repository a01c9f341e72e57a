//! Formats a recap and a session's outline as recall, one page at a time.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};

use super::builder::{
    PAGE_FOOTER_BYTES, RESULTS_BUDGET, RecallBuilder, RecallText, SESSION_BUDGET,
};
use super::citation::{TITLE_BYTES, citation_with_title};
use super::digest_sections::describe_open_item;
use crate::activity::{Recap, SessionWork, TurnList};
use crate::history::History;
use crate::index::SessionRow;
use crate::util::dates;
use crate::util::text::{ellipsize, pluralize};

/// Each line of a turn or of a session is cut to this length.
const LINE_BYTES: usize = 140;
/// A page of an outline reads at most this many turns.
const MAX_TURNS_PER_PAGE: usize = 80;

/// Returns as many turns as fit from `first_turn` on, and says how to get the next page.
pub fn outline_page(history: &History, row: &SessionRow, first_turn: usize) -> Result<RecallText> {
    ensure!(
        first_turn <= row.turn_count,
        "there is no turn {first_turn}; the session has {}",
        pluralize(row.turn_count, "turn")
    );
    let last_turn = row.turn_count.min(first_turn + MAX_TURNS_PER_PAGE - 1);
    let list = TurnList::read(history, row, first_turn..=last_turn)?;
    let mut builder = RecallBuilder::new(SESSION_BUDGET, "To read a turn, use mode show.");
    builder.add_cited(row, &citation_with_title(history, row, TITLE_BYTES));
    if list.undone_turns > 0 {
        builder.add_line("Turns that the user undid are left out.");
    }
    let mut next_turn = last_turn + 1;
    for turn in &list.turns {
        let text = format!(
            "{}. {}\n  {}",
            turn.turn,
            ellipsize(turn.request_text(), LINE_BYTES),
            ellipsize(&turn.result_text(), LINE_BYTES)
        );
        if !builder.fits(&text, PAGE_FOOTER_BYTES) {
            next_turn = turn.turn;
            break;
        }
        builder.add_line(&text);
    }
    if next_turn <= row.turn_count {
        let remaining = pluralize(row.turn_count + 1 - next_turn, "turn");
        builder.add_line(&format!(
            "{remaining} more; turn {next_turn} gives the next."
        ));
    }
    builder.finish().context("the session has nothing to show")
}

/// Returns a page of a recap's sessions, the latest first, or `None` if it has none from `offset` on.
pub fn recap_page(recap: &Recap, offset: usize, limit: usize) -> Option<RecallText> {
    let mut builder = RecallBuilder::new(
        RESULTS_BUDGET,
        "For more of one, use mode outline or context with its id.",
    );
    let scope = recap.scope.as_ref().map(|names| names.join(", "));
    builder.add_line(&format!(
        "{}, in {}: {}, {}. The latest first:",
        recap.period,
        ellipsize(scope.as_deref().unwrap_or("all projects"), LINE_BYTES),
        pluralize(recap.totals.sessions, "session"),
        pluralize(recap.totals.commits, "commit"),
    ));
    let mut sessions = Vec::from_iter(recap.sessions());
    sessions.sort_by_key(|work| Reverse(work.last_active));
    let mut next_offset = offset;
    for work in sessions.iter().skip(offset).take(limit) {
        let text = describe_session(work);
        if next_offset > offset && !builder.fits(&text, PAGE_FOOTER_BYTES) {
            break;
        }
        builder.add_cited(work.session.row, &text);
        next_offset += 1;
    }
    if next_offset < sessions.len() {
        let remaining = pluralize(sessions.len() - next_offset, "session");
        builder.add_line(&format!(
            "{remaining} more; offset {next_offset} gives the next."
        ));
    }
    builder.finish()
}

fn describe_session(work: &SessionWork) -> String {
    let session = &work.session;
    let date = dates::format_date(work.last_active);
    let branch = session.branch.unwrap_or("no branch");
    let heading = format!("{} {date} {}, {branch}", session.short_id, session.project);
    let mut text = format!("[{}]", ellipsize(&heading, LINE_BYTES));
    let mut add = |label: &str, first: Option<&str>, count: usize| {
        if let Some(first) = first {
            text += &format!("\n  {label}: {}", ellipsize(first, LINE_BYTES));
            if count > 1 {
                text += &format!(" (and {} more)", count - 1);
            }
        }
    };
    let first_task = work.tasks.first();
    let asked = first_task.map(|task| task.asked.as_str());
    add("asked", asked, work.tasks.len());
    add(
        "outcome",
        first_task.and_then(|task| task.outcome.as_deref()),
        1,
    );
    let last_commit = work.commits.last().map(|commit| commit.subject.as_str());
    add("committed", last_commit, work.commits.len());
    add(
        "changed",
        work.files.first().map(String::as_str),
        work.files.len(),
    );
    let open = work.open.first().map(describe_open_item);
    add("open", open.as_deref(), work.open.len());
    text
}
