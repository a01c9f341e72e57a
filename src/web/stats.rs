//! The statistics as a page, and as a picture.

use anyhow::Result;
use maud::{Markup, html};

use super::frame::Text;
use super::link::{self, Params};
use super::{Medium, sessions};
use crate::history::History;
use crate::util::progress::Silent;
use crate::util::text::count;
use crate::view::stats::spell::{exact, rough, tokens};
use crate::view::stats::{self, Calendar, Share, Stats};

const ROWS: usize = 12;
const WEEKS: usize = 53;
/// A day's square with its gap, and the room for labels to the left and above.
const CELL: usize = 14;
const LEFT: usize = 28;
const TOP: usize = 16;
const WIDTH: usize = LEFT + WEEKS * CELL;
const HEIGHT: usize = TOP + 7 * CELL;

pub fn page(history: &History, params: &Params) -> Result<Markup> {
    let stats = stats::gather(history, &params.filter(history), &Silent)?;
    Ok(html! {
        main.wide {
            form #filters .heading data-live {
                h1 { "Statistics" }
                div.filters { (sessions::filters(history, params)) }
            }
            div #results { (report(&stats, Medium::Server)) }
        }
    })
}

pub fn report(stats: &Stats, medium: Medium) -> Markup {
    let tiles = [
        (exact(stats.total_sessions), "sessions"),
        (exact(stats.total_messages), "messages"),
        (rough(stats.tokens.output), "tokens written"),
        (exact(stats.daily.len()), "active days"),
        (exact(stats.archive_only), "only in the archive"),
    ];
    let notes = [
        ("Archive", stats.archive_in_words()),
        ("Recall", stats.recall.in_words()),
        ("Redacted", stats.redactions.in_words()),
    ];
    html! {
        div.tiles { @for (figure, what) in tiles { p.card { b { (figure) } (what) } } }
        @if let Some(busiest) = &stats.busiest_day {
            section.card.calendar {
                h2 { "Activity" small { "most messages on " (busiest.date) ": " (exact(busiest.messages)) } }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label="Messages on each day" {
                    (calendar(stats, medium))
                }
            }
        }
        div.tables {
            @for (heading, shares) in stats.breakdowns() {
                @if !shares.is_empty() { (breakdown(heading, &shares)) }
            }
        }
        @if !stats.top_files.is_empty() { (files(stats, medium)) }
        div.notes { @for (topic, words) in notes { section.card { h2 { (topic) } p { (Text(&words)) } } } }
    }
}

fn breakdown(heading: &str, shares: &[&Share]) -> Markup {
    let most = shares.iter().map(|s| s.usage.sessions).max().unwrap_or(0);
    html! {
        section.card {
            table {
                tr { th { (heading) } th colspan="2" { "Sessions" } th { "Tokens in" } th { "Out" } th { "Cached" } }
                @for share in shares.iter().take(ROWS) {
                    tr {
                        td title=(Text(share.label())) { (Text(share.label())) }
                        td { progress value=(share.usage.sessions) max=(most.max(1)) aria-hidden="true" {} }
                        td { (exact(share.usage.sessions)) }
                        @for figure in tokens(share.usage.tokens) { td { (figure) } }
                    }
                }
            }
            @if shares.len() > ROWS { p.note { "and " (shares.len() - ROWS) " more" } }
        }
    }
}

fn files(stats: &Stats, medium: Medium) -> Markup {
    let most = stats.top_files[0].edits;
    html! {
        section.card {
            table {
                tr { th { "Most edited" } th colspan="3" { "Edits" } th { "Sessions" } }
                @for file in stats.top_files.iter().take(ROWS) {
                    @let only = [("project", &*file.project), ("file", &*file.path)];
                    tr {
                        td {
                            a href=[(medium == Medium::Server).then(|| link::to("./", &only))] {
                                code { (Text(&file.path)) }
                            }
                        }
                        td { small { (Text(&file.project)) } }
                        td { progress value=(file.edits) max=(most) aria-hidden="true" {} }
                        td { (exact(file.edits)) }
                        td { (exact(file.sessions)) }
                    }
                }
            }
        }
    }
}

/// Its colours are those of the SVG element around it.
fn calendar(stats: &Stats, medium: Medium) -> Markup {
    let weeks = Calendar::new(&stats.daily, WEEKS).map_or_else(Vec::new, |c| c.weeks);
    html! {
        g fill="#858591" font-size="9" {
            @for (row, name) in [(0, "Mon"), (2, "Wed"), (4, "Fri")] {
                text x="0" y=(TOP + row * CELL + 9) { (name) }
            }
            @for (column, week) in weeks.iter().enumerate().take(WEEKS - 1) {
                @if let Some(month) = &week.month { text x=(LEFT + column * CELL) y="9" { (month) } }
            }
        }
        @for (column, week) in weeks.iter().enumerate() {
            @for (row, day) in week.days.iter().enumerate() {
                @let date = day.date.to_string();
                @let square = html! {
                    rect x=(LEFT + column * CELL) y=(TOP + row * CELL) width="11" height="11" rx="2.5"
                        fill=[(day.level == 0).then_some("#858591")]
                        opacity=([".14", ".3", ".5", ".75", "1"][day.level]) {
                        title { (date) ": " (count(day.messages, "message")) }
                    }
                };
                @if medium == Medium::Server && day.messages > 0 {
                    a href=(link::to("./", &[("since", &date), ("until", &date)])) tabindex="-1" { (square) }
                } @else {
                    (square)
                }
            }
        }
    }
}

/// The totals and the calendar. It names no project, so it can go on a public page.
pub fn card(stats: &Stats) -> String {
    let (width, height) = (WIDTH + 40, HEIGHT + 72);
    let card = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) font-family="sans-serif" {
            rect width=(width) height=(height) rx="12" fill="#17171c" {}
            text x="20" y="33" font-size="15" font-weight="600" fill="#ececf1" { (stats.headline()) }
            text x=(width - 22) y="33" font-size="15" text-anchor="end" fill="#a892f5" { "deja" }
            g transform="translate(20 54)" fill="#a892f5" { (calendar(stats, Medium::File)) }
        }
    };
    card.into_string()
}
