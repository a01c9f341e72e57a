//! Times as people type and read them.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

/// The start of what `text` names: a duration ago, a day or a moment.
pub fn parse_since(text: &str) -> Result<Timestamp, String> {
    parse_relative_to(text, &ZonedDateTime::now(), false)
}

/// The same, except that a day counts in full.
pub fn parse_until(text: &str) -> Result<Timestamp, String> {
    parse_relative_to(text, &ZonedDateTime::now(), true)
}

fn parse_relative_to(
    text: &str,
    now: &ZonedDateTime,
    whole_day: bool,
) -> Result<Timestamp, String> {
    let text = text.trim();
    let lower = text.to_lowercase();
    let spelt = [
        "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y",
    ];
    let day = match lower.as_str() {
        "today" => Some(now.date()),
        "yesterday" => now.date().yesterday().ok(),
        _ => spelt
            .iter()
            .find_map(|f| Date::strptime(f, text.replace(',', "")).ok()),
    };
    let day = day.filter(|day| day.year() > 1900);
    let day = day.and_then(|day| {
        if whole_day {
            day.tomorrow().ok()
        } else {
            Some(day)
        }
    });
    let local = day.map(DateTime::from).or_else(|| text.parse().ok());
    let local = local.and_then(|time| time.to_zoned_datetime(now.time_zone().clone()).ok());
    let ago = || now.checked_sub(lower.parse::<Span>().ok()?.abs()).ok();
    let moment = text
        .parse()
        .ok()
        .or(local.or_else(ago).map(|time| time.timestamp()));
    moment
        .ok_or_else(|| "give a duration such as 30d or 1h30m, or a date such as 2026-03-01".into())
}

pub fn format_age(time: Timestamp) -> String {
    let minutes = (Timestamp::now().as_second() - time.as_second()) / 60;
    let (number, unit) = match minutes {
        ..-1440 => return format_date(time),
        -1440..1 => return "just now".to_owned(),
        1..60 => (minutes, "minute"),
        60..1440 => (minutes / 60, "hour"),
        1440..20_160 => (minutes / 1440, "day"),
        20_160..87_660 => (minutes / 10_080, "week"),
        87_660..1_051_920 => (minutes / 43_830, "month"),
        _ => (minutes / 525_960, "year"),
    };
    format!(
        "{} ago",
        crate::util::text::pluralize(number as usize, unit)
    )
}

/// Beyond a week, "10 months ago" would be the same for a whole screen of sessions.
pub fn format_age_or_date(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_hours() < 7 * 24 {
        true => format_age(time),
        false => format_local(time, "%-d %b %Y"),
    }
}

pub fn format_date(time: Timestamp) -> String {
    format_local(time, "%Y-%m-%d")
}

pub fn format_date_time(time: Timestamp) -> String {
    format_local(time, "%Y-%m-%d %H:%M")
}

pub fn format_local(time: Timestamp, pattern: &str) -> String {
    time.to_zoned_datetime(TimeZone::system())
        .strftime(pattern)
        .to_string()
}

/// A time in a file. One without an offset is in UTC.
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
        let read =
            |text, whole_day| parse_relative_to(text, &now, whole_day).map(|time| time.to_string());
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
}
