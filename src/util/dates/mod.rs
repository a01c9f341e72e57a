//! Parses the dates and durations that users type, and formats times for display.

mod named_period;
pub mod words;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use named_period::parse_named_period;

const DATE_FORMATS: [&str; 7] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y",
];

const AMBIGUOUS_M: &str = "that could be months or minutes; write the unit as in 6mo or 6min";

const ACCEPTED_FORMS: &str = "give a duration such as 30d or \"2 weeks ago\", a date such as \
    2026-03-01 or \"March 5\", or a period such as yesterday, monday or \"last week\"";

// Lengths of time, in minutes. A year is 365.25 days, and a month is a twelfth of that.
const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
const YEAR: i64 = 365 * DAY + DAY / 4;
const MONTH: i64 = YEAR / 12;

/// Parses the start of a period, given as a duration ago (`30d`), a date, a time or a name such as
/// `last week`.
pub fn parse_since(text: &str) -> Result<Timestamp, String> {
    parse_relative_to(text, &ZonedDateTime::now(), false)
}

/// Parses the end of a period. It differs from [`parse_since`] in that a day, week, month or year
/// is included to its end.
pub fn parse_until(text: &str) -> Result<Timestamp, String> {
    parse_relative_to(text, &ZonedDateTime::now(), true)
}

/// Parses the time before which something is deleted. Unlike [`parse_since`], it refuses every
/// duration that could have been meant as a much longer one.
pub fn parse_cutoff(text: &str) -> Result<Timestamp, String> {
    let lowercase = text.trim().to_lowercase();
    if let Ok(span) = lowercase.parse::<Span>() {
        if has_lone_m(&lowercase, "m") {
            return Err(AMBIGUOUS_M.into());
        }
        // `6ms` may be meant as months, `1,000h` as a thousand hours, and `18:30:00` as a time.
        let has_fraction_of_second = span.get_milliseconds() != 0
            || span.get_microseconds() != 0
            || span.get_nanoseconds() != 0;
        if has_fraction_of_second || has_ambiguous_separator(&lowercase) {
            return Err("that can be read in two ways; give whole units, such as 6mo, 90d or 36h, or a date such as 2026-03-01".into());
        }
    }
    parse_since(text)
}

/// Returns whether a duration has the unit `m`, in the given spelling, without hours or seconds
/// that would show it to mean minutes. In ISO 8601, as in `P6M`, its place gives its meaning.
fn has_lone_m(duration: &str, spelling: &str) -> bool {
    let mut units = duration.split(|c: char| !c.is_alphabetic());
    let is_iso = duration.contains(['p', 'P']);
    let has_clock_unit = units
        .clone()
        .any(|unit| unit.starts_with(['h', 'H', 's', 'S']));
    !is_iso && !has_clock_unit && units.any(|unit| unit == spelling)
}

/// Returns whether a duration has a colon, or a comma or a point before exactly three digits.
fn has_ambiguous_separator(duration: &str) -> bool {
    let is_thousands = |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).count() == 3;
    duration.contains(':') || duration.split([',', '.']).skip(1).any(is_thousands)
}

/// Parses a duration before `now`, a date, a time or a named period. A date or a period means the
/// midnight at its start, or the one at its end if `wants_end` is set.
fn parse_relative_to(
    text: &str,
    now: &ZonedDateTime,
    wants_end: bool,
) -> Result<Timestamp, String> {
    let text = text.trim();
    let lowercase = text.to_lowercase();
    if has_lone_m(text, "M") && lowercase.parse::<Span>().is_ok() {
        return Err(AMBIGUOUS_M.into());
    }
    let date = DATE_FORMATS
        .iter()
        .find_map(|format| Date::strptime(format, text.replace(',', "")).ok());
    // A two-digit year would otherwise be read as one in the first century.
    let mut date = date.filter(|date| date.year() > 1900);
    if wants_end {
        date = date.and_then(|date| date.tomorrow().ok());
    }
    let civil_time = date.map(DateTime::from).or_else(|| text.parse().ok());
    let local_time =
        civil_time.and_then(|time| time.to_zoned_datetime(now.time_zone().clone()).ok());
    let duration_ago = || now.checked_sub(lowercase.parse::<Span>().ok()?.abs()).ok();
    let without_offset = local_time
        .or_else(duration_ago)
        .map(|time| time.timestamp());
    let with_offset = text.parse::<Timestamp>().ok();
    if let Some(time) = with_offset.or(without_offset) {
        return Ok(time);
    }
    let period = parse_named_period(&lowercase, now)?.ok_or(ACCEPTED_FORMS)?;
    Ok(if wants_end { period.end } else { period.start })
}

