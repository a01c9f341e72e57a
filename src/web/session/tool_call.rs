//! Renders a tool call with its arguments, its diff and its output. Everything that a search can
//! match in them is shown.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;
use serde_json::Value;

use super::step::{
    MAX_MESSAGE_BYTES, StepDetail, element_id, render_truncation_note, render_within_limit,
};
use super::text::render_verbatim;
use crate::index::SessionRow;
use crate::model::{Role, ToolClass};
use crate::util::text::{pluralize, to_single_line};
use crate::view::{TranscriptStep, diff, strip_ansi_colours};
use crate::web::document::SafeText;
use crate::web::highlight::Highlighter;

/// A longer diff starts folded.
const MAX_UNFOLDED_DIFF_LINES: usize = 30;
/// A tool call's subject is shortened to this length in its heading.
const MAX_HEADING_SUBJECT_BYTES: usize = 240;
const DIFF_CONTEXT_LINES: usize = 3;
/// Each line of a diff counts as this many bytes more, so that empty lines use up the limit too.
const DIFF_LINE_OVERHEAD_BYTES: usize = 16;

/// Renders a tool call as a `<details>` element. It starts open for a search hit or a short,
/// successful edit.
pub fn render_tool_call(step: &TranscriptStep, row: &SessionRow, detail: StepDetail) -> Markup {
    let message = &step.message;
    let is_search_hit = detail == StepDetail::SearchHit;
    let is_lazy = detail == StepDetail::Lazy;
    let edit = diff::diff_lines(&message.changes, DIFF_CONTEXT_LINES);
    let (added, removed) = diff::count_added_and_removed(&edit);
    let is_short_edit = !edit.is_empty() && edit.len() <= MAX_UNFOLDED_DIFF_LINES;
    let is_open = is_search_hit || (is_short_edit && !step.has_failed());
    let output_lines = step
        .informative_output()
        .map(|output| output.lines().count());
    html! {
        details id=(element_id(step)) .tool.found[is_search_hit] open[is_open] data-lazy[is_lazy] {
            summary {
                b { (SafeText(step.tool_name())) }
                code.path[message.file_path().is_some()].preview[is_command(step)] { (SafeText(&to_single_line(&step.subject(&row.directory), MAX_HEADING_SUBJECT_BYTES))) }
                @if step.has_failed() {
                    span.badge.bad { "failed" }
                } @else if !edit.is_empty() {
                    small {
                        @if added > 0 { ins { "+" (added) } }
                        @if removed > 0 { " " del { "−" (removed) } }
                    }
                } @else if let Some(lines) = output_lines {
                    small { (pluralize(lines, "line")) }
                }
            }
            div.body { @if is_open || !is_lazy { (render_tool_body(step, row, detail)) } }
        }
    }
}

fn is_command(step: &TranscriptStep) -> bool {
    step.message.class == Some(ToolClass::Command) && step.message.role == Role::ToolCall
}

