//! Styles, highlights, truncates and wraps text for the terminal. All text from a transcript must
//! pass through [`safe_span`].

use std::collections::BTreeSet;
use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span, StyledGrapheme};
use regex::{Regex, RegexBuilder};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::util::text::escape_controls;

// These styles use only the terminal's own palette, so that light and dark themes both work.
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().magenta();
/// The style of session ids and of notices about the results.
pub const ID: Style = Style::new().yellow();
/// The style of project names, chosen filters and code.
pub const NAME: Style = Style::new().cyan();
pub const GOOD: Style = Style::new().green();
pub const BAD: Style = Style::new().red();
/// The style that is added to the words that a search matched.
pub const MATCH: Style = Style::new().yellow().bold().not_dim();

/// The styled pieces of one line.
pub type Spans = Vec<Span<'static>>;

/// Creates a span that stays on one line and holds no control characters.
pub fn safe_span(text: &str, style: Style) -> Span<'static> {
    let text = escape_controls(text)
        .replace('\t', "    ")
        .replace('\n', " ");
    Span::styled(text, style)
}

/// Returns the number of terminal columns that the spans occupy.
pub fn total_width(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// Styles `text`, and highlights the byte ranges in `found`, which must be in order.
pub fn highlight_ranges(
    text: &str,
    style: Style,
    found: impl Iterator<Item = Range<usize>>,
) -> Spans {
    let (mut spans, mut previous_end) = (Spans::new(), 0);
    for range in found {
        spans.push(safe_span(&text[previous_end..range.start], style));
        previous_end = range.end;
        spans.push(safe_span(&text[range], style.patch(MATCH)));
    }
    spans.push(safe_span(&text[previous_end..], style));
    spans
}

/// The words that a search matched, which are highlighted wherever they appear in a session.
#[derive(Default)]
pub struct MatchedWords {
    pub words: BTreeSet<String>,
    /// A regex that matches any of the words. It is `None` if there are none.
    pattern: Option<Regex>,
}

impl MatchedWords {
    pub fn new(words: BTreeSet<String>) -> Self {
        // In reverse order, `rounding` is tried before its prefix `round`.
        let escaped: Vec<_> = words.iter().rev().map(|word| regex::escape(word)).collect();
        let mut builder = RegexBuilder::new(&escaped.join("|"));
        let pattern = builder.case_insensitive(true).build().ok();
        Self {
            pattern: pattern.filter(|_| !words.is_empty()),
            words,
        }
    }

    /// Finds the words in `text`. A match must start a word, or a part of a camel-case identifier.
    pub fn find_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        let found = self
            .pattern
            .iter()
            .flat_map(|pattern| pattern.find_iter(text));
        let is_inside_word = |range: &Range<usize>| {
            text[..range.start].ends_with(|c: char| c.is_ascii_alphabetic())
                && text[range.start..].starts_with(|c: char| c.is_ascii_lowercase())
        };
        let ranges = found.map(|found| found.range());
        ranges.filter(move |range| !is_inside_word(range))
    }

    /// Styles `text`, and highlights the matched words in it.
    pub fn highlight(&self, text: &str, style: Style) -> Spans {
        highlight_ranges(text, style, self.find_in(text))
    }
}

/// Returns whether a style includes the highlighting of a search match.
pub fn has_match_style(style: Style) -> bool {
    style.patch(MATCH) == style
}

/// Counts the highlighted search matches in a line.
pub fn count_matches(line: &Line) -> usize {
    line.spans
        .iter()
        .filter(|span| has_match_style(span.style))
        .count()
}

/// Cuts spans to `width` columns. If anything was cut, the result ends in `…`.
pub fn truncate_to_width(spans: Spans, width: usize) -> Spans {
    if total_width(&spans) <= width {
        return spans;
    }
    let mut kept = Spans::new();
    // One column is reserved for the ellipsis.
    let mut remaining = width.saturating_sub(1);
    for span in spans {
        if span.width() <= remaining {
            remaining -= span.width();
            kept.push(span);
            continue;
        }
        let mut used = 0;
        let fitting = span.content.graphemes(true).take_while(|grapheme| {
            used += grapheme.width();
            used <= remaining
        });
        let ellipsis = (width > 0).then_some("…");
        let content: String = fitting.chain(ellipsis).collect();
        kept.push(Span::styled(content, span.style));
        break;
    }
    kept
}

