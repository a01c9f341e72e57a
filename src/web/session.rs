//! The page of one session.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{Markup, PreEscaped, html};

use super::PageTarget;
use super::frame::SafeText;
use super::link::{self, QueryParams};
use super::step::{self, StepDetail};
use crate::history::{History, Transcript};
use crate::index::SessionRow;
use crate::model::{Role, SessionKind, TokenUsage, ToolClass};
use crate::util::dates;
use crate::util::text::{pluralize, prompt_headline};
use crate::view::stats::format_numbers::{format_compact, format_exact};
use crate::view::{SessionFamily, TranscriptPart, TranscriptStep, agent_name, turn_flag_labels};

/// A session of more messages is served in pages of about this many.
const MESSAGES_PER_PAGE: usize = 5000;

struct SessionPage<'a> {
    history: &'a History<'a>,
    row: &'a SessionRow,
    transcript: Transcript,
    family: SessionFamily<'a>,
    params: &'a QueryParams,
    target: PageTarget,
}

pub fn render_session_page(
    history: &History,
    row: &SessionRow,
    params: &QueryParams,
    medium: PageTarget,
) -> Result<Markup> {
    let page = SessionPage {
        history,
        row,
        transcript: Transcript::new(history.open_session(row)?)?,
        family: SessionFamily::of(history, row),
        params,
        target: medium,
    };
    page.render()
}

/// The whole body of the step that the parameters name.
pub fn render_requested_step(
    history: &History,
    row: &SessionRow,
    params: &QueryParams,
) -> Result<Option<Markup>> {
    let transcript = Transcript::new(history.open_session(row)?)?;
    let place = params.message_position().unwrap_or_default();
    let Some(sheet) =
        TranscriptPart::all(&transcript).nth(TranscriptPart::index_containing(&transcript, place))
    else {
        return Ok(None);
    };
    let steps = sheet.read_steps(&transcript)?;
    let step = steps.iter().find(|step| step.contains(place));
    Ok(step.map(|step| step::render_step_body(step, row, true)))
}

