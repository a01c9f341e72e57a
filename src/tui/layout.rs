//! A session's steps as lines: speech in full, tool traffic in brief.

use ratatui::style::Style;
use ratatui::text::Line;

use super::markdown;
use super::text::{self, BAD, BOLD, DIM, GOOD, Marks, NAME, PLAIN, Spans, span};
use crate::model::{Class, Role};
use crate::util::dates;
use crate::util::text::{clip, count, one_line};
use crate::view::{Sheet, Step, diff, flag_names, plain_output};

/// How much of one message is laid out: in brief, and in full.
const MAX_BYTES: [usize; 2] = [48 << 10, 1 << 20];
const OUTPUT_LINES: usize = 2;
const DIFF_LINES: usize = 8;
const MATCHING_LINES: usize = 6;

pub struct Layout<'a> {
    pub directory: &'a str,
    pub marks: &'a Marks,
    pub cells: usize,
    pub is_full: bool,
    pub lines: Vec<Line<'static>>,
}

impl Layout<'_> {
    pub fn turn_heading(&mut self, sheet: &Sheet, first: &Step) {
        let time = first.message.time.map(dates::minute);
        let details = time
            .into_iter()
            .chain(flag_names(sheet.flags).map(Into::into));
        let details: String = details.map(|detail| format!(" · {detail}")).collect();
        let heading = format!("── turn {}{details} ", sheet.start.turn + 1);
        let mut spans = text::fit(vec![span(&heading, DIM)], self.cells);
        let rest = self.cells.saturating_sub(text::width(&spans));
        spans.push(span(&"─".repeat(rest), DIM));
        self.lines.push(spans.into());
    }

    /// A step that the search found shows the lines that matched, wherever they are.
    pub fn step(&mut self, step: &Step, is_found: bool) {
        match step.is_speech() {
            true => self.speech(step),
            false => self.tool(step, is_found),
        }
    }

    fn speech(&mut self, Step { message, .. }: &Step) {
        let gutter = match message.role {
            Role::User => span("┃ ", GOOD),
            Role::Summary => span("┊ ", DIM),
            _ => span("  ", PLAIN),
        };
        if message.role == Role::Summary {
            self.note("summary of what came before");
        }
        let shown = clip(&message.text, MAX_BYTES[usize::from(self.is_full)]);
        self.lines
            .extend(markdown::lines(shown, gutter, self.marks, self.cells));
        match (shown.len() < message.text.len(), message.partial) {
            (true, _) => self.note(self.where_the_rest_is()),
            (_, true) => self.note("cut short"),
            _ if message.is_error => self.note("error"),
            _ => {}
        }
    }

    fn where_the_rest_is(&self) -> &'static str {
        match self.is_full {
            true => "… `deja show --full` prints the rest",
            false => "… and more, in the full view",
        }
    }

    fn note(&mut self, note: &str) {
        self.lines
            .push(span(&format!("  {note}"), DIM.italic()).into());
    }

    fn tool(&mut self, step: &Step, is_found: bool) {
        let subject = step.subject(self.directory);
        let edit = diff::lines(&step.message.changes, if self.is_full { 3 } else { 0 });
        let (sign, colour) = if step.failed() {
            ("✗", BAD)
        } else {
            ("▸", NAME)
        };
        let mut head = vec![
            span(&format!("  {sign} "), colour),
            span(step.tool(), BOLD),
            " ".into(),
        ];
        let brief = one_line(&subject, 400);
        head.extend(self.marks.apply(&brief, PLAIN));
        if !edit.is_empty() {
            let (added, removed) = diff::tally(&edit);
            head.extend((added > 0).then(|| span(&format!(" +{added}"), GOOD)));
            head.extend((removed > 0).then(|| span(&format!(" −{removed}"), BAD)));
        }
        let is_cut = text::width(&head) > self.cells || brief != subject;
        self.lines.push(text::fit(head, self.cells).into());

        let mut call: Vec<(&str, &str, Style)> = Vec::new();
        let arguments = (self.is_full || is_found)
            .then(|| step.arguments())
            .flatten();
        call.extend(
            subject
                .lines()
                .filter(|_| is_cut)
                .map(|line| ("", line, PLAIN)),
        );
        call.extend(
            arguments
                .iter()
                .flat_map(|a| a.lines())
                .map(|line| ("", line, DIM)),
        );
        self.body(&call, 0, is_found);

        let edit = edit.iter().filter_map(|line| match *line {
            diff::Line::Added(text) => Some(("+ ", text, GOOD)),
            diff::Line::Removed(text) => Some(("- ", text, BAD)),
            diff::Line::Kept(text) => Some(("  ", text, DIM)),
            diff::Line::Gap => self.is_full.then_some(("⋮ ", "", DIM)),
        });
        self.body(&edit.collect::<Vec<_>>(), DIFF_LINES, is_found);

        let output = plain_output(step.news().unwrap_or_default());
        let style = if step.failed() { BAD } else { DIM };
        let output: Vec<_> = output.lines().map(|line| ("", line, style)).collect();
        let is_telling = step.failed() || step.message.class == Some(Class::Command);
        self.body(&output, if is_telling { OUTPUT_LINES } else { 0 }, is_found);
    }

    /// Lines under a call, each with its sign: all of them, those that match, or the first few.
    fn body(&mut self, lines: &[(&str, &str, Style)], brief: usize, is_found: bool) {
        if self.is_full {
            return self.whole_body(lines);
        }
        let first_match = |text| self.marks.find(text).next().filter(|_| is_found);
        let mut shown: Vec<_> = lines
            .iter()
            .filter(|line| first_match(line.1).is_some())
            .collect();
        // The lines with the most matches, in their own order.
        let mut counts: Vec<_> = shown.iter().map(|l| self.marks.find(l.1).count()).collect();
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let least = counts.get(MATCHING_LINES - 1).copied().unwrap_or(0);
        let mut ties = MATCHING_LINES - counts.iter().filter(|n| **n > least).count();
        shown.retain(|line| match self.marks.find(line.1).count() {
            count if count == least => ties.checked_sub(1).map(|left| ties = left).is_some(),
            count => count > least,
        });
        if shown.is_empty() || lines.len() <= brief {
            shown = lines.iter().take(brief).collect();
        }
        let mut laid: Vec<Line> = Vec::new();
        for &&(sign, text, style) in &shown {
            let far = first_match(text).filter(|found| found.end + 8 > self.cells);
            let from = far.map_or(0, |found| found.start.saturating_sub(self.cells / 3));
            let from = text.floor_char_boundary(from);
            let cut = if from > 0 { "…" } else { "" };
            let mut spans: Spans = vec![span(&format!("    {sign}{cut}"), style)];
            spans.extend(self.marks.apply(clip(&text[from..], 4 * self.cells), style));
            laid.push(text::fit(spans, self.cells).into());
        }
        self.lines.extend(laid);
        if !shown.is_empty() && shown.len() < lines.len() {
            self.note(&format!(
                "  … {}",
                count(lines.len() - shown.len(), "more line")
            ));
        }
    }

    fn whole_body(&mut self, lines: &[(&str, &str, Style)]) {
        let mut left = MAX_BYTES[1];
        for &(sign, text, style) in lines {
            let lead = [span(&format!("    {sign}"), style)];
            let spans = self.marks.apply(clip(text, left), style);
            self.lines
                .extend(text::wrap(&spans, [&lead, &lead], self.cells));
            left = left.saturating_sub(text.len() + 8);
            if left == 0 {
                return self.note(self.where_the_rest_is());
            }
        }
    }
}
