//! Renders the statistics as a web page, and as an SVG card.

use anyhow::Result;
use maud::{Markup, html};

use super::document::{PageTarget, SafeText};
use super::filters::render_filters;
use super::urls::{self, QueryParams};
use crate::history::History;
use crate::util::progress::SilentProgress;
use crate::util::text::pluralize;
use crate::view::stats::format_numbers::{format_compact, format_exact, format_token_columns};
use crate::view::stats::{self, ActivityCalendar, BreakdownRow, Stats};

const MAX_TABLE_ROWS: usize = 12;
const CALENDAR_WEEKS: usize = 53;
/// The side of a day's square in the calendar, including its gap, in SVG units.
const CELL_SIZE: usize = 14;
/// The space for the names of the weekdays.
const LEFT_MARGIN: usize = 28;
/// The space for the names of the months.
const TOP_MARGIN: usize = 16;
const CALENDAR_WIDTH: usize = LEFT_MARGIN + CALENDAR_WEEKS * CELL_SIZE;
const CALENDAR_HEIGHT: usize = TOP_MARGIN + 7 * CELL_SIZE;
/// The opacity of a day's square, for each level of activity.
const LEVEL_OPACITY: [&str; 5] = [".14", ".3", ".5", ".75", "1"];

/// Renders the served page: the filters, and the report on the sessions that pass them.
pub fn render_stats_page(history: &History, params: &QueryParams) -> Result<Markup> {
    let stats = stats::collect_stats(history, &params.filter(history), &SilentProgress)?;
    Ok(html! {
        main.wide {
            form #filters .heading data-live {
                h1 { "Statistics" }
                div.filters { (render_filters(history, params)) }
            }
            div #results { (render_report(&stats, PageTarget::Server)) }
        }
    })
}

/// Renders the totals, the calendar, the tables and the summaries.
pub fn render_report(stats: &Stats, target: PageTarget) -> Markup {
    let tiles = [
        (format_exact(stats.total_sessions), "sessions"),
        (format_exact(stats.total_messages), "messages"),
        (format_compact(stats.tokens.output), "tokens written"),
        (stats.cost.headline(), "at API prices"),
        (format_exact(stats.daily.len()), "active days"),
        (format_exact(stats.archive_only), "only in the archive"),
    ];
    let notes = [
        ("Cost", stats.cost.caveats().join(" ")),
        ("Archive", stats.archive_summary()),
        ("Recall", stats.recall.summary()),
        ("Redacted", stats.redactions.summary()),
    ];
    html! {
        div.tiles { @for (figure, label) in tiles { p.card { b { (figure) } (label) } } }
        @if let Some(busiest) = &stats.busiest_day {
            section.card.calendar {
                h2 { "Activity" small { "most messages on " (busiest.date) ": " (format_exact(busiest.messages)) } }
                svg viewBox={ "0 0 " (CALENDAR_WIDTH) " " (CALENDAR_HEIGHT) } role="img" aria-label="Messages on each day" {
                    (render_calendar(stats, target))
                }
            }
        }
        div.tables {
            @for (heading, rows) in stats.breakdowns() {
                @if !rows.is_empty() { (render_breakdown(heading, &rows)) }
            }
        }
        @if !stats.top_files.is_empty() { (render_top_files(stats, target)) }
        div.notes { @for (topic, summary) in notes { section.card { h2 { (topic) } p { (SafeText(&summary)) } } } }
    }
}

