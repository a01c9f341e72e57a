//! The frame: where each part goes, and the lines above and below them.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Browser;
use super::text::{self, ACCENT, BAD, BOLD, DIM, GOOD, ID, NAME, PLAIN, Spans, safe_span};
use crate::index::SessionRow;
use crate::util::dates;
use crate::view::agent_name;
use crate::view::stats::format_numbers::format_exact;

/// Longer lines are hard to read.
const MAX_TEXT_WIDTH: u16 = 132;

const LIST_HINTS: &[(&str, &str)] = &[
    ("enter", "read"),
    ("^r", "resume"),
    ("^o", "hand off"),
    ("^y", "copy id"),
    ("esc", "quit"),
];
const PAGER_HINTS: &[(&str, &str)] = &[
    ("esc", "back"),
    ("[ ]", "turn"),
    ("t", "tools"),
    ("n", "match"),
    ("l", "linked"),
    ("r", "resume"),
    ("o", "hand off"),
    ("y", "copy id"),
];

pub struct ScreenAreas {
    query: Rect,
    filters: Rect,
    rule: Rect,
    pub list: Rect,
    /// With its border: beside the list on a wide screen, and below it on a tall one.
    preview: Option<(Rect, Borders)>,
    footer: Rect,
}

impl ScreenAreas {
    pub fn of(screen: Rect) -> Self {
        use Constraint::{Fill, Length};
        let rows = Layout::vertical([Length(1), Length(1), Length(1), Fill(1), Length(1)]);
        let [query, filters, rule, body, footer] = screen.layout(&rows);
        let (list, preview) = if body.width >= 100 {
            let width = (body.width / 5 * 2).min(72);
            let [list, preview] = body.layout(&Layout::horizontal([Length(width), Fill(1)]));
            (list, Some((preview, Borders::LEFT)))
        } else if body.height >= 19 {
            let height = body.height / 6 * 3;
            let [list, preview] = body.layout(&Layout::vertical([Length(height), Fill(1)]));
            (list, Some((preview, Borders::TOP)))
        } else {
            (body, None)
        };
        let [query, filters, footer] = [query, filters, footer].map(padded);
        Self {
            query,
            filters,
            rule,
            list,
            preview,
            footer,
        }
    }
}

fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

fn draw_border(frame: &mut Frame, area: Rect, borders: Borders) -> Rect {
    let block = Block::new().borders(borders).border_style(DIM);
    frame.render_widget(&block, area);
    block.inner(area)
}

