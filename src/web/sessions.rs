//! The page that lists and searches sessions.

use anyhow::Result;
use maud::{Markup, html};

use super::PageTarget;
use super::frame::{SafeText, render_age};
use super::link::{self, QueryParams};
use crate::history::History;
use crate::model::SessionKind;
use crate::search::Snippet;
use crate::util::dates;
use crate::util::text::pluralize;
use crate::view::stats::format_numbers::format_exact;
use crate::view::{self, ListingEntry, SessionListing, agent_name};

/// How many are shown at first, and the most that a page will hold.
const DEFAULT_LIMIT: usize = 30;
const MAX_LIMIT: usize = 7680;

const PERIOD_OPTIONS: &[(&str, &str)] = &[
    ("1d", "Last 24 hours"),
    ("7d", "Last 7 days"),
    ("30d", "Last 30 days"),
    ("1y", "Last year"),
];
const ROLE_OPTIONS: &[(&str, &str)] = &[
    ("user", "Prompts"),
    ("assistant", "Replies"),
    ("command", "Commands"),
    ("edit", "Edits"),
    ("tool", "Tool output"),
];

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
                    @if let Some(remark) = &listing.notice { " · " em { (SafeText(remark)) } }
                }
                (render_listing(history, &listing, PageTarget::Server))
                @if listing.entries.is_empty() { (render_empty_message(history)) }
                @if has_more {
                    button.more form="filters" name="limit" value=(4 * limit) { "Show more" }
                }
            }
        }
    })
}

/// The choices that narrow both the sessions and the statistics.
pub fn render_filters(history: &History, params: &QueryParams) -> Markup {
    let projects = history.projects();
    let projects = projects
        .values()
        .map(|group| (&*group[0].id.0, &*group[0].name));
    let mut projects: Vec<_> = projects.collect();
    projects.sort_by_cached_key(|(id, name)| (name.to_lowercase(), *id));
    let agents = view::distinct_values(history, |row| &row.key.agent);
    let machines = view::distinct_values(history, |row| &row.machine);
    html! {
        (render_dropdown(params, "project", "All projects", projects.into_iter()))
        (render_dropdown(params, "agent", "All agents", agents.iter().map(|id| (*id, agent_name(id)))))
        @if machines.len() > 1 {
            (render_dropdown(params, "machine", "All machines", machines.iter().map(|name| (*name, *name))))
        }
        (render_dropdown(params, "since", "Any time", PERIOD_OPTIONS.iter().copied()))
        // Only links from the statistics set these.
        @for name in ["until", "file"] {
            @if let Some(value) = params.get(name) {
                label.check {
                    input type="checkbox" name=(name) value=(value) checked;
                    (name) " " (SafeText(value))
                }
            }
        }
    }
}

fn render_dropdown<'a>(
    params: &'a QueryParams,
    name: &str,
    all: &str,
    options: impl Iterator<Item = (&'a str, &'a str)>,
) -> Markup {
    let (chosen, mut options) = (params.get(name), Vec::from_iter(options));
    let unlisted = chosen.filter(|chosen| options.iter().all(|(value, _)| value != chosen));
    options.extend(unlisted.map(|value| (value, value)));
    html! {
        select name=(name) aria-label=(name) {
            option value="" { (all) }
            @for (value, label) in options {
                option value=(value) selected[chosen == Some(value)] { (SafeText(label)) }
            }
        }
    }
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

/// Results stand by rank, and a plain list by day.
pub fn render_listing(history: &History, listing: &SessionListing, medium: PageTarget) -> Markup {
    let is_ranked = listing
        .entries
        .iter()
        .any(|entry| !entry.snippets.is_empty());
    let day = |entry: &ListingEntry| {
        (!is_ranked).then(|| dates::format_local(entry.row.updated, "%A, %-d %B %Y"))
    };
    html! {
        @for entries in listing.entries.chunk_by(|a, b| day(a) == day(b)) {
            @if let Some(day) = day(&entries[0]) { h2.day { (day) } }
            ol.sessions { @for entry in entries { (render_entry(history, entry, is_ranked, medium)) } }
        }
    }
}

fn render_entry(
    history: &History,
    entry: &ListingEntry,
    is_ranked: bool,
    medium: PageTarget,
) -> Markup {
    let row = entry.row;
    let address = |snippet: &Snippet| link::search_hit_url(entry, snippet.position.into());
    let best = entry
        .snippets
        .first()
        .map_or_else(|| link::session_url(row), address);
    html! {
        li {
            a.title href=[(medium == PageTarget::Server).then_some(best)] { (SafeText(&row.title)) }
            p.facts {
                span.project { (SafeText(history.project_name(row))) }
                span { (SafeText(agent_name(&row.key.agent))) }
                @if let Some(branch) = row.branches.last() { span { (SafeText(branch)) } }
                span { (pluralize(row.turns, "turn")) }
                @if row.kind == SessionKind::Fork { span { "fork" } }
                @if row.kind == SessionKind::Subagent { span { "sub-agent" } }
                @match medium {
                    PageTarget::Server if is_ranked => (render_age(row.updated)),
                    PageTarget::Server => time datetime=(row.updated) { (dates::format_local(row.updated, "%H:%M")) },
                    PageTarget::File => code { (SafeText(&history.short_id(row))) },
                }
            }
            @for snippet in &entry.snippets {
                a.snippet href=(address(snippet)) {
                    small { "turn " (snippet.position.turn + 1) " · " (SafeText(&view::snippet_speaker(snippet))) }
                    span { (render_snippet_text(snippet)) }
                }
            }
        }
    }
}

fn render_snippet_text(
    Snippet {
        text, highlights, ..
    }: &Snippet,
) -> Markup {
    let starts = || {
        [0].into_iter()
            .chain(highlights.iter().map(|found| found.end))
    };
    html! {
        @for (start, found) in starts().zip(highlights) {
            (SafeText(&text[start..found.start])) mark { (SafeText(&text[found.clone()])) }
        }
        (SafeText(&text[starts().last().unwrap_or(0)..]))
    }
}
