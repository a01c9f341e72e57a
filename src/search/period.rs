//! Finds the period that a query names, such as "in May 2023", "last week" or "since March".

mod dates;

use std::ops::Range;

use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use self::dates::{NamedDate, days_in_unit, parse_calendar_date, parse_relative_date};
use crate::util::dates::words::{parse_count, parse_day, parse_month};
use crate::util::text::truncate_bytes;

/// Only this much of the start of a query is searched for a period.
const MAX_SCANNED_BYTES: usize = 500;
// These stand for the open end of a period.
const DISTANT_PAST: Date = date(1970, 1, 1);
const DISTANT_FUTURE: Date = date(9000, 1, 1);

/// After the month, one of these shows that a "may" in lower case is not the verb.
const WORDS_AFTER_A_DATE: [&str; 14] = [
    "and", "or", "to", "until", "the", "we", "i", "when", "about", "for", "in", "on", "with",
    "that",
];

/// A period at the start of some words.
struct Period {
    days: Range<Date>,
    word_count: usize,
    /// Whether the words give the bounds of the period, as "since March" does, and not its name.
    is_bounds: bool,
}

/// Returns the first period that the text names, as whole days in the local time zone. `now` is
/// called only if needed, because loading the time zone is slow.
pub fn find_period(text: &str, now: impl Fn() -> ZonedDateTime) -> Option<Range<Timestamp>> {
    let (period, _) = locate_period(text, &|| now().date())?;
    let zone = now().time_zone().clone();
    let midnight = |day: Date| Some(day.to_zoned_datetime(zone.clone()).ok()?.timestamp());
    Some(midnight(period.days.start)?..midnight(period.days.end)?)
}

/// Returns the bytes of the text that give a period by its bounds, such as "since March".
pub fn find_bounds_in_text(text: &str) -> Option<Range<usize>> {
    let today = || TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let (period, span) = locate_period(text, &today)?;
    period.is_bounds.then_some(span)
}

/// Returns the first period in the text, and the bytes that name it.
fn locate_period(text: &str, today: &impl Fn() -> Date) -> Option<(Period, Range<usize>)> {
    let text = truncate_bytes(text, MAX_SCANNED_BYTES);
    let lower_case = text.to_ascii_lowercase();
    let mut words: Vec<&str> = lower_case
        .split(|c: char| !c.is_alphanumeric() && c != '-')
        .filter(|word| !word.is_empty())
        .collect();
    let offset_of = |word: &&str| word.as_ptr().addr() - lower_case.as_ptr().addr();
    let starts: Vec<usize> = words.iter().map(offset_of).collect();
    for position in 0..words.len() {
        if text[starts[position]..].starts_with('m') && is_the_verb_may(&words, position) {
            words[position] = "can";
        }
    }
    (0..words.len()).find_map(|first| {
        // If a month follows a day and they were not read together, that date does not exist.
        let follows_day = words[..first].last().and_then(|word| parse_day(word));
        if follows_day.and(parse_month(words[first])).is_some() {
            return None;
        }
        let period = parse_period(&words[first..], today)?;
        let last = first + period.word_count - 1;
        Some((period, starts[first]..starts[last] + words[last].len()))
    })
}

/// Returns whether the word is "may" as in "logging in may be slow".
fn is_the_verb_may(words: &[&str], position: usize) -> bool {
    let follows_time_word = matches!(
        words[..position].last(),
        Some(&("since" | "until" | "during" | "last"))
    );
    let may_be_a_verb =
        |next: &&str| next.starts_with(char::is_alphabetic) && !WORDS_AFTER_A_DATE.contains(next);
    words[position] == "may"
        && !follows_time_word
        && words.get(position + 1).is_some_and(may_be_a_verb)
}

fn parse_period(words: &[&str], today: &impl Fn() -> Date) -> Option<Period> {
    let named = |date: NamedDate, words_before| Period {
        days: date.days,
        word_count: words_before + date.word_count,
        is_bounds: false,
    };
    let introduced = || match words {
        ["in" | "during" | "last" | "of" | "on" | "from", rest @ ..] => {
            Some(named(parse_date(rest, today, today)?, 1))
        }
        _ => None,
    };
    let bare = || {
        let date = parse_calendar_date(words, today).or_else(|| parse_relative_date(words, today));
        Some(named(date.filter(|date| !date.is_ambiguous)?, 0))
    };
    parse_between(words, today)
        .or_else(|| parse_open_period(words, today))
        .or_else(|| parse_offset_period(words, today))
        .or_else(introduced)
        .or_else(bare)
}