impl Browser<'_> {
    pub(super) fn draw(&mut self, frame: &mut Frame) {
        let (screen, mut areas) = (frame.area(), ScreenAreas::of(frame.area()));
        if self.is_reading {
            let column = padded(screen.centered_horizontally(Constraint::Max(MAX_TEXT_WIDTH)));
            let height = column.height.saturating_sub(1);
            areas.footer = areas.footer.intersection(column);
            self.draw_session(frame, Rect { height, ..column });
        } else {
            self.draw_query(frame, areas.query);
            frame.render_widget(self.filter_line(areas.filters.width.into()), areas.filters);
            draw_border(frame, areas.rule, Borders::TOP);
            self.draw_list(frame, areas.list);
            if let Some((area, borders)) = areas.preview {
                if borders == Borders::LEFT {
                    let joint = Rect::new(area.x, areas.rule.y, 1, areas.rule.height);
                    frame.render_widget(safe_span("┬", DIM), joint);
                }
                let mut inner = padded(draw_border(frame, area, borders));
                inner.width = inner.width.min(MAX_TEXT_WIDTH);
                self.draw_session(frame, inner);
            }
            if let Some(remark) = &self.listing.notice {
                frame.render_widget(safe_span(&format!(" {remark} "), ID), padded(areas.rule));
            }
        }
        frame.render_widget(self.footer_line(areas.footer.width.into()), areas.footer);
        if let Some(menu) = &self.menu {
            menu.draw(frame, screen);
        }
    }

    fn draw_query(&self, frame: &mut Frame, area: Rect) {
        let cells = usize::from(area.width);
        let total = self.listing.total;
        let total = format!(
            "{} session{}",
            format_exact(total),
            if total == 1 { "" } else { "s" }
        );
        let total = if cells >= 50 { total } else { String::new() };
        let mut spans = vec![safe_span("deja ❯ ", ACCENT.bold())];

        // A long query scrolls, so that the cursor stays in sight.
        let (before, after) = self.state.input.split_at_cursor();
        let mut room = cells.saturating_sub(text::total_width(&spans) + total.len() + 4);
        let fits = |(_, g): &(usize, &str)| room.checked_sub(g.width()).map(|r| room = r).is_some();
        let visible = before.grapheme_indices(true).rev().take_while(fits).last();
        spans.push(safe_span(
            &before[visible.map_or(before.len(), |(at, _)| at)..],
            BOLD,
        ));
        if self.menu.is_none() && !area.is_empty() {
            let column = text::total_width(&spans).min(cells - 1) as u16;
            frame.set_cursor_position((area.x + column, area.y));
        }
        spans.push(match (before, after) {
            ("", "") => safe_span("Type to search", DIM),
            (_, "") => safe_span(&self.listing.completion, DIM),
            _ => safe_span(after, BOLD),
        });
        frame.render_widget(
            text::left_and_right(spans, vec![safe_span(&total, DIM)], cells),
            area,
        );
    }

    fn filter_line(&self, cells: usize) -> Line<'static> {
        let (filter, table) = (&self.state.filter, &self.history.index.table);
        let subagents = filter.include_subagents || self.history.app.config.include_subagents;
        let choices = [
            (
                "tab",
                self.project_filter()
                    .map(|at| table.project(at).name.as_str()),
                "all projects",
            ),
            ("^g", filter.agent.as_deref().map(agent_name), "all agents"),
            ("^t", filter.machine.as_deref(), "all machines"),
            (
                "^s",
                subagents.then_some("with sub-agents"),
                "no sub-agents",
            ),
        ];
        let spell = |only_chosen: bool| {
            let mut spans = Spans::new();
            for (key, chosen, otherwise) in choices {
                let label = chosen.map_or_else(
                    || safe_span(otherwise, PLAIN),
                    |c| safe_span(c, NAME.bold()),
                );
                if chosen.is_some() || key == "tab" || !only_chosen {
                    let gap = if spans.is_empty() { "" } else { "   " };
                    spans.extend([safe_span(&format!("{gap}{key} "), DIM), label]);
                }
            }
            spans
        };
        text::truncate_to_width(spell(text::total_width(&spell(false)) > cells), cells).into()
    }

    fn draw_session(&mut self, frame: &mut Frame, area: Rect) {
        let Some(row) = self.current_session() else {
            return;
        };
        let cells = usize::from(area.width);
        let mut lines = vec![
            Line::default(),
            text::truncate_to_width(self.session_details(row), cells).into(),
        ];
        // Below the list, the title is just above and rows are scarce.
        if area.height < 14 && !self.is_reading {
            lines.clear();
        } else {
            lines.push(Line::default());
        }
        let Some(reader) = &mut self.pager else {
            return;
        };
        let window =
            reader.visible_lines(cells, usize::from(area.height).saturating_sub(lines.len()));
        if let Some(title) = lines.first_mut() {
            let turn = safe_span(
                &format!("turn {} of {}", reader.top_turn_number(), row.turns),
                DIM,
            );
            *title = text::left_and_right(vec![safe_span(&row.title, BOLD)], vec![turn], cells);
        }
        lines.extend(window);
        frame.render_widget(Paragraph::new(lines), area);
    }

    fn session_details(&self, row: &SessionRow) -> Spans {
        let mut details = vec![
            agent_name(&row.key.agent).to_owned(),
            dates::format_date_time(row.started),
        ];
        details.extend(row.branches.last().cloned());
        let is_local = row.machine == self.history.app.machine_name();
        details.extend((!is_local).then(|| format!("on {}", row.machine)));
        vec![
            safe_span(&self.history.short_id(row), ID),
            "  ".into(),
            safe_span(self.history.project_name(row), NAME),
            safe_span(&format!(" · {}", details.join(" · ")), DIM),
        ]
    }

    fn footer_line(&self, cells: usize) -> Line<'static> {
        let hint = |key: &str, effect: &str| {
            vec![
                safe_span(key, ACCENT),
                safe_span(&format!(" {effect}"), DIM),
            ]
        };
        let is_typing = !self.is_reading && !self.state.input.text().is_empty();
        let help = hint(if is_typing { "f1" } else { "?" }, "keys");
        let left = match &self.state.notice {
            Some(Ok(words)) => vec![safe_span(words, GOOD)],
            Some(Err(words)) => vec![safe_span(words, BAD)],
            None => {
                let mut spans = Spans::new();
                for (key, effect) in if self.is_reading {
                    PAGER_HINTS
                } else {
                    LIST_HINTS
                } {
                    let next = hint(key, &format!("{effect}  "));
                    if text::total_width(&spans)
                        + text::total_width(&next)
                        + text::total_width(&help)
                        + 2
                        > cells
                    {
                        break;
                    }
                    spans.extend(next);
                }
                spans
            }
        };
        text::left_and_right(left, help, cells)
    }
}
