//! Draws the browser's list of sessions.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::areas::ScreenAreas;
use super::browser::Browser;
use super::text::{self, ACCENT, BOLD, DIM, NAME, PLAIN, Spans, safe_span};
use crate::model::SessionKind;
use crate::search::Snippet;
use crate::util::dates;
use crate::util::text::pluralize;
use crate::view::ListingEntry;

/// A list with at least this many rows has an empty line between its entries.
const MIN_HEIGHT_FOR_SPACING: u16 = 18;

/// The columns taken by the selection bar on the left and the margin on the right.
const MARGIN_COLUMNS: u16 = 3;

impl Browser<'_> {
    /// Returns the height of one entry: its title, its details, any snippet, and any empty line.
    fn rows_per_entry(&self, list: Rect) -> usize {
        // A query of one letter is not searched for, so it gives no snippets.
        let has_snippets = self.state.input.text().trim().len() > 1;
        2 + usize::from(has_snippets) + rows_between_entries(list)
    }

    /// Returns how many entries fit on a screen of this size.
    pub(super) fn list_capacity(&self, screen: Rect) -> usize {
        let list = ScreenAreas::of(screen).list;
        // The last entry needs no empty line after it.
        let rows = usize::from(list.height) + rows_between_entries(list);
        (rows / self.rows_per_entry(list)).max(1)
    }

    /// Draws the visible entries, first scrolling so that the selected one is among them.
    pub(super) fn draw_list(&mut self, frame: &mut Frame, area: Rect) {
        let selected = self.state.selected;
        self.first_visible = self.first_visible.clamp(
            (selected + 1).saturating_sub(self.entries_per_page),
            selected,
        );
        let width = usize::from(area.width.saturating_sub(MARGIN_COLUMNS));
        let mut lines = Vec::new();
        let entries = self.listing.entries.iter().enumerate();
        for (index, entry) in entries.skip(self.first_visible).take(self.entries_per_page) {
            let is_selected = index == selected;
            let mut entry_lines = self.entry_lines(entry, is_selected, width).to_vec();
            entry_lines.resize(self.rows_per_entry(area), Line::default());
            for mut line in entry_lines {
                let has_bar = is_selected && line.width() > 0;
                line.spans
                    .insert(0, safe_span(if has_bar { "▌ " } else { "  " }, ACCENT));
                lines.push(line);
            }
        }
        if lines.is_empty() {
            let indent = ["  ".into()];
            lines = text::wrap(
                &[safe_span(self.empty_list_message(), DIM)],
                &indent,
                &indent,
                width,
            );
        }
        frame.render_widget(Paragraph::new(lines), area);
    }

    /// Returns an entry's title line, details line and snippet line.
    fn entry_lines(
        &self,
        entry: &ListingEntry,
        is_selected: bool,
        width: usize,
    ) -> [Line<'static>; 3] {
        let row = entry.row;
        let title = safe_span(
            &row.labelled_title(),
            if is_selected { ACCENT.bold() } else { BOLD },
        );
        let mut details = vec![row.key.agent.clone(), pluralize(row.turn_count, "turn")];
        details.extend(match row.kind {
            SessionKind::Main => None,
            SessionKind::Fork => Some("fork".to_owned()),
            SessionKind::Subagent => Some("sub-agent".to_owned()),
        });
        let details = vec![
            safe_span(self.history.project_name(row), NAME),
            safe_span(&format!(" · {}", details.join(" · ")), DIM),
        ];
        let age = vec![safe_span(&dates::format_age_or_date(row.updated), DIM)];
        let snippet = entry
            .snippets
            .first()
            .map(|snippet| snippet_spans(snippet, width));
        [
            text::truncate_to_width(vec![title], width).into(),
            text::left_and_right(details, age, width),
            snippet.unwrap_or_default().into(),
        ]
    }

    /// Explains why the list is empty, and what to try next.
    fn empty_list_message(&self) -> &'static str {
        let filter = &self.state.filter;
        match self.history.rows().next() {
            None => "Nothing is archived yet. `deja sources` shows where deja looks for history.",
            _ if self.state.period.is_some() => "Nothing in this period. F3 changes it.",
            _ if self.project_filter().is_some() => {
                "Nothing in this project. Tab searches all of them."
            }
            _ if filter.agent.is_some() || filter.machine.is_some() => {
                "Nothing from this agent and machine. Ctrl-G and Ctrl-T change them."
            }
            _ => "No session matches. Try other words, or Ctrl-S to include sub-agents.",
        }
    }
}

fn rows_between_entries(list: Rect) -> usize {
    (list.height >= MIN_HEIGHT_FOR_SPACING).into()
}

/// Formats a snippet for one row. Its start is skipped if the first match would otherwise be too
/// far to the right.
fn snippet_spans(snippet: &Snippet, width: usize) -> Spans {
    let first_match = snippet.highlights.first().cloned().unwrap_or_default();
    let mut start = 0;
    if first_match.end > width * 2 / 3 {
        start = snippet
            .text
            .ceil_char_boundary(first_match.start.saturating_sub(width / 4));
        start += snippet.text[start..first_match.start]
            .find(' ')
            .map_or(0, |index| index + 1);
    }
    let highlights = snippet
        .highlights
        .iter()
        .map(|range| range.start - start..range.end - start);
    let mut spans = text::highlight_ranges(&snippet.text[start..], PLAIN, highlights);
    spans.insert(0, safe_span(if start > 0 { "…" } else { "" }, PLAIN));
    text::truncate_to_width(spans, width)
}
