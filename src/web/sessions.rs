//! The page that lists and searches sessions.

use anyhow::Result;
use maud::{Markup, html};

use super::Medium;
use super::frame::{Text, age};
use super::link::{self, Params};
use crate::history::History;
use crate::model::Kind;
use crate::search::Snippet;
use crate::util::dates;
use crate::util::text::count;
use crate::view::stats::spell::exact;
use crate::view::{self, Entry, Listing, agent_name};

/// How many are shown at first, and the most that a page will hold.
const FIRST: usize = 30;
const MOST: usize = 7680;

const PERIODS: &[(&str, &str)] = &[
    ("1d", "Last 24 hours"),
    ("7d", "Last 7 days"),
    ("30d", "Last 30 days"),
    ("1y", "Last year"),
];
const ROLES: &[(&str, &str)] = &[
    ("user", "Prompts"),
    ("assistant", "Replies"),
    ("command", "Commands"),
    ("edit", "Edits"),
    ("tool", "Tool output"),
];

pub fn page(history: &History, params: &Params) -> Result<Markup> {
    let query = params.get("q").unwrap_or_default();
    let limit = params.number("limit").unwrap_or(FIRST).clamp(1, MOST);
    let listing = view::find(history, query, &params.filter(history), limit)?;
    let has_more = listing.entries.len() == limit && listing.total > limit && limit < MOST;
    Ok(html! {
        main {
            form #filters role="search" data-live {
                input #query .large type="search" name="q" value=(query) autofocus autocomplete="off"
                    spellcheck="false" aria-label="Search"
                    placeholder="A question, some words, an error or an id";
                div.filters {
                    (filters(history, params))
                    (choice(params, "role", "All text", ROLES.iter().copied()))
                    label.check {
                        input type="checkbox" name="subagents" checked[params.get("subagents").is_some()];
                        "Sub-agents"
                    }
                }
            }
            div #results {
                p.count role="status" {
                    (exact(listing.total)) @if listing.total == 1 { " session" } @else { " sessions" }
                    @if !listing.completion.is_empty() {
                        " for " (Text(query)) b { (Text(&listing.completion)) }
                    }
                    @if let Some(remark) = &listing.remark { " · " em { (Text(remark)) } }
                }
                (list(history, &listing, Medium::Server))
                @if listing.entries.is_empty() { (nothing(history)) }
                @if has_more {
                    button.more form="filters" name="limit" value=(4 * limit) { "Show more" }
                }
            }
        }
    })
}

/// The choices that narrow both the sessions and the statistics.
pub fn filters(history: &History, params: &Params) -> Markup {
    let projects = history.projects();
    let projects = projects
        .values()
        .map(|group| (&*group[0].id.0, &*group[0].name));
    let mut projects: Vec<_> = projects.collect();
    projects.sort_by_cached_key(|(id, name)| (name.to_lowercase(), *id));
    let agents = view::distinct(history, |row| &row.key.harness);
    let machines = view::distinct(history, |row| &row.machine);
    html! {
        (choice(params, "project", "All projects", projects.into_iter()))
        (choice(params, "agent", "All agents", agents.iter().map(|id| (*id, agent_name(id)))))
        @if machines.len() > 1 {
            (choice(params, "machine", "All machines", machines.iter().map(|name| (*name, *name))))
        }
        (choice(params, "since", "Any time", PERIODS.iter().copied()))
        // Only links from the statistics set these.
        @for name in ["until", "file"] {
            @if let Some(value) = params.get(name) {
                label.check {
                    input type="checkbox" name=(name) value=(value) checked;
                    (name) " " (Text(value))
                }
            }
        }
    }
}

fn choice<'a>(
    params: &'a Params,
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
                option value=(value) selected[chosen == Some(value)] { (Text(label)) }
            }
        }
    }
}

fn nothing(history: &History) -> Markup {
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
pub fn list(history: &History, listing: &Listing, medium: Medium) -> Markup {
    let is_ranked = listing
        .entries
        .iter()
        .any(|entry| !entry.snippets.is_empty());
    let day =
        |entry: &Entry| (!is_ranked).then(|| dates::format(entry.row.updated, "%A, %-d %B %Y"));
    html! {
        @for entries in listing.entries.chunk_by(|a, b| day(a) == day(b)) {
            @if let Some(day) = day(&entries[0]) { h2.day { (day) } }
            ol.sessions { @for entry in entries { (item(history, entry, is_ranked, medium)) } }
        }
    }
}

fn item(history: &History, entry: &Entry, is_ranked: bool, medium: Medium) -> Markup {
    let row = entry.row;
    let address = |snippet: &Snippet| link::found(entry, snippet.passage.into());
    let best = entry
        .snippets
        .first()
        .map_or_else(|| link::session(row), address);
    html! {
        li {
            a.title href=[(medium == Medium::Server).then_some(best)] { (Text(&row.title)) }
            p.facts {
                span.project { (Text(history.project_name(row))) }
                span { (Text(agent_name(&row.key.harness))) }
                @if let Some(branch) = row.branches.last() { span { (Text(branch)) } }
                span { (count(row.turns, "turn")) }
                @if row.kind == Kind::Fork { span { "fork" } }
                @if row.kind == Kind::Subagent { span { "sub-agent" } }
                @match medium {
                    Medium::Server if is_ranked => (age(row.updated)),
                    Medium::Server => time datetime=(row.updated) { (dates::format(row.updated, "%H:%M")) },
                    Medium::File => code { (Text(&history.short_id(row))) },
                }
            }
            @for snippet in &entry.snippets {
                a.snippet href=(address(snippet)) {
                    small { "turn " (snippet.passage.turn + 1) " · " (Text(&view::speaker(snippet))) }
                    span { (marked(snippet)) }
                }
            }
        }
    }
}

fn marked(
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
            (Text(&text[start..found.start])) mark { (Text(&text[found.clone()])) }
        }
        (Text(&text[starts().last().unwrap_or(0)..]))
    }
}
