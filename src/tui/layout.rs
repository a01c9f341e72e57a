//! A session's steps as lines: speech in full, tool traffic in brief.

use ratatui::style::Style;
use ratatui::text::Line;

use super::markdown;
use super::text::{self, BAD, BOLD, DIM, GOOD, MatchedWords, NAME, PLAIN, Spans, safe_span};
use crate::model::{Role, ToolClass};
use crate::util::dates;
use crate::util::text::{pluralize, to_single_line, truncate_bytes};
use crate::view::{TranscriptPart, TranscriptStep, diff, strip_ansi_colours, turn_flag_labels};

/// How much of one message is laid out: in brief, and in full.
const MAX_BYTES: [usize; 2] = [48 << 10, 1 << 20];
const OUTPUT_LINES: usize = 2;
const DIFF_LINES: usize = 8;
const MATCHING_LINES: usize = 6;

pub struct StepRenderer<'a> {
    pub directory: &'a str,
    pub matched_words: &'a MatchedWords,
    pub width: usize,
    pub is_expanded: bool,
    pub lines: Vec<Line<'static>>,
}

impl StepRenderer<'_> {
    pub fn push_turn_heading(&mut self, sheet: &TranscriptPart, first: &TranscriptStep) {
        let time = first.message.time.map(dates::format_date_time);
        let details = time
            .into_iter()
            .chain(turn_flag_labels(sheet.flags).map(Into::into));
        let details: String = details.map(|detail| format!(" · {detail}")).collect();
        let heading = format!("── turn {}{details} ", sheet.start.turn + 1);
        let mut spans = text::truncate_to_width(vec![safe_span(&heading, DIM)], self.width);
        let rest = self.width.saturating_sub(text::total_width(&spans));
        spans.push(safe_span(&"─".repeat(rest), DIM));
        self.lines.push(spans.into());
    }

    /// A step that the search found shows the lines that matched, wherever they are.
    pub fn push_step(&mut self, step: &TranscriptStep, is_found: bool) {
        match step.is_conversation_text() {
            true => self.push_conversation_text(step),
            false => self.push_tool_call(step, is_found),
        }
    }

    fn push_conversation_text(&mut self, TranscriptStep { message, .. }: &TranscriptStep) {
        let gutter = match message.role {
            Role::User => safe_span("┃ ", GOOD),
            Role::Summary => safe_span("┊ ", DIM),
            _ => safe_span("  ", PLAIN),
        };
        if message.role == Role::Summary {
            self.push_note("summary of what came before");
        }
        let shown = truncate_bytes(&message.text, MAX_BYTES[usize::from(self.is_expanded)]);
        self.lines.extend(markdown::render_markdown(
            shown,
            gutter,
            self.matched_words,
            self.width,
        ));
        match (shown.len() < message.text.len(), message.is_partial) {
            (true, _) => self.push_note(self.truncation_hint()),
            (_, true) => self.push_note("cut short"),
            _ if message.is_error => self.push_note("error"),
            _ => {}
        }
    }

    fn truncation_hint(&self) -> &'static str {
        match self.is_expanded {
            true => "… `deja show --full` prints the rest",
            false => "… and more, in the full view",
        }
    }

    fn push_note(&mut self, note: &str) {
        self.lines
            .push(safe_span(&format!("  {note}"), DIM.italic()).into());
    }

    fn push_tool_call(&mut self, step: &TranscriptStep, is_found: bool) {
        let subject = step.subject(self.directory);
        let edit = diff::diff_lines(&step.message.changes, if self.is_expanded { 3 } else { 0 });
        let (sign, colour) = if step.has_failed() {
            ("✗", BAD)
        } else {
            ("▸", NAME)
        };
        let mut head = vec![
            safe_span(&format!("  {sign} "), colour),
            safe_span(step.tool_name(), BOLD),
            " ".into(),
        ];
        let brief = to_single_line(&subject, 400);
        head.extend(self.matched_words.highlight(&brief, PLAIN));
        if !edit.is_empty() {
            let (added, removed) = diff::count_added_and_removed(&edit);
            head.extend((added > 0).then(|| safe_span(&format!(" +{added}"), GOOD)));
            head.extend((removed > 0).then(|| safe_span(&format!(" −{removed}"), BAD)));
        }
        let is_cut = text::total_width(&head) > self.width || brief != subject;
        self.lines
            .push(text::truncate_to_width(head, self.width).into());

        let mut call: Vec<(&str, &str, Style)> = Vec::new();
        let arguments = (self.is_expanded || is_found)
            .then(|| step.extra_arguments())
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
        self.push_details(&call, 0, is_found);

        let edit = edit.iter().filter_map(|line| match *line {
            diff::DiffLine::Added(text) => Some(("+ ", text, GOOD)),
            diff::DiffLine::Removed(text) => Some(("- ", text, BAD)),
            diff::DiffLine::Kept(text) => Some(("  ", text, DIM)),
            diff::DiffLine::Gap => self.is_expanded.then_some(("⋮ ", "", DIM)),
        });
        self.push_details(&edit.collect::<Vec<_>>(), DIFF_LINES, is_found);

        let output = strip_ansi_colours(step.informative_output().unwrap_or_default());
        let style = if step.has_failed() { BAD } else { DIM };
        let output: Vec<_> = output.lines().map(|line| ("", line, style)).collect();
        let is_telling = step.has_failed() || step.message.class == Some(ToolClass::Command);
        self.push_details(&output, if is_telling { OUTPUT_LINES } else { 0 }, is_found);
    }

    /// Lines under a call, each with its sign: all of them, those that match, or the first few.
    fn push_details(&mut self, lines: &[(&str, &str, Style)], brief: usize, is_found: bool) {
        if self.is_expanded {
            return self.push_expanded_details(lines);
        }
        let first_match = |text| self.matched_words.find_in(text).next().filter(|_| is_found);
        let mut shown: Vec<_> = lines
            .iter()
            .filter(|line| first_match(line.1).is_some())
            .collect();
        // The lines with the most matches, in their own order.
        let mut counts: Vec<_> = shown
            .iter()
            .map(|l| self.matched_words.find_in(l.1).count())
            .collect();
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let least = counts.get(MATCHING_LINES - 1).copied().unwrap_or(0);
        let mut ties = MATCHING_LINES - counts.iter().filter(|n| **n > least).count();
        shown.retain(|line| match self.matched_words.find_in(line.1).count() {
            count if count == least => ties.checked_sub(1).map(|left| ties = left).is_some(),
            count => count > least,
        });
        if shown.is_empty() || lines.len() <= brief {
            shown = lines.iter().take(brief).collect();
        }
        let mut laid: Vec<Line> = Vec::new();
        for &&(sign, text, style) in &shown {
            let far = first_match(text).filter(|found| found.end + 8 > self.width);
            let from = far.map_or(0, |found| found.start.saturating_sub(self.width / 3));
            let from = text.floor_char_boundary(from);
            let cut = if from > 0 { "…" } else { "" };
            let mut spans: Spans = vec![safe_span(&format!("    {sign}{cut}"), style)];
            spans.extend(
                self.matched_words
                    .highlight(truncate_bytes(&text[from..], 4 * self.width), style),
            );
            laid.push(text::truncate_to_width(spans, self.width).into());
        }
        self.lines.extend(laid);
        if !shown.is_empty() && shown.len() < lines.len() {
            self.push_note(&format!(
                "  … {}",
                pluralize(lines.len() - shown.len(), "more line")
            ));
        }
    }

    fn push_expanded_details(&mut self, lines: &[(&str, &str, Style)]) {
        let mut left = MAX_BYTES[1];
        for &(sign, text, style) in lines {
            let lead = [safe_span(&format!("    {sign}"), style)];
            let spans = self
                .matched_words
                .highlight(truncate_bytes(text, left), style);
            self.lines
                .extend(text::wrap(&spans, [&lead, &lead], self.width));
            left = left.saturating_sub(text.len() + 8);
            if left == 0 {
                return self.push_note(self.truncation_hint());
            }
        }
    }
}
