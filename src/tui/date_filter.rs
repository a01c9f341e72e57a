//! The period to which the list is limited, chosen from presets or typed.

use jiff::Timestamp;

use crate::util::dates;

/// Each preset's label, and the text that a user would type for it.
pub const PRESETS: [(&str, &str); 4] = [
    ("Today", "today"),
    ("Yesterday", "yesterday..yesterday"),
    ("Last 7 days", "7d"),
    ("Last 30 days", "30d"),
];

/// A period, with the words that describe it on the screen.
#[derive(Clone)]
pub struct DateFilter {
    pub label: String,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl DateFilter {
    /// Parses the start of a period, or `START..END`, where either side may be left out. Each side
    /// is read as `--since` and `--until` read it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (start, end) = text.split_once("..").unwrap_or((text, ""));
        let (start, end) = (start.trim(), end.trim());
        let label = match (start, end) {
            ("", "") => return Err("give a date before or after the dots".into()),
            (_, "") => format!("since {start}"),
            ("", _) => format!("until {end}"),
            _ if start == end => start.to_owned(),
            _ => format!("{start} to {end}"),
        };
        let since = (!start.is_empty()).then(|| dates::parse_since(start));
        let until = (!end.is_empty()).then(|| dates::parse_until(end));
        let (since, until) = (since.transpose()?, until.transpose()?);
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err("the period ends before it starts".into());
        }
        Ok(Self {
            label,
            since,
            until,
        })
    }
}
