//! Builds a digest: a summary of one session in a few kilobytes of Markdown.

use anyhow::{Context, Result};

use super::builder::{RecallBuilder, RecallText, SESSION_BUDGET};
use super::citation::{citation_with_title, quote_hit};
use super::outline::{FailedCommand, SessionOutline};
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::search::{self, MatchTier, SearchHit, SearchMode, SearchRequest};
use crate::util::text::{ellipsize, to_single_line};

// The most room that each part of a digest may take.
const TITLE_BYTES: usize = 120;
const LOCATION_BYTES: usize = 200;
const MATCH_BYTES: usize = 900;
const REQUESTS_BYTES: usize = 700;
const DECISIONS_BYTES: usize = 1000;
const FILES_BYTES: usize = 700;
const WORKING_COMMANDS_BYTES: usize = 600;
const FAILED_COMMANDS_BYTES: usize = 700;
/// This much room is set aside for each section's heading.
const HEADING_BYTES: usize = 50;

/// The goal is cut to this length in the text of a note.
const CONCLUSION_GOAL_BYTES: usize = 200;
/// A shorter word without digits, such as "add", could be the start of an id just by chance.
const MIN_ID_BYTES_WITHOUT_DIGITS: usize = 6;

const HANDOFF_INSTRUCTIONS: &str = "Take over the work of the session below. Check the present \
    state of the files, then go on from where it stopped.\n\n";

/// One section of a digest.
struct Section {
    heading: &'static str,
    body: String,
}

impl Section {
    fn new(heading: &'static str, body: String) -> Self {
        Self { heading, body }
    }
}

/// Returns the digest of a session. If a search led to it, `hit` adds the passage that matched.
pub fn session_digest(
    history: &History,
    row: &SessionRow,
    hit: Option<&SearchHit>,
) -> Result<RecallText> {
    let outline = SessionOutline::read(history, row)?;
    let hint = format!("The whole session: `deja show {}`.", history.short_id(row));
    let mut builder = RecallBuilder::new(SESSION_BUDGET, &hint);
    builder.add_cited(
        row,
        &format!("# {}", citation_with_title(history, row, TITLE_BYTES)),
    );
    builder.add_line(&ellipsize(&describe_location(row), LOCATION_BYTES));

    let mut sections = vec![Section::new("Goal", outline.goal.clone())];
    if let Some(hit) = hit {
        sections.push(match_section(history, hit)?);
    }
    sections.extend(progress_sections(&outline));
    sections.retain(|section| !section.body.is_empty());

    // Whoever continues the work needs the ending most, so the other sections shrink to fit it in.
    let ending = format!("\n## Where it stopped\n{}", describe_ending(&outline));
    let wanted_bytes: usize = sections.iter().map(|section| section.body.len()).sum();
    let reserved_bytes = ending.len() + HEADING_BYTES * sections.len();
    let room = builder.remaining_bytes().saturating_sub(reserved_bytes);
    for Section { heading, body } in sections {
        let share = body.len() * room.min(wanted_bytes) / wanted_bytes;
        builder.add_line(&format!("\n## {heading}\n{}", ellipsize(&body, share)));
    }
    builder.add_line(&ending);
    builder.finish().context("the session has nothing to show")
}

/// Returns the digest of the session whose id is `text`, or else of the best search hit for it.
pub fn digest_of_best_match(
    history: &History,
    text: &str,
    filter: &SessionFilter,
) -> Result<Option<RecallText>> {
    let agent = filter.agent.as_deref();
    let looks_like_id =
        text.len() >= MIN_ID_BYTES_WITHOUT_DIGITS || text.contains(|c: char| c.is_ascii_digit());
    if looks_like_id && !history.find_sessions(text, agent).is_empty() {
        return session_digest(history, history.find_session(text, agent)?, None).map(Some);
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

/// Returns a prompt with which another agent can take over a session's work.
pub fn handoff_prompt(history: &History, row: &SessionRow) -> Result<RecallText> {
    let mut digest = session_digest(history, row, None)?;
    digest.text.insert_str(0, HANDOFF_INSTRUCTIONS);
    Ok(digest)
}

/// Returns a session's goal and its last reply, as the text of a note.
pub fn session_conclusion(history: &History, row: &SessionRow) -> Result<String> {
    let outline = SessionOutline::read(history, row)?;
    let goal = to_single_line(&outline.goal, CONCLUSION_GOAL_BYTES);
    Ok(format!("{goal}\n\n{}", outline.last_reply)
        .trim()
        .to_owned())
}

fn describe_location(row: &SessionRow) -> String {
    match row.branches.last() {
        Some(branch) => format!("In {}, on branch {branch}.", row.directory),
        None => format!("In {}.", row.directory),
    }
}

fn match_section(history: &History, hit: &SearchHit) -> Result<Section> {
    let heading = match hit.tier {
        MatchTier::Relevance => "Nearest passage; nothing matches well",
        _ => "What matched",
    };
    // The quotation's first line cites the session, which the digest's title already does.
    let quotation = quote_hit(history, hit, MATCH_BYTES)?;
    let lines: Vec<_> = quotation.lines().skip(1).map(str::trim).collect();
    Ok(Section::new(heading, lines.join("\n")))
}

/// Returns the sections about what happened between the goal and the ending.
fn progress_sections(outline: &SessionOutline) -> [Section; 6] {
    let describe_failure = |FailedCommand { command, error }: &FailedCommand| {
        let has_passed_since = outline.working_commands.contains(command);
        let later = if has_passed_since {
            " (passed later)"
        } else {
            ""
        };
        format!("`{command}`: {error}{later}")
    };
    let requests = outline.later_requests.iter().cloned();
    let decisions = outline.decisions.iter().cloned();
    let files = outline.changed_files.iter().cloned();
    let commands = outline
        .working_commands
        .iter()
        .map(|command| format!("`{command}`"));
    let failures = outline.failed_commands.iter().map(describe_failure);
    [
        Section::new("Summary at the last compaction", outline.summary.clone()),
        Section::new("Later requests", list_latest(requests, REQUESTS_BYTES)),
        Section::new("Decisions", list_latest(decisions, DECISIONS_BYTES)),
        Section::new("Files changed", list_latest(files, FILES_BYTES)),
        Section::new(
            "Commands that worked",
            list_latest(commands, WORKING_COMMANDS_BYTES),
        ),
        Section::new("What failed", list_latest(failures, FAILED_COMMANDS_BYTES)),
    ]
}

fn describe_ending(outline: &SessionOutline) -> String {
    let mut lines = Vec::new();
    let is_last_request_the_goal = outline
        .goal
        .starts_with(outline.last_request.trim_end_matches('…'));
    if !is_last_request_the_goal {
        lines.push(format!("Last request: {}", outline.last_request));
    }
    if !outline.last_reply.is_empty() {
        lines.push(format!("Last reply: {}", outline.last_reply));
    }
    if outline.is_unfinished {
        lines.push("The agent had not finished answering.".to_owned());
    }
    lines.join("\n")
}

/// Returns a Markdown list of the last entries that fit in `budget` bytes, in their original order.
fn list_latest(entries: impl DoubleEndedIterator<Item = String>, budget: usize) -> String {
    let mut lines = Vec::new();
    let mut used_bytes = 0;
    for entry in entries.rev() {
        let line = format!("- {entry}");
        used_bytes += line.len() + "\n".len();
        if used_bytes > budget {
            break;
        }
        lines.push(line);
    }
    lines.reverse();
    lines.join("\n")
}
