//! The period that a recap covers, in the local time zone.

use std::fmt;

use anyhow::Result;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};
use serde::Serialize;

use crate::history::SessionFilter;
use crate::util::dates;

/// Without a start, a period has this many calendar days, including its last.
const DEFAULT_DAYS: i64 = 7;
const DAY_FORMAT: &str = "%a %-d %b %Y";

#[derive(Clone, Copy, Serialize)]
pub struct Period {
    pub since: Timestamp,
    /// The period ends just before this time, or else now.
    pub until: Option<Timestamp>,
    /// Without `until`, this leaves out what a wrong clock has dated in the future.
    #[serde(skip)]
    pub(super) end: Timestamp,
}

impl Period {
    pub(super) fn of(filter: &SessionFilter) -> Result<Self> {
        let since = match filter.since {
            Some(since) => since,
            None => {
                let zone = TimeZone::system();
                let last_moment = filter.until.map_or_else(Timestamp::now, just_before);
                let last_day = last_moment.to_zoned_datetime(zone.clone()).date();
                let first_day = last_day.checked_sub(Span::new().days(DEFAULT_DAYS - 1))?;
                zone.to_timestamp(DateTime::from(first_day))?
            }
        };
        let latest = dates::latest_plausible_time().max(since);
        Ok(Self {
            since,
            until: filter.until,
            end: filter.until.unwrap_or(latest),
        })
    }

    pub(super) fn includes(&self, time: Timestamp) -> bool {
        (self.since..self.end).contains(&time)
    }
}

impl fmt::Display for Period {
    /// Writes days such as `Mon 2 Mar 2026`, with the time of day unless it is midnight.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |limit: Timestamp, on_day: Timestamp| {
            let day = dates::format_local(on_day, DAY_FORMAT);
            match dates::format_local(limit, "%H:%M").as_str() {
                "00:00" => day,
                time => format!("{day} {time}"),
            }
        };
        let start = describe(self.since, self.since);
        match self.until.map(|until| describe(until, just_before(until))) {
            Some(end) if end == start => f.write_str(&start),
            Some(end) => write!(f, "{start} to {end}"),
            None => write!(f, "{start} to now"),
        }
    }
}

fn just_before(time: Timestamp) -> Timestamp {
    let earlier = time.checked_sub(SignedDuration::from_millis(1));
    earlier.unwrap_or(time)
}
