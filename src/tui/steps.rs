//! Renders the steps of a session as terminal lines. Conversation text is shown in full, and tool
//! calls are collapsed to a few lines unless the user expands them.
//!
//! A *step* is one message, together with its output if it is a tool call.

use std::cmp::Reverse;

use ratatui::style::Style;
use ratatui::text::Line;

use super::markdown;
use super::text::{self, BAD, BOLD, DIM, GOOD, MatchedWords, NAME, PLAIN, Spans, safe_span};
use crate::model::{Role, ToolClass};
use crate::util::dates;
use crate::util::text::{pluralize, to_single_line, truncate_bytes};
use crate::view::diff::{self, DiffLine};
use crate::view::{TranscriptPart, TranscriptStep, strip_ansi_colours, turn_flag_labels};

/// At most this much of one message is rendered in the collapsed view.
const MAX_COLLAPSED_BYTES: usize = 48 << 10;
/// At most this much of one message is rendered in the expanded view.
const MAX_EXPANDED_BYTES: usize = 1 << 20;
/// Each expanded line counts as this many bytes more, so that empty lines use up the limit too.
const LINE_OVERHEAD_BYTES: usize = 8;
/// A tool call's subject is shortened to this length in its heading.
const MAX_SUBJECT_BYTES: usize = 400;
/// The expanded view shows this many unchanged lines around each hunk of a diff.
const DIFF_CONTEXT_LINES: usize = 3;

// A collapsed tool call shows at most this many lines of output, of a diff, or of search matches.
const COLLAPSED_OUTPUT_LINES: usize = 2;
const COLLAPSED_DIFF_LINES: usize = 8;
const MAX_MATCHING_LINES: usize = 6;

/// The number of columns that a detail line loses to its indent, its sign and ellipses.
const DETAIL_MARGIN: usize = 8;

/// A line shown under a tool call: part of its arguments, its diff or its output.
struct DetailLine<'a> {
    /// The diff marker before the text, such as `+ `. It is empty outside a diff.
    sign: &'static str,
    text: &'a str,
    style: Style,
}

impl<'a> DetailLine<'a> {
    /// Splits text into lines that have no sign.
    fn split(text: &'a str, style: Style) -> impl Iterator<Item = Self> {
        text.lines().map(move |text| Self {
            sign: "",
            text,
            style,
        })
    }
}

/// Appends the lines of one step after another to `lines`.
pub struct StepRenderer<'a> {
    /// The session's working directory. Paths are shown relative to it.
    pub directory: &'a str,
    pub matched_words: &'a MatchedWords,
    pub width: usize,
    /// Whether tool calls are shown in full.
    pub is_expanded: bool,
    pub lines: Vec<Line<'static>>,
}

