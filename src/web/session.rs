//! The page of one session.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{Markup, PreEscaped, html};

use super::Medium;
use super::frame::Text;
use super::link::{self, Params};
use super::step::{self, Depth};
use crate::history::{History, Transcript};
use crate::index::Row;
use crate::model::{Class, Kind, Role, Tokens};
use crate::util::dates;
use crate::util::text::{count, headline};
use crate::view::stats::spell::{exact, rough};
use crate::view::{Family, Sheet, Step, agent_name, flag_names};

/// A session of more messages is served in pages of about this many.
const PAGE: usize = 5000;

struct Page<'a> {
    history: &'a History<'a>,
    row: &'a Row,
    transcript: Transcript,
    family: Family<'a>,
    params: &'a Params,
    medium: Medium,
}

pub fn page(history: &History, row: &Row, params: &Params, medium: Medium) -> Result<Markup> {
    let page = Page {
        history,
        row,
        transcript: Transcript::new(history.open(row)?)?,
        family: Family::of(history, row),
        params,
        medium,
    };
    page.render()
}

/// The whole body of the step that the parameters name.
pub fn one_step(history: &History, row: &Row, params: &Params) -> Result<Option<Markup>> {
    let transcript = Transcript::new(history.open(row)?)?;
    let place = params.place().unwrap_or_default();
    let Some(sheet) = Sheet::all(&transcript).nth(Sheet::position(&transcript, place)) else {
        return Ok(None);
    };
    let steps = sheet.steps(&transcript)?;
    let step = steps.iter().find(|step| step.holds(place));
    Ok(step.map(|step| step::body(step, row, true)))
}

