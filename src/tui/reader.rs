//! Scrolls through a session. Only the sheets on the screen are unpacked, so length costs nothing.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use ratatui::text::Line;

use super::layout::StepRenderer;
use super::text::{self, BAD, MatchedWords, safe_span};
use crate::history::{History, Transcript};
use crate::index::SessionRow;
use crate::view::{MessagePosition, TranscriptPart};

const MAX_CACHED_PARTS: usize = 256;

#[derive(Default)]
struct RenderedPart {
    lines: Vec<Line<'static>>,
    /// The line at which each step starts.
    step_starts: Vec<usize>,
    /// The first line of the step that the search found, and its line that matches best.
    focus: Option<[usize; 2]>,
}

pub struct SessionPager<'h> {
    pub row: &'h SessionRow,
    transcript: Transcript,
    part_count: usize,
    focus: Option<MessagePosition>,
    matched_words: MatchedWords,
    pub is_expanded: bool,
    /// Columns and rows, once they are known.
    size: Option<(usize, usize)>,
    /// A sheet and a line of it.
    top: (usize, usize),
    cache: HashMap<usize, RenderedPart>,
}

impl<'h> SessionPager<'h> {
    pub fn open(
        history: &History,
        row: &'h SessionRow,
        focus: Option<MessagePosition>,
        marks: MatchedWords,
    ) -> Result<Self> {
        let transcript = Transcript::new(history.open_session(row)?)?;
        let first_own =
            TranscriptPart::all(&transcript).position(|sheet| !sheet.flags.is_inherited);
        let found = focus.map(|place| TranscriptPart::index_containing(&transcript, place));
        Ok(Self {
            row,
            part_count: TranscriptPart::all(&transcript).count(),
            transcript,
            focus,
            matched_words: marks,
            is_expanded: false,
            size: None,
            top: (found.or(first_own).unwrap_or(0), 0),
            cache: HashMap::new(),
        })
    }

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

    /// The turn at the top of the screen, counted from 1.
    pub fn top_turn_number(&self) -> usize {
        let sheet = TranscriptPart::all(&self.transcript).nth(self.top.0);
        sheet.map_or(0, |sheet| sheet.start.turn + 1)
    }

    pub fn height(&self) -> usize {
        self.size.map_or(1, |(_, rows)| rows)
    }

