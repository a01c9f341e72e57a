//! Builds a digest: a summary of one session in a few kilobytes of Markdown.

use anyhow::{Context, Result};

use super::builder::{RecallBuilder, RecallText, SESSION_BUDGET};
use super::citation::citation;
use super::digest_sections::outline_sections;
use super::hit_quote::quote_hit;
use super::section::Section;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::outline::{Outline, descriptive_title};
use crate::search::{self, MatchTier, SearchHit, SearchMode, SearchRequest};
use crate::util::text::ellipsize;

// The most room that each part of a digest may take.
const TITLE_BYTES: usize = 120;
const LOCATION_BYTES: usize = 200;
const MATCH_BYTES: usize = 900;

/// A shorter word without digits, such as "add", could be the start of an id just by chance.
const MIN_ID_BYTES_WITHOUT_DIGITS: usize = 6;

const HANDOFF_INSTRUCTIONS: &str = "Take over the work of the session below. Check the present \
    state of the files, then go on from where it stopped.\n\n";

/// Returns the digest of a session. If a search led to it, `hit` adds the passage that matched.
pub fn session_digest(
    history: &History,
    row: &SessionRow,
    hit: Option<&SearchHit>,
) -> Result<RecallText> {
    let outline = Outline::read(history, row)?;
    let id = history.short_id(row);
    let hint = format!("The whole session: `deja show {id}`. One turn: add `--turn <n>`.");
    let mut builder = RecallBuilder::new(SESSION_BUDGET, &hint);
    let title = descriptive_title(history, row, TITLE_BYTES)?;
    builder.add_cited(row, &format!("# {} {title}", citation(history, row)));
    builder.add_line(&ellipsize(&describe_location(row), LOCATION_BYTES));

    let mut sections = outline_sections(&outline, row.note_state.is_some());
    if let Some(hit) = hit {
        sections.insert(1, match_section(history, hit)?);
    }
    // The essential sections take their room first, and the others share what is left.
    let (essential, other): (Vec<_>, Vec<_>) =
        sections.iter().partition(|section| section.is_essential);
    let size = |sections: &[&Section]| -> usize {
        sections
            .iter()
            .map(|section| section.render(usize::MAX).len() + 1)
            .sum()
    };
    let room = builder.remaining_bytes().saturating_sub(size(&essential));
    let wanted = size(&other).max(1);
    for section in &sections {
        let mut text = section.render(usize::MAX);
        if !section.is_essential && wanted > room {
            text = section.render(text.len() * room / wanted);
        }
        if !text.is_empty() {
            builder.add_line(&text);
        }
    }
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
    let is_name = !history.sessions_named(text).is_empty();
    if (looks_like_id || is_name) && !history.find_sessions(text, agent).is_empty() {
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
    Ok(Section::text(heading, lines.join("\n"), MATCH_BYTES))
}
