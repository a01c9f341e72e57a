//! The page of projects.

use std::cmp::Reverse;

use anyhow::Result;
use maud::{Markup, html};

use super::frame::{Text, age};
use super::link;
use crate::history::{Filter, History};
use crate::util::text::count;

/// How many of a project's sessions its card names.
const LATEST: usize = 3;

pub fn page(history: &History) -> Result<Markup> {
    let mut rows = history.list(&Filter::default())?;
    rows.sort_by_key(|row| history.project_of(row));
    let by_project = rows.chunk_by(|a, b| history.project_of(a) == history.project_of(b));
    let mut projects: Vec<_> = by_project.collect();
    projects.sort_by_key(|rows| Reverse(rows[0].updated));
    Ok(html! {
        main.wide {
            h1 { "Projects" }
            @if projects.is_empty() { p.empty { "Nothing is archived yet." } }
            ul.projects {
                @for rows in projects {
                    @let project = history.index.table.project(history.project_of(rows[0]));
                    @let only = [("project", project.id.0.as_str())];
                    li.card {
                        a.title href=(link::to("./", &only)) { (Text(&project.name)) }
                        @if let Some(place) = project.remotes.first().or(project.paths.first()) {
                            code { (Text(place)) }
                        }
                        div.latest {
                            @for row in rows.iter().take(LATEST) {
                                a href=(link::session(row)) { (Text(&row.title)) }
                            }
                        }
                        p.facts {
                            span { (count(rows.len(), "session")) }
                            span { a href=(link::to("stats", &only)) { "statistics" } }
                            (age(rows[0].updated))
                        }
                    }
                }
            }
        }
    })
}