/// Renders a table of usage by agent, model, project or month.
fn render_breakdown(heading: &str, rows: &[&BreakdownRow]) -> Markup {
    let bar_max = rows.iter().map(|row| row.usage.sessions).max().unwrap_or(0);
    html! {
        section.card {
            table {
                tr { th { (heading) } th colspan="2" { "Sessions" } th { "Tokens in" } th { "Out" } th { "Cached" } }
                @for row in rows.iter().take(MAX_TABLE_ROWS) {
                    tr {
                        td title=(SafeText(row.label())) { (SafeText(row.label())) }
                        td { progress value=(row.usage.sessions) max=(bar_max.max(1)) aria-hidden="true" {} }
                        td { (format_exact(row.usage.sessions)) }
                        @for figure in format_token_columns(row.usage.tokens) { td { (figure) } }
                    }
                }
            }
            @if rows.len() > MAX_TABLE_ROWS { p.note { "and " (rows.len() - MAX_TABLE_ROWS) " more" } }
        }
    }
}

/// Renders the table of the most edited files. There must be at least one.
fn render_top_files(stats: &Stats, target: PageTarget) -> Markup {
    let bar_max = stats.top_files[0].edits;
    html! {
        section.card {
            table {
                tr { th { "Most edited" } th colspan="3" { "Edits" } th { "Sessions" } }
                @for file in stats.top_files.iter().take(MAX_TABLE_ROWS) {
                    @let file_filter = [("project", &*file.project), ("file", &*file.path)];
                    tr {
                        td {
                            a href=[(target == PageTarget::Server).then(|| urls::url_with_query("./", &file_filter))] {
                                code { (SafeText(&file.path)) }
                            }
                        }
                        td { small { (SafeText(&file.project)) } }
                        td { progress value=(file.edits) max=(bar_max) aria-hidden="true" {} }
                        td { (format_exact(file.edits)) }
                        td { (format_exact(file.sessions)) }
                    }
                }
            }
        }
    }
}

/// Renders the activity heat map as SVG shapes. Active days take the fill colour of the enclosing
/// element.
fn render_calendar(stats: &Stats, target: PageTarget) -> Markup {
    let weeks = ActivityCalendar::new(&stats.daily, CALENDAR_WEEKS)
        .map_or_else(Vec::new, |calendar| calendar.weeks);
    html! {
        g fill="#858591" font-size="9" {
            @for (row, name) in [(0, "Mon"), (2, "Wed"), (4, "Fri")] {
                text x="0" y=(TOP_MARGIN + row * CELL_SIZE + 9) { (name) }
            }
            @for (column, week) in weeks.iter().enumerate().take(CALENDAR_WEEKS - 1) {
                @if let Some(month) = &week.month_label { text x=(LEFT_MARGIN + column * CELL_SIZE) y="9" { (month) } }
            }
        }
        @for (column, week) in weeks.iter().enumerate() {
            @for (row, day) in week.days.iter().enumerate() {
                @let date = day.date.to_string();
                @let square = html! {
                    rect x=(LEFT_MARGIN + column * CELL_SIZE) y=(TOP_MARGIN + row * CELL_SIZE) width="11" height="11" rx="2.5"
                        fill=[(day.level == 0).then_some("#858591")]
                        opacity=(LEVEL_OPACITY[day.level]) {
                        title { (date) ": " (pluralize(day.messages, "message")) }
                    }
                };
                @if target == PageTarget::Server && day.messages > 0 {
                    a href=(urls::url_with_query("./", &[("since", &date), ("until", &date)])) tabindex="-1" { (square) }
                } @else {
                    (square)
                }
            }
        }
    }
}

/// Renders the totals and the calendar as an SVG image. It names no project, so it can go on a
/// public page.
pub fn stats_card(stats: &Stats) -> String {
    let (width, height) = (CALENDAR_WIDTH + 40, CALENDAR_HEIGHT + 72);
    let card = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) font-family="sans-serif" {
            rect width=(width) height=(height) rx="12" fill="#17171c" {}
            text x="20" y="33" font-size="15" font-weight="600" fill="#ececf1" { (stats.headline()) }
            text x=(width - 22) y="33" font-size="15" text-anchor="end" fill="#a892f5" { "deja" }
            g transform="translate(20 54)" fill="#a892f5" { (render_calendar(stats, PageTarget::File)) }
        }
    };
    card.into_string()
}