/// Renders a tool call's arguments, diff and output.
pub fn render_tool_body(step: &TranscriptStep, row: &SessionRow, detail: StepDetail) -> Markup {
    let message = &step.message;
    let highlighter = |name: &str| match detail {
        StepDetail::Lazy => Highlighter::default(),
        _ => Highlighter::for_language_or_path(name),
    };
    let code_block = |class: &str, language: &str, text: &str| {
        render_within_limit(step, text, |text| {
            html! { pre class=(class) { (highlighter(language).highlight_block(text)) } }
        })
    };
    let subject = step.subject(&row.directory);
    let is_shortened = to_single_line(&subject, MAX_HEADING_SUBJECT_BYTES) != subject;
    let read_path = message
        .file_path()
        .filter(|_| message.class == Some(ToolClass::Read) && !step.has_failed());
    let arguments = step.extra_arguments();
    html! {
        @if is_command(step) {
            (code_block("command", "sh", &subject))
        } @else if is_shortened && !message.text.is_empty() {
            (render_within_limit(step, &subject, render_verbatim))
        } @else if detail == StepDetail::SearchHit && message.file_path().is_some_and(|path| path != subject) {
            // The search may have matched the folder, which the heading leaves out.
            (render_verbatim(&message.text))
        }
        @if !arguments.is_empty() {
            dl.arguments {
                @for (name, value) in &arguments {
                    dt { (SafeText(name)) }
                    dd { (render_within_limit(step, &format_argument(value), render_verbatim)) }
                }
            }
        }
        @if let Some(change) = message.changes.first() {
            (render_diff(step, highlighter(&change.path)))
            @if has_lines_outside_diff(step) {
                details.whole open[detail == StepDetail::SearchHit] {
                    summary { "New text with its unchanged lines" }
                    @for change in &message.changes { (code_block("", &change.path, &change.new)) }
                }
            }
        }
        @match (step.informative_output().map(strip_ansi_colours), read_path) {
            (Some(text), Some(path)) => (render_within_limit(step, &text, |text| render_file_contents(text, highlighter(path)))),
            (Some(text), None) => (code_block(if step.has_failed() { "output bad" } else { "output" }, "", &text)),
            (None, _) => {
                @match step.output_message().map(|output| output.text.trim()) {
                    _ if !message.changes.is_empty() => {},
                    None => p.note { "The agent recorded no result" },
                    Some("") => p.note { "No output" },
                    Some(confirmation) => (code_block("output", "", confirmation)),
                }
            },
        }
    }
}

/// Formats a string as it is, and any other value as JSON.
fn format_argument(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => format!("{other:#}"),
    }
}

/// Returns whether an edit has unchanged lines that are too far from a change to be in its diff.
fn has_lines_outside_diff(step: &TranscriptStep) -> bool {
    let changes = &step.message.changes;
    let lines = diff::diff_lines(changes, DIFF_CONTEXT_LINES);
    let is_new =
        |line: &&diff::DiffLine| matches!(line, diff::DiffLine::Kept(_) | diff::DiffLine::Added(_));
    let new_line_count: usize = changes
        .iter()
        .map(|change| change.new.lines().count())
        .sum();
    lines.iter().filter(is_new).count() < new_line_count
}

/// Renders a call's edits. The old and the new text each have their own highlighter, because their
/// interleaved lines are not valid code.
fn render_diff(step: &TranscriptStep, highlighter: Highlighter) -> Markup {
    let mut old_highlighter = highlighter.clone();
    let mut new_highlighter = highlighter.clone();
    let mut bytes = 0;
    let lines = diff::diff_lines(&step.message.changes, DIFF_CONTEXT_LINES);
    let shown = lines.iter().take_while(|line| {
        bytes += line.text().len() + DIFF_LINE_OVERHEAD_BYTES;
        bytes <= MAX_MESSAGE_BYTES
    });
    let shown: Vec<_> = shown
        .map(|line| match *line {
            diff::DiffLine::Removed(text) => {
                html! { del { (old_highlighter.highlight_line(text)) } }
            }
            diff::DiffLine::Added(text) => html! { ins { (new_highlighter.highlight_line(text)) } },
            diff::DiffLine::Kept(text) => {
                old_highlighter.highlight_line(text);
                html! { div { (new_highlighter.highlight_line(text)) } }
            }
            diff::DiffLine::Gap => {
                // The parsers' state does not carry across the skipped lines.
                old_highlighter = highlighter.clone();
                new_highlighter = highlighter.clone();
                html! { hr; }
            }
        })
        .collect();
    html! {
        div.diff { @for line in &shown { (line) } }
        @if shown.len() < lines.len() { (render_truncation_note(step)) }
    }
}

/// Renders the output of a tool that read a file. Agents put a number before each line, and that is
/// kept out of the syntax highlighting.
fn render_file_contents(text: &str, mut highlighter: Highlighter) -> Markup {
    static LINE_NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^ *([0-9]+)(?:→|\t|$)").expect("valid"));
    html! {
        pre.output {
            @for line in text.lines() {
                @match LINE_NUMBER.captures(line) {
                    Some(number) => {
                        span.number { (number[1]) }
                        (highlighter.highlight_line(&line[number[0].len()..]))
                    }
                    None => (SafeText(line)),
                }
                "\n"
            }
        }
    }
}
