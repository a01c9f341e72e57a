//! Styled text for the screen. Everything from a transcript passes through [`span`].

use std::collections::BTreeSet;
use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use regex::{Regex, RegexBuilder};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::util::text::escape_controls;

// Only the terminal's own colours, so that light and dark themes both work.
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().magenta();
pub const ID: Style = Style::new().yellow();
pub const NAME: Style = Style::new().cyan();
pub const GOOD: Style = Style::new().green();
pub const BAD: Style = Style::new().red();
pub const MATCH: Style = Style::new().yellow().bold().not_dim();

pub type Spans = Vec<Span<'static>>;

/// On one line, and with nothing that a terminal would obey.
pub fn safe_span(text: &str, style: Style) -> Span<'static> {
    let text = escape_controls(text)
        .replace('\t', "    ")
        .replace('\n', " ");
    Span::styled(text, style)
}

pub fn total_width(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// A text with some stretches of it shown as matches.
pub fn highlight_ranges(
    text: &str,
    style: Style,
    found: impl Iterator<Item = Range<usize>>,
) -> Spans {
    let (mut spans, mut done) = (Spans::new(), 0);
    for range in found {
        spans.push(safe_span(&text[done..range.start], style));
        done = range.end;
        spans.push(safe_span(&text[range], style.patch(MATCH)));
    }
    spans.push(safe_span(&text[done..], style));
    spans
}

/// The words that a search matched, to be shown wherever they stand.
#[derive(Default)]
pub struct MatchedWords {
    pub words: BTreeSet<String>,
    pattern: Option<Regex>,
}

impl MatchedWords {
    pub fn new(words: BTreeSet<String>) -> Self {
        // Backwards, so that a word is tried before its own beginning.
        let escaped: Vec<_> = words.iter().rev().map(|w| regex::escape(w)).collect();
        let mut builder = RegexBuilder::new(&escaped.join("|"));
        let pattern = builder.case_insensitive(true).build().ok();
        Self {
            pattern: pattern.filter(|_| !words.is_empty()),
            words,
        }
    }

    pub fn find_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        let found = self.pattern.iter().flat_map(|p| p.find_iter(text));
        let is_inside_word = |range: &Range<usize>| {
            text[..range.start].ends_with(|c: char| c.is_ascii_alphabetic())
                && text[range.start..].starts_with(|c: char| c.is_ascii_lowercase())
        };
        let ranges = found.map(|found| found.range());
        ranges.filter(move |range| !is_inside_word(range))
    }

    pub fn highlight(&self, text: &str, style: Style) -> Spans {
        highlight_ranges(text, style, self.find_in(text))
    }
}

/// How many matches a line shows.
pub fn count_matches(line: &Line) -> usize {
    let is_match = |span: &&Span| span.style.patch(MATCH) == span.style;
    line.spans.iter().filter(is_match).count()
}

/// Cuts spans to a number of cells, ending in `…` if anything was cut.
pub fn truncate_to_width(spans: Spans, cells: usize) -> Spans {
    if total_width(&spans) <= cells {
        return spans;
    }
    let (mut kept, mut left) = (Spans::new(), cells.saturating_sub(1));
    for span in spans {
        if span.width() <= left {
            left -= span.width();
            kept.push(span);
            continue;
        }
        let fits = |grapheme: &&str| {
            left.checked_sub(grapheme.width())
                .map(|l| left = l)
                .is_some()
        };
        let graphemes = span.content.graphemes(true).take_while(fits);
        let ellipsis = (cells > 0).then_some("…");
        kept.push(Span::styled(
            graphemes.chain(ellipsis).collect::<String>(),
            span.style,
        ));
        break;
    }
    kept
}

/// One line with `right` at its end. If space is short, `left` is cut.
pub fn left_and_right(left: Spans, right: Spans, cells: usize) -> Line<'static> {
    let right = if 2 * total_width(&right) > cells {
        Spans::new()
    } else {
        right
    };
    let room = cells - total_width(&right);
    let mut spans = truncate_to_width(
        left,
        room.saturating_sub(2 * usize::from(!right.is_empty())),
    );
    spans.push(" ".repeat(room.saturating_sub(total_width(&spans))).into());
    spans.extend(right);
    spans.into()
}

/// Breaks spans into lines, between words where it can. `leads` open the first line and the others.
pub fn wrap(spans: &[Span], leads: [&[Span<'static>]; 2], cells: usize) -> Vec<Line<'static>> {
    let mut graphemes = Vec::new();
    for span in spans {
        graphemes.extend(span.content.graphemes(true).map(|g| (g, span.style)));
    }
    let (mut lines, mut rest) = (Vec::new(), &graphemes[..]);
    while !rest.is_empty() || lines.is_empty() {
        let mut line = leads[lines.len().min(1)].to_vec();
        let room = cells.saturating_sub(total_width(&line));
        let (mut used, mut end, mut gap) = (0, rest.len(), None);
        for (at, (grapheme, _)) in rest.iter().enumerate() {
            let size = grapheme.width();
            // Wide scripts have no spaces, and break anywhere.
            if at > 0 && (*grapheme == " " && rest[at - 1].0 != " " || size > 1) {
                gap = Some(at);
            }
            used += size;
            if used > room && at > 0 {
                end = gap.unwrap_or(at);
                break;
            }
        }
        let runs = rest[..end].chunk_by(|a, b| a.1 == b.1);
        line.extend(
            runs.map(|run| Span::styled(String::from_iter(run.iter().map(|g| g.0)), run[0].1)),
        );
        lines.push(line.into());
        let spaces = rest[end..].iter().take_while(|g| g.0 == " ").count();
        rest = &rest[end + spaces..];
    }
    lines
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn wrapping_loses_nothing_and_fits(text in "(a|bc| |折|😀|e\u{301}|\t|\x1b){0,60}", cells in 4..30_usize) {
            let (spans, lead) = (vec![safe_span(&text, PLAIN)], [Span::raw("  ")]);
            let lines = wrap(&spans, [&lead, &lead], cells);
            prop_assert!(lines.iter().all(|line| line.width() <= cells));
            let joined: String = lines.iter().map(Line::to_string).collect();
            prop_assert_eq!(joined.replace(' ', ""), spans[0].content.replace(' ', ""));
            prop_assert!(!joined.contains(char::is_control));
            prop_assert!(total_width(&truncate_to_width(spans, cells)) <= cells);
        }
    }

    #[test]
    fn a_mark_starts_a_word_or_a_part_of_an_identifier() {
        let marks = MatchedWords::new(["round".into(), "rounding".into()].into());
        let text = "Rounding around halfRound";
        let found: Vec<_> = marks.find_in(text).map(|range| &text[range]).collect();
        assert_eq!(found, ["Rounding", "Round"]);
    }
}
