//! A date or period that a question names, such as "in May 2023" or "last week".

use std::ops::Range;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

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

/// `now` is asked for only if needed, since loading the time zone takes a while.
pub fn named_in(text: &str, now: impl Fn() -> ZonedDateTime) -> Option<Range<Timestamp>> {
    let text = crate::util::text::truncate_bytes(text, 500).to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let today = || now().date();
    let days = (0..words.len()).find_map(|at| {
        calendar(&words[..at], words[at], &words[at + 1..], &today)
            .or_else(|| relative(&words[at..], &today))
    })?;
    let zone = now().time_zone().clone();
    let start = |day: Date| Some(day.to_zoned_datetime(zone.clone()).ok()?.timestamp());
    Some(start(days.start)?..start(days.end)?)
}

fn calendar(
    before: &[&str],
    word: &str,
    after: &[&str],
    today: &impl Fn() -> Date,
) -> Option<Range<Date>> {
    if word.len() == 10
        && let Ok(day) = word.parse::<Date>()
    {
        return Some(day..day.tomorrow().ok()?);
    }
    let introduced = matches!(
        before.last(),
        Some(&("in" | "during" | "last" | "of" | "since"))
    );
    if let Some(year) = year(word).filter(|_| introduced) {
        return Some(Date::new(year, 1, 1).ok()?..Date::new(year + 1, 1, 1).ok()?);
    }
    let names = |name: &&str| *name == word || word.len() == 3 && name.starts_with(word);
    let month = MONTHS.iter().position(names)? as i8 + 1;
    let day_after = after.first().and_then(|word| day(word));
    let day = day_after.or_else(|| day(before.iter().rev().find(|word| **word != "of")?));
    let year = after
        .get(usize::from(day_after.is_some()))
        .and_then(|word| year(word));
    // Alone, "may" and "march" are verbs.
    if day.is_none() && year.is_none() && !introduced {
        return None;
    }
    let latest = || today().year() - i16::from(month > today().month());
    let first = Date::new(year.unwrap_or_else(latest), month, day.unwrap_or(1)).ok()?;
    let length = if day.is_some() { 1.day() } else { 1.month() };
    Some(first..first.checked_add(length).ok()?)
}

fn relative(words: &[&str], today: &impl Fn() -> Date) -> Option<Range<Date>> {
    let unit = |word: &str| match word.trim_end_matches('s') {
        "day" => Some(1),
        "week" => Some(7),
        "month" => Some(30),
        "year" => Some(365),
        _ => None,
    };
    // In days before today. People are loose about these, so the ranges are wide.
    let (from, to) = match *words {
        ["today", ..] | ["this", "morning", ..] => (0, 0),
        ["yesterday", ..] | ["last", "night", ..] => (1, 1),
        ["this", word, ..] => (unit(word)?, 0),
        ["last", word, ..] => (2 * unit(word)?, unit(word)? / 4),
        [number, word, "ago", ..] => {
            let small = ["", "a", "two", "three", "four", "five", "six"]
                .iter()
                .position(|n| *n == number);
            let number: i32 = small
                .map(|n| n as i32)
                .or(number.parse::<u8>().ok().map(i32::from))?;
            let unit = unit(word)?;
            (number * unit + unit / 2, number * unit - unit / 2)
        }
        _ => return None,
    };
    let ago = |days: i32| today().checked_sub(i64::from(days).days()).ok();
    Some(ago(from)?..ago(to - 1)?)
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (2000..2100).contains(year))
}

fn day(word: &str) -> Option<i8> {
    let digits = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|end| word.strip_suffix(end));
    digits
        .unwrap_or(word)
        .parse()
        .ok()
        .filter(|day| (1..=31).contains(day))
}

#[cfg(test)]
mod tests {
    #[test]
    fn periods_are_found_in_questions() {
        let now = || "2026-03-10T12:00[UTC]".parse().unwrap();
        let days = |text| {
            let period = super::named_in(text, now)?;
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
