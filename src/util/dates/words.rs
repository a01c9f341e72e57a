//! Reads the single words that dates are made of, for date flags and for dates in a query. Every
//! word must be in lower case.

use jiff::civil::Weekday;

/// This many years, counted in days, still fit in a `Span`.
const MAX_COUNT: i32 = 9999;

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

const NUMBERS: [&str; 12] = [
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve",
];

/// Reads a month's name or its abbreviation. January is 1.
pub fn parse_month(word: &str) -> Option<i8> {
    let is_abbreviation = word.len() == 3 || word == "sept";
    let matches = |name: &&str| *name == word || is_abbreviation && name.starts_with(word);
    Some(MONTHS.iter().position(matches)? as i8 + 1)
}

/// Reads a weekday's name or its abbreviation.
pub fn parse_weekday(word: &str) -> Option<Weekday> {
    Some(match word {
        "monday" | "mon" => Weekday::Monday,
        "tuesday" | "tue" | "tues" => Weekday::Tuesday,
        "wednesday" | "wed" => Weekday::Wednesday,
        "thursday" | "thu" | "thur" | "thurs" => Weekday::Thursday,
        "friday" | "fri" => Weekday::Friday,
        "saturday" | "sat" => Weekday::Saturday,
        "sunday" | "sun" => Weekday::Sunday,
        _ => return None,
    })
}

/// Reads a day of the month, such as "3" or "3rd".
pub fn parse_day(word: &str) -> Option<i8> {
    let digits = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|suffix| word.strip_suffix(suffix))
        .unwrap_or(word);
    digits.parse().ok().filter(|day| (1..=31).contains(day))
}

/// Reads a year of this century, written in full.
pub fn parse_year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (2000..2100).contains(year))
}

/// Reads a number of days, weeks or the like, such as "a", "two" or "14".
pub fn parse_count(word: &str) -> Option<i32> {
    if matches!(word, "a" | "an") {
        return Some(1);
    }
    match NUMBERS.iter().position(|number| *number == word) {
        Some(position) => Some(position as i32 + 1),
        None => word.parse().ok().filter(|n| (0..=MAX_COUNT).contains(n)),
    }
}
