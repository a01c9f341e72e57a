//! The page that lists the agents' memory and plan files.

use anyhow::Result;
use maud::{Markup, html};

use super::document::{SafeText, render_age};
use super::filters::{self, FilterForm};
use super::labels::render_badges;
use super::urls::{self, QueryParams};
use crate::history::History;
use crate::memory::{ArchivedFile, list_files};
use crate::view::agent_name;
use crate::view::stats::format_numbers::format_count;

const FORM: FilterForm = FilterForm {
    title: "Memory and plans",
    path: "memory",
    default_period: "Any time",
};

/// Renders the files that pass the filters, by project.
pub fn render_memory_page(history: &History, params: &QueryParams) -> Result<Markup> {
    let results = match filters::read_filter(history, params) {
        Ok(filter) => render_files(history, list_files(history, &filter)?),
        Err(problem) => filters::render_problem(&problem),
    };
    Ok(html! { main { (filters::render_filtered_page(history, params, &FORM, results)) } })
}

fn render_files(history: &History, mut files: Vec<ArchivedFile>) -> Markup {
    let project = |file: &ArchivedFile| history.project_name(file.row);
    files.sort_by_cached_key(|file| (project(file).to_lowercase(), project(file)));
    html! {
        p.count role="status" { (format_count(files.len(), "file")) }
        @if files.is_empty() {
            p.empty { "No memory or plan file is here. deja archives them as the agents write them." }
        }
        @for group in files.chunk_by(|a, b| project(a) == project(b)) {
            h2.day { (SafeText(project(&group[0]))) }
            ol.sessions {
                @for ArchivedFile { row, file } in group {
                    li {
                        a.title href=(urls::session_url(row)) { (SafeText(&file.name)) }
                        p.facts {
                            (render_badges(row))
                            span.fact { (file.kind.to_string()) }
                            span.fact { (SafeText(agent_name(&row.key.agent))) }
                            @if !history.app.is_this_machine(&row.machine, row.started) {
                                span.fact { "on " (SafeText(&row.machine)) }
                            }
                            span.fact { (format_count(row.turn_count, "version")) }
                            (render_age(row.updated))
                        }
                    }
                }
            }
        }
    }
}
