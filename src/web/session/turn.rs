//! Renders one turn: its steps, with the thinking between them.

use anyhow::Result;
use maud::{Markup, html};

use super::step::StepDetail;
use super::{SessionPage, text, tool_call};
use crate::index::SessionRow;
use crate::model::{Role, ToolClass};
use crate::util::dates;
use crate::util::text::prompt_headline;
use crate::view::{SubagentTask, TranscriptPart, TranscriptStep, turn_flag_labels};
use crate::web::document::PageTarget;

/// A long turn is divided into blocks of this many steps, and the browser lays out only the blocks
/// near the window.
const STEPS_PER_BLOCK: usize = 50;

/// A turn's label in the outline is shortened to this length.
const MAX_OUTLINE_LABEL_BYTES: usize = 120;

/// A shorter tool call is not matched to a subagent's task, since it could match by chance.
const MIN_TASK_BYTES: usize = 8;

/// The HTML of one turn, and its label in the outline.
pub struct RenderedTurn {
    /// The turn's number, counted from 1.
    pub number: usize,
    pub outline_label: String,
    pub html: Markup,
}

impl SessionPage<'_> {
    /// Renders the parts of one turn that are on the current page.
    pub(super) fn render_turn(
        &self,
        parts: &[TranscriptPart],
        tasks: &[SubagentTask],
    ) -> Result<RenderedTurn> {
        let mut steps = Vec::new();
        for part in parts {
            steps.extend(part.read_steps()?);
        }
        let rendered = self.render_steps(parts, &steps, tasks);
        let (turn, flags) = (parts[0].start.turn, parts[0].flags);
        let number = turn + 1;
        let time = steps.first().and_then(|step| step.message.time);
        let is_latest_version = self.row.is_old_version(turn).map(|is_old| !is_old);
        let html = html! {
            section id={ "turn-" (number) } .turn.aside[flags.is_undone || flags.is_inherited] {
                h2 {
                    a href={ "#turn-" (number) } { @if is_latest_version.is_some() { "Version " } @else { "Turn " } (number) }
                    @if let Some(time) = time { time datetime=(time) { (dates::format_date_time(time)) } }
                    @if is_latest_version == Some(true) { span.badge { "latest" } }
                    @for flag in turn_flag_labels(flags) { span.badge { (flag) } }
                }
                @if rendered.len() <= STEPS_PER_BLOCK {
                    @for step in &rendered { (step) }
                } @else {
                    @for block in rendered.chunks(STEPS_PER_BLOCK) { div.block { @for step in block { (step) } } }
                }
            }
        };
        let outline_label = match steps.first().map(|step| &step.message) {
            _ if self.row.is_memory_file() => time.map(dates::format_date_time).unwrap_or_default(),
            _ if parts[0].start.message > 0 => "Continued".to_owned(),
            Some(first) if first.role == Role::Summary => "Summary".to_owned(),
            Some(first) => prompt_headline(&first.text, MAX_OUTLINE_LABEL_BYTES),
            None => String::new(),
        };
        Ok(RenderedTurn {
            number,
            outline_label,
            html,
        })
    }

    /// Renders each of the steps of `parts`, with the thinking that led to it.
    fn render_steps(
        &self,
        parts: &[TranscriptPart],
        steps: &[TranscriptStep],
        tasks: &[SubagentTask],
    ) -> Vec<Markup> {
        let mut thinking_start = parts[0].start;
        let mut has_named_agent = false;
        let mut rendered = Vec::new();
        for step in steps {
            let role = step.message.role;
            let shows_speaker = role != Role::Assistant || !has_named_agent;
            if step.is_conversation_text() {
                has_named_agent = role == Role::Assistant;
            }
            let detail = self.detail_of(step);
            let thoughts = self
                .thinking
                .before(thinking_start..step.position.next_in_turn());
            thinking_start = step.position.next_in_turn();
            rendered.push(html! {
                @for thought in thoughts { (text::render_thinking(step, thought)) }
                @if step.is_conversation_text() {
                    (text::render_speech(step, self.row, detail, shows_speaker))
                } @else {
                    (tool_call::render_tool_call(step, self.row, detail))
                }
                @if let Some(child) = subagent_started_by(step, tasks) {
                    div.started { (self.render_relative("sub-agent", child)) }
                }
            });
        }
        // A turn can end while the model is thinking.
        let end = parts[parts.len() - 1].end();
        if let Some(last) = steps.last()
            && end.message == self.transcript.turns[end.turn].message_count()
        {
            let thoughts = self.thinking.before(thinking_start..end.next_in_turn());
            rendered.extend(thoughts.map(|thought| text::render_thinking(last, thought)));
        }
        rendered
    }

    fn detail_of(&self, step: &TranscriptStep) -> StepDetail {
        match self.target {
            PageTarget::File => StepDetail::Complete,
            _ if self
                .search_hit
                .is_some_and(|position| step.contains(position)) =>
            {
                StepDetail::SearchHit
            }
            _ => StepDetail::Lazy,
        }
    }
}

/// Finds the subagent that a tool call started, by comparing the call's text with their tasks.
fn subagent_started_by<'h>(
    step: &TranscriptStep,
    tasks: &[SubagentTask<'h>],
) -> Option<&'h SessionRow> {
    let (call, call_text) = (&step.message, step.message.text.trim());
    if call.role != Role::ToolCall
        || call.class != Some(ToolClass::Other)
        || call_text.len() < MIN_TASK_BYTES
    {
        return None;
    }
    // An agent can put context before the task, so only the end of the prompt must match. It can
    // also give the same task twice, so the subagent that started nearest to the call is chosen.
    let candidates = tasks
        .iter()
        .filter(|task| task.prompt.trim_end().ends_with(call_text));
    let time_apart = |child: &&SessionRow| {
        call.time
            .map(|time| time.duration_until(child.started).abs())
    };
    candidates.map(|task| task.session).min_by_key(time_apart)
}
