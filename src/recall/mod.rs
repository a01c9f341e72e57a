//! Turns history into cited text within a byte budget, for hooks, MCP, `ctx` and `handoff`.

mod answers;
mod block;
mod digest;
pub mod journal;
mod outline;

use anyhow::{Context, Result};

pub use answers::{cite_answers, known_fix};
pub use block::{RecallBuilder, RecallText};
pub use digest::{handoff_prompt, session_digest};

use crate::history::{History, SessionFilter, Transcript, TranscriptMessage};
use crate::index::SessionRow;
use crate::model::{NoteState, Role};
use crate::search::{self, MatchTier, SearchHit, SearchMode, SearchRequest};
use crate::util::text::{ellipsize, pluralize, strip_recall_blocks, to_single_line};

const PROMPT_BUDGET: usize = 1024;
const OVERVIEW_BUDGET: usize = 1536;
const OVERVIEW_NOTES: usize = 4;
const SEARCH_BUDGET: usize = 4096;
pub const SESSION_BUDGET: usize = 8192;

/// Names a session so that `deja show` finds it.
fn citation(history: &History, row: &SessionRow) -> String {
    let day = row
        .updated
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .date();
    let project = ellipsize(history.project_name(row), 30);
    let kind = if row.note_state.is_some() {
        "note"
    } else {
        &row.key.agent
    };
    let mark = history
        .note_state(row)
        .filter(|state| *state != NoteState::Accepted);
    let mark = mark
        .map(|state| format!(", marked {state} by the user"))
        .unwrap_or_default();
    format!("[{} {kind} {day} {project}{mark}]", history.short_id(row))
}

/// Earlier work on what a prompt asks, if there really is some.
pub fn precedents_for_prompt(
    history: &History,
    prompt: &str,
    filter: &SessionFilter,
) -> Result<Option<RecallText>> {
    let text = &strip_recall_blocks(prompt);
    let request = SearchRequest {
        text,
        mode: SearchMode::Precedent,
        filter,
        limit: 2,
    };
    let hits = search::search(history, &request)?.hits;
    let mut block = RecallBuilder::new(PROMPT_BUDGET, "More: `deja show <id> --turn <n>`.");
    for (hit, left) in hits.iter().zip((1..=hits.len()).rev()) {
        // The better match gets the larger share.
        let budget = if left > 1 {
            block.room() * 3 / 5
        } else {
            block.room()
        };
        block.cite(hit.row, &cited_hit(history, hit, budget)?);
    }
    Ok(block.finish())
}

/// A page of search results, and how to get the next.
pub fn search_page(
    history: &History,
    text: &str,
    filter: &SessionFilter,
    offset: usize,
    limit: usize,
) -> Result<Option<RecallText>> {
    let request = SearchRequest {
        text,
        mode: SearchMode::Query,
        filter,
        limit: offset.saturating_add(limit),
    };
    let results = search::search(history, &request)?;
    let hits = results.hits.get(offset..).unwrap_or_default();
    let mut block = RecallBuilder::new(
        SEARCH_BUDGET,
        "For more of one, use mode context or show with its id.",
    );
    if results.tier() == MatchTier::Relevance {
        block.line("Nothing matches well; these are only the nearest.");
    }
    let budget = (block.room().saturating_sub(80) / hits.len().max(1)).max(400);
    let mut next = offset;
    for hit in hits
        .iter()
        .take((block.room().saturating_sub(80) / budget).max(1))
    {
        block.cite(hit.row, &cited_hit(history, hit, budget)?);
        next += 1;
    }
    if next < results.total {
        block.line(&format!(
            "{} in all; offset {next} gives the next.",
            pluralize(results.total, "session")
        ));
    }
    Ok(block.finish().filter(|_| !hits.is_empty()))
}

/// What matched, and how that turn ended, which is usually the answer.
fn cited_hit(history: &History, hit: &SearchHit, budget: usize) -> Result<String> {
    if hit.row.note_state.is_some() {
        return answers::note(history, hit.row, budget);
    }
    let mut text = format!(
        "{} {}",
        citation(history, hit.row),
        to_single_line(&hit.row.title, 100)
    );
    let Some(best) = hit.snippets.first() else {
        return Ok(text);
    };
    let stored = history.open_session(hit.row)?;
    let turn = stored.turn(best.position.turn)?;
    let undone = if turn.flags.is_undone {
        ", later undone"
    } else {
        ""
    };
    let last = turn
        .parts
        .last()
        .map(|part| stored.part_messages(part))
        .transpose()?
        .unwrap_or_default();
    let reply = last
        .iter()
        .rfind(|message| message.role == Role::Assistant && !message.is_error);
    let room = budget.saturating_sub(text.len() + 50);
    let reply = to_single_line(
        &strip_recall_blocks(reply.map_or("", |reply| &reply.text)),
        room,
    );

    let matched = best.text.trim_matches('…');
    let is_repeat =
        reply.contains(matched) || hit.row.title.contains(matched) && matched.len() <= 100;
    let matched = ellipsize(
        if is_repeat { "" } else { &best.text },
        if reply.is_empty() { room } else { room / 2 },
    );
    text += &format!("\n  turn {}{undone}: {matched}", best.position.turn + 1);
    if !reply.is_empty() {
        let lead = if matched.is_empty() {
            ""
        } else {
            "\n  outcome: "
        };
        text.extend([lead, &ellipsize(&reply, room - matched.len().min(room))]);
    }
    Ok(text)
}