    /// The lines for a window of this size.
    pub fn visible_lines(&mut self, cells: usize, rows: usize) -> Vec<Line<'static>> {
        match self.size {
            None => {
                self.size = Some((cells, rows));
                self.go_to_focus();
            }
            Some((old, _)) if old != cells => self.change_layout(|r| r.size = Some((cells, rows))),
            Some(_) => self.size = Some((cells, rows)),
        }
        // The end of the session stays at the bottom of the window.
        let missing = rows - self.lines_from_top(rows).len();
        self.scroll(-(missing as isize));
        self.lines_from_top(rows)
    }

    fn lines_from_top(&mut self, rows: usize) -> Vec<Line<'static>> {
        let (mut lines, (first, mut skipped)) = (Vec::new(), self.top);
        for sheet in first..self.part_count {
            let rest = self
                .rendered_part(sheet)
                .lines
                .iter()
                .skip(std::mem::take(&mut skipped));
            lines.extend(rest.take(rows - lines.len()).cloned());
            if lines.len() == rows {
                break;
            }
        }
        lines
    }

    /// From the start of the turn, or else of the step, if the match is then still in sight.
    fn go_to_focus(&mut self) {
        let rows = self.height();
        if let Some([start, best]) = self.rendered_part(self.top.0).focus {
            let in_sight = [0, start].into_iter().find(|top| best - top < rows * 2 / 3);
            self.top.1 = in_sight.unwrap_or(best.saturating_sub(rows / 4));
        }
    }

    pub fn toggle_expanded(&mut self) {
        self.change_layout(|reader| reader.is_expanded ^= true);
    }

    /// Keeps the same step at the top, and as far into it, across a change of layout.
    fn change_layout(&mut self, change: impl FnOnce(&mut Self)) {
        let (sheet, line) = self.top;
        let extent = |laid: &RenderedPart, step: usize| {
            let start = |step: usize| {
                laid.step_starts
                    .get(step)
                    .map_or(laid.lines.len(), |at| *at)
            };
            (start(step), (start(step + 1) - start(step)).max(1))
        };
        let laid = self.rendered_part(sheet);
        let step = laid.step_starts.iter().rposition(|start| *start <= line);
        let before = step.map(|step| (step, extent(laid, step)));
        change(self);
        self.cache.clear();
        if let Some((step, (old_start, old_length))) = before {
            let (start, length) = extent(self.rendered_part(sheet), step);
            self.top.1 = start + (line - old_start) * length / old_length;
        }
    }

    pub fn scroll(&mut self, lines: isize) {
        let (mut sheet, mut line) = (self.top.0, self.top.1 as isize + lines);
        while line < 0 && sheet > 0 {
            sheet -= 1;
            line += self.line_count(sheet);
        }
        while line >= self.line_count(sheet) && sheet + 1 < self.part_count {
            line -= self.line_count(sheet);
            sheet += 1;
        }
        self.top = (sheet, line.min(self.line_count(sheet) - 1).max(0) as usize);
    }

    pub fn go_to_start(&mut self) {
        self.top = (0, 0);
    }

    pub fn go_to_end(&mut self) {
        let last = self.part_count.saturating_sub(1);
        self.top = (last, self.rendered_part(last).lines.len().saturating_sub(1));
    }

    /// Backwards, the start of the current turn comes first.
    pub fn go_to_turn(&mut self, forwards: bool) {
        let sheets = TranscriptPart::all(&self.transcript).enumerate();
        let mut starts = sheets
            .filter(|(_, s)| s.start.message == 0)
            .map(|(at, _)| (at, 0));
        let target = match forwards {
            true => starts.find(|start| *start > self.top),
            false => starts.take_while(|start| *start < self.top).last(),
        };
        self.top = target.unwrap_or(self.top);
    }

    /// Returns whether there is another match that way.
    pub fn go_to_match(&mut self, forwards: bool) -> bool {
        let top = self.top;
        let sheets: Vec<usize> = match forwards {
            true => (top.0..self.part_count).collect(),
            false => (0..=top.0).rev().collect(),
        };
        for sheet in sheets {
            let lines = self.rendered_part(sheet).lines.iter().enumerate();
            let mut found = lines
                .filter(|(_, l)| text::count_matches(l) > 0)
                .map(|(at, _)| (sheet, at));
            let next = match forwards {
                true => found.find(|found| *found > top),
                false => found.rfind(|found| *found < top),
            };
            if let Some(next) = next {
                self.top = next;
                return true;
            }
        }
        false
    }

    fn line_count(&mut self, sheet: usize) -> isize {
        self.rendered_part(sheet).lines.len() as isize
    }

    fn rendered_part(&mut self, sheet: usize) -> &RenderedPart {
        if !self.cache.contains_key(&sheet) {
            if self.cache.len() >= MAX_CACHED_PARTS {
                self.cache.clear();
            }
            let laid = self
                .render_part(sheet)
                .unwrap_or_else(|error| RenderedPart {
                    lines: vec![safe_span(&format!("{error:#}; run `deja verify`"), BAD).into()],
                    ..RenderedPart::default()
                });
            self.cache.insert(sheet, laid);
        }
        &self.cache[&sheet]
    }

    fn render_part(&self, position: usize) -> Result<RenderedPart> {
        let mut laid = RenderedPart::default();
        let Some(sheet) = TranscriptPart::all(&self.transcript).nth(position) else {
            return Ok(laid);
        };
        let mut layout = StepRenderer {
            directory: &self.row.directory,
            matched_words: &self.matched_words,
            width: self.size.map_or(80, |(cells, _)| cells),
            is_expanded: self.is_expanded,
            lines: Vec::new(),
        };
        let steps = sheet.read_steps(&self.transcript)?;
        for (number, step) in steps.iter().enumerate() {
            if step.position.message == 0 {
                layout.push_turn_heading(&sheet, step);
            }
            let start = layout.lines.len();
            let is_found = self.focus.is_some_and(|place| step.contains(place));
            layout.push_step(step, is_found);
            laid.step_starts.push(start);
            if is_found {
                let lines = (start..layout.lines.len()).rev();
                let best = lines.max_by_key(|at| text::count_matches(&layout.lines[*at]));
                laid.focus = Some([start, best.unwrap_or(start)]);
            }
            let next_is_speech = steps
                .get(number + 1)
                .is_none_or(|next| next.is_conversation_text());
            if step.is_conversation_text() || next_is_speech || self.is_expanded {
                layout.lines.push(Line::default());
            }
        }
        laid.lines = layout.lines;
        Ok(laid)
    }
}
