//! One session in a few kilobytes of Markdown.

use anyhow::{Context, Result};

use super::outline::Outline;
use super::{RecallBuilder, RecallText, SESSION_BUDGET, citation, cited_hit};
use crate::history::{History, Transcript};
use crate::index::SessionRow;
use crate::search::{MatchTier, SearchHit};
use crate::util::text::{ellipsize, to_single_line};

/// `hit` is the search result that led here, if one did.
pub fn session_digest(
    history: &History,
    row: &SessionRow,
    hit: Option<&SearchHit>,
) -> Result<RecallText> {
    let outline = Outline::of(&Transcript::new(history.open_session(row)?)?, row)?;
    let hint = format!("The whole session: `deja show {}`.", history.short_id(row));
    let mut block = RecallBuilder::new(SESSION_BUDGET, &hint);
    block.cite(
        row,
        &format!(
            "# {} {}",
            citation(history, row),
            to_single_line(&row.title, 120)
        ),
    );
    let branch = row
        .branches
        .last()
        .map(|branch| format!(", on branch {branch}"));
    block.line(&ellipsize(
        &format!("In {}{}.", row.directory, branch.unwrap_or_default()),
        200,
    ));

    let mut sections = vec![("Goal", outline.goal.clone())];
    if let Some(hit) = hit {
        let matched = cited_hit(history, hit, 900)?;
        let heading = if hit.tier == MatchTier::Relevance {
            "Nearest passage; nothing matches well"
        } else {
            "What matched"
        };
        sections.push((
            heading,
            matched
                .lines()
                .skip(1)
                .map(str::trim)
                .collect::<Vec<_>>()
                .join("\n"),
        ));
    }
    let failure = |(command, error): &(String, String)| {
        let later = if outline.worked.contains(command) {
            " (passed later)"
        } else {
            ""
        };
        format!("`{command}`: {error}{later}")
    };
    sections.extend([
        ("Summary at the last compaction", outline.summary.clone()),
        (
            "Later requests",
            latest(outline.requests.iter().cloned(), 700),
        ),
        ("Decisions", latest(outline.decisions.iter().cloned(), 1000)),
        ("Files changed", latest(outline.files.iter().cloned(), 700)),
        (
            "Commands that worked",
            latest(outline.worked.iter().map(|c| format!("`{c}`")), 600),
        ),
        (
            "What failed",
            latest(outline.failed.iter().map(failure), 700),
        ),
    ]);
    sections.retain(|(_, body)| !body.is_empty());

    // The open end matters most to whoever goes on, so the others shrink to make room for it.
    let end = format!("\n## Where it stopped\n{}", open_end(&outline));
    let wanted: usize = sections.iter().map(|(_, body)| body.len()).sum();
    let room = block.room().saturating_sub(end.len() + 50 * sections.len());
    for (heading, body) in sections {
        let share = body.len() * room.min(wanted) / wanted;
        block.line(&format!("\n## {heading}\n{}", ellipsize(&body, share)));
    }
    block.line(&end);
    block.finish().context("the session has nothing to show")
}

/// A prompt with which another agent can take the work over.
pub fn handoff_prompt(history: &History, row: &SessionRow) -> Result<RecallText> {
    let mut recalled = session_digest(history, row, None)?;
    recalled.text.insert_str(0, "Take over the work of the session below. Check the present state of the files, then go on from where it stopped.\n\n");
    Ok(recalled)
}

fn open_end(outline: &Outline) -> String {
    let mut lines = Vec::new();
    if !outline
        .goal
        .starts_with(outline.last_request.trim_end_matches('…'))
    {
        lines.push(format!("Last request: {}", outline.last_request));
    }
    if !outline.last_reply.is_empty() {
        lines.push(format!("Last reply: {}", outline.last_reply));
    }
    if outline.unfinished {
        lines.push("The agent had not finished answering.".to_owned());
    }
    lines.join("\n")
}

/// A list of the last entries that fit.
fn latest(entries: impl DoubleEndedIterator<Item = String>, budget: usize) -> String {
    let mut used = 0;
    let fits = |entry: &String| {
        used += entry.len() + 3;
        used <= budget
    };
    let mut lines: Vec<_> = entries
        .rev()
        .take_while(fits)
        .map(|entry| format!("- {entry}"))
        .collect();
    lines.reverse();
    lines.join("\n")
}