/// What has been going on in a project lately.
pub fn project_overview(history: &History, filter: &SessionFilter) -> Result<Option<RecallText>> {
    let (notes, rows): (Vec<_>, Vec<_>) = history
        .list(filter)?
        .into_iter()
        .partition(|row| row.note_state.is_some());
    let mut block = RecallBuilder::new(
        OVERVIEW_BUDGET,
        "Search them with the deja tool or `deja search <words>` before solving something anew.",
    );
    for row in notes
        .into_iter()
        .filter(|row| !row.note_state.is_some_and(NoteState::is_outdated))
        .take(OVERVIEW_NOTES)
    {
        block.cite(row, &answers::note(history, row, 220)?);
    }
    if rows.is_empty() {
        return Ok(block.finish());
    }
    block.line(&format!(
        "This project has {}. The latest:",
        pluralize(rows.len(), "earlier session")
    ));
    for (position, row) in rows.iter().take(5).enumerate() {
        let mut line = format!(
            "{} {}",
            citation(history, row),
            to_single_line(&row.title, 110)
        );
        if position < 2 {
            let files = outline::recent_files(&history.open_session(row)?, row)?;
            if !files.is_empty() {
                line += &format!("\n  changed: {}", ellipsize(&files.join(", "), 160));
            }
        }
        block.cite(row, &line);
    }
    Ok(block.finish())
}

/// What a session set out to do and how it ended, as the text of a note.
pub fn session_conclusion(history: &History, row: &SessionRow) -> Result<String> {
    let outline = outline::Outline::of(&Transcript::new(history.open_session(row)?)?, row)?;
    Ok(format!(
        "{}\n\n{}",
        to_single_line(&outline.goal, 200),
        outline.last_reply
    )
    .trim()
    .to_owned())
}

/// The session that an id names, or else the one that best matches the text.
pub fn digest_of_best_match(
    history: &History,
    text: &str,
    filter: &SessionFilter,
) -> Result<Option<RecallText>> {
    // A short word such as "add" can be the start of an id by chance.
    let named = history.find_all(text, filter.agent.as_deref());
    if !named.is_empty() && (text.len() >= 6 || text.contains(|c: char| c.is_ascii_digit())) {
        return session_digest(history, history.find(text, filter.agent.as_deref())?, None)
            .map(Some);
    }
    let request = SearchRequest {
        text,
        mode: SearchMode::Query,
        filter,
        limit: 1,
    };
    let best = search::search(history, &request)?.hits.pop();
    best.map(|hit| session_digest(history, hit.row, Some(&hit)))
        .transpose()
}

/// A session's messages from `offset` on, as many as fit.
pub fn transcript_page(
    history: &History,
    row: &SessionRow,
    turn: Option<usize>,
    offset: usize,
) -> Result<RecallText> {
    let transcript = Transcript::new(history.open_session(row)?)?;
    let (first, total) = (
        turn.map_or(offset, |turn| transcript.offset_of_turn(turn)),
        transcript.message_count(),
    );
    let mut block = RecallBuilder::new(SESSION_BUDGET, "");
    block.cite(
        row,
        &format!(
            "{} {}",
            citation(history, row),
            to_single_line(&row.title, 100)
        ),
    );
    let (mut next, mut current) = (first, 0);
    transcript.for_each_message(
        first..total,
        |TranscriptMessage {
             turn,
             flags,
             offset,
             message,
         }| {
            let tool = message.tool.as_deref().unwrap_or("tool");
            let (speaker, budget) = match message.role {
                Role::User => ("user", 3000),
                Role::Assistant => ("assistant", 3000),
                Role::Summary => ("summary", 3000),
                Role::ToolCall => (shorten_name(tool), 300),
                Role::ToolOutput => (if message.is_error { "error" } else { "output" }, 300),
            };
            let mut text = format!(
                "{speaker}: {}",
                ellipsize(strip_recall_blocks(&message.text).trim(), budget)
            );
            if std::mem::replace(&mut current, turn) != turn {
                text.insert_str(
                    0,
                    &format!(
                        "-- turn {turn}{}\n",
                        if flags.is_undone { " (undone)" } else { "" }
                    ),
                );
            }
            let fits = (block.fits(&text, 80) || next == first) && block.line(&text);
            next = if fits { offset + 1 } else { next };
            Ok(fits)
        },
    )?;
    block.line(&match next < total {
        true => format!(
            "{} more; offset {next} gives the next.",
            pluralize(total - next, "message")
        ),
        false => format!(
            "End of the session, which has {}.",
            pluralize(total, "message")
        ),
    });
    block.finish().context("the session has nothing to show")
}

fn shorten_name(tool: &str) -> &str {
    crate::util::text::truncate_bytes(tool, 80)
}
