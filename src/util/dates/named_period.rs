//! Reads the whole value of a date flag as a period with a name, such as "last week" or "March 5".
//!
//! A flag is a filter, so these periods follow the calendar exactly. A period in a query only
//! affects the ranking, and `search::period` reads it more loosely.

use std::ops::Range;

use jiff::civil::Date;
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

use super::words::{parse_count, parse_day, parse_month, parse_weekday, parse_year};

/// The 29th of February can be this many years ago.
const MAX_YEARS_BACK: i16 = 8;

/// Returns the period that `text`, which must be in lower case, names. A moment such as "a month
/// ago" is an empty period.
pub fn parse_named_period(
    text: &str,
    now: &ZonedDateTime,
) -> Result<Option<Range<Timestamp>>, String> {
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || ",./-_".contains(c))
        .filter(|word| !["", "the", "of"].contains(word))
        .collect();
    let today = now.date();
    let days = parse_numeric_date(&words, today)?
        .or_else(|| parse_relative_days(&words, today))
        .or_else(|| parse_date_with_month_name(&words, today));
    let midnight = |day: Date| {
        let time = day.to_zoned_datetime(now.time_zone().clone()).ok()?;
        Some(time.timestamp())
    };
    Ok(days
        .and_then(|days| Some(midnight(days.start)?..midnight(days.end)?))
        .or_else(|| parse_distance(&words, now)))
}

/// Reads "a month ago" or "the last 3 days", which count back from the present moment.
fn parse_distance(words: &[&str], now: &ZonedDateTime) -> Option<Range<Timestamp>> {
    let ago = |count: &str, unit: &str| {
        let count = i64::from(parse_count(count)?);
        let span = match unit.strip_suffix('s').unwrap_or(unit) {
            "minute" => Span::new().try_minutes(count),
            "hour" => Span::new().try_hours(count),
            "day" => Span::new().try_days(count),
            "week" => Span::new().try_weeks(count),
            "fortnight" => Span::new().try_weeks(2 * count),
            "month" => Span::new().try_months(count),
            "year" => Span::new().try_years(count),
            _ => return None,
        };
        Some(now.checked_sub(span.ok()?).ok()?.timestamp())
    };
    match *words {
        ["now"] => Some(now.timestamp()..now.timestamp()),
        [count, unit, "ago"] => ago(count, unit).map(|time| time..time),
        ["last" | "past", count, unit] => Some(ago(count, unit)?..now.timestamp()),
        // "The past months" does not say how many.
        ["last" | "past", unit] if !unit.ends_with('s') => Some(ago("1", unit)?..now.timestamp()),
        _ => None,
    }
}

/// Reads "yesterday", "monday", "last monday", "this week" and the like. A week starts on Monday.
fn parse_relative_days(words: &[&str], today: Date) -> Option<Range<Date>> {
    let days_ago = |days: i8| today.checked_sub(i64::from(days).days()).ok();
    let days_since_monday = today.weekday().to_monday_zero_offset();
    let days_since = |word: &str| {
        Some((days_since_monday - parse_weekday(word)?.to_monday_zero_offset()).rem_euclid(7))
    };
    let day = match *words {
        ["today"] => today,
        ["yesterday"] => days_ago(1)?,
        ["day", "before", "yesterday"] => days_ago(2)?,
        [
            which @ ("this" | "last"),
            unit @ ("week" | "month" | "year"),
        ] => {
            let (start, length) = match unit {
                "week" => (days_ago(days_since_monday)?, 1.week()),
                "month" => (today.first_of_month(), 1.month()),
                _ => (today.first_of_year(), 1.year()),
            };
            return match which {
                "this" => period_from(start, length),
                _ => Some(start.checked_sub(length).ok()?..start),
            };
        }
        [weekday] => days_ago(days_since(weekday)?)?,
        ["last", weekday] => match days_since(weekday)? {
            0 => days_ago(7)?,
            days => days_ago(days)?,
        },
        // Before Friday, "this Friday" could be the last one or the next.
        ["this", weekday] => days_ago(days_since(weekday).filter(|n| *n <= days_since_monday)?)?,
        _ => return None,
    };
    period_from(day, 1.day())
}

/// Reads "March", "March 2026", "March 5" or "5th March 2026". Without a year, it is the latest
/// such date that has begun.
fn parse_date_with_month_name(words: &[&str], today: Date) -> Option<Range<Date>> {
    let year = words.last().and_then(|word| parse_year(word));
    let (month, day) = match words[..words.len() - usize::from(year.is_some())] {
        [month] => (parse_month(month)?, None),
        ["last", month] if year.is_none() => {
            let month = parse_month(month)?;
            let year = today.year() - i16::from(month >= today.month());
            return period_from(Date::new(year, month, 1).ok()?, 1.month());
        }
        [first, second] => match parse_month(first) {
            Some(month) => (month, Some(parse_day(second)?)),
            None => (parse_month(second)?, Some(parse_day(first)?)),
        },
        _ => return None,
    };
    let in_year = |year| Date::new(year, month, day.unwrap_or(1)).ok();
    let start = match year {
        Some(year) => in_year(year)?,
        None => (0..=MAX_YEARS_BACK)
            .filter_map(|years_back| in_year(today.year() - years_back))
            .find(|start| *start <= today)?,
    };
    period_from(start, if day.is_some() { 1.day() } else { 1.month() })
}

