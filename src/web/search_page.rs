//! The page that lists and searches sessions.

use anyhow::Result;
use maud::{Markup, html};

use super::document::{PageTarget, SafeText, render_age};
use super::filters::{render_dropdown, render_filters};
use super::urls::{self, QueryParams};
use crate::history::History;
use crate::model::SessionKind;
use crate::search::Snippet;
use crate::util::dates;
use crate::util::text::pluralize;
use crate::view::stats::format_numbers::format_exact;
use crate::view::{self, ListingEntry, SessionListing, agent_name};

/// The number of sessions that are shown at first.
const DEFAULT_LIMIT: usize = 30;
/// The most sessions that one page shows.
const MAX_LIMIT: usize = 7680;
/// The "Show more" button multiplies the limit by this.
const SHOW_MORE_FACTOR: usize = 4;

/// The values and labels of the `role` filter.
const ROLE_OPTIONS: &[(&str, &str)] = &[
    ("user", "Prompts"),
    ("assistant", "Replies"),
    ("command", "Commands"),
    ("edit", "Edits"),
    ("tool", "Tool output"),
];

/// Renders the search form and its results. As the user types, `page.js` fetches this page again
/// and swaps in its `#results` element.
pub fn render_search_page(history: &History, params: &QueryParams) -> Result<Markup> {
    let query = params.get("q").unwrap_or_default();
    let limit = params
        .number("limit")
        .unwrap_or(DEFAULT_LIMIT)
        .clamp(1, MAX_LIMIT);
    let listing = view::find_sessions(history, query, &params.filter(history), limit)?;
    let has_more = listing.entries.len() == limit && listing.total > limit && limit < MAX_LIMIT;
    Ok(html! {
        main {
            form #filters role="search" data-live {
                input #query .large type="search" name="q" value=(query) autofocus autocomplete="off"
                    spellcheck="false" aria-label="Search"
                    placeholder="A question, some words, an error or an id";
                div.filters {
                    (render_filters(history, params))
                    (render_dropdown(params, "role", "All text", ROLE_OPTIONS.iter().copied()))
                    label.check {
                        input type="checkbox" name="subagents" checked[params.get("subagents").is_some()];
                        "Sub-agents"
                    }
                }
            }
            div #results {
                p.count role="status" {
                    (format_exact(listing.total)) @if listing.total == 1 { " session" } @else { " sessions" }
                    @if !listing.completion.is_empty() {
                        " for " (SafeText(query)) b { (SafeText(&listing.completion)) }
                    }
                    @if let Some(notice) = &listing.notice { " · " em { (SafeText(notice)) } }
                }
                (render_listing(history, &listing, PageTarget::Server))
                @if listing.entries.is_empty() { (render_empty_message(history)) }
                @if has_more {
                    button.more form="filters" name="limit" value=(SHOW_MORE_FACTOR * limit) { "Show more" }
                }
            }
        }
    })
}

fn render_empty_message(history: &History) -> Markup {
    html! {
        p.empty {
            @if history.rows().next().is_none() {
                "Nothing is archived yet. " code { "deja sources" } " shows where deja looks."
            } @else {
                "No session matches. Try other words, or fewer filters."
            }
        }
    }
}

/// Renders a list of sessions. Search results keep their ranking, and other lists are grouped by
/// day.
pub fn render_listing(history: &History, listing: &SessionListing, target: PageTarget) -> Markup {
    let is_ranked = listing
        .entries
        .iter()
        .any(|entry| !entry.snippets.is_empty());
    let day_heading = |entry: &ListingEntry| {
        (!is_ranked).then(|| dates::format_local(entry.row.updated, "%A, %-d %B %Y"))
    };
    html! {
        @for entries in listing.entries.chunk_by(|a, b| day_heading(a) == day_heading(b)) {
            @if let Some(day) = day_heading(&entries[0]) { h2.day { (day) } }
            ol.sessions { @for entry in entries { (render_entry(history, entry, is_ranked, target)) } }
        }
    }
}

/// Renders one session with its details and snippets. Its title links to its best match.
fn render_entry(
    history: &History,
    entry: &ListingEntry,
    is_ranked: bool,
    target: PageTarget,
) -> Markup {
    let row = entry.row;
    let snippet_url = |snippet: &Snippet| urls::search_hit_url(entry, snippet.position);
    let title_url = entry
        .snippets
        .first()
        .map_or_else(|| urls::session_url(row), snippet_url);
    html! {
        li {
            a.title href=[(target == PageTarget::Server).then_some(title_url)] { (SafeText(&row.labelled_title())) }
            p.facts {
                span.project { (SafeText(history.project_name(row))) }
                span { (SafeText(agent_name(&row.key.agent))) }
                @if let Some(branch) = row.branches.last() { span { (SafeText(branch)) } }
                span { (pluralize(row.turn_count, row.turn_noun())) }
                @if row.kind == SessionKind::Fork { span { "fork" } }
                @if row.kind == SessionKind::Subagent && !row.is_memory_file() { span { "sub-agent" } }
                @match target {
                    PageTarget::Server if is_ranked => (render_age(row.updated)),
                    PageTarget::Server => time datetime=(row.updated) { (dates::format_local(row.updated, "%H:%M")) },
                    PageTarget::File => code { (SafeText(&history.short_id(row))) },
                }
            }
            @for snippet in &entry.snippets {
                a.snippet href=(snippet_url(snippet)) {
                    small { (SafeText(&view::snippet_label(row, snippet, " · "))) }
                    span { (render_snippet_text(snippet)) }
                }
            }
        }
    }
}

/// Renders a snippet with its matches in `<mark>` elements.
fn render_snippet_text(snippet: &Snippet) -> Markup {
    let Snippet {
        text, highlights, ..
    } = snippet;
    // Plain text starts at the beginning, and again after each match.
    let plain_starts = std::iter::once(0).chain(highlights.iter().map(|range| range.end));
    let tail_start = highlights.last().map_or(0, |range| range.end);
    html! {
        @for (plain_start, range) in plain_starts.zip(highlights) {
            (SafeText(&text[plain_start..range.start])) mark { (SafeText(&text[range.clone()])) }
        }
        (SafeText(&text[tail_start..]))
    }
}