/// Reads a date that follows a word such as "since". If it has no year, it starts by `latest`.
fn parse_date(
    words: &[&str],
    today: &impl Fn() -> Date,
    latest: &impl Fn() -> Date,
) -> Option<NamedDate> {
    let parse =
        |words| parse_calendar_date(words, latest).or_else(|| parse_relative_date(words, today));
    parse(words).or_else(|| {
        let ["the" | "last", rest @ ..] = words else {
            return None;
        };
        let mut date = parse(rest)?;
        date.word_count += 1;
        Some(date)
    })
}

/// Reads "since March", "after March", "before March" or "until March".
fn parse_open_period(words: &[&str], today: &impl Fn() -> Date) -> Option<Period> {
    let [
        bound @ ("since" | "after" | "before" | "until" | "till"),
        rest @ ..,
    ] = words
    else {
        return None;
    };
    let date = parse_date(rest, today, today)?;
    Some(Period {
        days: match *bound {
            "since" => date.days.start..DISTANT_FUTURE,
            "after" => date.days.end..DISTANT_FUTURE,
            "before" => DISTANT_PAST..date.days.start,
            _ => DISTANT_PAST..date.days.end,
        },
        word_count: 1 + date.word_count,
        is_bounds: true,
    })
}

/// Reads "two weeks before 3 May" or "the day after 3 May". People count loosely, so the period
/// runs from the date to a little beyond the count.
fn parse_offset_period(words: &[&str], today: &impl Fn() -> Date) -> Option<Period> {
    let [count, unit, direction @ ("before" | "after"), rest @ ..] = words else {
        return None;
    };
    let unit = days_in_unit(unit)?;
    let distance = i64::from(parse_count(count).unwrap_or(1) * unit + unit / 2).days();
    let date = parse_date(rest, today, today)?;
    let Range { start, end } = date.days;
    Some(Period {
        days: match *direction {
            "before" => start.checked_sub(distance).ok()?..start.tomorrow().ok()?,
            _ => end.yesterday().ok()?..end.checked_add(distance).ok()?,
        },
        word_count: 3 + date.word_count,
        is_bounds: false,
    })
}

/// Reads "between March and May" or "from 3 to 9 May". Both ends are included.
fn parse_between(words: &[&str], today: &impl Fn() -> Date) -> Option<Period> {
    let ["between" | "from" | "since", rest @ ..] = words else {
        return None;
    };
    let first = parse_date(rest, today, today);
    let first_length = first.as_ref().map_or(1, |date| date.word_count);
    let ["and" | "to" | "until" | "till" | "through", last_words @ ..] =
        rest.get(first_length..)?
    else {
        return None;
    };
    let mut last = parse_date(last_words, today, today)?;
    // An end that has no year takes the one that keeps the period within twelve months.
    let start = match first {
        None => last
            .days
            .start
            .with()
            .day(parse_day(rest[0])?)
            .build()
            .ok()?,
        Some(first) if last.has_year && !first.has_year => {
            parse_date(rest, today, &|| last.days.start)?.days.start
        }
        Some(first) => {
            if !last.has_year {
                let a_year_on = first
                    .days
                    .start
                    .checked_add(1.year())
                    .ok()?
                    .yesterday()
                    .ok()?;
                last = parse_date(last_words, today, &|| a_year_on)?;
            }
            first.days.start
        }
    };
    (start < last.days.end).then(|| Period {
        days: start..last.days.end,
        word_count: 2 + first_length + last.word_count,
        is_bounds: true,
    })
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
            ("the fix in may", "2025-05-01 2025-06-01"),
            ("in May we moved", "2025-05-01 2025-06-01"),
            ("the outage on 3 march", "2026-03-03 2026-03-04"),
            ("last Friday", "2026-03-06 2026-03-07"),
            ("deploys since January", "2026-01-01 9000-01-01"),
            ("since last Friday", "2026-03-06 9000-01-01"),
            ("since the 20th of March", "2025-03-20 9000-01-01"),
            ("after January", "2026-02-01 9000-01-01"),
            ("before 2026-01-23", "1970-01-01 2026-01-23"),
            ("until January", "1970-01-01 2026-02-01"),
            ("the week before 16 November 2023", "2023-11-06 2023-11-17"),
            ("between November and February", "2025-11-01 2026-03-01"),
            ("between February and May", "2026-02-01 2026-06-01"),
            (
                "between August 11 and August 15 2023",
                "2023-08-11 2023-08-16",
            ),
            ("from 3 to 9 Jan 2025", "2025-01-03 2025-01-10"),
        ] {
            assert_eq!(days(text).as_deref(), Some(expected), "{text}");
        }
        for text in [
            "it may fail on port 2024",
            "the last commit",
            "step 3 may fail",
            "logging in may be slow",
            "the check before may hang",
            "why does gcc -march fail",
            "it stops after 2000 requests",
            "between 3 and 9 workers",
            "31 February 2026",
        ] {
            assert_eq!(days(text), None, "{text}");
        }
    }
}
