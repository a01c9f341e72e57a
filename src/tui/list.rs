//! The list of sessions.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::App;
use super::draw::Areas;
use super::text::{self, ACCENT, BOLD, DIM, NAME, PLAIN, Spans, span};
use crate::model::Kind;
use crate::search::Snippet;
use crate::util::dates;
use crate::util::text::count;
use crate::view::Entry;

impl App<'_> {
    /// A title, details and any snippet; and an empty line, unless rows are scarce.
    fn rows_per_entry(&self, list: Rect) -> usize {
        2 + usize::from(self.state.input.text().trim().len() > 1) + gap(list)
    }

    /// How many entries fit on a screen of this size.
    pub(super) fn capacity(&self, screen: Rect) -> usize {
        let list = Areas::of(screen).list;
        ((usize::from(list.height) + gap(list)) / self.rows_per_entry(list)).max(1)
    }

    pub(super) fn draw_list(&mut self, frame: &mut Frame, area: Rect) {
        let selected = self.state.selected;
        self.first = self
            .first
            .clamp((selected + 1).saturating_sub(self.page), selected);
        let cells = usize::from(area.width.saturating_sub(3));
        let mut lines = Vec::new();
        let entries = self.listing.entries.iter().enumerate();
        for (at, entry) in entries.skip(self.first).take(self.page) {
            let is_chosen = at == selected;
            let mut own = self.entry_lines(entry, is_chosen, cells).to_vec();
            own.resize(self.rows_per_entry(area), Line::default());
            for mut line in own {
                let has_bar = is_chosen && line.width() > 0;
                line.spans
                    .insert(0, span(if has_bar { "▌ " } else { "  " }, ACCENT));
                lines.push(line);
            }
        }
        if lines.is_empty() {
            let lead = ["  ".into()];
            lines = text::wrap(&[span(self.why_empty(), DIM)], [&lead, &lead], cells);
        }
        frame.render_widget(Paragraph::new(lines), area);
    }

    fn entry_lines(&self, entry: &Entry, is_chosen: bool, cells: usize) -> [Line<'static>; 3] {
        let row = entry.row;
        let title = span(&row.title, if is_chosen { ACCENT.bold() } else { BOLD });
        let mut details = vec![row.key.harness.clone(), count(row.turns, "turn")];
        details.extend(match row.kind {
            Kind::Main => None,
            Kind::Fork => Some("fork".to_owned()),
            Kind::Subagent => Some("sub-agent".to_owned()),
        });
        let details = vec![
            span(self.history.project_name(row), NAME),
            span(&format!(" · {}", details.join(" · ")), DIM),
        ];
        let age = vec![span(&dates::lately(row.updated), DIM)];
        let snippet = entry.snippets.first().map(|s| snippet(s, cells));
        [
            text::fit(vec![title], cells).into(),
            text::spread(details, age, cells),
            snippet.unwrap_or_default().into(),
        ]
    }

    fn why_empty(&self) -> &'static str {
        let filter = &self.state.filter;
        match self.history.rows().next() {
            None => "Nothing is archived yet. `deja sources` shows where deja looks for history.",
            _ if self.project().is_some() => "Nothing in this project. Tab searches all of them.",
            _ if filter.harness.is_some() || filter.machine.is_some() => {
                "Nothing from this agent and machine. Ctrl-G and Ctrl-T change them."
            }
            _ => "No session matches. Try other words, or Ctrl-S to include sub-agents.",
        }
    }
}

/// The rows between two entries.
fn gap(list: Rect) -> usize {
    (list.height >= 18).into()
}

/// Starts late enough for the first match to be seen.
fn snippet(snippet: &Snippet, cells: usize) -> Spans {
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
    let mut spans = text::highlighted(&snippet.text[from..], PLAIN, found);
    spans.insert(0, span(if from > 0 { "…" } else { "" }, PLAIN));
    text::fit(spans, cells)
}
