//! The list of sessions.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::Browser;
use super::draw::ScreenAreas;
use super::text::{self, ACCENT, BOLD, DIM, NAME, PLAIN, Spans, safe_span};
use crate::model::SessionKind;
use crate::search::Snippet;
use crate::util::dates;
use crate::util::text::pluralize;
use crate::view::ListingEntry;

impl Browser<'_> {
    /// A title, details and any snippet; and an empty line, unless rows are scarce.
    fn rows_per_entry(&self, list: Rect) -> usize {
        2 + usize::from(self.state.input.text().trim().len() > 1) + rows_between_entries(list)
    }

    /// How many entries fit on a screen of this size.
    pub(super) fn list_capacity(&self, screen: Rect) -> usize {
        let list = ScreenAreas::of(screen).list;
        ((usize::from(list.height) + rows_between_entries(list)) / self.rows_per_entry(list)).max(1)
    }

    pub(super) fn draw_list(&mut self, frame: &mut Frame, area: Rect) {
        let selected = self.state.selected;
        self.first_visible = self.first_visible.clamp(
            (selected + 1).saturating_sub(self.entries_per_page),
            selected,
        );
        let cells = usize::from(area.width.saturating_sub(3));
        let mut lines = Vec::new();
        let entries = self.listing.entries.iter().enumerate();
        for (at, entry) in entries.skip(self.first_visible).take(self.entries_per_page) {
            let is_chosen = at == selected;
            let mut own = self.entry_lines(entry, is_chosen, cells).to_vec();
            own.resize(self.rows_per_entry(area), Line::default());
            for mut line in own {
                let has_bar = is_chosen && line.width() > 0;
                line.spans
                    .insert(0, safe_span(if has_bar { "▌ " } else { "  " }, ACCENT));
                lines.push(line);
            }
        }
        if lines.is_empty() {
            let lead = ["  ".into()];
            lines = text::wrap(
                &[safe_span(self.empty_list_message(), DIM)],
                [&lead, &lead],
                cells,
            );
        }
        frame.render_widget(Paragraph::new(lines), area);
    }

    fn entry_lines(
        &self,
        entry: &ListingEntry,
        is_chosen: bool,
        cells: usize,
    ) -> [Line<'static>; 3] {
        let row = entry.row;
        let title = safe_span(&row.title, if is_chosen { ACCENT.bold() } else { BOLD });
        let mut details = vec![row.key.agent.clone(), pluralize(row.turns, "turn")];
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
        let snippet = entry.snippets.first().map(|s| snippet_spans(s, cells));
        [
            text::truncate_to_width(vec![title], cells).into(),
            text::left_and_right(details, age, cells),
            snippet.unwrap_or_default().into(),
        ]
    }

    fn empty_list_message(&self) -> &'static str {
        let filter = &self.state.filter;
        match self.history.rows().next() {
            None => "Nothing is archived yet. `deja sources` shows where deja looks for history.",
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

/// The rows between two entries.
fn rows_between_entries(list: Rect) -> usize {
    (list.height >= 18).into()
}

/// Starts late enough for the first match to be seen.
fn snippet_spans(snippet: &Snippet, cells: usize) -> Spans {
    let first = snippet.highlights.first().cloned().unwrap_or_default();
    let mut from = 0;
    if first.end > cells * 2 / 3 {
        from = snippet
            .text
            .ceil_char_boundary(first.start.saturating_sub(cells / 4));
        from += snippet.text[from..first.start]
            .find(' ')
            .map_or(0, |at| at + 1);
    }
    let found = snippet
        .highlights
        .iter()
        .map(|r| r.start - from..r.end - from);
    let mut spans = text::highlight_ranges(&snippet.text[from..], PLAIN, found);
    spans.insert(0, safe_span(if from > 0 { "…" } else { "" }, PLAIN));
    text::truncate_to_width(spans, cells)
}
