//! The page that lists and searches sessions.

use anyhow::Result;
use maud::{Markup, html};

use super::document::{PageTarget, SafeText, render_age};
use super::filters::{self, render_chip, render_dropdown, render_filters};
use super::labels::render_badges;
use super::urls::{self, QueryParams};
use crate::history::{History, SessionFilter};
use crate::model::SessionKind;
use crate::search::Snippet;
use crate::util::dates;
use crate::util::text::pluralize;
use crate::view::stats::Figure;
use crate::view::stats::format_numbers::format_count;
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

/// Renders the search form and its results. As the user types, `search.js` fetches this page again
/// and swaps in its `#results` element.
pub fn render_search_page(history: &History, params: &QueryParams) -> Result<Markup> {
    let figure_text = params.get("figure");
    let figure = figure_text.and_then(Figure::parse);
    let results = match (filters::read_filter(history, params), &figure) {
        (Err(problem), _) => filters::render_problem(&problem),
        (_, None) if figure_text.is_some() => {
            filters::render_problem("The statistics have no such figure. Turn that filter off.")
        }
        (Ok(filter), None) => render_results(history, params, &filter)?,
        (Ok(filter), Some(figure)) => {
            let counted = SessionFilter {
                keys: Some(figure.sessions(history, &filter)?),
                include_subagents: true,
                ..filter
            };
            render_results(history, params, &counted)?
        }
    };
    Ok(html! {
        main {
            form #filters action="sessions" role="search" autocomplete="off" data-live {
                input #query .large type="search" name="q" value=[params.get("q")] spellcheck="false"
                    aria-label="Search" placeholder="A question, some words, an error or an id";
                div.filters {
                    (render_filters(history, params, "Any time"))
                    (render_dropdown(params, "role", "All text", ROLE_OPTIONS.iter().copied()))
                    label.check {
                        input type="checkbox" name="subagents" checked[params.get("subagents").is_some()];
                        "Sub-agents"
                    }
                    @if let Some(text) = figure_text {
                        (render_chip("figure", text, &figure.as_ref().map_or(text.to_owned(), Figure::describe)))
                    }
                }
            }
            div #results { (results) }
        }
    })
}

fn render_results(
    history: &History,
    params: &QueryParams,
    filter: &SessionFilter,
) -> Result<Markup> {
    let query = params.get("q").unwrap_or_default();
    let limit = params
        .number("limit")
        .unwrap_or(DEFAULT_LIMIT)
        .clamp(1, MAX_LIMIT);
    let listing = view::find_sessions(history, query, filter, limit)?;
    let has_more = listing.entries.len() == limit && listing.total > limit && limit < MAX_LIMIT;
    Ok(html! {
        p.count role="status" {
            (format_count(listing.total, "session"))
            @if !listing.completion.is_empty() {
                " for " (SafeText(query)) b { (SafeText(&listing.completion)) }
            }
            @if let Some(notice) = &listing.notice { " · " em { (SafeText(notice)) } }
        }
        (render_listing(history, &listing, PageTarget::Server))
        @if listing.entries.is_empty() {
            (render_empty_message(history, "No session matches. Try other words, or fewer filters."))
        }
        @if has_more {
            button.more form="filters" name="limit" value=(SHOW_MORE_FACTOR * limit) { "Show more" }
        }
    })
}

/// Renders `advice` in place of results, unless there is no history at all.
pub fn render_empty_message(history: &History, advice: &str) -> Markup {
    html! {
        p.empty {
            @if history.rows().next().is_none() {
                "Nothing is archived yet. " code { "deja sources" } " shows where deja looks."
            } @else {
                (advice)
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
            a.title href=[(target == PageTarget::Server).then_some(title_url)] { (SafeText(&row.title)) }
            p.facts {
                (render_badges(row))
                span.fact.project { (SafeText(history.project_name(row))) }
                span.fact { (SafeText(agent_name(&row.key.agent))) }
                @if let Some(branch) = row.branches.last() { span.fact { (SafeText(branch)) } }
                span.fact { (pluralize(row.turn_count, row.turn_noun())) }
                @if row.kind == SessionKind::Fork { span.fact { "fork" } }
                @if row.kind == SessionKind::Subagent && !row.is_memory_file() { span.fact { "sub-agent" } }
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