/// Builds a line with `left` at its start and `right` at its end. If space is short, `left` is cut.
/// `right` is dropped if it needs more than half of the width.
pub fn left_and_right(left: Spans, mut right: Spans, width: usize) -> Line<'static> {
    if 2 * total_width(&right) > width {
        right.clear();
    }
    let left_width = width - total_width(&right);
    let min_gap = if right.is_empty() { 0 } else { 2 };
    let mut spans = truncate_to_width(left, left_width.saturating_sub(min_gap));
    let padding = left_width.saturating_sub(total_width(&spans));
    spans.push(" ".repeat(padding).into());
    spans.extend(right);
    spans.into()
}

/// Breaks spans into lines of `width` columns, between words where possible. The first line starts
/// with `first_prefix`, and the others with `later_prefix`.
pub fn wrap(
    spans: &[Span],
    first_prefix: &[Span<'static>],
    later_prefix: &[Span<'static>],
    width: usize,
) -> Vec<Line<'static>> {
    let mut graphemes = Vec::new();
    for span in spans {
        let symbols = span.content.graphemes(true);
        graphemes.extend(symbols.map(|symbol| StyledGrapheme::new(symbol, span.style)));
    }
    let mut lines = Vec::new();
    let mut rest = &graphemes[..];
    while !rest.is_empty() || lines.is_empty() {
        let prefix = if lines.is_empty() {
            first_prefix
        } else {
            later_prefix
        };
        let end = find_line_break(rest, width.saturating_sub(total_width(prefix)));
        let mut line = prefix.to_vec();
        for run in rest[..end].chunk_by(|a, b| a.style == b.style) {
            let content: String = run.iter().map(|grapheme| grapheme.symbol).collect();
            line.push(Span::styled(content, run[0].style));
        }
        lines.push(line.into());
        let spaces = rest[end..].iter().take_while(|next| next.symbol == " ");
        rest = &rest[end + spaces.count()..];
    }
    lines
}

/// Returns how many graphemes belong on a line of `width` columns. The first is always taken, even
/// if it does not fit, so that wrapping makes progress.
fn find_line_break(graphemes: &[StyledGrapheme], width: usize) -> usize {
    let mut used = 0;
    let mut last_break = None;
    for (index, grapheme) in graphemes.iter().enumerate() {
        let columns = grapheme.symbol.width();
        used += columns;
        if index == 0 {
            continue;
        }
        let is_after_word = grapheme.symbol == " " && graphemes[index - 1].symbol != " ";
        // Scripts with wide characters have no spaces, and can break anywhere.
        if is_after_word || columns > 1 {
            last_break = Some(index);
        }
        if used > width {
            return last_break.unwrap_or(index);
        }
    }
    graphemes.len()
}

/// Returns the longest end of `text` that fits in `width` columns.
pub fn last_columns(text: &str, width: usize) -> &str {
    let mut start = text.len();
    let mut used = 0;
    for (offset, grapheme) in text.grapheme_indices(true).rev() {
        used += grapheme.width();
        if used > width {
            break;
        }
        start = offset;
    }
    &text[start..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn wrapping_loses_nothing_and_fits(text in "(a|bc| |折|😀|e\u{301}|\t|\x1b){0,60}", width in 4..30_usize) {
            let (spans, prefix) = (vec![safe_span(&text, PLAIN)], [Span::raw("  ")]);
            let lines = wrap(&spans, &prefix, &prefix, width);
            prop_assert!(lines.iter().all(|line| line.width() <= width));
            let joined: String = lines.iter().map(Line::to_string).collect();
            prop_assert_eq!(joined.replace(' ', ""), spans[0].content.replace(' ', ""));
            prop_assert!(!joined.contains(char::is_control));
            prop_assert!(total_width(&truncate_to_width(spans, width)) <= width);
        }
    }

    #[test]
    fn a_match_starts_a_word_or_a_part_of_an_identifier() {
        let words = MatchedWords::new(["round".into(), "rounding".into()].into());
        let text = "Rounding around halfRound";
        let found: Vec<_> = words.find_in(text).map(|range| &text[range]).collect();
        assert_eq!(found, ["Rounding", "Round"]);
    }
}
