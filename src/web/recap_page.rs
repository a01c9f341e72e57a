//! The first page: what was done in a period, by project and branch.

use anyhow::Result;
use maud::{Markup, html};

use super::document::{SafeText, render_age, render_tile};
use super::filters::{self, FilterForm};
use super::labels::render_badges;
use super::search_page::render_empty_message;
use super::urls::{self, QueryParams};
use crate::activity::{Recap, SessionWork, Task};
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::recall::describe_open_item;
use crate::util::dates;
use crate::util::text::ellipsize;
use crate::view::agent_name;
use crate::view::stats::format_numbers::format_count;

const FORM: FilterForm = FilterForm {
    title: "Recap",
    path: "recap",
    default_period: "Latest week",
};

/// A longer period shows only this many sessions, since a page of thousands helps nobody.
const MAX_SESSIONS: usize = 500;
const OPEN_ITEM_BYTES: usize = 220;

/// Renders the filters, and the recap of the sessions that pass them.
pub fn render_recap_page(history: &History, params: &QueryParams) -> Result<Markup> {
    let results = match filters::read_filter(history, params) {
        Ok(filter) => render_latest_recap(history, filter)?,
        Err(problem) => filters::render_problem(&problem),
    };
    Ok(html! { main { (filters::render_filtered_page(history, params, &FORM, results)) } })
}

/// Renders the chosen period. Without one, it goes back to the last week in which there was work.
fn render_latest_recap(history: &History, mut filter: SessionFilter) -> Result<Markup> {
    let mut recap = Recap::read(history, &filter)?;
    let mut is_earlier_week = false;
    if recap.projects.is_empty() && filter.since.is_none() && filter.until.is_none() {
        let is_earlier_work =
            |row: &&SessionRow| row.note_state.is_none() && row.updated < recap.period.since;
        if let Some(latest) = history.list(&filter)?.into_iter().find(is_earlier_work) {
            filter.until = dates::parse_until(&dates::format_date(latest.updated)).ok();
            recap = Recap::read(history, &filter)?;
            is_earlier_week = true;
        }
    }
    Ok(html! {
        p.count role="status" {
            (recap.period.to_string())
            @if is_earlier_week { " · " em { "Nothing happened in the last 7 days" } }
        }
        @if recap.projects.is_empty() {
            (render_empty_message(history, "No work was done in this period. Try a longer one, or fewer filters."))
        } @else {
            (render_recap(&recap))
        }
    })
}

fn render_recap(recap: &Recap) -> Markup {
    let totals = &recap.totals;
    let mut room = MAX_SESSIONS;
    let mut groups = Vec::new();
    for project in &recap.projects {
        for branch in &project.branches {
            let latest_first = branch.sessions.iter().rev();
            let shown = Vec::from_iter(latest_first.take(room));
            room -= shown.len();
            groups.extend((!shown.is_empty()).then(|| {
                html! {
                    h2.day {
                        span.project { (SafeText(project.name)) }
                        @if let Some(name) = branch.name { " · " (SafeText(name)) }
                    }
                    ol.recap { @for work in shown { (render_work(work)) } }
                }
            }));
        }
    }
    html! {
        div.tiles {
            (render_tile(totals.sessions, "session", "", None))
            (render_tile(totals.commits, "commit", "", None))
            (render_tile(totals.files, "file", " changed", None))
            (render_tile(totals.open, "open item", "", None))
        }
        @for group in groups { (group) }
        @if totals.sessions > MAX_SESSIONS {
            p.empty {
                "This leaves out " (format_count(totals.sessions - MAX_SESSIONS, "session"))
                ". Choose a project or a shorter period."
            }
        }
    }
}

/// Renders a session's first request and its open items. The rest of its work is folded.
fn render_work(work: &SessionWork) -> Markup {
    let row = work.session.row;
    let Some((first, later)) = work.tasks.split_first() else {
        return html! {};
    };
    let counts = [
        (later.len(), "more request"),
        (work.commits.len(), "commit"),
        (work.files.len(), "file"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = Vec::from_iter(counts.map(|(count, noun)| format_count(count, noun)));
    html! {
        li {
            a.title href=(task_url(row, first)) { (SafeText(&first.asked)) }
            p.facts {
                (render_badges(row))
                span.fact { (SafeText(agent_name(&row.key.agent))) }
                @if first.is_continued { span.fact { "continued" } }
                (render_age(work.last_active))
            }
            @if let Some(outcome) = &first.outcome { p.outcome { (render_with_code(outcome)) } }
            @for item in &work.open {
                a.open href=(urls::turn_url(row, item.turn)) {
                    span.badge { "open" }
                    span { (SafeText(&ellipsize(&describe_open_item(item), OPEN_ITEM_BYTES))) }
                }
            }
            @if !counts.is_empty() {
                details {
                    summary { (counts.join(", ")) }
                    @for task in later {
                        a.task href=(task_url(row, task)) { (SafeText(&task.asked)) }
                        @if let Some(outcome) = &task.outcome { p.outcome { (render_with_code(outcome)) } }
                    }
                    ul { @for commit in &work.commits { li { code { (SafeText(&commit.id)) } " " (SafeText(&commit.subject)) } } }
                    ul { @for file in &work.files { li { code { (SafeText(file)) } } } }
                }
            }
        }
    }
}

/// Renders a line of a reply, with what stands between backticks as code.
fn render_with_code(line: &str) -> Markup {
    let is_balanced = line.matches('`').count().is_multiple_of(2);
    html! {
        @if is_balanced {
            @for (index, piece) in line.split('`').enumerate() {
                @if index.is_multiple_of(2) { (SafeText(piece)) } @else { code { (SafeText(piece)) } }
            }
        } @else {
            (SafeText(line))
        }
    }
}

fn task_url(row: &SessionRow, task: &Task) -> String {
    // A subagent's task, which stands in if its parent did nothing, has a turn of that subagent.
    match (2..=row.turn_count).contains(&task.turn) {
        true => urls::turn_url(row, task.turn),
        false => urls::session_url(row),
    }
}
