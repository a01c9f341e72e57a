//! The page that shows one session's transcript, with its heading and an outline of its turns.
//!
//! A turn is stored as one or more *parts*. It is shown as *steps*: each is one message, together
//! with its output if it is a tool call.

mod heading;
mod step;
mod text;
mod tool_call;
mod turn;

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use maud::{Markup, html};

use super::document::{PageTarget, SafeText};
use super::urls::{self, QueryParams};
use crate::activity::TurnList;
use crate::history::{History, Transcript};
use crate::index::{MessagePosition, SessionRow};
use crate::view::{SessionFamily, Thinking, TranscriptPart};
use turn::RenderedTurn;

/// A longer session is served in pages of about this many messages.
const MESSAGES_PER_PAGE: usize = 5000;

/// Everything needed to render one page of a session.
struct SessionPage<'a> {
    history: &'a History<'a>,
    row: &'a SessionRow,
    transcript: &'a Transcript,
    family: SessionFamily<'a>,
    /// The thinking in the turns of this page.
    thinking: Thinking,
    /// The message that the search found.
    search_hit: Option<MessagePosition>,
    target: PageTarget,
}

/// Renders the page of a session that holds the message which `params` names, or else its first
/// page. `params` can also name words to highlight.
pub fn render_session_page(
    history: &History,
    row: &SessionRow,
    params: &QueryParams,
    target: PageTarget,
) -> Result<Markup> {
    let transcript = Transcript::new(history.open_session(row)?)?;
    let search_hit = params
        .message_position()
        .filter(|_| params.get("mark").is_some());
    // An output is shown with its call, which can be on the page before.
    let hit_step = search_hit.map(|position| TranscriptPart::find_step(&transcript, position));
    let requested = hit_step.transpose()?.flatten().map(|step| step.position);
    let requested = requested.or(params.message_position()).unwrap_or_default();
    let pages = paginate(&transcript, target);
    let current = pages.iter().rposition(|page| page[0].start <= requested);
    let current = current.unwrap_or(0);
    let parts = pages.get(current).map_or(&[][..], Vec::as_slice);
    let ends = parts.first().zip(parts.last());
    let turn_range = ends.map_or(0..0, |(first, last)| first.start.turn..last.start.turn + 1);

    let page = SessionPage {
        history,
        row,
        transcript: &transcript,
        family: SessionFamily::of(history, row),
        thinking: Thinking::read(history, row, &transcript, turn_range),
        search_hit,
        target,
    };
    let tasks = page.family.subagent_tasks(history)?;
    let mut turns = Vec::new();
    for turn_parts in parts.chunk_by(|a, b| a.start.turn == b.start.turn) {
        turns.push(page.render_turn(turn_parts, &tasks)?);
    }
    if row.is_memory_file() {
        // The latest version of a file is the one that matters.
        turns.reverse();
    }

    let page_url = |parts: &Vec<TranscriptPart>| urls::message_url(row, parts[0].start);
    let earlier_url = current.checked_sub(1).map(|index| page_url(&pages[index]));
    let later_url = pages.get(current + 1).map(page_url);
    let last_url = pages.last().filter(|_| later_url.is_some()).map(page_url);
    let step_url = urls::url_with_query("step", &[("id", &row.key.to_string())]);
    Ok(html! {
        div.reading {
            main {
                (page.render_heading()?)
                @if let Some(url) = &earlier_url { a.more href=(url) { "Earlier messages" } }
                div #transcript data-steps=(step_url) data-last-page=[last_url] data-mark=[params.get("mark")] {
                    @for turn in &turns { (turn.html) }
                }
                @if let Some(url) = &later_url { a.more href=(url) { "Later messages" } }
            }
            button.outline-button popovertarget="outline" { "Outline" }
            nav #outline .outline popover aria-label="Outline" {
                a.title href="#" { (SafeText(&row.title)) }
                @if let Some(url) = &earlier_url { a href=(url) { "Earlier messages…" } }
                (page.render_outline(&turns)?)
                @if let Some(url) = &later_url { a href=(url) { "Later messages…" } }
            }
        }
    })
}

/// Renders the full body of the step that `params` names, for `steps.js` to load on demand. It
/// returns `None` if there is no such step.
pub fn render_requested_step(
    history: &History,
    row: &SessionRow,
    params: &QueryParams,
) -> Result<Option<Markup>> {
    let transcript = Transcript::new(history.open_session(row)?)?;
    let position = params.message_position().unwrap_or_default();
    let step = TranscriptPart::find_step(&transcript, position)?;
    Ok(step.map(|step| match step.is_conversation_text() {
        true => text::render_speech_body(&step, true),
        false => tool_call::render_tool_body(&step, row, step::StepDetail::Complete),
    }))
}

/// Groups the transcript's parts into pages, none of them empty. A session that is saved as an HTML
/// file has only one page.
fn paginate(transcript: &Transcript, target: PageTarget) -> Vec<Vec<TranscriptPart<'_>>> {
    let mut pages: BTreeMap<usize, Vec<TranscriptPart>> = BTreeMap::new();
    let mut messages_before = 0;
    for part in TranscriptPart::all(transcript) {
        let page_number = match target {
            PageTarget::Server => messages_before / MESSAGES_PER_PAGE,
            PageTarget::File => 0,
        };
        pages.entry(page_number).or_default().push(part);
        messages_before += part.message_count();
    }
    pages.into_values().collect()
}

impl SessionPage<'_> {
    /// Renders a link to each turn, with what was asked and what came of it.
    fn render_outline(&self, turns: &[RenderedTurn]) -> Result<Markup> {
        let mut results = HashMap::new();
        if let Some((first, last)) = turns.first().zip(turns.last())
            && !self.row.is_memory_file()
        {
            let list = TurnList::read(self.history, self.row, first.number..=last.number)?;
            results.extend(
                list.turns
                    .iter()
                    .map(|turn| (turn.turn, turn.result_text())),
            );
        }
        Ok(html! {
            @for turn in turns {
                a href={ "#turn-" (turn.number) } {
                    small { (turn.number) }
                    span { (SafeText(&turn.outline_label)) }
                    @if let Some(result) = results.get(&turn.number).filter(|text| !text.is_empty()) {
                        em { (SafeText(result)) }
                    }
                }
            }
        })
    }
}