/// Reads `2025`, `2026-03` or `25/03/2026`. It is an error if the order of the numbers is unclear.
fn parse_numeric_date(words: &[&str], today: Date) -> Result<Option<Range<Date>>, String> {
    let is_number = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit());
    if !words.iter().all(is_number) {
        return Ok(None);
    }
    let date = |year: &str, month: &str, day: &str| {
        Date::new(parse_year(year)?, month.parse().ok()?, day.parse().ok()?).ok()
    };
    let (start, length) = match *words {
        // A later number is more likely a duration that lacks its unit.
        [year] => (date(year, "1", "1").filter(|day| *day <= today), 1.year()),
        [year, month] | [month, year] if year.len() == 4 => (date(year, month, "1"), 1.month()),
        [first, second, year] if year.len() == 4 => {
            match (date(year, second, first), date(year, first, second)) {
                (Some(day_first), Some(month_first)) if day_first != month_first => {
                    return Err(format!(
                        "that is ambiguous: it could be {} or {}; write {day_first} or {month_first}",
                        day_first.strftime("%-d %B"),
                        month_first.strftime("%-d %B"),
                    ));
                }
                (day_first, month_first) => (day_first.or(month_first), 1.day()),
            }
        }
        [_, _] | [_, _, _] if words.iter().all(|word| word.len() <= 2) => {
            return Err("that is ambiguous: the day or the month could come first; \
                        write the date as in 2026-03-01"
                .into());
        }
        _ => return Ok(None),
    };
    Ok(start.and_then(|start| period_from(start, length)))
}

fn period_from(start: Date, length: Span) -> Option<Range<Date>> {
    Some(start..start.checked_add(length).ok()?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::parse_relative_to;
    use super::*;

    /// This is a Tuesday.
    fn now() -> ZonedDateTime {
        "2026-03-10T12:00+01:00[+01:00]".parse().unwrap()
    }

    fn bounds(text: &str) -> Result<String, String> {
        let bound = |is_end| -> Result<String, String> {
            let time = parse_relative_to(text, &now(), is_end)?;
            let local = time.to_zoned_datetime(now().time_zone().clone());
            Ok(local.strftime("%FT%H").to_string().replace("T00", ""))
        };
        Ok(format!("{} {}", bound(false)?, bound(true)?))
    }

    #[test]
    fn a_named_period_runs_from_its_start_to_its_end() {
        for (text, expected) in [
            ("TODAY", "2026-03-10 2026-03-11"),
            ("the day before yesterday", "2026-03-08 2026-03-09"),
            ("this week", "2026-03-09 2026-03-16"),
            ("Last  Week", "2026-03-02 2026-03-09"),
            ("last-month", "2026-02-01 2026-03-01"),
            ("last year", "2025-01-01 2026-01-01"),
            ("monday", "2026-03-09 2026-03-10"),
            ("tuesday", "2026-03-10 2026-03-11"),
            ("last Tuesday", "2026-03-03 2026-03-04"),
            ("last fri", "2026-03-06 2026-03-07"),
            ("this monday", "2026-03-09 2026-03-10"),
            ("March 5", "2026-03-05 2026-03-06"),
            ("the 11th of March", "2025-03-11 2025-03-12"),
            ("5 March 2026", "2026-03-05 2026-03-06"),
            ("Sept 3rd, 2025", "2025-09-03 2025-09-04"),
            ("feb 29", "2024-02-29 2024-03-01"),
            ("March 2026", "2026-03-01 2026-04-01"),
            ("december", "2025-12-01 2026-01-01"),
            ("last march", "2025-03-01 2025-04-01"),
            ("2026-02", "2026-02-01 2026-03-01"),
            ("2025", "2025-01-01 2026-01-01"),
            ("25/02/2026", "2026-02-25 2026-02-26"),
            ("2 weeks ago", "2026-02-24T12 2026-02-24T12"),
            ("two weeks ago", "2026-02-24T12 2026-02-24T12"),
            ("a month ago", "2026-02-10T12 2026-02-10T12"),
            ("the last 3 days", "2026-03-07T12 2026-03-10T12"),
            ("past week", "2026-03-03T12 2026-03-10T12"),
        ] {
            assert_eq!(bounds(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        let error = bounds("03/04/2026").unwrap_err();
        assert!(error.contains("3 April or 4 March"), "{error}");
        for text in ["3/4", "03.04.26"] {
            assert!(bounds(text).unwrap_err().contains("ambiguous"), "{text}");
        }
        for text in [
            "this friday",
            "next week",
            "last weeks",
            "1.5 weeks ago",
            "30 February",
            "5 March 26",
            "2026-13",
            "2026-02-30",
            "2048",
            "the",
        ] {
            assert!(bounds(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_period_ends_before_it_starts(
            text in "((last|past|this|a|ago|years?|week|may|mon|2026|[0-9]{1,5}|é)[ /-]){0,4}",
        ) {
            if let Ok(Some(period)) = parse_named_period(&text, &now()) {
                prop_assert!(period.start <= period.end);
            }
        }
    }
}
