//! Arranges daily message counts into weeks, for the activity heat map.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;

/// One square of the heat map.
pub struct CalendarDay {
    pub date: Date,
    pub messages: usize,
    /// The shade: 0 for a day without messages, or else its quartile among the active days shown,
    /// from 1 to 4.
    pub level: usize,
}

/// One column of the heat map.
pub struct CalendarWeek {
    /// The month's short name, if this week starts on the month's first Monday.
    pub month_label: Option<String>,
    /// The days from Monday on. The last week ends at the last active day.
    pub days: Vec<CalendarDay>,
}

/// A heat map of messages per day, oldest week first.
pub struct ActivityCalendar {
    pub weeks: Vec<CalendarWeek>,
}

impl ActivityCalendar {
    /// Builds the `week_count` weeks that lead up to the last active day. It returns `None` if
    /// `daily` is empty.
    pub fn new(daily: &BTreeMap<Date, usize>, week_count: usize) -> Option<Self> {
        let last_day = *daily.keys().next_back()?;
        let days_back =
            i64::from(last_day.weekday().to_monday_zero_offset()) + 7 * (week_count as i64 - 1);
        let first_monday = last_day.checked_sub(days_back.days()).ok()?;
        let mut sorted_counts: Vec<usize> = daily
            .range(first_monday..)
            .map(|(_, count)| *count)
            .collect();
        sorted_counts.sort_unstable();
        let calendar_day = |date: Date| {
            let messages = daily.get(&date).copied().unwrap_or(0);
            let rank = sorted_counts.partition_point(|count| *count <= messages);
            CalendarDay {
                date,
                messages,
                level: (4 * rank).div_ceil(sorted_counts.len()),
            }
        };
        let week = |monday: Date| {
            let days = monday
                .series(1.day())
                .take(7)
                .filter(|day| *day <= last_day);
            CalendarWeek {
                month_label: (monday.day() <= 7).then(|| monday.strftime("%b").to_string()),
                days: days.map(calendar_day).collect(),
            }
        };
        let weeks = first_monday
            .series(1.week())
            .take(week_count)
            .map(week)
            .collect();
        Some(Self { weeks })
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn weeks_start_on_monday_and_levels_are_quartiles() {
        let days = [(24, 900), (25, 1), (27, 30)].map(|(day, n)| (date(2025, 2, day), n));
        let daily = BTreeMap::from_iter(days.into_iter().chain([(date(2025, 3, 4), 2)]));
        let weeks = ActivityCalendar::new(&daily, 2).unwrap().weeks;
        let levels = |week: &CalendarWeek| Vec::from_iter(week.days.iter().map(|day| day.level));
        assert_eq!(levels(&weeks[0]), [4, 1, 0, 3, 0, 0, 0]);
        assert_eq!(levels(&weeks[1]), [0, 2]);
        assert_eq!(weeks[0].month_label, None);
        assert_eq!(weeks[1].month_label.as_deref(), Some("Mar"));
    }
}
