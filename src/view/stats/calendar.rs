//! Days laid out in weeks, each with how busy it was.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;

pub struct CalendarDay {
    pub date: Date,
    pub messages: usize,
    /// 0 for a day without messages; else its quarter among the days shown, from 1 to 4.
    pub level: usize,
}

pub struct CalendarWeek {
    /// The name of the month that begins here.
    pub month_label: Option<String>,
    /// From Monday. The last week ends at the last active day.
    pub days: Vec<CalendarDay>,
}

pub struct ActivityCalendar {
    pub weeks: Vec<CalendarWeek>,
}

impl ActivityCalendar {
    /// The weeks that lead up to the last active day.
    pub fn new(daily: &BTreeMap<Date, usize>, weeks: usize) -> Option<Self> {
        let last = *daily.keys().next_back()?;
        let back = i64::from(last.weekday().to_monday_zero_offset()) + 7 * (weeks as i64 - 1);
        let first = last.checked_sub(back.days()).ok()?;
        let mut counts: Vec<usize> = daily.range(first..).map(|(_, count)| *count).collect();
        counts.sort_unstable();
        let cell = |date: Date| {
            let messages = daily.get(&date).copied().unwrap_or(0);
            let rank = counts.partition_point(|count| *count <= messages);
            CalendarDay {
                date,
                messages,
                level: (4 * rank).div_ceil(counts.len()),
            }
        };
        let week = |monday: Date| {
            let days = monday.series(1.day()).take(7).filter(|day| *day <= last);
            CalendarWeek {
                month_label: (monday.day() <= 7).then(|| monday.strftime("%b").to_string()),
                days: days.map(cell).collect(),
            }
        };
        let weeks = first.series(1.week()).take(weeks).map(week).collect();
        Some(Self { weeks })
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn weeks_start_on_monday_and_levels_are_quarters() {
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
