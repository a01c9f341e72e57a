//! Renders one step of a session as HTML. A *step* is a message, or a tool call with its diff and
//! its output.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;

use super::document::SafeText;
use super::highlight::Highlighter;
use super::markdown;
use crate::index::SessionRow;
use crate::model::{Role, ToolClass};
use crate::util::text::{pluralize, to_single_line, truncate_bytes};
use crate::view::{TranscriptStep, agent_name, diff, strip_ansi_colours};

/// At most this much of one message is rendered, because a browser is too slow to lay out more.
const MAX_MESSAGE_BYTES: usize = 512 << 10;
// A prompt or a diff that exceeds one of these limits starts folded.
const MAX_UNFOLDED_PROMPT_BYTES: usize = 1500;
const MAX_UNFOLDED_DIFF_LINES: usize = 30;
const MAX_UNFOLDED_PROMPT_LINES: usize = 24;
/// A tool call's subject is shortened to this length in its heading.
const MAX_HEADING_SUBJECT_BYTES: usize = 240;
/// A longer subject probably does not fit in the heading, so the body repeats it.
const MAX_VISIBLE_SUBJECT_BYTES: usize = 80;
const DIFF_CONTEXT_LINES: usize = 3;
/// Each line of a diff counts as this many bytes more, so that empty lines use up the limit too.
const DIFF_LINE_OVERHEAD_BYTES: usize = 16;

/// The amount of a step to put in the page.
#[derive(Clone, Copy, PartialEq)]
pub enum StepDetail {
    /// Only what is visible without unfolding, and no syntax highlighting. `page.js` fetches the
    /// rest.
    Lazy,
    /// The whole step, for a file, which cannot fetch anything.
    Complete,
    /// The whole step, unfolded and marked, because the search found it.
    SearchHit,
}

/// Renders a step with its heading and, depending on `detail`, its body.
pub fn render_step(step: &TranscriptStep, row: &SessionRow, detail: StepDetail) -> Markup {
    match step.is_conversation_text() {
        true => render_conversation_text(step, row, detail),
        false => render_tool_call(step, row, detail),
    }
}

/// Returns a step's element id, from which `page.js` reads its turn and message numbers.
fn element_id(step: &TranscriptStep) -> String {
    format!("m{}-{}", step.position.turn + 1, step.position.message + 1)
}

/// Renders a prompt, a reply or a summary. Long prompts and summaries start folded.
fn render_conversation_text(step: &TranscriptStep, row: &SessionRow, detail: StepDetail) -> Markup {
    let message = &step.message;
    let is_search_hit = detail == StepDetail::SearchHit;
    let is_lazy = detail == StepDetail::Lazy;
    let (class, speaker) = match message.role {
        Role::User => ("user", "User"),
        Role::Summary => ("summary", "Summary of what came before"),
        _ => ("assistant", agent_name(&row.key.agent)),
    };
    let is_long = message.text.len() > MAX_UNFOLDED_PROMPT_BYTES
        || message
            .text
            .lines()
            .nth(MAX_UNFOLDED_PROMPT_LINES)
            .is_some();
    let is_folded = is_long && message.role != Role::Assistant && !is_search_hit;
    html! {
        div id=(element_id(step)) .speech.(class).found[is_search_hit].folded[is_folded]
            data-lazy[is_lazy && message.text.contains("```")] {
            div.speaker { (SafeText(speaker)) }
            div.body { (render_step_body(step, row, !is_lazy)) }
            @if is_folded { button.unfold data-do="unfold" { "Show all" } }
            @if message.is_partial { span.badge { "cut short" } }
            @if message.is_error { span.badge.bad { "error" } }
        }
    }
}

/// Renders a tool call as a `<details>` element. It starts open for a search hit or a short,
/// successful edit.
fn render_tool_call(step: &TranscriptStep, row: &SessionRow, detail: StepDetail) -> Markup {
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
                code { (SafeText(&to_single_line(&step.subject(&row.directory), MAX_HEADING_SUBJECT_BYTES))) }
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
            div.body { @if is_open || !is_lazy { (render_step_body(step, row, !is_lazy)) } }
        }
    }
}

/// Renders a message's text, or a tool call's arguments, diff and output. `with_colour` turns on
/// syntax highlighting.
pub fn render_step_body(step: &TranscriptStep, row: &SessionRow, with_colour: bool) -> Markup {
    let message = &step.message;
    let highlighter = |name: &str| match with_colour {
        true => Highlighter::for_language_or_path(name),
        false => Highlighter::default(),
    };
    // This renders at most `MAX_MESSAGE_BYTES` of a text, followed by a note if there is more.
    let truncated = |text: &str, render: &dyn Fn(&str) -> Markup| {
        html! {
            (render(truncate_bytes(text, MAX_MESSAGE_BYTES)))
            @if text.len() > MAX_MESSAGE_BYTES { (render_truncation_note(step)) }
        }
    };
    if step.is_conversation_text() {
        return truncated(&message.text, &|text| {
            markdown::render_markdown(text, with_colour)
        });
    }
    let code_block = |class: &str, language: &str, text: &str| {
        truncated(
            text,
            &|text| html! { pre class=(class) { (highlighter(language).highlight_block(text)) } },
        )
    };
    let subject = step.subject(&row.directory);
    let is_long_subject = subject.len() > MAX_VISIBLE_SUBJECT_BYTES || subject.contains('\n');
    let read_path = message
        .file_path()
        .filter(|_| message.class == Some(ToolClass::Read) && !step.has_failed());
    html! {
        @if message.class == Some(ToolClass::Command) && message.role == Role::ToolCall {
            (code_block("command", "sh", &subject))
        } @else if is_long_subject && message.file_path().is_none() && !message.text.is_empty() {
            div.prose { (truncated(&subject, &|text| markdown::render_markdown(text, with_colour))) }
        }
        @if let Some(arguments) = step.extra_arguments().filter(|_| read_path.is_none()) {
            (code_block("arguments", "json", &arguments))
        }
        @if let Some(change) = message.changes.first() {
            (render_diff(step, highlighter(&change.path)))
        }
        @match (step.informative_output().map(strip_ansi_colours), read_path) {
            (Some(text), Some(path)) => (truncated(&text, &|text| render_file_contents(text, highlighter(path)))),
            (Some(text), None) => (code_block(if step.has_failed() { "output bad" } else { "output" }, "", &text)),
            (None, _) => { @if message.changes.is_empty() { p.note { "No output" } } },
        }
    }
}

fn render_truncation_note(step: &TranscriptStep) -> Markup {
    let turn = step.position.turn + 1;
    html! { p.note { "Cut here. " code { "deja show --full --turn " (turn) } " prints all of it." } }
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
