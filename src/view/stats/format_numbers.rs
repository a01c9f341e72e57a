//! Formats counts and token totals in the same way for the terminal and the web pages.

use indicatif::HumanCount;

use crate::model::TokenUsage;

/// Formats a number with thousands separators, such as `12,345`.
pub fn format_exact(number: usize) -> String {
    HumanCount(number as u64).to_string()
}

/// Formats an exact count with its noun, such as `1 session` or `12,345 sessions`.
pub fn format_count(number: usize, noun: &str) -> String {
    let plural_ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural_ending}", format_exact(number))
}

/// Formats a number with at most three digits and a unit, such as `987`, `12.3k` or `456M`.
pub fn format_compact(number: u64) -> String {
    let mut scaled = number as f64;
    for unit in ["", "k", "M", "B"] {
        match scaled {
            ..99.95 if !unit.is_empty() => return format!("{scaled:.1}{unit}"),
            ..999.5 => return format!("{scaled:.0}{unit}"),
            _ => scaled /= 1000.0,
        }
    }
    format!("{scaled:.1}T")
}

/// Formats US dollars to the cent, such as `$1,234.50`. Only nothing at all is `$0.00`.
pub fn format_usd(usd: f64) -> String {
    let cents = (usd * 100.0).round() as u64;
    if cents == 0 && usd > 0.0 {
        return "<$0.01".to_owned();
    }
    format!("${}.{:02}", HumanCount(cents / 100), cents % 100)
}

/// Formats the three token columns of a table: input including cache writes, output, and cache
/// reads.
pub fn format_token_columns(used: TokenUsage) -> [String; 3] {
    let uncached_input = used.input.saturating_add(used.cache_write);
    [uncached_input, used.output, used.cache_read].map(format_compact)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compact_number_never_needs_four_digits() {
        let formatted = [0, 999, 1000, 99_949, 99_950, 999_500, 2_500_000_000].map(format_compact);
        let expected = ["0", "999", "1.0k", "99.9k", "100k", "1.0M", "2.5B"];
        assert_eq!(formatted, expected);
    }
}