impl Page<'_> {
    fn render(&self) -> Result<Markup> {
        let (mut pages, mut offset) = (BTreeMap::<usize, Vec<Sheet>>::new(), 0);
        for sheet in Sheet::all(&self.transcript) {
            let number = if self.medium == Medium::File {
                0
            } else {
                offset / PAGE
            };
            pages.entry(number).or_default().push(sheet);
            offset += sheet.messages();
        }
        let pages: Vec<_> = pages.into_values().collect();
        let wanted = self.params.place().unwrap_or_default();
        let current = pages
            .iter()
            .rposition(|page| page[0].start <= wanted)
            .unwrap_or(0);
        let neighbour = |at: Option<usize>, words: &str| {
            let start = at.and_then(|at| Some(pages.get(at)?[0].start));
            html! {
                @if let Some(start) = start {
                    @let (turn, message) = (start.turn + 1, start.message + 1);
                    a.more href={ (link::session(self.row)) "&turn=" (turn) "&message=" (message) } {
                        (words)
                    }
                }
            }
        };

        let tasks = self.family.tasks(self.history)?;
        let (mut outline, mut turns) = (Vec::new(), String::new());
        let sheets = pages.get(current).map_or(&[][..], Vec::as_slice);
        for sheets in sheets.chunk_by(|a, b| a.start.turn == b.start.turn) {
            let (label, turn) = self.turn(sheets, &tasks)?;
            outline.push((sheets[0].start.turn + 1, label));
            turns += &turn.0;
        }
        let steps = link::to("step", &[("id", &self.row.key.to_string())]);
        Ok(html! {
            div.reading {
                main {
                    (self.heading()?)
                    (neighbour(current.checked_sub(1), "Earlier messages"))
                    div #transcript data-steps=(steps) data-mark=[self.params.get("mark")] {
                        (PreEscaped(turns))
                    }
                    (neighbour(Some(current + 1), "Later messages"))
                }
                nav.outline aria-label="Turns" {
                    a.title href="#" { (Text(&self.row.title)) }
                    @for (number, label) in outline {
                        a href={ "#turn-" (number) } { small { (number) } span { (Text(&label)) } }
                    }
                }
            }
        })
    }

    /// A turn, and its line in the outline.
    fn turn(&self, sheets: &[Sheet], tasks: &[(String, &Row)]) -> Result<(String, Markup)> {
        let found = self
            .params
            .place()
            .filter(|_| self.params.get("mark").is_some());
        let (mut opening, mut body) = (None, String::new());
        for sheet in sheets {
            for step in sheet.steps(&self.transcript)? {
                opening.get_or_insert_with(|| (label(&step), step.message.time));
                let depth = match self.medium {
                    Medium::File => Depth::Whole,
                    _ if found.is_some_and(|place| step.holds(place)) => Depth::Found,
                    _ => Depth::Surface,
                };
                body += &step::render(&step, self.row, depth).0;
                if let Some(child) = started_by(&step, tasks) {
                    body += &html! { div.started { (self.relative("sub-agent", child)) } }.0;
                }
            }
        }
        let (label, time) = opening.unwrap_or_default();
        let (number, flags) = (sheets[0].start.turn + 1, sheets[0].flags);
        let turn = html! {
            section id={ "turn-" (number) } .turn.aside[flags.undone || flags.inherited] {
                h2 {
                    a href={ "#turn-" (number) } { "Turn " (number) }
                    @if let Some(time) = time { time datetime=(time) { (dates::minute(time)) } }
                    @for flag in flag_names(flags) { span.badge { (flag) } }
                }
                (PreEscaped(body))
            }
        };
        Ok((label, turn))
    }

    fn relative(&self, relation: &str, other: &Row) -> Markup {
        let words = html! { small { (relation) } span { (Text(&other.title)) } };
        match self.medium {
            Medium::Server => html! { a.relative href=(link::session(other)) { (words) } },
            Medium::File => html! { span.relative { (words) } },
        }
    }

    fn heading(&self) -> Result<Markup> {
        let (history, row) = (self.history, self.row);
        let session = self.transcript.stored.session()?;
        let add = |sum: Tokens, used: &Tokens| sum.zip(*used, u64::saturating_add);
        let written = session.tokens.values().fold(Tokens::default(), add).output;
        let models = session.tokens.iter().filter(|(_, used)| used.output > 0);
        let mut facts = vec![agent_name(&row.key.harness).to_owned()];
        facts.extend(models.map(|(model, _)| model.clone()));
        facts.extend(row.branches.last().cloned());
        facts
            .extend((row.machine != history.deja.machine()).then(|| format!("on {}", row.machine)));
        facts.extend([dates::minute(row.started), count(row.turns, "turn")]);
        facts.push(format!("{} messages", exact(self.transcript.len())));
        facts.extend((written > 0).then(|| format!("{} tokens written", rough(written))));

        let (id, project) = (history.short_id(row), Text(history.project_name(row)));
        let resume = shlex::try_join(["deja", "resume", &id, "--exec"]).ok();
        let is_served = self.medium == Medium::Server;
        let members: Vec<_> = self.family.members().collect();
        let family = html! {
            div.family { @for (relation, other) in &members { (self.relative(relation, other)) } }
        };
        Ok(html! {
            header.about {
                @if is_served {
                    a.project href=(link::to("./", &[("project", link::project_id(history, row))])) {
                        (project)
                    }
                } @else {
                    span.project { (project) }
                }
                h1 { (Text(&row.title)) }
                p.facts { @for fact in &facts { span { (Text(fact)) } } }
                div.actions {
                    @if is_served {
                        button data-do="copy" data-text=(row.key.id) title="Copy the id" {
                            code { (Text(&id)) }
                        }
                        @if let Some(resume) = resume.filter(|_| row.kind != Kind::Subagent) {
                            button data-do="copy" data-text=(Text(&resume)) { "Copy resume command" }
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

fn label(first: &Step) -> String {
    match first.message.role {
        Role::Summary => "Summary".to_owned(),
        _ => headline(&first.message.text, 120),
    }
}

/// The sub-agent whose task is what this call asked for.
fn started_by<'h>(step: &Step, tasks: &[(String, &'h Row)]) -> Option<&'h Row> {
    let (call, asked) = (&step.message, step.message.text.trim());
    if call.role != Role::ToolCall || call.class != Some(Class::Other) || asked.len() < 8 {
        return None;
    }
    // An agent can put context before the task, and can give the same task twice.
    let fitting = tasks
        .iter()
        .filter(|(task, _)| task.trim_end().ends_with(asked));
    let distance = |child: &&Row| {
        call.time
            .map(|time| time.duration_until(child.started).abs())
    };
    fitting.map(|(_, child)| *child).min_by_key(distance)
}
