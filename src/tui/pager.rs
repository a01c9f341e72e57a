//! A scrollable view of one session. It reads and renders only the parts of the transcript that are
//! on the screen, so a long session opens as fast as a short one.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use ratatui::text::Line;

use super::steps::StepRenderer;
use super::text::{self, BAD, MatchedWords, safe_span};
use crate::history::{History, Transcript};
use crate::index::{MessagePosition, SessionRow};
use crate::view::TranscriptPart;

/// The cache of rendered parts is emptied when it reaches this size.
const MAX_CACHED_PARTS: usize = 256;

/// The width to render at before the pager has been drawn for the first time.
const DEFAULT_WIDTH: usize = 80;

/// The direction in which to look for the next turn or match.
#[derive(Clone, Copy)]
pub enum Direction {
    Forward,
    Backward,
}

/// A line of the rendered session: the index of a [`TranscriptPart`], and of a line within it.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct LinePosition {
    part: usize,
    line: usize,
}

/// The size of the pager's area, in columns and rows.
#[derive(Clone, Copy)]
struct WindowSize {
    width: usize,
    height: usize,
}

/// One [`TranscriptPart`] as lines of the current width.
#[derive(Default)]
struct RenderedPart {
    lines: Vec<Line<'static>>,
    /// The line at which each step starts.
    step_starts: Vec<usize>,
    /// The lines of the step that the search found, if that step is in this part.
    search_hit: Option<SearchHitLines>,
}

/// The position of the search hit within a [`RenderedPart`].
#[derive(Clone, Copy)]
struct SearchHitLines {
    step_start: usize,
    /// The step's line with the most matches.
    best_line: usize,
}

impl RenderedPart {
    /// Returns the first line of a step and its number of lines, which is at least 1.
    fn step_extent(&self, step: usize) -> (usize, usize) {
        let start_of = |step: usize| {
            self.step_starts
                .get(step)
                .copied()
                .unwrap_or(self.lines.len())
        };
        let start = start_of(step);
        (start, (start_of(step + 1) - start).max(1))
    }
}

/// One session and the scroll position in it. It serves as both the preview and the full view.
pub struct SessionPager<'h> {
    pub row: &'h SessionRow,
    transcript: Transcript,
    part_count: usize,
    /// The message that the search found, at which the pager opens.
    focus: Option<MessagePosition>,
    matched_words: MatchedWords,
    /// Whether tool calls are shown in full.
    is_expanded: bool,
    /// The size at which the pager was last drawn, or `None` before the first time.
    size: Option<WindowSize>,
    /// The line at the top of the window.
    top: LinePosition,
    /// The parts that have been rendered, by index.
    cache: HashMap<usize, RenderedPart>,
}

impl<'h> SessionPager<'h> {
    /// Opens a session at `focus`, or else at the first turn that it did not inherit.
    pub fn open(
        history: &History,
        row: &'h SessionRow,
        focus: Option<MessagePosition>,
        matched_words: MatchedWords,
    ) -> Result<Self> {
        let transcript = Transcript::new(history.open_session(row)?)?;
        let first_own_part =
            TranscriptPart::all(&transcript).position(|part| !part.flags.is_inherited);
        // An output is shown with its call, which can be in an earlier part.
        let focus_step = focus.map(|position| TranscriptPart::find_step(&transcript, position));
        let step_position = focus_step.transpose()?.flatten().map(|step| step.position);
        let focus_part = (step_position.or(focus))
            .map(|position| TranscriptPart::index_containing(&transcript, position));
        Ok(Self {
            row,
            part_count: TranscriptPart::all(&transcript).count(),
            transcript,
            focus,
            matched_words,
            is_expanded: false,
            size: None,
            top: LinePosition {
                part: focus_part.or(first_own_part).unwrap_or(0),
                line: 0,
            },
            cache: HashMap::new(),
        })
    }