impl SessionPage<'_> {
    fn render(&self) -> Result<Markup> {
        let (mut pages, mut offset) = (BTreeMap::<usize, Vec<TranscriptPart>>::new(), 0);
        for sheet in TranscriptPart::all(&self.transcript) {
            let number = if self.target == PageTarget::File {
                0
            } else {
                offset / MESSAGES_PER_PAGE
            };
            pages.entry(number).or_default().push(sheet);
            offset += sheet.message_count();
        }
        let pages: Vec<_> = pages.into_values().collect();
        let wanted = self.params.message_position().unwrap_or_default();
        let current = pages
            .iter()
            .rposition(|page| page[0].start <= wanted)
            .unwrap_or(0);
        let neighbour = |at: Option<usize>, words: &str| {
            let start = at.and_then(|at| Some(pages.get(at)?[0].start));
            html! {
                @if let Some(start) = start {
                    @let (turn, message) = (start.turn + 1, start.message + 1);
                    a.more href={ (link::session_url(self.row)) "&turn=" (turn) "&message=" (message) } {
                        (words)
                    }
                }
            }
        };

        let tasks = self.family.subagent_tasks(self.history)?;
        let (mut outline, mut turns) = (Vec::new(), String::new());
        let sheets = pages.get(current).map_or(&[][..], Vec::as_slice);
        for sheets in sheets.chunk_by(|a, b| a.start.turn == b.start.turn) {
            let (label, turn) = self.render_turn(sheets, &tasks)?;
            outline.push((sheets[0].start.turn + 1, label));
            turns += &turn.0;
        }
        let steps = link::url_with_query("step", &[("id", &self.row.key.to_string())]);
        Ok(html! {
            div.reading {
                main {
                    (self.render_heading()?)
                    (neighbour(current.checked_sub(1), "Earlier messages"))
                    div #transcript data-steps=(steps) data-mark=[self.params.get("mark")] {
                        (PreEscaped(turns))
                    }
                    (neighbour(Some(current + 1), "Later messages"))
                }
                nav.outline aria-label="Turns" {
                    a.title href="#" { (SafeText(&self.row.title)) }
                    @for (number, label) in outline {
                        a href={ "#turn-" (number) } { small { (number) } span { (SafeText(&label)) } }
                    }
                }
            }
        })
    }

    /// A turn, and its line in the outline.
    fn render_turn(
        &self,
        sheets: &[TranscriptPart],
        tasks: &[(String, &SessionRow)],
    ) -> Result<(String, Markup)> {
        let found = self
            .params
            .message_position()
            .filter(|_| self.params.get("mark").is_some());
        let (mut opening, mut body) = (None, String::new());
        for sheet in sheets {
            for step in sheet.read_steps(&self.transcript)? {
                opening.get_or_insert_with(|| (outline_label(&step), step.message.time));
                let depth = match self.target {
                    PageTarget::File => StepDetail::Complete,
                    _ if found.is_some_and(|place| step.contains(place)) => StepDetail::SearchHit,
                    _ => StepDetail::Lazy,
                };
                body += &step::render_step(&step, self.row, depth).0;
                if let Some(child) = subagent_started_by(&step, tasks) {
                    body += &html! { div.started { (self.render_relative("sub-agent", child)) } }.0;
                }
            }
        }
        let (label, time) = opening.unwrap_or_default();
        let (number, flags) = (sheets[0].start.turn + 1, sheets[0].flags);
        let turn = html! {
            section id={ "turn-" (number) } .turn.aside[flags.is_undone || flags.is_inherited] {
                h2 {
                    a href={ "#turn-" (number) } { "Turn " (number) }
                    @if let Some(time) = time { time datetime=(time) { (dates::format_date_time(time)) } }
                    @for flag in turn_flag_labels(flags) { span.badge { (flag) } }
                }
                (PreEscaped(body))
            }
        };
        Ok((label, turn))
    }

    fn render_relative(&self, relation: &str, other: &SessionRow) -> Markup {
        let words = html! { small { (relation) } span { (SafeText(&other.title)) } };
        match self.target {
            PageTarget::Server => html! { a.relative href=(link::session_url(other)) { (words) } },
            PageTarget::File => html! { span.relative { (words) } },
        }
    }

    fn render_heading(&self) -> Result<Markup> {
        let (history, row) = (self.history, self.row);
        let session = self.transcript.stored.session()?;
        let add = |sum: TokenUsage, used: &TokenUsage| sum.combine(*used, u64::saturating_add);
        let written = session
            .tokens
            .values()
            .fold(TokenUsage::default(), add)
            .output;
        let models = session.tokens.iter().filter(|(_, used)| used.output > 0);
        let mut facts = vec![agent_name(&row.key.agent).to_owned()];
        facts.extend(models.map(|(model, _)| model.clone()));
        facts.extend(row.branches.last().cloned());
        facts.extend(
            (row.machine != history.app.machine_name()).then(|| format!("on {}", row.machine)),
        );
        facts.extend([
            dates::format_date_time(row.started),
            pluralize(row.turns, "turn"),
        ]);
        facts.push(format!(
            "{} messages",
            format_exact(self.transcript.message_count())
        ));
        facts.extend((written > 0).then(|| format!("{} tokens written", format_compact(written))));

        let (id, project) = (history.short_id(row), SafeText(history.project_name(row)));
        let resume = shlex::try_join(["deja", "resume", &id, "--exec"]).ok();
        let is_served = self.target == PageTarget::Server;
        let members: Vec<_> = self.family.members().collect();
        let family = html! {
            div.family { @for (relation, other) in &members { (self.render_relative(relation, other)) } }
        };
        Ok(html! {
            header.about {
                @if is_served {
                    a.project href=(link::url_with_query("./", &[("project", link::project_id(history, row))])) {
                        (project)
                    }
                } @else {
                    span.project { (project) }
                }
                h1 { (SafeText(&row.title)) }
                p.facts { @for fact in &facts { span { (SafeText(fact)) } } }
                div.actions {
                    @if is_served {
                        button data-do="copy" data-text=(row.key.id) title="Copy the id" {
                            code { (SafeText(&id)) }
                        }
                        @if let Some(resume) = resume.filter(|_| row.kind != SessionKind::Subagent) {
                            button data-do="copy" data-text=(SafeText(&resume)) { "Copy resume command" }
                        }
                    }
                    button data-do="tools" aria-pressed="false" { "Hide tools" }
                }
                @match members.len() {
                    0 => {},
                    1..=4 => (family),
                    many => details.relatives { summary { (many) " linked sessions" } (family) },
                }
            }
        })
    }
}

fn outline_label(first: &TranscriptStep) -> String {
    match first.message.role {
        Role::Summary => "Summary".to_owned(),
        _ => prompt_headline(&first.message.text, 120),
    }
}

/// The sub-agent whose task is what this call asked for.
fn subagent_started_by<'h>(
    step: &TranscriptStep,
    tasks: &[(String, &'h SessionRow)],
) -> Option<&'h SessionRow> {
    let (call, asked) = (&step.message, step.message.text.trim());
    if call.role != Role::ToolCall || call.class != Some(ToolClass::Other) || asked.len() < 8 {
        return None;
    }
    // An agent can put context before the task, and can give the same task twice.
    let fitting = tasks
        .iter()
        .filter(|(task, _)| task.trim_end().ends_with(asked));
    let distance = |child: &&SessionRow| {
        call.time
            .map(|time| time.duration_until(child.started).abs())
    };
    fitting.map(|(_, child)| *child).min_by_key(distance)
}