impl StepRenderer<'_> {
    /// Renders the rule that opens a turn, with the turn's number, time and flags.
    pub fn push_turn_heading(&mut self, part: &TranscriptPart, first_step: &TranscriptStep) {
        let time = first_step.message.time.map(dates::format_date_time);
        let details = time
            .into_iter()
            .chain(turn_flag_labels(part.flags).map(Into::into));
        let details: String = details.map(|detail| format!(" · {detail}")).collect();
        let heading = format!("── turn {}{details} ", part.start.turn + 1);
        let mut spans = text::truncate_to_width(vec![safe_span(&heading, DIM)], self.width);
        let rest = self.width.saturating_sub(text::total_width(&spans));
        spans.push(safe_span(&"─".repeat(rest), DIM));
        self.lines.push(spans.into());
    }

    /// Renders one step. A tool call that is the search hit shows its matching lines even when
    /// collapsed.
    pub fn push_step(&mut self, step: &TranscriptStep, is_search_hit: bool) {
        match step.is_conversation_text() {
            true => self.push_conversation_text(step),
            false => self.push_tool_call(step, is_search_hit),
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
        let max_bytes = if self.is_expanded {
            MAX_EXPANDED_BYTES
        } else {
            MAX_COLLAPSED_BYTES
        };
        let shown = truncate_bytes(&message.text, max_bytes);
        self.lines.extend(markdown::render_markdown(
            shown,
            gutter,
            self.matched_words,
            self.width,
        ));
        if shown.len() < message.text.len() {
            self.push_note(self.truncation_hint());
        } else if message.is_partial {
            self.push_note("cut short");
        } else if message.is_error {
            self.push_note("error");
        }
    }

    /// Returns the note that says where to read the rest of a truncated message.
    fn truncation_hint(&self) -> &'static str {
        match self.is_expanded {
            true => "… `deja show --full` prints the rest",
            false => "… and more, in the full view",
        }
    }

    /// Adds a dim line of deja's own, as opposed to text from the session.
    fn push_note(&mut self, note: &str) {
        self.lines
            .push(safe_span(&format!("  {note}"), DIM.italic()).into());
    }

    /// Renders a tool call: its heading, and under that its arguments, its diff and its output.
    fn push_tool_call(&mut self, step: &TranscriptStep, is_search_hit: bool) {
        let subject = step.subject(self.directory);
        let context = if self.is_expanded {
            DIFF_CONTEXT_LINES
        } else {
            0
        };
        let diff = diff::diff_lines(&step.message.changes, context);

        let short_subject = to_single_line(&subject, MAX_SUBJECT_BYTES);
        let heading = self.tool_heading(step, &short_subject, &diff);
        let is_subject_cut = text::total_width(&heading) > self.width || short_subject != subject;
        self.lines
            .push(text::truncate_to_width(heading, self.width).into());

        let full_subject = if is_subject_cut { &*subject } else { "" };
        self.push_arguments(step, full_subject, is_search_hit);
        self.push_diff(&diff, is_search_hit);
        self.push_output(step, is_search_hit);
    }

    /// Builds a line such as `▸ Edit src/main.rs +3 −1`.
    fn tool_heading(&self, step: &TranscriptStep, subject: &str, diff: &[DiffLine]) -> Spans {
        let (icon, colour) = if step.has_failed() {
            ("✗", BAD)
        } else {
            ("▸", NAME)
        };
        let mut heading = vec![
            safe_span(&format!("  {icon} "), colour),
            safe_span(step.tool_name(), BOLD),
            " ".into(),
        ];
        heading.extend(self.matched_words.highlight(subject, PLAIN));
        let (added, removed) = diff::count_added_and_removed(diff);
        if added > 0 {
            heading.push(safe_span(&format!(" +{added}"), GOOD));
        }
        if removed > 0 {
            heading.push(safe_span(&format!(" −{removed}"), BAD));
        }
        heading
    }

    /// Renders the call's arguments, after `full_subject`, which is empty if the heading showed it.
    fn push_arguments(&mut self, step: &TranscriptStep, full_subject: &str, is_search_hit: bool) {
        let mut arguments = String::new();
        if self.is_expanded || is_search_hit {
            let extra = step.extra_arguments();
            if !extra.is_empty() {
                arguments = format!("{:#}", serde_json::Value::from(extra));
            }
        }
        let lines: Vec<_> = DetailLine::split(full_subject, PLAIN)
            .chain(DetailLine::split(&arguments, DIM))
            .collect();
        self.push_details(&lines, 0, is_search_hit);
    }

    fn push_diff(&mut self, diff: &[DiffLine], is_search_hit: bool) {
        let mut lines = Vec::new();
        for line in diff {
            let (sign, style) = match line {
                DiffLine::Added(_) => ("+ ", GOOD),
                DiffLine::Removed(_) => ("- ", BAD),
                DiffLine::Kept(_) => ("  ", DIM),
                DiffLine::Gap if self.is_expanded => ("⋮ ", DIM),
                DiffLine::Gap => continue,
            };
            let text = line.text();
            lines.push(DetailLine { sign, text, style });
        }
        self.push_details(&lines, COLLAPSED_DIFF_LINES, is_search_hit);
    }

    /// Renders the tool's output. When collapsed, only commands and failures show their first lines.
    fn push_output(&mut self, step: &TranscriptStep, is_search_hit: bool) {
        let output = strip_ansi_colours(step.informative_output().unwrap_or_default());
        let style = if step.has_failed() { BAD } else { DIM };
        let lines: Vec<_> = DetailLine::split(&output, style).collect();
        let has_preview = step.has_failed() || step.message.class == Some(ToolClass::Command);
        let collapsed_limit = if has_preview {
            COLLAPSED_OUTPUT_LINES
        } else {
            0
        };
        self.push_details(&lines, collapsed_limit, is_search_hit);
    }

    /// Renders lines under a tool call. The expanded view shows all of them. The collapsed view
    /// shows those that match the search, or else the first `collapsed_limit`.
    fn push_details(&mut self, lines: &[DetailLine], collapsed_limit: usize, is_search_hit: bool) {
        if self.is_expanded {
            return self.push_expanded_details(lines);
        }
        let mut shown = Vec::new();
        if is_search_hit && lines.len() > collapsed_limit {
            shown = self.best_matching_lines(lines);
        }
        if shown.is_empty() {
            shown = lines.iter().take(collapsed_limit).collect();
        }
        for line in &shown {
            self.push_collapsed_detail(line, is_search_hit);
        }
        if !shown.is_empty() && shown.len() < lines.len() {
            let hidden = pluralize(lines.len() - shown.len(), "more line");
            self.push_note(&format!("  … {hidden}"));
        }
    }

    /// Picks the lines with the most search matches, and returns them in their original order.
    fn best_matching_lines<'l>(&self, lines: &'l [DetailLine<'l>]) -> Vec<&'l DetailLine<'l>> {
        let match_counts = lines
            .iter()
            .map(|line| self.matched_words.find_in(line.text).count());
        let mut ranked: Vec<_> = match_counts
            .enumerate()
            .filter(|&(_, count)| count > 0)
            .collect();
        // The sort is stable, so the earlier line wins a tie.
        ranked.sort_by_key(|&(_, count)| Reverse(count));
        ranked.truncate(MAX_MATCHING_LINES);
        ranked.sort_by_key(|&(index, _)| index);
        ranked.into_iter().map(|(index, _)| &lines[index]).collect()
    }

    /// Renders a detail line in one row. If its first match would be cut off, its start is skipped.
    fn push_collapsed_detail(&mut self, line: &DetailLine, is_search_hit: bool) {
        let DetailLine { sign, text, style } = *line;
        let mut start = 0;
        if is_search_hit
            && let Some(first_match) = self.matched_words.find_in(text).next()
            && first_match.end + DETAIL_MARGIN > self.width
        {
            start = text.floor_char_boundary(first_match.start.saturating_sub(self.width / 3));
        }
        let ellipsis = if start > 0 { "…" } else { "" };
        // A character has at most four bytes, so this is enough to fill the row.
        let visible = truncate_bytes(&text[start..], 4 * self.width);
        let mut spans = vec![safe_span(&format!("    {sign}{ellipsis}"), style)];
        spans.extend(self.matched_words.highlight(visible, style));
        self.lines
            .push(text::truncate_to_width(spans, self.width).into());
    }

    /// Renders every detail line, wrapped, up to [`MAX_EXPANDED_BYTES`] in all.
    fn push_expanded_details(&mut self, lines: &[DetailLine]) {
        let mut bytes_left = MAX_EXPANDED_BYTES;
        for &DetailLine { sign, text, style } in lines {
            let prefix = [safe_span(&format!("    {sign}"), style)];
            let spans = self
                .matched_words
                .highlight(truncate_bytes(text, bytes_left), style);
            self.lines
                .extend(text::wrap(&spans, &prefix, &prefix, self.width));
            bytes_left = bytes_left.saturating_sub(text.len() + LINE_OVERHEAD_BYTES);
            if bytes_left == 0 {
                return self.push_note(self.truncation_hint());
            }
        }
    }
}
