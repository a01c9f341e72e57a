//! The statistics as a page, and as a picture.

use anyhow::Result;
use maud::{Markup, html};

use super::frame::SafeText;
use super::link::{self, QueryParams};
use super::{PageTarget, sessions};
use crate::history::History;
use crate::util::progress::SilentProgress;
use crate::util::text::pluralize;
use crate::view::stats::format_numbers::{format_compact, format_exact, format_token_columns};
use crate::view::stats::{self, ActivityCalendar, BreakdownRow, Stats};

const MAX_TABLE_ROWS: usize = 12;
const CALENDAR_WEEKS: usize = 53;
/// A day's square with its gap, and the room for labels to the left and above.
const CELL_SIZE: usize = 14;
const LEFT_MARGIN: usize = 28;
const TOP_MARGIN: usize = 16;
const CALENDAR_WIDTH: usize = LEFT_MARGIN + CALENDAR_WEEKS * CELL_SIZE;
const CALENDAR_HEIGHT: usize = TOP_MARGIN + 7 * CELL_SIZE;

pub fn render_stats_page(history: &History, params: &QueryParams) -> Result<Markup> {
    let stats = stats::collect_stats(history, &params.filter(history), &SilentProgress)?;
    Ok(html! {
        main.wide {
            form #filters .heading data-live {
                h1 { "Statistics" }
                div.filters { (sessions::render_filters(history, params)) }
            }
            div #results { (render_report(&stats, PageTarget::Server)) }
        }
    })
}

pub fn render_report(stats: &Stats, medium: PageTarget) -> Markup {
    let tiles = [
        (format_exact(stats.total_sessions), "sessions"),
        (format_exact(stats.total_messages), "messages"),
        (format_compact(stats.tokens.output), "tokens written"),
        (format_exact(stats.daily.len()), "active days"),
        (format_exact(stats.archive_only), "only in the archive"),
    ];
    let notes = [
        ("Archive", stats.archive_summary()),
        ("Recall", stats.recall.summary()),
        ("Redacted", stats.redactions.summary()),
    ];
    html! {
        div.tiles { @for (figure, what) in tiles { p.card { b { (figure) } (what) } } }
        @if let Some(busiest) = &stats.busiest_day {
            section.card.calendar {
                h2 { "Activity" small { "most messages on " (busiest.date) ": " (format_exact(busiest.messages)) } }
                svg viewBox={ "0 0 " (CALENDAR_WIDTH) " " (CALENDAR_HEIGHT) } role="img" aria-label="Messages on each day" {
                    (render_calendar(stats, medium))
                }
            }
        }
        div.tables {
            @for (heading, shares) in stats.breakdowns() {
                @if !shares.is_empty() { (render_breakdown(heading, &shares)) }
            }
        }
        @if !stats.top_files.is_empty() { (render_top_files(stats, medium)) }
        div.notes { @for (topic, words) in notes { section.card { h2 { (topic) } p { (SafeText(&words)) } } } }
    }
}

fn render_breakdown(heading: &str, shares: &[&BreakdownRow]) -> Markup {
    let most = shares.iter().map(|s| s.usage.sessions).max().unwrap_or(0);
    html! {
        section.card {
            table {
                tr { th { (heading) } th colspan="2" { "Sessions" } th { "Tokens in" } th { "Out" } th { "Cached" } }
                @for share in shares.iter().take(MAX_TABLE_ROWS) {
                    tr {
                        td title=(SafeText(share.label())) { (SafeText(share.label())) }
                        td { progress value=(share.usage.sessions) max=(most.max(1)) aria-hidden="true" {} }
                        td { (format_exact(share.usage.sessions)) }
                        @for figure in format_token_columns(share.usage.tokens) { td { (figure) } }
                    }
                }
            }
            @if shares.len() > MAX_TABLE_ROWS { p.note { "and " (shares.len() - MAX_TABLE_ROWS) " more" } }
        }
    }
}

fn render_top_files(stats: &Stats, medium: PageTarget) -> Markup {
    let most = stats.top_files[0].edits;
    html! {
        section.card {
            table {
                tr { th { "Most edited" } th colspan="3" { "Edits" } th { "Sessions" } }
                @for file in stats.top_files.iter().take(MAX_TABLE_ROWS) {
                    @let only = [("project", &*file.project), ("file", &*file.path)];
                    tr {
                        td {
                            a href=[(medium == PageTarget::Server).then(|| link::url_with_query("./", &only))] {
                                code { (SafeText(&file.path)) }
                            }
                        }
                        td { small { (SafeText(&file.project)) } }
                        td { progress value=(file.edits) max=(most) aria-hidden="true" {} }
                        td { (format_exact(file.edits)) }
                        td { (format_exact(file.sessions)) }
                    }
                }
            }
        }
    }
}

/// Its colours are those of the SVG element around it.
fn render_calendar(stats: &Stats, medium: PageTarget) -> Markup {
    let weeks =
        ActivityCalendar::new(&stats.daily, CALENDAR_WEEKS).map_or_else(Vec::new, |c| c.weeks);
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
                        opacity=([".14", ".3", ".5", ".75", "1"][day.level]) {
                        title { (date) ": " (pluralize(day.messages, "message")) }
                    }
                };
                @if medium == PageTarget::Server && day.messages > 0 {
                    a href=(link::url_with_query("./", &[("since", &date), ("until", &date)])) tabindex="-1" { (square) }
                } @else {
                    (square)
                }
            }
        }
    }
}

/// The totals and the calendar. It names no project, so it can go on a public page.
pub fn card(stats: &Stats) -> String {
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
