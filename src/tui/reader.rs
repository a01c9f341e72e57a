//! Scrolls through a session. Only the sheets on the screen are unpacked, so length costs nothing.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use ratatui::text::Line;

use super::layout::Layout;
use super::text::{self, BAD, Marks, span};
use crate::history::{History, Transcript};
use crate::index::Row;
use crate::view::{Place, Sheet};

const MAX_CACHED_SHEETS: usize = 256;

#[derive(Default)]
struct Laid {
    lines: Vec<Line<'static>>,
    /// The line at which each step starts.
    starts: Vec<usize>,
    /// The first line of the step that the search found, and its line that matches best.
    focus: Option<[usize; 2]>,
}

pub struct Reader<'h> {
    pub row: &'h Row,
    transcript: Transcript,
    sheets: usize,
    focus: Option<Place>,
    marks: Marks,
    pub is_full: bool,
    /// Columns and rows, once they are known.
    size: Option<(usize, usize)>,
    /// A sheet and a line of it.
    top: (usize, usize),
    cache: HashMap<usize, Laid>,
}

impl<'h> Reader<'h> {
    pub fn open(
        history: &History,
        row: &'h Row,
        focus: Option<Place>,
        marks: Marks,
    ) -> Result<Self> {
        let transcript = Transcript::new(history.open(row)?)?;
        let first_own = Sheet::all(&transcript).position(|sheet| !sheet.flags.inherited);
        let found = focus.map(|place| Sheet::position(&transcript, place));
        Ok(Self {
            row,
            sheets: Sheet::all(&transcript).count(),
            transcript,
            focus,
            marks,
            is_full: false,
            size: None,
            top: (found.or(first_own).unwrap_or(0), 0),
            cache: HashMap::new(),
        })
    }

    pub fn shows(&self, row: &Row, focus: Option<Place>, words: &BTreeSet<String>) -> bool {
        self.row.key == row.key && self.focus == focus && self.marks.words == *words
    }

    pub fn has_marks(&self) -> bool {
        !self.marks.words.is_empty()
    }

    /// The turn at the top of the screen, counted from 1.
    pub fn turn(&self) -> usize {
        let sheet = Sheet::all(&self.transcript).nth(self.top.0);
        sheet.map_or(0, |sheet| sheet.start.turn + 1)
    }

    pub fn height(&self) -> usize {
        self.size.map_or(1, |(_, rows)| rows)
    }

    /// The lines for a window of this size.
    pub fn window(&mut self, cells: usize, rows: usize) -> Vec<Line<'static>> {
        match self.size {
            None => {
                self.size = Some((cells, rows));
                self.go_to_focus();
            }
            Some((old, _)) if old != cells => self.lay_again(|r| r.size = Some((cells, rows))),
            Some(_) => self.size = Some((cells, rows)),
        }
        // The end of the session stays at the bottom of the window.
        let missing = rows - self.lines_from_top(rows).len();
        self.scroll(-(missing as isize));
        self.lines_from_top(rows)
    }

    fn lines_from_top(&mut self, rows: usize) -> Vec<Line<'static>> {
        let (mut lines, (first, mut skipped)) = (Vec::new(), self.top);
        for sheet in first..self.sheets {
            let rest = self
                .laid(sheet)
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
        if let Some([start, best]) = self.laid(self.top.0).focus {
            let in_sight = [0, start].into_iter().find(|top| best - top < rows * 2 / 3);
            self.top.1 = in_sight.unwrap_or(best.saturating_sub(rows / 4));
        }
    }

    pub fn toggle_full(&mut self) {
        self.lay_again(|reader| reader.is_full ^= true);
    }

    /// Keeps the same step at the top, and as far into it, across a change of layout.
    fn lay_again(&mut self, change: impl FnOnce(&mut Self)) {
        let (sheet, line) = self.top;
        let extent = |laid: &Laid, step: usize| {
            let start = |step: usize| laid.starts.get(step).map_or(laid.lines.len(), |at| *at);
            (start(step), (start(step + 1) - start(step)).max(1))
        };
        let laid = self.laid(sheet);
        let step = laid.starts.iter().rposition(|start| *start <= line);
        let before = step.map(|step| (step, extent(laid, step)));
        change(self);
        self.cache.clear();
        if let Some((step, (old_start, old_length))) = before {
            let (start, length) = extent(self.laid(sheet), step);
            self.top.1 = start + (line - old_start) * length / old_length;
        }
    }

    pub fn scroll(&mut self, lines: isize) {
        let (mut sheet, mut line) = (self.top.0, self.top.1 as isize + lines);
        while line < 0 && sheet > 0 {
            sheet -= 1;
            line += self.length(sheet);
        }
        while line >= self.length(sheet) && sheet + 1 < self.sheets {
            line -= self.length(sheet);
            sheet += 1;
        }
        self.top = (sheet, line.min(self.length(sheet) - 1).max(0) as usize);
    }

    pub fn go_to_start(&mut self) {
        self.top = (0, 0);
    }

    pub fn go_to_end(&mut self) {
        let last = self.sheets.saturating_sub(1);
        self.top = (last, self.laid(last).lines.len().saturating_sub(1));
    }

    /// Backwards, the start of the current turn comes first.
    pub fn go_to_turn(&mut self, forwards: bool) {
        let sheets = Sheet::all(&self.transcript).enumerate();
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
            true => (top.0..self.sheets).collect(),
            false => (0..=top.0).rev().collect(),
        };
        for sheet in sheets {
            let lines = self.laid(sheet).lines.iter().enumerate();
            let mut found = lines
                .filter(|(_, l)| text::matches(l) > 0)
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

    fn length(&mut self, sheet: usize) -> isize {
        self.laid(sheet).lines.len() as isize
    }

    fn laid(&mut self, sheet: usize) -> &Laid {
        if !self.cache.contains_key(&sheet) {
            if self.cache.len() >= MAX_CACHED_SHEETS {
                self.cache.clear();
            }
            let laid = self.lay(sheet).unwrap_or_else(|error| Laid {
                lines: vec![span(&format!("{error:#}; run `deja verify`"), BAD).into()],
                ..Laid::default()
            });
            self.cache.insert(sheet, laid);
        }
        &self.cache[&sheet]
    }

    fn lay(&self, position: usize) -> Result<Laid> {
        let mut laid = Laid::default();
        let Some(sheet) = Sheet::all(&self.transcript).nth(position) else {
            return Ok(laid);
        };
        let mut layout = Layout {
            directory: &self.row.directory,
            marks: &self.marks,
            cells: self.size.map_or(80, |(cells, _)| cells),
            is_full: self.is_full,
            lines: Vec::new(),
        };
        let steps = sheet.steps(&self.transcript)?;
        for (number, step) in steps.iter().enumerate() {
            if step.place.message == 0 {
                layout.turn_heading(&sheet, step);
            }
            let start = layout.lines.len();
            let is_found = self.focus.is_some_and(|place| step.holds(place));
            layout.step(step, is_found);
            laid.starts.push(start);
            if is_found {
                let lines = (start..layout.lines.len()).rev();
                let best = lines.max_by_key(|at| text::matches(&layout.lines[*at]));
                laid.focus = Some([start, best.unwrap_or(start)]);
            }
            let next_is_speech = steps.get(number + 1).is_none_or(|next| next.is_speech());
            if step.is_speech() || next_is_speech || self.is_full {
                layout.lines.push(Line::default());
            }
        }
        laid.lines = layout.lines;
        Ok(laid)
    }
}
