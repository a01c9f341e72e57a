//! One step of a session: something said, or a tool call with its diff and its output.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;

use super::frame::Text;
use super::highlight::Highlighter;
use super::markdown;
use crate::index::Row;
use crate::model::{Class, Role};
use crate::util::text::{clip, count, one_line};
use crate::view::{Step, agent_name, diff, plain_output};

/// Of one message. A page could not lay out more in good time.
const MAX_BYTES: usize = 512 << 10;
/// A longer prompt or diff starts folded.
const SHORT_PROMPT: usize = 1500;
const SHORT_DIFF: usize = 30;

/// How much of a step is rendered.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// What can be seen without unfolding, in plain colours. The script fetches the rest.
    Surface,
    Whole,
    /// Whole, and unfolded, since a search has found it.
    Found,
}

pub fn render(step: &Step, row: &Row, depth: Depth) -> Markup {
    let id = format!("m{}-{}", step.place.turn + 1, step.place.message + 1);
    let (message, is_found) = (&step.message, depth == Depth::Found);
    let is_surface = depth == Depth::Surface;
    if step.is_speech() {
        let (class, speaker) = match message.role {
            Role::User => ("user", "User"),
            Role::Summary => ("summary", "Summary of what came before"),
            _ => ("assistant", agent_name(&row.key.harness)),
        };
        let is_long = message.text.len() > SHORT_PROMPT || message.text.lines().nth(24).is_some();
        let is_folded = is_long && message.role != Role::Assistant && !is_found;
        return html! {
            div id=(id) .speech.(class).found[is_found].folded[is_folded]
                data-lazy[is_surface && message.text.contains("```")] {
                div.speaker { (Text(speaker)) }
                div.body { (body(step, row, !is_surface)) }
                @if is_folded { button.unfold data-do="unfold" { "Show all" } }
                @if message.partial { span.badge { "cut short" } }
                @if message.is_error { span.badge.bad { "error" } }
            }
        };
    }
    let edit = diff::lines(&message.changes, 3);
    let (added, removed) = diff::tally(&edit);
    let is_open = is_found || !edit.is_empty() && edit.len() <= SHORT_DIFF && !step.failed();
    let output = step.news().map(|output| output.lines().count());
    html! {
        details id=(id) .tool.found[is_found] open[is_open] data-lazy[is_surface] {
            summary {
                b { (Text(step.tool())) }
                code { (Text(&one_line(&step.subject(&row.directory), 240))) }
                @if step.failed() {
                    span.badge.bad { "failed" }
                } @else if !edit.is_empty() {
                    small {
                        @if added > 0 { ins { "+" (added) } }
                        @if removed > 0 { " " del { "−" (removed) } }
                    }
                } @else if let Some(lines) = output {
                    small { (count(lines, "line")) }
                }
            }
            div.body { @if is_open || !is_surface { (body(step, row, !is_surface)) } }
        }
    }
}

pub fn body(step: &Step, row: &Row, with_colour: bool) -> Markup {
    let message = &step.message;
    let highlighter = |name: &str| match with_colour {
        true => Highlighter::of(name),
        false => Highlighter::default(),
    };
    let whole = |text: &str, render: &dyn Fn(&str) -> Markup| {
        html! {
            (render(clip(text, MAX_BYTES)))
            @if text.len() > MAX_BYTES { (the_rest(step)) }
        }
    };
    if step.is_speech() {
        return whole(&message.text, &|text| markdown::render(text, with_colour));
    }
    let code = |class: &str, language: &str, text: &str| {
        whole(
            text,
            &|text| html! { pre class=(class) { (highlighter(language).block(text)) } },
        )
    };
    let subject = step.subject(&row.directory);
    let is_cut = subject.len() > 80 || subject.contains('\n');
    let read = message
        .file()
        .filter(|_| message.class == Some(Class::Read) && !step.failed());
    html! {
        @if message.class == Some(Class::Command) && message.role == Role::ToolCall {
            (code("command", "sh", &subject))
        } @else if is_cut && message.file().is_none() && !message.text.is_empty() {
            div.prose { (whole(&subject, &|text| markdown::render(text, with_colour))) }
        }
        @if let Some(arguments) = step.arguments().filter(|_| read.is_none()) {
            (code("arguments", "json", &arguments))
        }
        @if let Some(change) = message.changes.first() {
            (changes(step, highlighter(&change.path)))
        }
        @match (step.news().map(plain_output), read) {
            (Some(text), Some(path)) => (whole(&text, &|text| file(text, highlighter(path)))),
            (Some(text), None) => (code(if step.failed() { "output bad" } else { "output" }, "", &text)),
            (None, _) => { @if message.changes.is_empty() { p.note { "No output" } } },
        }
    }
}

fn the_rest(step: &Step) -> Markup {
    let turn = step.place.turn + 1;
    html! { p.note { "Cut here. " code { "deja show --full --turn " (turn) } " prints all of it." } }
}

/// The old text and the new are each coloured as the code that they were.
fn changes(step: &Step, highlighter: Highlighter) -> Markup {
    let (mut old, mut new, mut bytes) = (highlighter.clone(), highlighter.clone(), 0);
    let lines = diff::lines(&step.message.changes, 3);
    let shown = lines.iter().take_while(|line| {
        bytes += line.text().len() + 16;
        bytes <= MAX_BYTES
    });
    let shown: Vec<_> = shown
        .map(|line| match *line {
            diff::Line::Removed(text) => html! { del { (old.line(text)) } },
            diff::Line::Added(text) => html! { ins { (new.line(text)) } },
            diff::Line::Kept(text) => {
                old.line(text);
                html! { div { (new.line(text)) } }
            }
            diff::Line::Gap => {
                (old, new) = (highlighter.clone(), highlighter.clone());
                html! { hr; }
            }
        })
        .collect();
    html! {
        div.diff { @for line in &shown { (line) } }
        @if shown.len() < lines.len() { (the_rest(step)) }
    }
}

/// Agents number the lines of a file that they read. The numbers are not part of its code.
fn file(text: &str, mut highlighter: Highlighter) -> Markup {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^ *([0-9]+)(?:→|\t|$)").expect("valid"));
    html! {
        pre.output {
            @for line in text.lines() {
                @match NUMBER.captures(line) {
                    Some(number) => {
                        span.number { (number[1]) }
                        (highlighter.line(&line[number[0].len()..]))
                    }
                    None => (Text(line)),
                }
                "\n"
            }
        }
    }
}
