//! Renders what stands above a transcript: the title, the details, the buttons and the linked
//! sessions.

use anyhow::Result;
use maud::{Markup, html};

use super::SessionPage;
use crate::index::SessionRow;
use crate::resume::{Continuation, suggest_command};
use crate::util::dates;
use crate::view::agent_name;
use crate::view::stats::format_numbers::{format_compact, format_count};
use crate::web::document::{PageTarget, SafeText};
use crate::web::{labels, urls};

/// A longer list of linked sessions starts folded.
const MAX_UNFOLDED_RELATIVES: usize = 4;

impl SessionPage<'_> {
    pub(super) fn render_heading(&self) -> Result<Markup> {
        let (history, row) = (self.history, self.row);
        let (id, project) = (history.short_id(row), SafeText(history.project_name(row)));
        let is_served = self.target == PageTarget::Server;
        let list = if row.is_memory_file() {
            "memory"
        } else {
            "sessions"
        };
        let members: Vec<_> = self.family.members().collect();
        let family = html! {
            div.family { @for (relation, other) in &members { (self.render_relative(relation, other)) } }
        };
        Ok(html! {
            header.about {
                @if is_served {
                    a.project href=(urls::url_with_query(list, &[("project", urls::project_id(history, row))])) {
                        (project)
                    }
                } @else {
                    span.project { (project) }
                }
                h1 { (SafeText(&row.title)) }
                p.facts {
                    @if !is_served { (labels::render_badges(row)) }
                    @for fact in self.facts()? { span.fact { (SafeText(&fact)) } }
                }
                @if is_served { (labels::render_editor(row, "")) }
                div.actions {
                    @if is_served {
                        button data-do="copy" data-text=(row.key.id) title="Copy the id" {
                            code { (SafeText(&id)) }
                        }
                        @if let Some(button) = self.render_command_button() { (button) }
                    }
                    @if !row.is_memory_file() {
                        button data-do="tools" aria-pressed="false" { "Hide tools" }
                    }
                    @if !self.thinking.is_empty() {
                        button data-do="thinking" aria-pressed="false" { "Show thinking" }
                    }
                }
                @match members.len() {
                    0 => {},
                    1..=MAX_UNFOLDED_RELATIVES => (family),
                    many => details.relatives { summary { (many) " linked sessions" } (family) },
                }
                @for note in &self.thinking.notes { p.note { (SafeText(note)) } }
            }
        })
    }

    /// Renders the button that copies the command with which to go on, if there is one.
    fn render_command_button(&self) -> Option<Markup> {
        let suggestion = suggest_command(self.history, self.row)?;
        let line = shlex::try_join(suggestion.words.iter().map(String::as_str)).ok()?;
        Some(html! {
            button data-do="copy" data-text=(SafeText(&line)) title=(SafeText(&line)) {
                @match suggestion.continuation {
                    Continuation::Resume => "Copy resume command",
                    Continuation::Parent => "Copy command to continue the parent",
                    Continuation::ResumeIn(agent) => { "Copy command to continue in " (agent.name()) },
                    Continuation::Handoff => "Copy handoff command",
                    Continuation::RestoreFile => "Copy restore command",
                }
            }
        })
    }

    /// Renders the title of a parent, fork or subagent, as a link if the page is served.
    pub(super) fn render_relative(&self, relation: &str, other: &SessionRow) -> Markup {
        let is_of_other_agent = other.key.agent != self.row.key.agent && other.note_state.is_none();
        let content = html! {
            small {
                (relation)
                @if is_of_other_agent { " in " (SafeText(agent_name(&other.key.agent))) }
            }
            span { (SafeText(&other.title)) }
        };
        match self.target {
            PageTarget::Server => {
                html! { a.relative href=(urls::session_url(other)) { (content) } }
            }
            PageTarget::File => html! { span.relative { (content) } },
        }
    }

    /// Lists the details shown under the title, such as the agent, the models and the size.
    fn facts(&self) -> Result<Vec<String>> {
        let row = self.row;
        let mut facts = vec![agent_name(&row.key.agent).to_owned()];
        let mut output_tokens: u64 = 0;
        for (model, usage) in self.transcript.stored.session()?.tokens {
            if usage.output > 0 {
                facts.push(model);
                output_tokens = output_tokens.saturating_add(usage.output);
            }
        }
        facts.extend(row.branches.last().cloned());
        if !self.history.app.is_this_machine(&row.machine, row.started) {
            facts.push(format!("on {}", row.machine));
        }
        facts.push(dates::format_date_time(row.started));
        facts.push(format_count(row.turn_count, row.turn_noun()));
        if !row.is_memory_file() {
            facts.push(format_count(self.transcript.message_count(), "message"));
        }
        match output_tokens {
            0 => {}
            1 => facts.push("1 token written".to_owned()),
            many => facts.push(format!("{} tokens written", format_compact(many))),
        }
        Ok(facts)
    }
}
