//! Draws the activity calendar as SVG, for the statistics page and for the card.

use jiff::civil::Date;
use maud::{Markup, html};

use crate::view::stats::format_numbers::format_count;
use crate::view::stats::{ActivityCalendar, Stats};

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

/// Renders the calendar as an image in a page. `day_url` gives the link of an active day.
pub fn render_calendar_image(stats: &Stats, day_url: &dyn Fn(Date) -> Option<String>) -> Markup {
    html! {
        svg viewBox={ "0 0 " (CALENDAR_WIDTH) " " (CALENDAR_HEIGHT) } role="img" aria-label="Messages on each day" {
            (render_calendar(stats, day_url))
        }
    }
}

/// Renders the activity heat map as SVG shapes. Active days take the fill colour of the enclosing
/// element.
fn render_calendar(stats: &Stats, day_url: &dyn Fn(Date) -> Option<String>) -> Markup {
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
                @let square = html! {
                    rect x=(LEFT_MARGIN + column * CELL_SIZE) y=(TOP_MARGIN + row * CELL_SIZE) width="11" height="11" rx="2.5"
                        fill=[(day.level == 0).then_some("#858591")]
                        opacity=(LEVEL_OPACITY[day.level]) {
                        title { (day.date) ": " (format_count(day.messages, "message")) }
                    }
                };
                @if let Some(url) = day_url(day.date).filter(|_| day.messages > 0) {
                    a href=(url) tabindex="-1" { (square) }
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
            g transform="translate(20 54)" fill="#a892f5" { (render_calendar(stats, &|_| None)) }
        }
    };
    card.into_string()
}