    /// Returns whether the pager was opened with these arguments, and so can be reused.
    pub fn is_showing(
        &self,
        row: &SessionRow,
        focus: Option<MessagePosition>,
        words: &BTreeSet<String>,
    ) -> bool {
        self.row.key == row.key && self.focus == focus && self.matched_words.words == *words
    }

    pub fn has_matched_words(&self) -> bool {
        !self.matched_words.words.is_empty()
    }

    /// Returns the number of the turn at the top of the window, counted from 1.
    pub fn top_turn_number(&self) -> usize {
        let part = TranscriptPart::all(&self.transcript).nth(self.top.part);
        part.map_or(0, |part| part.start.turn + 1)
    }

    pub fn height(&self) -> usize {
        self.size.map_or(1, |size| size.height)
    }

    /// Resizes the window, and returns the lines that it shows.
    pub fn visible_lines(&mut self, width: usize, height: usize) -> Vec<Line<'static>> {
        let size = Some(WindowSize { width, height });
        match self.size {
            None => {
                self.size = size;
                self.go_to_focus();
            }
            Some(old) if old.width != width => self.change_layout(|pager| pager.size = size),
            Some(_) => self.size = size,
        }
        // Scrolling back by the unfilled rows keeps the session's end at the bottom of the window.
        let unfilled_rows = height - self.lines_from_top(height).len();
        self.scroll(-(unfilled_rows as isize));
        self.lines_from_top(height)
    }

    fn lines_from_top(&mut self, height: usize) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        let top = self.top;
        for part in top.part..self.part_count {
            let first_line = if part == top.part { top.line } else { 0 };
            let rest = self.rendered_part(part).lines.iter().skip(first_line);
            lines.extend(rest.take(height - lines.len()).cloned());
            if lines.len() == height {
                break;
            }
        }
        lines
    }

    /// Scrolls to the search hit. The window starts at the top of the part, or else of the step, if
    /// that leaves the best line in its upper two thirds.
    fn go_to_focus(&mut self) {
        let height = self.height();
        if let Some(hit) = self.rendered_part(self.top.part).search_hit {
            let shows_hit = |top: &usize| hit.best_line - top < height * 2 / 3;
            let natural_top = [0, hit.step_start].into_iter().find(shows_hit);
            self.top.line = natural_top.unwrap_or(hit.best_line.saturating_sub(height / 4));
        }
    }

    pub fn toggle_expanded(&mut self) {
        self.change_layout(|pager| pager.is_expanded = !pager.is_expanded);
    }

    /// Applies a change that alters the rendered lines. The same step stays at the top of the
    /// window, scrolled by the same proportion.
    fn change_layout(&mut self, change: impl FnOnce(&mut Self)) {
        let LinePosition { part, line } = self.top;
        let rendered = self.rendered_part(part);
        let top_step = rendered
            .step_starts
            .iter()
            .rposition(|start| *start <= line);
        let before = top_step.map(|step| (step, rendered.step_extent(step)));
        change(self);
        self.cache.clear();
        if let Some((step, (old_start, old_length))) = before {
            let (start, length) = self.rendered_part(part).step_extent(step);
            self.top.line = start + (line - old_start) * length / old_length;
        }
    }

    /// Scrolls down by `lines`, or up if it is negative, stopping at either end of the session.
    pub fn scroll(&mut self, lines: isize) {
        let mut part = self.top.part;
        let mut line = self.top.line as isize + lines;
        while line < 0 && part > 0 {
            part -= 1;
            line += self.line_count(part);
        }
        while line >= self.line_count(part) && part + 1 < self.part_count {
            line -= self.line_count(part);
            part += 1;
        }
        let line = line.min(self.line_count(part) - 1).max(0) as usize;
        self.top = LinePosition { part, line };
    }

    pub fn go_to_start(&mut self) {
        self.top = LinePosition::default();
    }

    pub fn go_to_end(&mut self) {
        let part = self.part_count.saturating_sub(1);
        let line = self.rendered_part(part).lines.len().saturating_sub(1);
        self.top = LinePosition { part, line };
    }

    /// Scrolls to the nearest start of a turn. Going backward, that can be the current turn's own.
    pub fn go_to_turn(&mut self, direction: Direction) {
        let mut turn_starts = TranscriptPart::all(&self.transcript)
            .enumerate()
            .filter(|(_, part)| part.start.message == 0)
            .map(|(part, _)| LinePosition { part, line: 0 });
        let target = match direction {
            Direction::Forward => turn_starts.find(|start| *start > self.top),
            Direction::Backward => turn_starts.take_while(|start| *start < self.top).last(),
        };
        self.top = target.unwrap_or(self.top);
    }

    /// Scrolls to the nearest line with a highlighted word, and returns whether there was one.
    pub fn go_to_match(&mut self, direction: Direction) -> bool {
        let top = self.top;
        let parts: Vec<usize> = match direction {
            Direction::Forward => (top.part..self.part_count).collect(),
            Direction::Backward => (0..=top.part).rev().collect(),
        };
        for part in parts {
            let lines = self.rendered_part(part).lines.iter().enumerate();
            let mut matches = lines
                .filter(|(_, line)| text::count_matches(line) > 0)
                .map(|(line, _)| LinePosition { part, line });
            let next = match direction {
                Direction::Forward => matches.find(|position| *position > top),
                Direction::Backward => matches.rfind(|position| *position < top),
            };
            if let Some(next) = next {
                self.top = next;
                return true;
            }
        }
        false
    }

    fn line_count(&mut self, part: usize) -> isize {
        self.rendered_part(part).lines.len() as isize
    }

    /// Returns a part from the cache, rendering it if needed. An unreadable part shows its error.
    fn rendered_part(&mut self, part: usize) -> &RenderedPart {
        if !self.cache.contains_key(&part) {
            if self.cache.len() >= MAX_CACHED_PARTS {
                self.cache.clear();
            }
            let rendered = self.render_part(part).unwrap_or_else(|error| RenderedPart {
                lines: vec![safe_span(&format!("{error:#}; run `deja verify`"), BAD).into()],
                ..RenderedPart::default()
            });
            self.cache.insert(part, rendered);
        }
        &self.cache[&part]
    }

    fn render_part(&self, part_index: usize) -> Result<RenderedPart> {
        let mut rendered = RenderedPart::default();
        let Some(part) = TranscriptPart::all(&self.transcript).nth(part_index) else {
            return Ok(rendered);
        };
        let mut renderer = StepRenderer {
            directory: &self.row.directory,
            matched_words: &self.matched_words,
            width: self.size.map_or(DEFAULT_WIDTH, |size| size.width),
            is_expanded: self.is_expanded,
            lines: Vec::new(),
        };
        let steps = part.read_steps()?;
        for (step_index, step) in steps.iter().enumerate() {
            if step.position.message == 0 {
                renderer.push_turn_heading(&part, step);
            }
            let step_start = renderer.lines.len();
            let is_search_hit = self.focus.is_some_and(|position| step.contains(position));
            renderer.push_step(step, is_search_hit);
            rendered.step_starts.push(step_start);
            if is_search_hit {
                // `max_by_key` prefers the last of equals, so reversing makes it choose the first.
                let lines = (step_start..renderer.lines.len()).rev();
                let best_line =
                    lines.max_by_key(|line| text::count_matches(&renderer.lines[*line]));
                rendered.search_hit = Some(SearchHitLines {
                    step_start,
                    best_line: best_line.unwrap_or(step_start),
                });
            }
            // Collapsed tool calls follow one another without an empty line.
            let is_next_a_tool = steps
                .get(step_index + 1)
                .is_some_and(|next| !next.is_conversation_text());
            if step.is_conversation_text() || !is_next_a_tool || self.is_expanded {
                renderer.lines.push(Line::default());
            }
        }
        rendered.lines = renderer.lines;
        Ok(rendered)
    }
}