/// Returns the latest time that can have been recorded by now. It is a day ahead, which allows for
/// a clock that is set to the wrong time zone.
pub fn latest_plausible_time() -> Timestamp {
    Timestamp::now() + jiff::SignedDuration::from_mins(DAY)
}

/// Formats a time as `3 hours ago`. A time more than a day in the future is shown as its date.
pub fn format_age(time: Timestamp) -> String {
    let minutes = (Timestamp::now().as_second() - time.as_second()) / 60;
    let (number, unit) = match minutes {
        _ if minutes < -DAY => return format_date(time),
        ..1 => return "just now".to_owned(),
        1..HOUR => (minutes, "minute"),
        HOUR..DAY => (minutes / HOUR, "hour"),
        _ if minutes < 2 * WEEK => (minutes / DAY, "day"),
        _ if minutes < 2 * MONTH => (minutes / WEEK, "week"),
        _ if minutes < 2 * YEAR => (minutes / MONTH, "month"),
        _ => (minutes / YEAR, "year"),
    };
    format!(
        "{} ago",
        crate::util::text::pluralize(number as usize, unit)
    )
}

/// Formats a time in the last week as its age, and an older one as its date. An age such as "10
/// months ago" would be the same for a whole screen of sessions.
pub fn format_age_or_date(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_hours() < 7 * 24 {
        true => format_age(time),
        false => format_local(time, "%-d %b %Y"),
    }
}

/// Formats a time as `2026-03-01`, in the system's time zone.
pub fn format_date(time: Timestamp) -> String {
    format_local(time, "%Y-%m-%d")
}

/// Formats a time as `2026-03-01 14:30`, in the system's time zone.
pub fn format_date_time(time: Timestamp) -> String {
    format_local(time, "%Y-%m-%d %H:%M")
}

/// Formats a time with a `strftime` pattern, in the system's time zone.
pub fn format_local(time: Timestamp, pattern: &str) -> String {
    time.to_zoned_datetime(TimeZone::system())
        .strftime(pattern)
        .to_string()
}

/// Parses an ISO 8601 time found in a file. A time without an offset is taken to be in UTC.
pub fn parse_timestamp(text: &str) -> anyhow::Result<Timestamp> {
    let in_utc = |_| jiff::tz::TimeZone::UTC.to_timestamp(text.trim().parse()?);
    Ok(text.trim().parse().or_else(in_utc)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_dates_are_read_in_their_usual_spellings() {
        let now: ZonedDateTime = "2026-03-10T12:00+01:00[+01:00]".parse().unwrap();
        let read = |text, end_of_day| {
            parse_relative_to(text, &now, end_of_day).map(|time| time.to_string())
        };
        for day in [
            "2026-03-01",
            "2026/3/1",
            "1 March 2026",
            "mar 1, 2026",
            "2026-03-01T00:00",
        ] {
            assert_eq!(read(day, false).unwrap(), "2026-02-28T23:00:00Z", "{day}");
        }
        for ago in ["2d", "48h", "47H60m", "2 days ago", "2026-03-08T11:00:00Z"] {
            assert_eq!(read(ago, true).unwrap(), "2026-03-08T11:00:00Z", "{ago}");
        }
        assert_eq!(read("yesterday", true).unwrap(), "2026-03-09T23:00:00Z");
        // Day first or month first? Guessing would be wrong for half the world.
        assert!(read("01/03/2026", false).is_err() && read("01/03/26", false).is_err());
    }

    #[test]
    fn a_cutoff_refuses_what_could_be_meant_as_longer() {
        for text in [
            "6M", "6m", "6 m", "6m ago", "1y6m", "1Y 6M", "6ms", "1,000h", "1.000h", "18:30:00",
            "90", "",
        ] {
            assert!(parse_cutoff(text).is_err(), "{text}");
        }
        for text in [
            "6mo",
            "6 Months",
            "P6M",
            "90D",
            "1h30m",
            "45min",
            "1.5h",
            "1 May 2026",
            "2026.03.01",
            "2026-03-01T18:30:00",
        ] {
            assert_eq!(parse_cutoff(text).err(), None, "{text}");
        }
        assert!(parse_since("30m").is_ok() && parse_since("6M").is_err());
    }
}
