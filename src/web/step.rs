//! One step of a session: something said, or a tool call with its diff and its output.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;

use super::frame::SafeText;
use super::highlight::Highlighter;
use super::markdown;
use crate::index::SessionRow;
use crate::model::{Role, ToolClass};
use crate::util::text::{pluralize, to_single_line, truncate_bytes};
use crate::view::{TranscriptStep, agent_name, diff, strip_ansi_colours};

/// Of one message. A page could not lay out more in good time.
const MAX_MESSAGE_BYTES: usize = 512 << 10;
/// A longer prompt or diff starts folded.
const MAX_UNFOLDED_PROMPT_BYTES: usize = 1500;
const MAX_UNFOLDED_DIFF_LINES: usize = 30;

/// How much of a step is rendered.
#[derive(Clone, Copy, PartialEq)]
pub enum StepDetail {
    /// What can be seen without unfolding, in plain colours. The script fetches the rest.
    Lazy,
    Complete,
    /// Whole, and unfolded, since a search has found it.
    SearchHit,
}

pub fn render_step(step: &TranscriptStep, row: &SessionRow, depth: StepDetail) -> Markup {
    let id = format!("m{}-{}", step.position.turn + 1, step.position.message + 1);
    let (message, is_found) = (&step.message, depth == StepDetail::SearchHit);
    let is_surface = depth == StepDetail::Lazy;
    if step.is_conversation_text() {
        let (class, speaker) = match message.role {
            Role::User => ("user", "User"),
            Role::Summary => ("summary", "Summary of what came before"),
            _ => ("assistant", agent_name(&row.key.agent)),
        };
        let is_long = message.text.len() > MAX_UNFOLDED_PROMPT_BYTES
            || message.text.lines().nth(24).is_some();
        let is_folded = is_long && message.role != Role::Assistant && !is_found;
        return html! {
            div id=(id) .speech.(class).found[is_found].folded[is_folded]
                data-lazy[is_surface && message.text.contains("```")] {
                div.speaker { (SafeText(speaker)) }
                div.body { (render_step_body(step, row, !is_surface)) }
                @if is_folded { button.unfold data-do="unfold" { "Show all" } }
                @if message.is_partial { span.badge { "cut short" } }
                @if message.is_error { span.badge.bad { "error" } }
            }
        };
    }
    let edit = diff::diff_lines(&message.changes, 3);
    let (added, removed) = diff::count_added_and_removed(&edit);
    let is_open =
        is_found || !edit.is_empty() && edit.len() <= MAX_UNFOLDED_DIFF_LINES && !step.has_failed();
    let output = step
        .informative_output()
        .map(|output| output.lines().count());
    html! {
        details id=(id) .tool.found[is_found] open[is_open] data-lazy[is_surface] {
            summary {
                b { (SafeText(step.tool_name())) }
                code { (SafeText(&to_single_line(&step.subject(&row.directory), 240))) }
                @if step.has_failed() {
                    span.badge.bad { "failed" }
                } @else if !edit.is_empty() {
                    small {
                        @if added > 0 { ins { "+" (added) } }
                        @if removed > 0 { " " del { "−" (removed) } }
                    }
                } @else if let Some(lines) = output {
                    small { (pluralize(lines, "line")) }
                }
            }
            div.body { @if is_open || !is_surface { (render_step_body(step, row, !is_surface)) } }
        }
    }
}

pub fn render_step_body(step: &TranscriptStep, row: &SessionRow, with_colour: bool) -> Markup {
    let message = &step.message;
    let highlighter = |name: &str| match with_colour {
        true => Highlighter::for_language_or_path(name),
        false => Highlighter::default(),
    };
    let whole = |text: &str, render: &dyn Fn(&str) -> Markup| {
        html! {
            (render(truncate_bytes(text, MAX_MESSAGE_BYTES)))
            @if text.len() > MAX_MESSAGE_BYTES { (render_truncation_note(step)) }
        }
    };
    if step.is_conversation_text() {
        return whole(&message.text, &|text| {
            markdown::render_markdown(text, with_colour)
        });
    }
    let code = |class: &str, language: &str, text: &str| {
        whole(
            text,
            &|text| html! { pre class=(class) { (highlighter(language).highlight_block(text)) } },
        )
    };
    let subject = step.subject(&row.directory);
    let is_cut = subject.len() > 80 || subject.contains('\n');
    let read = message
        .file_path()
        .filter(|_| message.class == Some(ToolClass::Read) && !step.has_failed());
    html! {
        @if message.class == Some(ToolClass::Command) && message.role == Role::ToolCall {
            (code("command", "sh", &subject))
        } @else if is_cut && message.file_path().is_none() && !message.text.is_empty() {
            div.prose { (whole(&subject, &|text| markdown::render_markdown(text, with_colour))) }
        }
        @if let Some(arguments) = step.extra_arguments().filter(|_| read.is_none()) {
            (code("arguments", "json", &arguments))
        }
        @if let Some(change) = message.changes.first() {
            (render_diff(step, highlighter(&change.path)))
        }
        @match (step.informative_output().map(strip_ansi_colours), read) {
            (Some(text), Some(path)) => (whole(&text, &|text| render_file_contents(text, highlighter(path)))),
            (Some(text), None) => (code(if step.has_failed() { "output bad" } else { "output" }, "", &text)),
            (None, _) => { @if message.changes.is_empty() { p.note { "No output" } } },
        }
    }
}

fn render_truncation_note(step: &TranscriptStep) -> Markup {
    let turn = step.position.turn + 1;
    html! { p.note { "Cut here. " code { "deja show --full --turn " (turn) } " prints all of it." } }
}

/// The old text and the new are each coloured as the code that they were.
fn render_diff(step: &TranscriptStep, highlighter: Highlighter) -> Markup {
    let (mut old, mut new, mut bytes) = (highlighter.clone(), highlighter.clone(), 0);
    let lines = diff::diff_lines(&step.message.changes, 3);
    let shown = lines.iter().take_while(|line| {
        bytes += line.text().len() + 16;
        bytes <= MAX_MESSAGE_BYTES
    });
    let shown: Vec<_> = shown
        .map(|line| match *line {
            diff::DiffLine::Removed(text) => html! { del { (old.highlight_line(text)) } },
            diff::DiffLine::Added(text) => html! { ins { (new.highlight_line(text)) } },
            diff::DiffLine::Kept(text) => {
                old.highlight_line(text);
                html! { div { (new.highlight_line(text)) } }
            }
            diff::DiffLine::Gap => {
                (old, new) = (highlighter.clone(), highlighter.clone());
                html! { hr; }
            }
        })
        .collect();
    html! {
        div.diff { @for line in &shown { (line) } }
        @if shown.len() < lines.len() { (render_truncation_note(step)) }
    }
}

/// Agents number the lines of a file that they read. The numbers are not part of its code.
fn render_file_contents(text: &str, mut highlighter: Highlighter) -> Markup {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^ *([0-9]+)(?:→|\t|$)").expect("valid"));
    html! {
        pre.output {
            @for line in text.lines() {
                @match NUMBER.captures(line) {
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
