//! Finds the date or period that a query names, such as "in May 2023" or "last week".

use std::ops::Range;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use crate::util::text::truncate_bytes;

/// Only this much of the start of a query is searched for a period.
const MAX_SCANNED_BYTES: usize = 500;
const ISO_DATE_LENGTH: usize = "2026-01-23".len();

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Returns the first period that the text names, as whole days in the local time zone. `now` is
/// called only if needed, because loading the time zone is slow.
pub fn find_period(text: &str, now: impl Fn() -> ZonedDateTime) -> Option<Range<Timestamp>> {
    let text = truncate_bytes(text, MAX_SCANNED_BYTES).to_lowercase();
    let words: Vec<&str> = text
        .split(|c: char| !c.is_alphanumeric() && c != '-')
        .filter(|word| !word.is_empty())
        .collect();
    let today = || now().date();
    let days = (0..words.len()).find_map(|position| {
        let (before, after) = (&words[..position], &words[position + 1..]);
        parse_calendar_period(before, words[position], after, &today)
            .or_else(|| parse_relative_period(&words[position..], &today))
    })?;
    let zone = now().time_zone().clone();
    let midnight = |day: Date| Some(day.to_zoned_datetime(zone.clone()).ok()?.timestamp());
    Some(midnight(days.start)?..midnight(days.end)?)
}

/// Reads `word` as an ISO date, as a year, or as a month with an optional day and year around it.
fn parse_calendar_period(
    before: &[&str],
    word: &str,
    after: &[&str],
    today: &impl Fn() -> Date,
) -> Option<Range<Date>> {
    if word.len() == ISO_DATE_LENGTH
        && let Ok(day) = word.parse::<Date>()
    {
        return Some(day..day.tomorrow().ok()?);
    }
    let follows_time_word = matches!(
        before.last(),
        Some(&("in" | "during" | "last" | "of" | "since"))
    );
    if follows_time_word && let Some(year) = parse_year(word) {
        return Some(Date::new(year, 1, 1).ok()?..Date::new(year + 1, 1, 1).ok()?);
    }

    let month = parse_month(word)?;
    let day_after = after.first().and_then(|word| parse_day(word));
    let day_before = || parse_day(before.iter().rev().find(|word| **word != "of")?);
    let day = day_after.or_else(day_before);
    let year_word = after.get(usize::from(day_after.is_some()));
    let year = year_word.and_then(|word| parse_year(word));
    // By themselves, "may" and "march" are more likely to be verbs.
    if day.is_none() && year.is_none() && !follows_time_word {
        return None;
    }
    // Without a year, the most recent month of that name is meant.
    let year = year.unwrap_or_else(|| today().year() - i16::from(month > today().month()));
    let start = Date::new(year, month, day.unwrap_or(1)).ok()?;
    let length = if day.is_some() { 1.day() } else { 1.month() };
    Some(start..start.checked_add(length).ok()?)
}

/// Reads an expression such as "yesterday" or "two weeks ago" at the start of `words`.
fn parse_relative_period(words: &[&str], today: &impl Fn() -> Date) -> Option<Range<Date>> {
    // Both ends are inclusive. People use these expressions loosely, so the ranges are wide.
    let (first_days_ago, last_days_ago) = match *words {
        ["today", ..] | ["this", "morning", ..] => (0, 0),
        ["yesterday", ..] | ["last", "night", ..] => (1, 1),
        ["this", unit, ..] => (days_in_unit(unit)?, 0),
        ["last", unit, ..] => (2 * days_in_unit(unit)?, days_in_unit(unit)? / 4),
        [count, unit, "ago", ..] => {
            let count = parse_count(count)?;
            let days = days_in_unit(unit)?;
            (count * days + days / 2, count * days - days / 2)
        }
        _ => return None,
    };
    let days_ago = |days: i32| today().checked_sub(i64::from(days).days()).ok();
    Some(days_ago(first_days_ago)?..days_ago(last_days_ago - 1)?)
}

fn days_in_unit(word: &str) -> Option<i32> {
    match word.trim_end_matches('s') {
        "day" => Some(1),
        "week" => Some(7),
        "month" => Some(30),
        "year" => Some(365),
        _ => None,
    }
}

fn parse_count(word: &str) -> Option<i32> {
    match word {
        "a" => Some(1),
        "two" => Some(2),
        "three" => Some(3),
        "four" => Some(4),
        "five" => Some(5),
        "six" => Some(6),
        _ => word.parse::<u8>().ok().map(i32::from),
    }
}

fn parse_year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (2000..2100).contains(year))
}

/// Reads a month's name or its first three letters. January is 1.
fn parse_month(word: &str) -> Option<i8> {
    let matches = |name: &&str| *name == word || word.len() == 3 && name.starts_with(word);
    Some(MONTHS.iter().position(matches)? as i8 + 1)
}

/// Reads a day of the month, such as "3" or "3rd".
fn parse_day(word: &str) -> Option<i8> {
    let digits = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|suffix| word.strip_suffix(suffix))
        .unwrap_or(word);
    digits.parse().ok().filter(|day| (1..=31).contains(day))
}

#[cfg(test)]
mod tests {
    #[test]
    fn periods_are_found_in_questions() {
        let now = || "2026-03-10T12:00[UTC]".parse().unwrap();
        let days = |text| {
            let period = super::find_period(text, now)?;
            Some(format!(
                "{} {}",
                period.start.strftime("%F"),
                period.end.strftime("%F")
            ))
        };
        for (text, expected) in [
            ("what broke on 7 May, 2023?", "2023-05-07 2023-05-08"),
            ("the Oct 3rd 2025 outage", "2025-10-03 2025-10-04"),
            ("the fix in December", "2025-12-01 2026-01-01"),
            ("deploy of 2026-01-23", "2026-01-23 2026-01-24"),
            ("what did I do yesterday", "2026-03-09 2026-03-10"),
            ("two weeks ago", "2026-02-21 2026-02-28"),
            ("during 2024", "2024-01-01 2025-01-01"),
        ] {
            assert_eq!(days(text).as_deref(), Some(expected), "{text}");
        }
        for text in [
            "it may fail on port 2024",
            "the last commit",
            "31 February 2026",
        ] {
            assert_eq!(days(text), None, "{text}");
        }
    }
}
