//! What the renderers of a *step* share. A step is a message, or a tool call with its diff and its
//! output.

use maud::{Markup, html};

use crate::util::text::truncate_bytes;
use crate::view::TranscriptStep;

/// At most this much of one message is rendered, because a browser is too slow to lay out more.
pub const MAX_MESSAGE_BYTES: usize = 512 << 10;

/// The amount of a step to put in the page.
#[derive(Clone, Copy, PartialEq)]
pub enum StepDetail {
    /// Only what is visible without unfolding, and no syntax highlighting. `steps.js` fetches the
    /// rest.
    Lazy,
    /// The whole step, for a file, which cannot fetch anything.
    Complete,
    /// The whole step, unfolded and marked, because the search found it.
    SearchHit,
}

/// Returns a step's element id, from which `steps.js` reads its turn and message numbers.
pub fn element_id(step: &TranscriptStep) -> String {
    format!("m{}-{}", step.position.turn + 1, step.position.message + 1)
}

/// Renders at most [`MAX_MESSAGE_BYTES`] of a step's text, followed by a note if there is more.
pub fn render_within_limit(
    step: &TranscriptStep,
    text: &str,
    render: impl FnOnce(&str) -> Markup,
) -> Markup {
    html! {
        (render(truncate_bytes(text, MAX_MESSAGE_BYTES)))
        @if text.len() > MAX_MESSAGE_BYTES { (render_truncation_note(step)) }
    }
}

pub fn render_truncation_note(step: &TranscriptStep) -> Markup {
    let turn = step.position.turn + 1;
    html! { p.note { "Cut here. " code { "deja show --full --thinking --turn " (turn) } " prints all of it." } }
}
