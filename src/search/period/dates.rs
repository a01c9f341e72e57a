//! Reads one date from words, such as "7 May 2023", "March" or "two weeks ago".

use std::ops::Range;

use jiff::ToSpan;
use jiff::civil::Date;

use crate::util::dates::words::{parse_count, parse_day, parse_month, parse_weekday, parse_year};

const ISO_DATE_LENGTH: usize = "2026-01-23".len();
/// An earlier year on its own is more likely a quantity, as in "after 2000 requests".
const EARLIEST_BARE_YEAR: i16 = 2010;

/// A date at the start of some words.
pub struct NamedDate {
    pub days: Range<Date>,
    pub word_count: usize,
    /// Whether the words say which year they mean. If not, the latest that fits was assumed.
    pub has_year: bool,
    /// Whether the words could mean something else, unless a word such as "in" introduces them.
    pub is_ambiguous: bool,
}

/// Reads a date of the calendar. Without a year, it is the last one that starts by `latest`.
pub fn parse_calendar_date(words: &[&str], latest: &impl Fn() -> Date) -> Option<NamedDate> {
    let first = *words.first()?;
    let whole = |start: Date, length: jiff::Span, is_ambiguous| {
        Some(NamedDate {
            days: start..start.checked_add(length).ok()?,
            word_count: 1,
            has_year: true,
            is_ambiguous,
        })
    };
    if first.len() == ISO_DATE_LENGTH
        && let Ok(day) = first.parse::<Date>()
    {
        return whole(day, 1.day(), false);
    }
    if let Some(year) = parse_year(first) {
        let start = Date::new(year, 1, 1).ok()?;
        let is_plausible = (EARLIEST_BARE_YEAR..=latest().year()).contains(&year);
        return whole(start, 1.year(), true).filter(|_| is_plausible);
    }

    let (day, month, mut word_count) = match (parse_day(first), &words[1..]) {
        (Some(day), ["of", month, ..]) => (Some(day), *month, 3),
        (Some(day), [month, ..]) => (Some(day), *month, 2),
        (_, rest) => {
            let day = rest.first().and_then(|word| parse_day(word));
            (day, first, 1 + usize::from(day.is_some()))
        }
    };
    let is_also_a_verb = matches!(month, "may" | "march" | "mar");
    let month = parse_month(month)?;
    let year = words.get(word_count).and_then(|word| parse_year(word));
    word_count += usize::from(year.is_some());
    let in_year = |year| Date::new(year, month, day.unwrap_or(1)).ok();
    let start = match year {
        Some(year) => in_year(year)?,
        None => {
            let latest = latest();
            let mut starts = [latest.year(), latest.year() - 1]
                .into_iter()
                .filter_map(in_year);
            starts.find(|start| *start <= latest)?
        }
    };
    let length = if day.is_some() { 1.day() } else { 1.month() };
    Some(NamedDate {
        days: start..start.checked_add(length).ok()?,
        word_count,
        has_year: year.is_some(),
        is_ambiguous: year.is_none() && (day.is_none() || is_also_a_verb),
    })
}

/// Reads an expression such as "yesterday", "Friday" or "two weeks ago".
pub fn parse_relative_date(words: &[&str], today: &impl Fn() -> Date) -> Option<NamedDate> {
    // In a query, "sat" and "sun" are ordinary words.
    let full_name = words.first().filter(|word| word.ends_with("day"));
    let weekday = full_name.and_then(|word| parse_weekday(word));
    // Both ends are inclusive. People use these expressions loosely, so the ranges are wide.
    let (first_days_ago, last_days_ago, word_count) = match *words {
        _ if weekday.is_some() => {
            let current = i32::from(today().weekday().to_monday_zero_offset());
            let days_ago =
                (current - i32::from(weekday?.to_monday_zero_offset()) - 1).rem_euclid(7) + 1;
            (days_ago, days_ago, 1)
        }
        ["today", ..] => (0, 0, 1),
        ["this", "morning", ..] => (0, 0, 2),
        ["yesterday", ..] => (1, 1, 1),
        ["last", "night", ..] => (1, 1, 2),
        ["last" | "past", count, unit, ..] if parse_count(count).is_some() => {
            (parse_count(count)? * days_in_unit(unit)?, 0, 3)
        }
        ["this" | "past", unit, ..] => (days_in_unit(unit)?, 0, 2),
        ["last", unit, ..] => (2 * days_in_unit(unit)?, days_in_unit(unit)? / 4, 2),
        [count, unit, "ago", ..] => {
            let count = parse_count(count)?;
            let days = days_in_unit(unit)?;
            (count * days + days / 2, count * days - days / 2, 3)
        }
        _ => return None,
    };
    let days_ago = |days: i32| today().checked_sub(i64::from(days).days()).ok();
    Some(NamedDate {
        days: days_ago(first_days_ago)?..days_ago(last_days_ago - 1)?,
        word_count,
        has_year: true,
        is_ambiguous: weekday.is_some(),
    })
}

pub fn days_in_unit(word: &str) -> Option<i32> {
    match word.trim_end_matches('s') {
        "day" | "night" => Some(1),
        "week" | "weekend" => Some(7),
        "month" => Some(30),
        "year" => Some(365),
        _ => None,
    }
}
