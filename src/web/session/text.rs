//! Renders what was said and thought. A prompt is shown exactly as it was typed. A reply is shown as
//! Markdown, with its source a click away.

use maud::{Markup, html};

use super::step::{StepDetail, element_id, render_within_limit};
use crate::index::SessionRow;
use crate::model::Role;
use crate::util::text::to_single_line;
use crate::view::{TranscriptStep, agent_name};
use crate::web::document::{SafeText, render_fold_button};
use crate::web::markdown::render_markdown;

// A prompt or a summary that exceeds one of these limits starts folded.
const MAX_UNFOLDED_BYTES: usize = 1500;
const MAX_UNFOLDED_LINES: usize = 24;
/// Folded thinking shows this much of its start.
const THINKING_PREVIEW_BYTES: usize = 160;

/// Renders a prompt, a reply, a summary or a version of a memory file.
pub fn render_speech(
    step: &TranscriptStep,
    row: &SessionRow,
    detail: StepDetail,
    shows_speaker: bool,
) -> Markup {
    let message = &step.message;
    let is_search_hit = detail == StepDetail::SearchHit;
    let is_lazy = detail == StepDetail::Lazy;
    let (class, speaker) = match (message.role, &row.memory_file) {
        (_, Some(file)) => ("summary", file.name.as_str()),
        (Role::User, _) => ("user", "User"),
        (Role::Summary, _) => ("summary", "Summary of what came before"),
        _ => ("assistant", agent_name(&row.key.agent)),
    };
    let is_markdown = message.role != Role::User;
    let is_long = message.text.len() > MAX_UNFOLDED_BYTES
        || message.text.lines().nth(MAX_UNFOLDED_LINES).is_some();
    let is_foldable = is_long && message.role != Role::Assistant;
    let is_latest_version = row.is_old_version(step.position.turn) == Some(false);
    let is_folded = is_foldable && !is_search_hit && !is_latest_version;
    html! {
        div id=(element_id(step)) .speech.(class).found[is_search_hit].foldable[is_foldable].folded[is_folded]
            data-lazy[is_lazy && is_markdown && message.text.contains("```")] {
            @if is_markdown {
                button.source data-do="raw" aria-pressed="false" title="Show the text as it was written" { "Raw" }
            }
            @if shows_speaker { div.speaker { (SafeText(speaker)) } }
            div.body { (render_speech_body(step, !is_lazy)) }
            @if is_markdown {
                template { div.raw { (render_within_limit(step, &message.text, render_verbatim)) } }
            }
            @if is_foldable { (render_fold_button()) }
            @if message.is_partial { span.badge { "cut short" } }
            @if message.is_error { span.badge.bad { "error" } }
        }
    }
}

/// Renders a message's text. `with_colour` turns on syntax highlighting.
pub fn render_speech_body(step: &TranscriptStep, with_colour: bool) -> Markup {
    render_within_limit(step, &step.message.text, |text| match step.message.role {
        Role::User => render_verbatim(text),
        _ => render_markdown(text, with_colour),
    })
}

/// Renders text with every character and line break as it is. A `<pre>` would drop a first newline.
pub fn render_verbatim(text: &str) -> Markup {
    html! { div.verbatim { (SafeText(text)) } }
}

/// Renders the model's thinking, folded. `step` is any step of its turn.
pub fn render_thinking(step: &TranscriptStep, text: &str) -> Markup {
    html! {
        details.thinking {
            summary { b { "Thinking" } span { (SafeText(&to_single_line(text, THINKING_PREVIEW_BYTES))) } }
            (render_within_limit(step, text, render_verbatim))
        }
    }
}
